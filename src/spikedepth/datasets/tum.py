"""TUM RGB-D: rgb/ and depth/ hold files named by their time in seconds, and the two cameras are not in step."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spikedepth.camera import Camera
from spikedepth.datasets.pairs import LabelledFiles, image_folder
from spikedepth.datasets.samples import DatasetOptions, Sample, Split
from spikedepth.datasets.splits import read_split
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.formats.calibration import Lens
from spikedepth.formats.depth_files import DEPTH_SUFFIXES
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import IMAGE_SUFFIXES
from spikedepth.sidecars import SIDECAR_NAME

_LARGEST_GAP_S = 0.02
_UNITS_PER_METRE = 5000
_KINECT = Lens(fov_deg=Camera.from_focal((480, 640), 525).fov_deg)
_SECONDS = re.compile(r"\d+\.\d{3,}")

Timed = list[tuple[float, Path]]


def _has_lists(folder: Path) -> bool:
    return (folder / "rgb.txt").is_file() and (folder / "depth.txt").is_file()


def _listed(index: Path) -> Timed:
    """The files that rgb.txt or depth.txt names. Those that a trimmed copy lacks are left out."""
    with reading(index, "a list of times and files"):
        rows = (line.partition("#")[0].split(maxsplit=1) for line in index.read_text("utf-8-sig").splitlines())
        timed = [(float(time_s), index.parent / name.strip()) for time_s, name in filter(None, rows)]
        return sorted(row for row in timed if row[1].is_file())


def _timed_files(folder: Path) -> tuple[Timed, Timed]:
    if _has_lists(folder):
        return _listed(folder / "rgb.txt"), _listed(folder / "depth.txt")
    images, labels = (
        sorted((float(path.stem), path) for path in files_under(part, suffixes) if _SECONDS.fullmatch(path.stem))
        for part, suffixes in ((image_folder(folder), IMAGE_SUFFIXES), (folder / "depth", DEPTH_SUFFIXES))
    )
    return images, labels


def _is_sequence(folder: Path) -> bool:
    if _has_lists(folder):
        return True
    if not (folder / "depth").is_dir():
        return False
    images, labels = ({time_s for time_s, _ in timed} for timed in _timed_files(folder))
    return bool(images and labels) and not images <= labels  # else they pair by name


def _sequences(folder: Path) -> list[Path]:
    return [folder] if _is_sequence(folder) else sorted(filter(_is_sequence, folder.glob("*/")))


def _sequence(options: DatasetOptions, folder: Path, prefix: str) -> list[Sample]:
    if _has_lists(folder):  # any RGB-D camera's files may be named by time, so the names alone imply no scale
        usual_scale = options.usual_depth_scale or _UNITS_PER_METRE
        options = replace(options, usual_depth_scale=usual_scale, usual_lens=options.usual_lens or _KINECT)
    images, labels = _timed_files(folder)
    label_times = np.array([time_s for time_s, _ in labels])
    samples: list[Sample] = []
    for time_s, image in images:
        gaps = np.abs(label_times - time_s)
        if gaps.min(initial=np.inf) <= _LARGEST_GAP_S:
            files = LabelledFiles(options, labels[gaps.argmin()][1], image, sidecars=(folder / SIDECAR_NAME,))
            samples.append(replace(files.sample(prefix + image.stem), sequence=samples, position=len(samples)))
    if not samples:
        raise SpikeDepthError(f"No picture in {folder} has a depth map within {1000 * _LARGEST_GAP_S:g} ms of it.")
    return samples


def _read_sequences(options: DatasetOptions, folder: Path) -> list[Sample]:
    return [
        sample
        for sequence in _sequences(folder)
        for sample in _sequence(options, sequence, "" if sequence == folder else f"{sequence.name}/")
    ]


def open_tum(folder: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    """One sequence, a folder of them, or a folder for each split of either."""
    return read_split(folder, split, _sequences, partial(_read_sequences, options))
