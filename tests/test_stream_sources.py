"""What `Model.stream` takes."""

import json
import os
import signal
import threading
import time
from functools import partial

import av
import cv2
import numpy as np
import pytest
from PIL import Image

import spikedepth as sd
from spikedepth.formats.video import read_video, video_writer
from spikedepth.sinks.depth_files import DepthFiles


def test_a_video_and_a_folder_of_frames_are_streamed(tiny, street, tmp_path):
    (tmp_path / "frames").mkdir()
    with video_writer(tmp_path / "clip.mp4", 10) as add:
        for index in range(3):
            add(street.image)
            Image.fromarray(street.image).save(tmp_path / f"frames/{index}.bmp")
    expected = tiny.predict_image(street.image, 400).depth
    from_folder = list(tiny.stream(tmp_path / "frames", sd.Camera.from_focal((250, 400), 400), rate_hz=10))
    from_video = list(tiny.stream(str(tmp_path / "clip.mp4"), 400))
    assert np.array_equal(from_folder[0].depth, expected)
    for results in (from_folder, from_video):
        assert [result.time_s for result in results] == pytest.approx([0, 0.1, 0.2])
        assert results[2].camera.focal_px == 400
        assert np.median(results[2].depth / expected) == pytest.approx(1, abs=0.3)


@pytest.fixture
def clip(street, tmp_path):
    with video_writer(tmp_path / "clip.mkv", 100) as add:
        for _ in range(5):
            add(street.image[:96, :160])
    return tmp_path / "clip.mkv"


def meta_of(output):
    (path,) = output.glob("*/meta.json")
    return json.loads(path.read_text())


def test_every_window_is_the_network_alone(cli, tiny, street_dat, street_spikes, tmp_path):
    cli("predict", street_dat, "-o", tmp_path, "--model", "tiny", "--every-window", "--no-preview")
    assert np.array_equal(
        np.load(tmp_path / "street/depth/000001.npy"), tiny.predict_spikes(street_spikes[128:256]).depth
    )
    assert not meta_of(tmp_path)["tracked"]
    assert "every_window" in cli("predict", street_dat, "-o", tmp_path, "-m", "tiny", "--no-preview", status=1).err


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_named_pipe_is_read_live(cli, clip, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[clip.read_bytes()], daemon=True).start()
    cli("predict", pipe, "-o", tmp_path / "out", "--model", "tiny", "--live")
    meta = meta_of(tmp_path / "out")
    assert meta["frames"] + meta["frames_skipped"] == 5
    assert meta["time_s"][-1] == pytest.approx(0.04)


def test_a_stream_is_opened_only_when_live_and_its_password_is_written_nowhere(cli, clip, tmp_path, monkeypatch):
    url = "rtsp://user:hunter2@camera.invalid:554/a//b?token=hunter2"
    opened = []
    open_file = av.open

    def open_clip(name, *arguments, **options):
        opened.append((name, options["options"]["protocol_whitelist"].split(",")))
        return open_file(clip)

    monkeypatch.setattr(av, "open", open_clip)
    command = "predict", url, "--model", "tiny", "--no-preview", "-o"
    refused = cli(*command, tmp_path / "out", status=1)
    assert "--live" in refused.err and not opened
    done = cli(*command, tmp_path / "out", "--live")
    ((name, protocols),) = opened
    assert name == url and "file" not in protocols
    clip.write_bytes(b"no video")
    broken = cli(*command, tmp_path / "other", "--live", status=1)
    assert "cannot be read" in broken.err
    assert "hunter2" not in refused.err + done.out + broken.err + json.dumps(meta_of(tmp_path / "out"))


class Webcam:
    """Stands in for `cv2.VideoCapture`. Number 0 shows one picture for ever."""

    def __init__(self, picture, number):
        self.isOpened = lambda: number == 0
        self.grab = lambda: not time.sleep(0.01)
        self.retrieve = lambda: (True, picture[..., ::-1].copy())
        self.release = lambda: None


def test_a_webcam_is_streamed_until_it_is_interrupted(cli, tiny, street, tmp_path, monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", partial(Webcam, street.image))
    assert np.array_equal(next(tiny.stream(0, live=True)).depth, tiny.predict_image(street.image).depth)
    with pytest.raises(sd.SpikeDepthError, match="Webcam 1 cannot be opened"):
        next(tiny.stream("/dev/video1", live=True))
    write = DepthFiles.write

    def interrupted(sink, step):
        if step.index == 2:
            signal.raise_signal(signal.SIGINT)
        write(sink, step)

    monkeypatch.setattr(DepthFiles, "write", interrupted)
    cli("predict", "webcam:0", "-o", tmp_path, "--model", "tiny", "--live")
    assert meta_of(tmp_path)["frames"] == len(list(read_video(tmp_path / "webcam-0/preview.mp4"))) == 3
