"""What `Model.stream` takes."""

import numpy as np
import pytest
from PIL import Image

import spikedepth as sd
from spikedepth.formats.video import video_writer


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
