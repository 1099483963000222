"""Labelled data as a map-style data set, for a PyTorch DataLoader or any other loop."""

import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.camera import Size
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions, Sample, Split
from spikedepth.datasets.views import View, resize_label
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.formats.calibration import Lens
from spikedepth.resampling import resize_nearest
from spikedepth.spikes.packing import WINDOW


class Dataset:
    """Made by `open_dataset`. All items have the same keys and shapes, so that they collate."""

    def __init__(self, samples: Sequence[Sample], size: Size | None = None) -> None:
        self._samples = samples
        self._has_image = all(sample.has_image for sample in samples)
        self._has_spikes = all(sample.has_spikes for sample in samples)
        if not (self._has_image or self._has_spikes):
            raise SpikeDepthError("Some frames have only a picture and others only spikes, so they cannot be batched.")
        first = samples[0].load().as_pinhole()  # also meets a missing depth scale here, and not in a worker
        if first.camera.source == "assumed":
            message = "The data records no focal length, so a field of view of 60 degrees is assumed. Give focal_px."
            warnings.warn(message, SpikeDepthWarning, stacklevel=3)
        self.size: Size = first.camera.size if size is None else (size[0], size[1])

    def __len__(self) -> int:
        return len(self._samples)

    def __repr__(self) -> str:
        return f"Dataset({len(self)} frames of {self.size[0]}x{self.size[1]})"

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> dict[str, Any]:
        sample = self._samples[index]
        example = sample.load().as_pinhole()
        view = View.largest(example.camera.size, self.size)
        camera = view.camera(example.camera, self.size)
        depth = resize_label(example.depth[view.pixels(example.depth.shape)], self.size)
        item = {
            "name": sample.name,
            "depth": depth,
            "valid": ~np.isnan(depth),
            "focal_px": np.float32(camera.focal_px),
            "intrinsics": camera.matrix.astype(np.float32),
        }
        if self._has_image and example.image is not None:
            channels = view.image(example.image, self.size).transpose(2, 0, 1)
            item["image"] = np.ascontiguousarray(channels) / np.float32(255)
        if self._has_spikes and example.spikes is not None:
            spikes = example.spikes.unpack()
            if example.spikes.size != self.size:
                spikes = resize_nearest(spikes[:, *view.pixels(example.spikes.size)], self.size)
            item["spikes"] = spikes
        return item


def open_dataset(
    path: Path | str,
    *,
    split: Split = "train",
    layout: str | None = None,
    size: Size | None = None,
    window: int = WINDOW,
    depth_scale: float | None = None,
    focal_px: float | None = None,
    calibration: Path | str | None = None,
    rectified: bool | None = None,
) -> Dataset:
    """Open labelled data in any layout that `train` and `evaluate` take. Each item is a dict:

    `image` (3, H, W) float32 in 0 to 1, and `spikes` (window, H, W) uint8 of 0 and 1, where the data has them;
    `depth` (H, W) float32 metres with NaN in holes, and `valid` (H, W) bool;
    `focal_px`, `intrinsics` (3, 3) and `name`.

    Frames are upright and undistorted, then cropped about the middle and resized to `size`: the first one's by default.
    `depth_scale` is the units a metre of labels that record none. `focal_px` or `calibration` overrides the sidecars.
    """
    if size is not None and (len(size) != 2 or min(size) < 1):
        raise SpikeDepthError(f"size is a height and a width in pixels, not {size}.")
    lens = Lens(focal_px, calibration=Path(calibration) if calibration else None, rectified=rectified)
    options = DatasetOptions(lens, depth_scale, window=window)
    samples = open_samples(Path(path), options, split, layout)
    if not samples:
        raise SpikeDepthError(f"{path} has no {split} split.")
    return Dataset(samples, size)
