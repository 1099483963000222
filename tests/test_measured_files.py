"""Rigs' calibrations and range sensors' files, as their own tools write them, against exact truth."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from test_measured import BENT, CAMERA, error, guess, listed, pose, see

import spikedepth as sd
from spikedepth.formats.calibration import Lens
from spikedepth.formats.trajectories import write_trajectory
from spikedepth.geometry.refinement import refine
from spikedepth.readers.measuring import with_sensors
from spikedepth.readers.opening import open_source
from spikedepth.readers.sensors import Sensors
from spikedepth.readers.source import Selection
from spikedepth.training.setup import TrainingJob

RIGHT = sd.Camera((120, 160), 160, 160, 83, 57, distortion=(-0.1, 0, 0, 0))
PLACED = pose(0.25, 0.02, turn=(0.03, -0.04, 0.02))
BODY = pose(0.06, -0.01, 0.02, turn=(0.02, 0.01, -0.03))
"""The left camera in the rig's own axes."""
LIDAR = pose(0.05, -0.08, -0.27) @ np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


def frames_of(path, lens, **sensors):
    chosen = Selection(lens, sensors=Sensors(**sensors))
    return list(with_sensors(open_source(path, chosen), path, chosen).frames)


def photograph(path, camera, at):
    image, truth = see(camera, at)
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(image).save(path)
    return truth


def projection(camera, at):
    return camera.matrix @ np.linalg.inv(at)[:3]


def write_kitti(path, **entries):
    lines = [f"{key}: {' '.join(f'{number:e}' for number in np.ravel(value))}" for key, value in entries.items()]
    path.write_text("\n".join(["calib_time: 09-Jan-2012 13:57:47", *lines, ""]))
    return path


def kitti_cameras(folder):
    entries = {"R_rect_00": BODY[:3, :3]}
    for number, camera, at, x in (("02", BENT, BODY, -0.06), ("03", RIGHT, BODY @ PLACED, 0.19)):
        to_camera = np.linalg.inv(at)
        own = {"S": (160, 120), "K": camera.matrix, "D": (*camera.distortion, 0), "R": to_camera[:3, :3]}
        own |= {"T": to_camera[:3, 3], "S_rect": (160, 120), "P_rect": projection(CAMERA, pose(x))}
        entries |= {f"{key}_{number}": value for key, value in own.items()}
    return write_kitti(folder / "calib_cam_to_cam.txt", **entries)


def kitti_rig(folder):
    return kitti_cameras(folder), None


def kitti_object_rig(folder):
    cameras = {f"P{number}": projection(CAMERA, pose(x)) for number, x in enumerate((0, 0.3, -0.06, 0.19))}
    return write_kitti(folder / "000000.txt", **cameras, R0_rect=np.eye(3)), None


def ros_rig(folder):
    back = np.linalg.inv(PLACED)
    lenses = [part for camera in (BENT, RIGHT) for part in (camera.matrix, np.array(camera.distortion, float))]
    turns = cv2.stereoRectify(*lenses, (160, 120), back[:3, :3], back[:3, 3:])[:2]
    paths = folder / "left.yaml", folder / "right.yaml"
    for path, camera, turn, x in zip(paths, (BENT, RIGHT), turns, (0, np.linalg.norm(PLACED[:3, 3])), strict=True):
        matrices = {
            "camera_matrix": camera.matrix,
            "distortion_coefficients": np.array([[*camera.distortion, 0]]),
            "rectification_matrix": turn,
            "projection_matrix": projection(CAMERA, pose(x)),
        }
        text = f"image_width: 160\nimage_height: 120\ncamera_name: {path.stem}\ndistortion_model: plumb_bob\n"
        for key, value in matrices.items():
            text += f"{key}:\n  rows: {len(value)}\n  cols: {value.shape[1]}\n  data: {listed(value.ravel())}\n"
        path.write_text(text)
    return paths


def euroc_rig(folder):
    paths = folder / "cam0.yaml", folder / "cam1.yaml"
    for path, camera, at in zip(paths, (BENT, RIGHT), (BODY, BODY @ PLACED), strict=True):
        path.write_text(
            f"# General sensor definitions.\nsensor_type: camera\nT_BS:\n  cols: 4\n  rows: 4\n"
            f"  data: {listed(at.ravel())}\nrate_hz: 20\nresolution: [160, 120]\ncamera_model: pinhole\n"
            f"intrinsics: {listed([camera.fx, camera.fy, camera.cx, camera.cy])} #fu, fv, cu, cv\n"
            f"distortion_model: radial-tangential\ndistortion_coefficients: {listed(camera.distortion)}\n"
        )
    return paths


@pytest.mark.parametrize(
    ("rig", "rectified"),
    [
        (kitti_rig, False),
        (kitti_rig, True),
        (kitti_object_rig, None),
        (ros_rig, False),
        (ros_rig, True),
        (euroc_rig, None),
    ],
)
def test_a_rigs_files_place_its_right_camera(rig, rectified, tmp_path):
    left_file, right_file = rig(tmp_path)
    is_raw = rectified is False or rig is euroc_rig
    placed = PLACED if is_raw else pose(0.25)
    truth = photograph(tmp_path / "left.png", BENT if is_raw else CAMERA, pose())
    photograph(tmp_path / "right.png", RIGHT if is_raw else CAMERA, placed)
    lens = Lens(calibration=left_file, rectified=rectified)
    (frame,) = frames_of(tmp_path / "left.png", lens, right=tmp_path / "right.png", right_calibration=right_file)
    assert frame.right.pose == pytest.approx(placed, abs=1e-3)
    assert error(refine(frame, guess(truth, frame.camera)), truth) < 0.03


def lidar_points(truth):
    return (CAMERA.points(truth)[::3, ::3].reshape(-1, 3) - LIDAR[:3, 3]) @ LIDAR[:3, :3]


def assert_true_points(frame, truth, least):
    known = ~np.isnan(frame.measured)
    assert known.sum() >= least
    assert frame.measured[known] == pytest.approx(truth[known], rel=1e-4)


@pytest.mark.parametrize("placed_by", ["ours", "kitti raw", "kitti object", "kitti odometry"])
@pytest.mark.parametrize("suffix", [".npy", ".bin"])
def test_a_cloud_lands_on_the_cameras_pixels(suffix, placed_by, tmp_path):
    truth = photograph(tmp_path / "a.png", CAMERA, pose())
    cloud = np.pad(lidar_points(truth), ((0, 0), (0, 1))).astype("<f4")
    path = tmp_path / f"cloud{suffix}"
    (np.save if suffix == ".npy" else lambda file, values: values.tofile(file))(path, cloud)
    mounting = tmp_path / "lidar.txt"
    lens = Lens(focal_px=150)
    colour_camera = pose(-0.06) if placed_by == "kitti raw" else pose(-0.06, 0.004, -0.003)
    cameras = {"P2": projection(CAMERA, colour_camera), "P3": projection(CAMERA, pose(0.19))}
    to_raw = np.linalg.inv(pose(turn=(0.02, 0.01, -0.03))) @ colour_camera @ LIDAR
    if placed_by == "ours":
        mounting.write_text(json.dumps({"sensor_to_camera": listed(LIDAR)}))
    elif placed_by == "kitti raw":
        write_kitti(mounting, R=to_raw[:3, :3], T=to_raw[:3, 3], delta_f=(0, 0))
        lens = Lens(calibration=kitti_cameras(tmp_path), rectified=True)
    elif placed_by == "kitti object":
        write_kitti(mounting, **cameras, R0_rect=BODY[:3, :3], Tr_velo_to_cam=to_raw[:3])
    else:
        write_kitti(mounting, **cameras, Tr=(colour_camera @ LIDAR)[:3])
    (frame,) = frames_of(tmp_path / "a.png", lens, measured=path, measured_calibration=mounting)
    assert_true_points(frame, truth, 2000)


def test_a_cloud_is_refused_without_its_own_pose(tmp_path):
    np.save(tmp_path / "cloud.npy", lidar_points(photograph(tmp_path / "a.png", CAMERA, pose())))
    with pytest.raises(sd.SpikeDepthError, match="measured_calibration"):
        frames_of(tmp_path / "a.png", Lens(), measured=tmp_path / "cloud.npy")
    with pytest.raises(sd.SpikeDepthError, match="calib_velo_to_cam"):
        frames_of(
            tmp_path / "a.png", Lens(), measured=tmp_path / "cloud.npy", measured_calibration=kitti_cameras(tmp_path)
        )


@pytest.mark.parametrize(
    "text",
    [
        "80 60 2.5\n10 20 5\n",
        "\ufeffx,y,metres\r\n80,60,2.5\r\n10,20,5\r\n",
        "depth (m);row;column\n2.5;60;80\n5;20;10",
    ],
)
def test_a_table_of_points_lands_on_its_pixels(text, tmp_path):
    truth = photograph(tmp_path / "a.png", CAMERA, pose())
    (tmp_path / "points.csv").write_bytes(text.encode())
    (frame,) = frames_of(tmp_path / "a.png", Lens(), measured=tmp_path / "points.csv")
    assert np.argwhere(frame.measured > 0).tolist() == [[20, 10], [60, 80]]
    assert_true_points(frame, truth, 2)


@pytest.mark.parametrize("nanoseconds", [False, True])
@pytest.mark.parametrize("sensor_in_nanoseconds", [False, True])
def test_files_named_by_time_go_with_the_nearest_frame(sensor_in_nanoseconds, nanoseconds, tmp_path):
    def named(time_s, in_nanoseconds):
        return str(1403636579 * 10**9 + round(time_s * 1e9)) if in_nanoseconds else f"{1403636579 + time_s:.6f}"

    (tmp_path / "depth").mkdir()
    for time_s in (0.1, 0.3, 0.9):
        photograph(tmp_path / "rgb" / f"{named(time_s, nanoseconds)}.png", CAMERA, pose())
    for time_s, metres in ((0.02, 1), (0.11, 2), (0.27, 3), (0.4, 4)):
        np.save(tmp_path / "depth" / f"{named(time_s, sensor_in_nanoseconds)}.npy", np.full((60, 80), float(metres)))
    frames = frames_of(tmp_path / "rgb", Lens(), measured=tmp_path / "depth")
    assert [None if frame.measured is None else np.nanmax(frame.measured) for frame in frames] == [2, 3, None]


@pytest.mark.parametrize("source", ["poses", "measured"])
def test_train_learns_from_poses_or_a_range_sensor(cli, source, tmp_path):
    path = [pose(0.1 * step, 0.06 * (step % 2)) for step in range(5)]
    (tmp_path / "ranges").mkdir()
    truths = [photograph(tmp_path / "walk" / f"{step}.png", CAMERA, at) for step, at in enumerate(path)]
    for step, truth in enumerate(truths):
        np.save(tmp_path / "ranges" / f"{step}.npy", truth[::2, ::2])
    write_trajectory(tmp_path / "poses.txt", [(step / 30, at) for step, at in enumerate(path)])
    given = tmp_path / ("poses.txt" if source == "poses" else "ranges")
    job = TrainingJob(tmp_path / "walk", tmp_path / "a", "tiny", lens=Lens(150), sensors=Sensors(**{source: given}))
    data = job.trainer().data
    assert len(data.training) + len(data.validation) == 5
    for sample in (data.training[-1], data.validation[0]):
        assert np.nanmedian(np.abs(sample.load().depth / truths[int(sample.files[0].stem)] - 1)) < 0.03
    options = "--from tiny --focal 150 --steps 2 --set validations=1 --set batch_size=2"
    printed = cli("train", tmp_path / "walk", "-o", tmp_path / "mine", f"--{source}", given, *options.split()).out
    assert "not true depth" in " ".join(printed.split())
    assert sd.load_model(tmp_path / "mine").settings.gives_metres


def test_stills_get_a_right_view_at_the_baseline(cli, tmp_path):
    world = "--layout stills --count 1 --scene room --seed 9 --size 120x160 --focal 150 --baseline 0.2"
    cli("simulate", "-o", tmp_path / "stills", *world.split())
    (left,) = (tmp_path / "stills/rgb").iterdir()
    (frame,) = frames_of(left, Lens(150), right=tmp_path / "stills/right", baseline_m=0.2)
    truth = sd.read_depth(next((tmp_path / "stills/depth").iterdir()))
    assert error(refine(frame, guess(truth)), truth) < 0.05
