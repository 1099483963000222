"""Cutting a view out of an example, and turning a photograph into spikes the way that the scores define it."""

import zlib
from dataclasses import dataclass

import numpy as np
from PIL import Image

from spikedepth.camera import Camera, Size
from spikedepth.datasets.samples import Example
from spikedepth.formats.images import grey
from spikedepth.resampling import resize_nearest
from spikedepth.simulation.motion import shift_flow, simulate_window
from spikedepth.simulation.sensor import DAYLIGHT
from spikedepth.spikes.layout import SENSOR_SIZE
from spikedepth.spikes.packing import WINDOW


@dataclass(frozen=True)
class View:
    """A rectangle, as shares of the frame."""

    top: float = 0.0
    left: float = 0.0
    height: float = 1.0
    width: float = 1.0

    @classmethod
    def largest(cls, frame: Size, shape: Size, zoom: float = 1.0, down: float = 0.5, across: float = 0.5) -> View:
        """The largest view with the aspect ratio of `shape`, narrowed by `zoom` and slid `down` and `across`."""
        scale = min(frame[0] / shape[0], frame[1] / shape[1]) / zoom
        height, width = min(1, shape[0] * scale / frame[0]), min(1, shape[1] * scale / frame[1])
        return cls(down * (1 - height), across * (1 - width), height, width)

    def pixels(self, size: tuple[int, ...]) -> tuple[slice, slice]:
        """The rows and columns of this view in a frame of `size`."""
        top, left = round(self.top * size[0]), round(self.left * size[1])
        bottom, right = round((self.top + self.height) * size[0]), round((self.left + self.width) * size[1])
        return slice(top, max(bottom, top + 1)), slice(left, max(right, left + 1))

    def image(self, image: np.ndarray, size: Size) -> np.ndarray:
        rows, columns = self.pixels(image.shape)
        box = (columns.start, rows.start, columns.stop, rows.stop)
        return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR, box))

    def camera(self, camera: Camera, size: Size) -> Camera:
        return camera.cropped(*self.pixels(camera.size)).resized(size)


def resize_label(depth: np.ndarray, size: Size) -> np.ndarray:
    """Nearest-neighbour resize that also keeps the points of a sparse label when it shrinks."""
    label = resize_nearest(depth, size)
    if np.isnan(label).any():
        rows, columns = np.nonzero(~np.isnan(depth))
        gathered = np.full(size, np.nan, np.float32)
        cell = ((2 * rows + 1) * size[0] // (2 * depth.shape[0]), (2 * columns + 1) * size[1] // (2 * depth.shape[1]))
        gathered[cell] = depth[rows, columns]
        label = np.where(np.isnan(label), gathered, label)
    return label


@dataclass(frozen=True)
class Conditions:
    """How a photograph is shown to the simulated sensor."""

    light: float = DAYLIGHT
    motion_px: float = 0.0
    frames: int = WINDOW
    seed: int = 0


def as_spikes(example: Example, name: str, conditions: Conditions) -> tuple[Example, View]:
    """The largest central 8:5 view at 250x400 through the sensor. The label stays whole, beside that view."""
    assert example.image is not None
    view = View.largest(example.camera.size, SENSOR_SIZE)
    seed = conditions.seed * 2**32 + zlib.crc32(name.encode())
    flow = shift_flow(conditions.motion_px, np.random.default_rng(seed))
    image = view.image(example.image, SENSOR_SIZE)
    spikes = simulate_window(grey(image), flow, conditions.light, conditions.frames, seed=seed)
    return Example(example.depth, view.camera(example.camera, SENSOR_SIZE), image, spikes), view
