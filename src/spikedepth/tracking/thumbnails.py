"""The small grey picture of each frame, in which all motion and change is measured."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from spikedepth.camera import Size
from spikedepth.jit import compiled
from spikedepth.spikes.packing import PackedFrames

_PIXELS = 6200  # a quarter of the sensor's 250x400 each way
_SHORTEST_SIDE = 8
_MEAN_LEVEL = 150
_LEVELS_PER_E = 52
_BLACK_LIFT = 0.2  # of the mean, or the logarithm would magnify the noise in shadows
_FRAMES_IN_A_BYTE = 63  # the most whose spikes, four pixels together, a uint8 can count


@dataclass(frozen=True)
class Thumbnail:
    pixels: np.ndarray
    """(h, w) uint8, logarithmic and relative to the mean, so that a change of exposure leaves it as it is."""
    brightness: float
    """That mean, in the input's own unit."""


@compiled
def _count_nibbles(bits: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Add the spikes in each half of each byte of (T, bytes) to `low` and `high`."""
    for frame in range(bits.shape[0]):
        row = bits[frame]
        for i in range(row.size):
            pairs = np.uint8(row[i] - ((row[i] >> 1) & 0x55))
            nibbles = np.uint8((pairs & 0x33) + ((pairs >> 2) & 0x33))
            low[i] += np.uint8(nibbles & 0x0F)
            high[i] += np.uint8(nibbles >> 4)


def _coarse_counts(window: PackedFrames) -> np.ndarray:
    """(H, W // 4) float32 spikes of every four pixels in a row."""
    bits, rows = window.as_stored()
    counts = np.zeros((bits.shape[1], 2), np.float32)
    for start in range(0, len(bits), _FRAMES_IN_A_BYTE):
        low, high = np.zeros((2, bits.shape[1]), np.uint8)
        _count_nibbles(bits[start : start + _FRAMES_IN_A_BYTE], low, high)
        counts[:, 0] += low
        counts[:, 1] += high
    return counts.reshape(window.size[0], -1)[rows, : window.width // 4]


def shrunk(values: np.ndarray, size: Size) -> np.ndarray:
    """(H, W) or (H, W, C) values averaged down to `size`."""
    # Halving is several times as fast as any other factor.
    while values.shape[0] >= 4 * size[0] and values.shape[1] >= 4 * size[1]:
        even = values[: values.shape[0] // 2 * 2, : values.shape[1] // 2 * 2]
        values = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(values, size[::-1], interpolation=cv2.INTER_AREA)


def _size_for(size: Size) -> Size:
    scale = min(1.0, math.sqrt(_PIXELS / math.prod(size)))
    return max(_SHORTEST_SIDE, round(size[0] * scale)), max(_SHORTEST_SIDE, round(size[1] * scale))


def thumbnail(data: PackedFrames | np.ndarray) -> Thumbnail:
    """Of a window of spikes or an (H, W, 3) uint8 picture."""
    if isinstance(data, PackedFrames):
        size = _size_for(data.size)
        counts = _coarse_counts(data) if data.width >= 3 * size[1] else data.counts().astype(np.float32)
        light = shrunk(counts, size)
    else:
        light = shrunk(cv2.cvtColor(data, cv2.COLOR_RGB2GRAY), _size_for(data.shape[:2])).astype(np.float32)
    mean = max(cv2.mean(light)[0], 1e-6)
    relative = (light + _BLACK_LIFT * mean) / ((1 + _BLACK_LIFT) * mean)
    return Thumbnail(cv2.convertScaleAbs(np.log(relative), alpha=_LEVELS_PER_E, beta=_MEAN_LEVEL), mean)
