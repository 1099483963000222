"""Measured depth against exact truth. A warped copy of the truth stands in for the network."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

import spikedepth as sd
from spikedepth.formats.trajectories import read_trajectory, write_trajectory
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.refinement import refine
from spikedepth.geometry.reprojection import project_points
from spikedepth.geometry.stereo import beside
from spikedepth.poses import Trajectory, pose_matrix, quaternion_of
from spikedepth.readers.pairing import paired_by_time, with_poses
from spikedepth.readers.right_camera import StereoRig

CAMERA = sd.Camera.from_focal((120, 160), 150)
BENT = replace(CAMERA, distortion=(-0.2, 0.03, 0, 0))
TEXTURE = cv2.resize(np.random.default_rng(0).uniform(0, 255, (200, 200)).astype(np.float32), (800, 800))


def pose(x=0.0, y=0.0, z=0.0, turn=(0, 0, 0)):
    return pose_matrix(np.array([x, y, z]), np.array([*np.divide(turn, 2), 1]))


def see(camera, at, board_at=(0.0, 0.0, 2.5)):
    """The picture and depth of a board, a metre wide, before a wall that is 5 m away."""
    rays = camera.points(np.ones(camera.size, np.float32)) @ at[:3, :3].T
    wall, board = ((distance - at[2, 3]) / rays[..., 2] for distance in (5, board_at[2]))
    on_board = at[:3, 3] + rays * board[..., None] - board_at
    hit = np.abs(on_board[..., :2]).max(axis=2) < 0.5
    places = np.where(hit[..., None], 2 * on_board + 1, at[:3, 3] + rays * wall[..., None])[..., :2] * 50 + 400
    grey = cv2.remap(TEXTURE, places.astype(np.float32), None, cv2.INTER_LINEAR).astype(np.uint8)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB), np.where(hit, board, wall).astype(np.float32)


def guess(truth, camera=CAMERA):
    """A quarter too far, and tilted."""
    depth = (truth * 1.25 * np.exp(np.linspace(-0.08, 0.08, truth.shape[1]))).astype(np.float32)
    if camera.mask is not None:
        depth[~camera.mask] = np.nan
    return sd.DepthMap(depth, depth / 1.5, depth * 1.5, camera)


def error(result, truth):
    return np.nanmean(np.abs(result.depth / truth - 1))


def stereo(camera=CAMERA, baseline_m=0.25):
    left, truth = see(camera, pose())
    return StereoRig(baseline_m).with_right(Frame(left, 0, camera), see(camera, beside(camera, 0.25))[0]), truth


def walk(path, camera=CAMERA, stated=lambda at: at, board=lambda step: (0, 0, 2.5)):
    views = [see(camera, at, board(step)) for step, at in enumerate(path)]
    rows = [[step / 10, *stated(at)[:3, 3], *quaternion_of(stated(at))] for step, at in enumerate(path)]
    frames = [Frame(image, step / 10, camera) for step, (image, _) in enumerate(views)]
    return list(with_poses(frames, Trajectory.from_rows(rows)))[-1], views[-1][1]


@pytest.mark.parametrize("factor", [0.15, 4])
def test_motion_corrects_a_network_that_is_far_out(factor):
    frame, truth = walk(SIDEWAYS)
    assert error(refine(frame, guess(truth * factor)), truth) < 0.04


def test_later_frames_measure_the_first_unless_the_stream_is_live():
    views = [see(CAMERA, at) for at in SIDEWAYS]
    rows = [[step / 10, *at[:3, 3], *quaternion_of(at)] for step, at in enumerate(SIDEWAYS)]
    frames = [Frame(image, step / 10, CAMERA) for step, (image, _) in enumerate(views)]
    truth = views[0][1]
    assert error(refine(next(with_poses(frames, Trajectory.from_rows(rows))), guess(truth)), truth) < 0.03

    source = iter(frames)
    assert next(with_poses(source, Trajectory.from_rows(rows), live=True)).views == ()
    assert len(list(source)) == len(frames) - 1


def test_frames_that_wait_for_later_ones_survive_a_damaged_file():
    def damaged():
        yield from (Frame(see(CAMERA, at)[0], step / 10, CAMERA) for step, at in enumerate(SIDEWAYS[:3]))
        raise sd.SpikeDepthError("truncated")

    rows = [[step / 10, *at[:3, 3], *quaternion_of(at)] for step, at in enumerate(SIDEWAYS)]
    posed = with_poses(damaged(), Trajectory.from_rows(rows))
    assert [len(next(posed).views) for _ in range(3)] == [2, 2, 2]
    with pytest.raises(sd.SpikeDepthError, match="truncated"):
        next(posed)


SIDEWAYS = [pose(0.1 * step, turn=(0, 0.01 * step, 0)) for step in range(5)]
MASKED = replace(CAMERA, mask=np.broadcast_to(np.arange(120)[:, None] < 100, (120, 160)))
CAMERAS = [CAMERA, BENT, MASKED, replace(CAMERA, rotate=90), replace(CAMERA, rotate=180)]


@pytest.mark.parametrize("camera", CAMERAS)
@pytest.mark.parametrize("source", ["stereo", "motion"])
def test_each_source_measures_through_any_camera(source, camera):
    frame, truth = stereo(camera) if source == "stereo" else walk(SIDEWAYS, camera)
    before = guess(truth, camera)
    result = refine(frame, before)
    assert error(before, truth) > 0.2
    assert error(result, truth) < 0.03
    assert [each.source for each in result.evidence] == [source]
    assert np.array_equal(np.isnan(result.depth), np.isnan(before.depth))
    assert np.nanmedian(result.high / result.low) < 1.4
    assert np.mean(((result.low <= truth) & (truth <= result.high))[~np.isnan(result.depth)]) > 0.85


def listed(matrix):
    return np.asarray(matrix).tolist()


@pytest.mark.parametrize("tool", ["opencv", "kalibr"])
def test_an_unrectified_pair_is_rectified_from_its_calibration(tool, tmp_path):
    other = sd.Camera((120, 160), 160, 160, 83, 57, distortion=(-0.1, 0, 0, 0))
    placed = pose(0.25, 0.02, turn=(0.03, -0.04, 0.02))
    back = np.linalg.inv(placed)
    kalibr = {"intrinsics": [160, 160, 83, 57], "distortion_coeffs": [-0.1, 0, 0, 0], "T_cn_cnm1": listed(back)}
    opencv = {"K2": listed(other.matrix), "D2": [-0.1, 0, 0, 0], "R": listed(back[:3, :3]), "T": listed(back[:3, 3])}
    (tmp_path / "rig.yaml").write_text(str(opencv if tool == "opencv" else {"cam1": kalibr}))
    left, truth = see(BENT, pose())
    frame = StereoRig(None, tmp_path / "rig.yaml").with_right(Frame(left, 0, BENT), see(other, placed)[0])
    assert error(refine(frame, guess(truth, BENT)), truth) < 0.03


def test_points_correct_their_own_surface_and_outliers_are_dropped():
    image, truth = see(CAMERA, pose())
    before = guess(np.where(truth < 3, truth * 1.15, truth))
    chosen = np.random.default_rng(1).choice(truth.size, 64, replace=False)
    measured = np.full_like(truth, np.nan)
    measured.flat[chosen] = truth.flat[chosen]
    measured.flat[chosen[:3]] *= 2
    result = refine(Frame(image, 0, CAMERA, measured=measured), before)
    assert np.abs(result.depth / truth - 1).max() < 0.06
    assert result.evidence[0].used == 61 / 64
    assert np.array_equal(result.depth.flat[chosen[3:]], truth.flat[chosen[3:]])


def test_a_depth_image_keeps_what_the_network_missed_and_has_its_holes_filled():
    image, truth = see(CAMERA, pose())
    measured = truth.copy()
    measured[:20] = np.nan
    result = refine(Frame(image, 0, CAMERA, measured=measured), guess(np.full_like(truth, 5)))
    assert error(result, truth) < 0.02


@pytest.mark.parametrize("path", [[pose()] * 3, [pose(turn=(0, 0.03 * step, 0)) for step in range(3)]])
def test_a_camera_that_stands_or_only_turns_measures_nothing(path):
    frame, truth = walk(path)
    before = guess(truth)
    assert refine(frame, before) is before


def test_a_thing_that_moves_along_the_path_is_not_measured():
    frame, truth = walk([pose(0.08 * step) for step in range(4)], board=lambda step: (0.3 - 0.08 * step, 0, 2.5))
    result = refine(frame, guess(truth))
    assert np.median((result.depth / truth)[truth < 3]) == pytest.approx(1, abs=0.1)  # parallax alone gives 0.5


def test_mistakes_in_the_set_up_are_named():
    frame, truth = stereo()
    swapped = replace(frame, data=frame.right.data, right=OtherView(frame.data, CAMERA, frame.right.pose))
    with pytest.raises(sd.SpikeDepthError, match="swapped"):
        refine(swapped, guess(truth))
    with pytest.raises(sd.SpikeDepthError, match=r"millimetres: baseline_m"):
        refine(stereo(baseline_m=250)[0], guess(truth))
    with pytest.raises(sd.SpikeDepthError, match="inverted"):
        walk(SIDEWAYS, stated=np.linalg.inv)
    with pytest.raises(sd.SpikeDepthError, match="millimetres"):
        walk(SIDEWAYS, stated=lambda at: np.column_stack([at[:, :3], at[:, 3] * (1000, 1000, 1000, 1)]))
    with pytest.raises(sd.SpikeDepthError, match="clocks do not overlap"):
        list(with_poses([frame], Trajectory.from_rows([[1.7e9 + step, 0, 0, 0, 0, 0, 0, 1] for step in range(2)])))


def test_poses_are_interpolated_the_short_way_and_not_across_gaps(tmp_path):
    quarter = pose_matrix(np.array([2, 0, 0]), np.array([0, -1, 0, -1]))
    write_trajectory(tmp_path / "poses.txt", [(0, pose()), (1, quarter), (2, quarter), (3, quarter), (60, pose())])
    trajectory = read_trajectory(tmp_path / "poses.txt")
    assert trajectory.at(1 / 3)[:3, :3] == pytest.approx(cv2.Rodrigues(np.array([0, np.pi / 6, 0]))[0], abs=1e-6)
    assert trajectory.at(0.25)[:3, 3] == pytest.approx([0.5, 0, 0])
    assert trajectory.at(30) is None
    assert trajectory.at(61) is None


def test_frames_take_the_nearest_measurement_in_time():
    frames = [Frame(TEXTURE, time_s, CAMERA) for time_s in (0.0, 0.14, 0.16, 0.5)]
    pairs = paired_by_time(frames, [(0.01, "a"), (0.1, "b"), (0.2, "c")], 0.06, "the sensor")
    assert [item for _, item in pairs] == ["a", "b", "c", None]


def test_another_sensors_depth_lands_on_the_right_pixels():
    sensor = sd.Camera.from_focal((90, 120), 100)
    placed = pose(0.2, 0.05, turn=(0, -0.05, 0))
    ratios = sd.reproject_depth(see(sensor, placed)[1], sensor, placed, BENT) / see(BENT, pose())[1]
    assert np.mean(ratios > 0) > 0.3
    assert np.mean(np.abs(ratios[ratios > 0] - 1) < 0.01) > 0.99
    assert np.isnan(project_points(np.array([[0.0, 0, -3]]), pose(), CAMERA)).all()
