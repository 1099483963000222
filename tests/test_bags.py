"""Reading bags."""

import json
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
from bags import KINDS, PERIOD_NS, START_NS, Messages

import spikedepth as sd
from spikedepth.formats.calibration import Lens
from spikedepth.readers import reader_for
from spikedepth.readers.source import Selection

SIZE = (48, 64)
ROWS, COLUMNS = np.mgrid[: SIZE[0], : SIZE[1]]
RGB = np.stack([90 + 2 * COLUMNS, 60 + 2 * ROWS, 100 - COLUMNS], axis=-1).astype(np.uint8)
GREY = RGB[..., :1].repeat(3, axis=2)


def frames_of(path, **chosen):
    selection = Selection(**chosen)
    return list(reader_for(path, selection).open(path, selection).frames)


def camera_bag(folder, kind="mcap", pictures=(RGB,) * 3):
    messages = Messages(kind)
    for tick, picture in enumerate(pictures):
        messages.image("/camera/image_raw", tick, picture, padding=4)
        messages.info("/camera/camera_info", tick + 0.1, picture.shape[:2], 70.0)
        messages.image("/camera/depth/image_raw", tick, np.full(SIZE, 900, np.uint16), "16UC1")
    return messages.write(folder / "walk")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_bag_gives_its_pictures_stamps_and_lens(cli, tmp_path, kind):
    path = camera_bag(tmp_path, kind, [RGB, RGB[::-1], GREY])
    frames = frames_of(path, start=1)
    assert np.array_equal([frame.data for frame in frames], [RGB[::-1], GREY])
    assert [frame.stamp_ns for frame in frames] == [START_NS + PERIOD_NS, START_NS + 2 * PERIOD_NS]
    assert (frames[0].frame_id, frames[0].camera.fx, frames[0].camera.source) == ("optical", 70, "camera_info")
    topics = cli("info", path, "--json").json()["topics"]
    assert topics["/camera/image_raw"].items() >= {"messages": 3, "width": 64, "focal_px": 70}.items()
    assert topics["/camera/depth/image_raw"]["holds"] == "depth"


def mosaic(pattern):
    channels = np.array(["rgb".index(colour) for colour in pattern]).reshape(2, 2)
    return RGB[ROWS, COLUMNS, channels[ROWS % 2, COLUMNS % 2]]


def planar(first, second):
    planes = cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_I420)
    colour = planes[SIZE[0] :].reshape(2, -1)[[first, second]]
    return np.vstack([planes[: SIZE[0]], colour.T.reshape(-1, SIZE[1])])


ENCODED = {
    "bgr8": RGB[..., ::-1],
    "8UC3": RGB[..., ::-1],
    "rgba8": np.dstack([RGB, RGB[..., 0]]),
    "bgra8": np.dstack([RGB[..., ::-1], RGB[..., 0]]),
    "rgb16": (RGB * np.uint16(257)).astype(">u2"),
    "mono8": RGB[..., 0],
    "mono16": RGB[..., 0] * np.uint16(257),
    "yuv422": cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_UYVY),
    "yuv422_yuy2": cv2.cvtColor(RGB, cv2.COLOR_RGB2YUV_YUY2),
    "nv12": planar(0, 1),
    "nv21": planar(1, 0),
    "bayer_rggb16": mosaic("rggb") * np.uint16(257),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
}


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", ENCODED)
def test_encodings_and_padded_rows(tmp_path, encoding, padding):
    messages = Messages()
    messages.image("/image", 0, ENCODED[encoding], encoding, padding, height=SIZE[0])
    (frame,) = frames_of(messages.write(tmp_path / "x"))
    assert np.abs(frame.data.astype(int) - (GREY if "mono" in encoding else RGB)).max() <= 4


@pytest.mark.parametrize(
    ("described", "stored"),
    [
        ("png", RGB),
        ("rgb8; jpeg compressed bgr8", RGB),
        ("rgb8; png compressed rgb8", RGB[..., ::-1]),
        ("bayer_gbrg8; png compressed ", mosaic("gbrg")),
    ],
)
def test_compressed_pictures(tmp_path, described, stored):
    messages = Messages()
    messages.compressed("/front/image_raw/compressed", 0, stored, described)
    messages.info("/front/camera_info", 0, SIZE, 70.0)
    messages.info("/rear/camera_info", 0, SIZE, 50.0)
    (frame,) = frames_of(messages.write(tmp_path / "x"))
    assert np.abs(frame.data.astype(int) - RGB).max() <= 5
    assert frame.camera.fx == 70


def test_the_topics_name_says_whether_k_or_p_applies(tmp_path):
    messages = Messages()
    for name in ("image_raw", "image_rect_raw", "picture"):
        messages.image(f"/left/{name}", 0, RGB)
    messages.info("/left/camera_info", 0, (96, 128), 140.0, 120.0, distortion=[-0.2, 0.05, 0, 0, 0])
    messages.image("/other/image_raw", 0, RGB, frame_id="other")
    path = messages.write(tmp_path / "x")

    def lens(topic, **given):
        camera = frames_of(path, topic=topic, lens=Lens(**given))[0].camera
        return camera.fx, camera.distortion[:1], camera.source

    assert lens("/left/image_raw") == (70, (-0.2,), "camera_info")
    assert lens("left/image_rect_raw") == lens("/left/picture", rectified=True) == (60, (), "camera_info")
    assert lens("/left/image_raw", focal_px=99) == (99, (), "given")
    assert lens("/other/image_raw")[2] == "assumed"
    with pytest.raises(sd.SpikeDepthError, match="/left/camera_info has two cameras"):
        lens("/left/picture")


def test_another_cameras_lens_is_not_borrowed(tmp_path):
    messages = Messages()
    messages.image("/colour/image_raw", 0, RGB)
    messages.info("/infrared/camera_info", 0, SIZE, 70.0, frame_id="infrared")
    assert frames_of(messages.write(tmp_path / "x"))[0].camera.source == "assumed"


def test_a_path_that_sqlite_misreads_is_not_called_damage(cli, tmp_path):
    path = camera_bag(tmp_path, "sqlite").rename(tmp_path / "run#1")
    assert "Rename it" in cli("info", path, status=1).err


def test_the_lens_follows_a_zoom_a_region_and_an_uncalibrated_driver(tmp_path):
    messages = Messages()
    messages.info("/camera_info", 0, SIZE, 0.0)
    messages.info("/camera_info", 1, SIZE, 80.0)
    region = messages.info("/camera_info", 2, (100, 100), 80.0).roi
    region.x_offset, region.y_offset, region.height, region.width = 10, 30, *SIZE
    for tick in range(3):
        messages.image("/image_raw", tick + 0.1, RGB)
    unknown, zoomed, cut = (frame.camera for frame in frames_of(messages.write(tmp_path / "x")))
    assert (unknown.source, zoomed.fx) == ("assumed", 80)
    assert (cut.fx, cut.cx, cut.cy) == (80, 39.5, 19.5)


def test_predict_and_stream_give_the_depth_of_the_pictures(cli, tmp_path, tiny, street):
    picture = street.image[100:196, 100:228]
    expected = tiny.predict_image(picture, 70).depth
    (tmp_path / "in").mkdir()
    path = camera_bag(tmp_path / "in", "zstd", [picture] * 2)
    first, _ = tiny.stream(path, topic="/camera/image_raw")
    assert first.depth == pytest.approx(expected, rel=0.02)
    assert first.time_s == pytest.approx(START_NS / 1e9, abs=1e-6)
    printed = cli("predict", tmp_path / "in", "-o", tmp_path, "--model", "tiny", "--no-preview")
    assert "Skipped" not in printed.err
    assert np.load(tmp_path / "walk/depth/000000.npy") == pytest.approx(expected, rel=0.02)
    assert json.loads((tmp_path / "walk/meta.json").read_text())["topic"] == "/camera/image_raw"


def test_messages_name_the_cause(tmp_path):
    def refusal(messages, **chosen):
        with pytest.raises(sd.SpikeDepthError) as caught:
            frames_of(messages.write(tmp_path / "x"), **chosen)
        return str(caught.value)

    messages = Messages()
    messages.image("/depth", 0, np.ones(SIZE, np.float32), "32FC1")
    assert "has no pictures" in refusal(messages) and "/depth (Image, 1)" in refusal(messages)
    image = messages.image("/left", 0, RGB)
    jpeg = messages.compressed("/right", 0, RGB, "jpeg")
    assert "Choose one with topic: /left (Image, 1), /right (CompressedImage, 1)" in refusal(messages)
    assert "has no topic /middle" in refusal(messages, topic="/middle")
    assert "holds depth" in refusal(messages, topic="/depth")
    jpeg.data = jpeg.data[:-200]
    assert "truncated" in refusal(messages, topic="/right")
    image.data = image.data[:-1]
    assert "9215 bytes" in refusal(messages, topic="/left")
    image.encoding = "h265"
    assert "'h265'" in refusal(messages, topic="/left")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"x" * 99])
def test_a_damaged_bag_is_named(cli, tmp_path, kind, damage):
    path = camera_bag(tmp_path, kind)
    file = next(path.glob("walk*")) if path.is_dir() else path
    file.write_bytes(damage(file.read_bytes()))
    assert f"{path} is damaged" in cli("info", path, status=1).err


@pytest.mark.parametrize("kind", ["ros1", "sqlite", "mcap", "unindexed-mcap"])
def test_memory_does_not_grow_with_the_bag(tmp_path, kind):
    path = camera_bag(tmp_path, kind, [np.tile(RGB, (5, 5, 1))] * 130)  # 30 MB
    frames_of(path, stop=1)
    tracemalloc.start()
    count = sum(1 for _ in reader_for(path, Selection()).open(path, Selection()).frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 130 and peak < 12e6


def test_without_the_extra_the_install_command_is_given(cli, monkeypatch, tmp_path, street_dat):
    path = camera_bag(tmp_path)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    assert '".[ros]"' in cli("info", path, status=1).err
    assert '".[ros]"' in cli("predict", street_dat, "-o", tmp_path, "--format", "mcap", status=1).err
