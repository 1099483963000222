"""Videos and animated pictures."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from spikedepth.formats.video import VIDEO_SUFFIXES, is_video, read_video
from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Selection, Source


def video_frames(pictures: Iterable[tuple[float, np.ndarray]], chosen: Selection, path: Path | None) -> Iterator[Frame]:
    """The chosen ones of pictures that each come with their time."""
    camera = None
    for time_s, image in chosen.of(pictures):
        if camera is None or camera.size != image.shape[:2]:
            camera = chosen.lens.camera(image.shape[:2], path)
        yield Frame(image, time_s, camera)


def _open(path: Path, chosen: Selection) -> Source:
    return Source("video", video_frames(read_video(path), chosen, path))


READER = Reader(lambda path, _: is_video(path), _open, VIDEO_SUFFIXES)
