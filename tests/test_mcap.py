"""Writing MCAP. The container is read back by rosbags and the messages by mcap_ros2, which wrote neither."""

from collections import defaultdict

import numpy as np
import pytest
from bags import PERIOD_NS, START_NS, Messages
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from rosbags.rosbag2 import Reader

import spikedepth as sd
from spikedepth.formats import mcap_files
from spikedepth.frames import Frame
from spikedepth.sinks.sink import Outputs, Run, Step, sinks_for


def read_back(path):
    topics = defaultdict(list)
    with path.open("rb") as file:
        for _, channel, _, message in make_reader(file, decoder_factories=[DecoderFactory()]).iter_decoded_messages():
            topics[channel.topic.removeprefix("/spikedepth/")].append(message)
    with Reader(path) as reader:
        assert sum(1 for _ in reader.messages()) == sum(map(len, topics.values()))
    return topics


def pixels(image, dtype="<f4"):
    assert len(image.data) == image.step * image.height
    return np.frombuffer(bytes(image.data), dtype).reshape(image.height, image.width, -1).squeeze()


def wall(index):
    """A wall at 2 m, under sky, with a masked corner."""
    depth = np.full((6, 8), 2, np.float32)
    depth[0] = 700
    depth[-1, -1] = np.nan
    camera = sd.Camera((6, 8), 9, 10, 3.4, 2.6, distortion=(-0.1, 0, 0, 0))
    picture = np.broadcast_to(np.uint8([200, 100, 50]), (6, 8, 3))
    result = sd.DepthMap(depth, depth * 0.9, depth * 1.1, camera, 600, index / 8)
    return Step(index, Frame(picture, index / 8, camera), result, lambda: picture)


def sink_in(folder):
    (sink,) = sinks_for(Run(folder, Outputs("mcap", ("cloud",), interval=True), "video", wall(0).result))
    return sink


def test_the_messages_are_standard(tmp_path):
    with sink_in(tmp_path) as sink:
        sink.write(wall(0))
        sink.write(step := wall(1))
        sink.finish()
    last = {topic: messages[1] for topic, messages in read_back(tmp_path / "depth.mcap").items()}
    assert last.keys() == {"depth", "low", "high", "camera_info", "image_raw", "points"}
    assert {message.header.stamp.nanosec for message in last.values()} == {125_000_000}
    depth = pixels(last["depth"])
    assert last["depth"].encoding == "32FC1"
    assert (depth[0] == np.inf).all() and np.isnan(depth[-1, -1]) and (depth[1:-1] == 2).all()
    assert step.result.depth[0, 0] == 700
    info = last["camera_info"]
    assert (info.height, info.width, info.distortion_model, info.d) == (6, 8, "plumb_bob", [-0.1, 0, 0, 0, 0])
    assert (info.k, info.p[:4]) == ([9, 0, 3.4, 0, 10, 2.6, 0, 0, 1], [9, 0, 3.4, 0])
    cloud = last["points"]
    assert [(field.name, field.offset) for field in cloud.fields] == [("x", 0), ("y", 4), ("z", 8), ("rgb", 12)]
    words = np.frombuffer(bytes(cloud.data), "<f4").reshape(cloud.width, 4)
    assert words[-1, :3] == pytest.approx(step.result.camera.points(depth)[-1, -2])
    assert (words[:, 2] == 2).all() and (words[:, 3].view("<u4") == 0xC86432).all()


def test_the_file_is_valid_after_every_frame_and_after_half_of_one(monkeypatch, tmp_path):
    path = tmp_path / "unfinished.mcap"

    def interrupted(writer):
        flush(writer)
        raise KeyboardInterrupt

    flush = mcap_files.Writer.flush
    with pytest.raises(KeyboardInterrupt), sink_in(tmp_path) as sink:
        for index in range(2):
            sink.write(wall(index))
            assert len(read_back(path)["depth"]) == index + 1
        monkeypatch.setattr(mcap_files.Writer, "flush", interrupted)
        sink.write(wall(2))
    assert [len(messages) for messages in read_back(path).values()] == [2] * 6


def test_a_bags_stamps_and_frame_id_are_carried_over(cli, tmp_path, tiny, street):
    picture = street.image[150:246, 100:228]
    messages = Messages("ros1")
    for tick in range(2):
        messages.image("/image_raw", tick, picture, frame_id="front_optical")
    path = messages.write(tmp_path / "x")
    cli("predict", path, "-o", tmp_path, "--model", "tiny", "--format", "mcap", "--focal", 400, "--no-preview")
    topics = read_back(tmp_path / "x/depth.mcap")
    assert topics.keys() == {"depth", "camera_info", "image_raw"}
    for written in topics.values():
        stamps = [message.header.stamp.sec * 10**9 + message.header.stamp.nanosec for message in written]
        assert stamps == [START_NS, START_NS + PERIOD_NS]
        assert written[0].header.frame_id == "front_optical"
    assert np.array_equal(pixels(topics["image_raw"][1], np.uint8), picture)
    expected = tiny.predict_image(picture, 400).depth
    assert np.median(pixels(topics["depth"][0])) == pytest.approx(np.median(expected), rel=0.02)
