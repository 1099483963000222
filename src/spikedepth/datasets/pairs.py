"""Folders of rgb/ (or spikes/) and depth/, paired by name."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spikedepth.camera import same_aspect
from spikedepth.datasets.samples import DatasetOptions, Example, Sample, Split
from spikedepth.datasets.splits import read_split
from spikedepth.depth import FAR_M, NEAREST_M, holes_as_nan
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.depth_files import DEPTH_SUFFIXES, read_metres
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image
from spikedepth.sidecars import SIDECAR_NAME
from spikedepth.spikes.recording import RECORDING_SUFFIXES, open_recording

_IMAGE_FOLDERS = ("rgb", "color", "colour", "images", "image")
_NAMED_FILES = 5


def by_name(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The files under `folder`, by their relative path without the suffix."""
    files: dict[str, Path] = {}
    for path in files_under(folder, suffixes):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if files.setdefault(name, path) != path:
            raise SpikeDepthError(f"{files[name]} and {path} have the same name, so pairing by name is ambiguous.")
    return files


def require_partners(unpaired: list[Path], partner: str) -> None:
    if unpaired:
        named = ", ".join(map(str, unpaired[:_NAMED_FILES]))
        more = f" and {len(unpaired) - _NAMED_FILES} more" if len(unpaired) > _NAMED_FILES else ""
        raise SpikeDepthError(f"No {partner} for {named}{more}. Files pair by name.")


def image_folder(folder: Path) -> Path:
    return next((folder / name for name in _IMAGE_FOLDERS if (folder / name).is_dir()), folder / "rgb")


@dataclass(frozen=True)
class LabelledFiles:
    """The files of one example. Of a longer recording, the middle window is used."""

    options: DatasetOptions
    label: Path
    image: Path | None = None
    spikes: Path | None = None
    sidecars: tuple[Path, ...] = ()
    """Where the data set may describe its camera, besides next to the input."""
    label_upside_down: bool = False

    @property
    def paths(self) -> tuple[Path, ...]:
        return tuple(path for path in (self.image, self.spikes, self.label, *self.sidecars) if path)

    def sample(self, name: str) -> Sample:
        return Sample(name, self.load, self.image is not None, self.spikes is not None, files=self.paths)

    def load(self) -> Example:
        options = self.options
        depth = read_metres(self.label, options.depth_scale, options.usual_depth_scale)
        depth = np.flipud(depth) if self.label_upside_down else depth
        depth = depth.clip(NEAREST_M, FAR_M) if options.spike_t_rules else holes_as_nan(depth)
        image = read_image(self.image) if self.image else None
        spikes = open_recording(self.spikes, expected_size=depth.shape).middle(options.window) if self.spikes else None
        sizes = [*([image.shape[:2]] if image is not None else []), *([spikes.size] if spikes else [])]
        if not same_aspect(depth.shape, sizes[0]) or len(set(sizes)) > 1:
            shown = " and ".join(f"{height}x{width}" for height, width in sizes)
            raise SpikeDepthError(
                f"{self.label} is {depth.shape[0]}x{depth.shape[1]} but its input is {shown}: with another aspect "
                "ratio they cannot show the same view."
            )
        camera = options.lens.camera(sizes[0], self.image or self.spikes, self.sidecars, options.usual_lens)
        return Example(depth, camera, image, spikes).without_hidden_labels()


def _read_pairs(options: DatasetOptions, root: Path, folder: Path) -> list[Sample]:
    labels = by_name(folder / "depth", DEPTH_SUFFIXES)
    images = by_name(image_folder(folder), IMAGE_SUFFIXES)
    spikes = by_name(folder / "spikes", RECORDING_SUFFIXES)
    inputs = spikes | images
    require_partners([path for name, path in inputs.items() if name not in labels], f"label in {folder / 'depth'}")
    samples = []
    for name in filter(inputs.__contains__, labels):
        sidecars = (root / SIDECAR_NAME, folder / SIDECAR_NAME, folder / "camera" / f"{name}.json")
        samples.append(LabelledFiles(options, labels[name], images.get(name), spikes.get(name), sidecars).sample(name))
    return samples


def open_pairs(folder: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    return read_split(folder, split, lambda part: (part / "depth").is_dir(), partial(_read_pairs, options, folder))
