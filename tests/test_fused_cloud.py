"""One cloud from a run with poses."""

from dataclasses import replace

import numpy as np
import pytest
import trimesh

import spikedepth as sd
from spikedepth.depth import Evidence
from spikedepth.frames import Frame
from spikedepth.poses import pose_matrix
from spikedepth.sinks.fused_cloud import FusedCloud
from spikedepth.sinks.sink import Outputs, Run, Step

PINHOLE = sd.Camera.from_fov((60, 80), 70)
WALL_Z = 4.0
FLOOR_Y = 1.0
MEASURED = (Evidence("motion", 0.5, 1.0),)


def view_of_room(index, camera, scale=1.0, evidence=MEASURED):
    """A wall and a floor, from a camera that moves sideways and turns."""
    pose = pose_matrix([0.07 * index, 0, 0.02 * index], [0, -0.005 * index, 0, 1])
    rays = camera.points(np.ones(camera.size, np.float32)) @ pose[:3, :3].T
    depth = np.minimum((WALL_Z - pose[2, 3]) / rays[..., 2], FLOOR_Y / np.maximum(rays[..., 1], 1e-6))
    depth = (scale * depth).astype(np.float32)
    picture = np.broadcast_to(np.uint8([10, 120, 250]), (*camera.size, 3))
    result = sd.DepthMap(depth, depth * 0.92, depth * 1.08, camera, evidence=evidence)
    return Step(index, Frame(picture, 0.0, camera, pose=pose), result, lambda: picture)


def fused(folder, steps):
    sink = FusedCloud(Run(folder, Outputs(), "video", steps[0].result))
    for step in steps:
        sink.write(step)
    sink.finish()
    cloud = trimesh.load(folder / "fused.ply")
    assert (cloud.colors[:, :3] == [10, 120, 250]).all()
    return np.asarray(cloud.vertices)


def misses_m(points):
    return np.minimum(np.abs(points[:, 2] - WALL_Z), np.abs(points[:, 1] - FLOOR_Y))


@pytest.mark.parametrize("camera", [PINHOLE, replace(PINHOLE, distortion=(-0.2, 0.05, 0, 0))])
def test_maps_that_disagree_give_a_single_wall_and_a_flat_floor(tmp_path, camera):
    steps = [view_of_room(index, camera, 1.05 if index % 2 else 0.95) for index in range(24)]  # 40 cm apart
    points = fused(tmp_path, steps)
    assert np.quantile(misses_m(points), 0.9) < 0.05
    assert 0.8 < len(points) / (60 * 80) < 2.5


def test_a_passer_by_and_guessed_metres_leave_no_trace(tmp_path):
    steps = [view_of_room(index, PINHOLE, 1.6, ()) for index in range(4)]
    steps += [view_of_room(index, PINHOLE) for index in range(4, 20)]
    for step in steps[5:9]:
        step.result.depth[10:30, 30:50] = 2
    assert misses_m(fused(tmp_path, steps)).max() < 0.08


def test_without_poses_there_is_a_message(tmp_path):
    step = view_of_room(0, PINHOLE)
    with pytest.raises(sd.SpikeDepthError, match="a pose"):
        fused(tmp_path, [replace(step, frame=replace(step.frame, pose=None))])


def test_what_is_seen_only_from_afar_and_poorly_is_left_out(tmp_path):
    steps = [view_of_room(index, PINHOLE) for index in range(6)]
    for step in steps:
        step.result.depth[:12] *= 3
    assert fused(tmp_path, steps)[:, 2].max() > 11
    for step in steps:
        step.result.high[:12] *= 1.2
    assert fused(tmp_path, steps)[:, 2].max() < 4.1
