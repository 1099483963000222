"""A folder of pictures as the frames of one video."""

from collections.abc import Iterator
from pathlib import Path

from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.folders import list_folder
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image
from spikedepth.formats.levels import Levels
from spikedepth.formats.video import PLAYBACK_FPS, is_video
from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Selection, Source, camera_files, with_camera_files
from spikedepth.spikes.recording import checked_rate


def is_still(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not is_video(path)


def _pictures(folder: Path, chosen: Selection) -> list[Path]:
    stills = [path for path in list_folder(folder, IMAGE_SUFFIXES).files if path.parent == folder and is_still(path)]
    masks = camera_files(stills, chosen.lens)
    return [path for path in stills if path.resolve() not in masks]


def _frames(pictures: list[tuple[int, Path]], chosen: Selection, rate_hz: float) -> Iterator[Frame]:
    levels = Levels()
    size = None
    for number, path in pictures:
        image = read_image(path, levels)
        size = size or image.shape[:2]
        if image.shape[:2] != size:
            raise SpikeDepthError(
                f"{path} is {image.shape[0]}x{image.shape[1]}, but the sequence's frames are {size[0]}x{size[1]}."
                + option("", " Without --sequence, each picture is an input of its own.")
            )
        yield Frame(image, number / rate_hz, chosen.lens.camera(size, path))


def _open(folder: Path, chosen: Selection) -> Source:
    given_rate = chosen.recording.get("rate_hz")
    rate_hz = PLAYBACK_FPS if given_rate is None else checked_rate(given_rate)
    pictures = list(enumerate(_pictures(folder, chosen)))[chosen.start : chosen.stop : chosen.stride]
    facts = {"rate_hz": rate_hz, "rate_assumed": given_rate is None, "pictures": [path.name for _, path in pictures]}
    return Source("sequence", _frames(pictures, chosen, rate_hz), len(pictures), facts)


def _files(folder: Path, chosen: Selection) -> list[Path]:
    return list(dict.fromkeys(file for path in _pictures(folder, chosen) for file in with_camera_files(path, chosen)))


READER = Reader(lambda path, _: path.is_dir(), _open, files=_files)
