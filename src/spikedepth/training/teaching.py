"""Model-labelled pictures: a teacher's depth for photographs that have none."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import cv2
import numpy as np

from spikedepth.atomic import save_array
from spikedepth.camera import Camera, Size
from spikedepth.datasets.pairs import by_name
from spikedepth.datasets.samples import Example, Sample
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image, resize_image
from spikedepth.geometry.pinhole_view import pinhole_view
from spikedepth.inference.model import Model
from spikedepth.ownership import cache_root
from spikedepth.resampling import resize_nearest
from spikedepth.training.sources import ANCHORED_SHAPE, SHAPE, Labels, taught_by

Track = Callable[[Iterable[Any], int | None], Iterable[Any]]
"""Wraps frames as they are labelled, given their number if it is known, for a progress bar."""
_LABEL_AREA = 288 * 384  # about what training sees; a large teacher takes twice as long at its own size
_SKY_MARGIN = np.ones((9, 9), np.uint8)


@runtime_checkable
class _Unresized(Protocol):
    """The engine of a transformers model, which cannot be named here without importing that library."""

    def run_unresized(self, image: np.ndarray) -> np.ndarray: ...


def untracked(frames: Iterable[Any], count: int | None) -> Iterable[Any]:
    return frames


def _label_size(size: Size) -> Size:
    scale = math.sqrt(_LABEL_AREA / math.prod(size))
    return max(1, round(size[0] * scale / 32)) * 32, max(1, round(size[1] * scale / 32)) * 32


class Teacher:
    """Labels pictures, and keeps the labels in the cache folder.

    A teacher that ignores the lens is trusted for shape alone. The `anchor`, a model of ours, then says where the
    sky is and what scale the whole picture has.
    """

    def __init__(self, model: Model, anchor: Model | None = None) -> None:
        if not (model.settings.takes_images and model.settings.gives_metres) or model.settings.recurrent:
            raise SpikeDepthError(
                "A teacher must give metres for one photograph. Inverse depth with an unknown shift has no shape."
            )
        self.model = model
        usable = anchor is not None and anchor.settings.uses_focal and not model.settings.uses_focal
        self._anchor = anchor if usable else None

    @property
    def own_labels(self) -> Labels:
        """What its depth is good for without the anchor."""
        return taught_by(self.model.settings.sharp) if self.model.settings.uses_focal else SHAPE

    @property
    def labels(self) -> Labels:
        return ANCHORED_SHAPE if self._anchor else self.own_labels

    @cached_property
    def _folder(self) -> Path:
        return cache_root() / "model-labels" / self.model.sha256[:24]

    def _cached(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        path = self._folder / f"{name}.npy"
        if not path.is_file():
            save_array(path, compute().astype(np.float16))
        return np.load(path).astype(np.float32)

    def _metres(self, image: np.ndarray, camera: Camera) -> np.ndarray:
        result = self.model.predict_image(image, camera)
        depth = np.where(result.depth < result.sky_m, result.depth, result.depth * np.inf)
        return resize_nearest(depth, _label_size(camera.size))

    def _shape(self, image: np.ndarray) -> np.ndarray:
        small = resize_image(image, _label_size(image.shape[:2]))
        engine = self.model.engine
        return engine.run_unresized(small) if isinstance(engine, _Unresized) else self.model.predict_image(small).depth

    def _anchored(self, shape: np.ndarray, image: np.ndarray, camera: Camera) -> np.ndarray:
        assert self._anchor
        whole = self._anchor.predict_image(image, camera)
        metres = resize_nearest(whole.depth, shape.shape)
        sky = (metres >= whole.sky_m).astype(np.uint8)
        # The anchor's outline of the sky is rough, so a margin on either side of it is left without a label.
        solid = (cv2.dilate(sky, _SKY_MARGIN) == 0) & np.isfinite(metres)
        factor = np.median((metres / shape)[solid]) if solid.any() else np.nan
        return np.where(solid, shape * factor, np.where(cv2.erode(sky, _SKY_MARGIN), np.inf, np.nan))

    def _load(self, path: Path, lens: Lens) -> Example:
        image = read_image(path)
        view = pinhole_view(lens.camera(image.shape[:2], path), image)
        image, camera = view.image(image), view.camera
        name = hashlib.sha256(image.tobytes()).hexdigest()[:24]
        seen_by = self._anchor or self.model
        with_lens = f"{name}-{hashlib.sha256(f'{seen_by.sha256} {camera}'.encode()).hexdigest()[:12]}"
        if self.model.settings.uses_focal:
            return Example(self._cached(with_lens, partial(self._metres, image, camera)), camera, image)
        shape = partial(self._cached, name, partial(self._shape, image))
        depth = self._cached(with_lens, lambda: self._anchored(shape(), image, camera)) if self._anchor else shape()
        return Example(depth, camera, image)

    def label(self, folder: Path, lens: Lens, track: Track = untracked) -> list[Sample]:
        """Every picture under `folder`, with its label made now or found in the cache."""
        pictures = by_name(folder, IMAGE_SUFFIXES)
        if not pictures:
            raise SpikeDepthError(f"{folder} is not a folder with pictures for the teacher to label.")
        samples = [Sample(name, partial(self._load, path, lens), files=(path,)) for name, path in pictures.items()]
        # Each process starts at another place, and then finds the others' labels in the cache.
        start = len(samples) * int(os.environ.get("RANK", 0)) // int(os.environ.get("WORLD_SIZE", 1))
        for sample in track(samples[start:] + samples[:start], len(samples)):
            sample.load()
        return samples
