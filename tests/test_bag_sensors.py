"""A bag's second camera, range sensor and poses."""

import json
from pathlib import Path

import numpy as np
import pytest
from bags import Messages
from test_bags import RGB, SIZE, frames_of

import spikedepth as sd
from spikedepth.poses import pose_matrix
from spikedepth.readers.sensors import Sensors

# An optical frame (x right, y down, z forward), 0.2 m ahead of and 0.5 m above a body (x forward, y left, z up).
MOUNT = np.array([[0, 0, 1, 0.2], [-1, 0, 0, 0], [0, -1, 0, 0.5], [0, 0, 0, 1.0]])
SHIFT = pose_matrix([0.1, 0, 0], [0, 0, 0, 1])


def camera(kind="mcap", picture=RGB, ticks=(1, 2)):
    messages = Messages(kind)
    messages.info("/left/camera_info", 0, picture.shape[:2], 70.0)
    for tick in ticks:
        messages.image("/left/image_rect", tick, picture)
    return messages


def read(messages, folder, **given):
    sensors = {name: Path(value) if isinstance(value, str) else value for name, value in given.items()}
    return frames_of(messages.write(folder / "x"), topic="/left/image_rect", sensors=Sensors(**sensors))


def body_at(tick):
    return pose_matrix([0.3 * tick, 0, 0], [0, 0, np.sin(0.1 * tick), np.cos(0.1 * tick)])


@pytest.mark.parametrize("kind", ["ros1", "mcap"])
@pytest.mark.parametrize("topic", ["/odom", "/tf", "/camera_pose"])
def test_poses_are_the_cameras_own(tmp_path, kind, topic):
    messages = camera(kind)
    messages.transform("/tf_static", 0, "base_link", "arm", SHIFT)
    messages.transform("/tf", 0, "/arm", "optical", np.linalg.inv(SHIFT) @ MOUNT)
    for tick in np.arange(0.1, 3, 0.2):
        messages.odometry("/odom", tick, "base_link", body_at(tick))
        messages.transform("/tf", tick, "odom", "base_link", body_at(tick))
        messages.pose("/camera_pose", tick, body_at(tick) @ MOUNT)
    frames = read(messages, tmp_path, poses=topic)
    assert frames[1].pose == pytest.approx(body_at(2) @ MOUNT, abs=1e-4)
    assert len(frames[1].views) == len(frames) - 1


def test_odometry_is_not_taken_for_the_cameras_poses(tmp_path):
    messages = camera()
    for tick in range(4):
        messages.odometry("/odom", tick, "base_link", body_at(tick))
    with pytest.raises(sd.SpikeDepthError, match="no transform between the frames 'optical' and 'base_link'"):
        read(messages, tmp_path, poses="/odom")
    with pytest.raises(sd.SpikeDepthError, match=r"topics of poses: /odom \(Odometry, 4\)"):
        read(messages, tmp_path, poses="/odometry")


@pytest.mark.parametrize("stated_by", ["camera_info", "transform", "user", "nothing"])
def test_the_baseline(tmp_path, stated_by):
    messages = camera()
    messages.image("/right/image_rect", 2.01, RGB[::-1], frame_id="right")
    messages.info("/right/camera_info", 0, SIZE, 70.0, offset_m=0.1 * (stated_by == "camera_info"), frame_id="right")
    if stated_by == "transform":
        messages.transform("/tf_static", 0, "base_link", "optical", MOUNT)
        messages.transform("/tf_static", 0, "base_link", "right", MOUNT @ SHIFT)
    if stated_by == "nothing":
        with pytest.raises(sd.SpikeDepthError, match="baseline_m"):
            read(messages, tmp_path, right="/right/image_rect")
        return
    alone, paired = read(messages, tmp_path, right="/right/image_rect", baseline_m=0.1 if stated_by == "user" else None)
    assert alone.right is None
    assert np.array_equal(paired.right.data, RGB[::-1]) and paired.right.pose == pytest.approx(SHIFT)


def test_depth_in_each_encoding(tmp_path):
    millimetres = np.full((24, 32), 2500, np.uint16)
    millimetres[0] = 0
    messages = camera()
    messages.image("/a", 1, millimetres, "16UC1", padding=2)
    messages.image("/b", 1, np.where(millimetres, 2.5, np.inf).astype(">f4"), "32FC1")
    messages.compressed("/c", 1, millimetres, "16UC1; compressedDepth png", bytes(12))
    quantised = np.where(millimetres, 10100 / 2.5 - 1009, 0).astype(np.uint16)
    messages.compressed("/d", 1, quantised, "32FC1; compressedDepth", np.float32([0, 10100, -1009]).tobytes())
    for topic in "abcd":
        measured = read(messages, tmp_path, measured=topic)[0].measured
        assert np.isnan(measured[:2]).all() and measured[2:] == pytest.approx(np.full((46, 64), 2.5))


def test_another_sensor_is_moved_into_the_cameras_view(tmp_path):
    messages = camera()
    depth = np.zeros(SIZE, np.float32)
    depth[20, 30] = 1.0
    messages.image("/tof/depth", 1, depth, "32FC1", frame_id="tof")
    messages.info("/tof/camera_info", 1, SIZE, 70.0, frame_id="tof")
    messages.transform("/tf_static", 0, "optical", "tof", SHIFT)
    messages.transform("/tf_static", 0, "lidar", "optical", MOUNT)
    fields = [messages.make("sensor_msgs/PointField", name, 4 + 4 * k, 7, 1) for k, name in enumerate("xyz")]
    point = np.float32([9, 7.2, -0.85, 0.55]).view(np.uint8)
    header = messages.header(1, "lidar")
    messages.add("/points", 1, "sensor_msgs/PointCloud2", header, 1, 1, fields, False, 16, 16, point, True)
    for topic, pixel, metres in (("/tof/depth", [20, 37], 1), ("/points", [23, 40], 7)):
        measured = read(messages, tmp_path, measured=topic)[0].measured
        assert np.argwhere(np.isfinite(measured)).tolist() == [pixel]
        assert np.nanmax(measured) == pytest.approx(metres)


def test_a_depth_topic_gives_the_metres_and_poses_a_fused_cloud(cli, tmp_path, tiny, street):
    truth = street.depth[::2, ::2] / 3  # a model of the street, which one picture cannot tell from the real one
    messages = camera(picture=street.image[::2, ::2])
    for tick in (1, 2):
        messages.image("/depth", tick, np.where(truth < 20, truth, np.nan).astype(np.float32), "32FC1")
        messages.pose("/pose", tick, np.eye(4))
    path = messages.write(tmp_path / "x")
    depth = next(tiny.stream(path, sd.Camera.from_focal(truth.shape, 200), measured="/depth")).depth
    assert np.median(np.abs(depth / truth - 1)[truth < 20]) < 0.05
    command = "predict", path, "-o", tmp_path, "--model", "tiny", "--no-preview", "--fused-cloud"
    assert "--poses" in cli(*command, status=2).err
    cli(*command, "--poses", "/pose", "--measured", "/depth")
    assert json.loads((tmp_path / "x/meta.json").read_text())["fused_points"] > 1000
