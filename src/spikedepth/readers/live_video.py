"""Webcams and network streams. One is opened only where the user names it, and asks for live results."""

import re
import time
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import cv2

from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.video import TimedPictures, read_network_video
from spikedepth.readers.source import Reader, Selection, Source
from spikedepth.readers.videos import video_frames

_WEBCAM = re.compile(r"(?:webcam:|/dev/video)(\d{1,3})")
_URL = re.compile(r"(rtsps?|rtmps?|https?|srt|udp|tcp)://", re.IGNORECASE)


class Address(type(Path())):  # type: ignore[misc]
    """Stands among the inputs for a webcam or a stream. Its text is a plain name, which holds no password or token."""

    target: int | str
    """The webcam's number, or the URL."""

    def is_dir(self) -> bool:
        return False  # even if its folder of results is in the working directory


def named_input(text: str) -> Path:
    """What a user's words name: a webcam, a network stream, or else a path."""
    if webcam := _WEBCAM.fullmatch(text):
        address = Address(f"webcam-{webcam[1]}")
        address.target = int(webcam[1])
        return address
    if not _URL.match(text):
        return Path(text)
    try:
        url = urlsplit(text)
        place = f"{url.scheme} {url.hostname} {url.port or ''} {zlib.crc32(url.path.encode()):08x}"
    except ValueError:
        raise SpikeDepthError("The stream's address is not a valid URL.") from None
    address = Address(re.sub(r"\W+", "-", place))
    address.target = text
    return address


def _read_webcam(number: int) -> TimedPictures:
    capture = cv2.VideoCapture(number)
    try:
        if not capture.isOpened():
            raise SpikeDepthError(f"Webcam {number} cannot be opened: it is absent, in use, or not allowed.")
        first_s = None
        while capture.grab():
            now_s = time.monotonic()
            first_s = now_s if first_s is None else first_s
            decoded, picture = capture.retrieve()
            if decoded:
                yield now_s - first_s, cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
    finally:
        capture.release()


def _open(path: Path, chosen: Selection) -> Source:
    assert isinstance(path, Address)
    if not chosen.live:
        raise SpikeDepthError(f"{path} does not wait for its reader. Give {option('live=True', '--live')}.")
    pictures = _read_webcam(path.target) if isinstance(path.target, int) else read_network_video(path.target, str(path))
    return Source("video", video_frames(pictures, chosen, None), stored=False)


READER = Reader(lambda path, _: isinstance(path, Address), _open, files=lambda _, chosen: chosen.lens.files(None))
