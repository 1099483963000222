"""Which axis of an array of spikes is time. Files and callers' arrays follow the one rule here."""

import math
from typing import Literal

import numpy as np

from spikedepth.errors import SpikeDepthError

TimeAxis = Literal["first", "last"]
PROBE_SIDE = 96
_SENSOR_SIZES = {(250, 400), (260, 346), (1000, 1000)}


def check_time_axis(time_axis: str | None) -> None:
    if time_axis not in (None, "first", "last"):
        raise SpikeDepthError(f"The time axis is 'first' or 'last', not {time_axis!r}.")


def _is_refractory(block: np.ndarray, axis: int) -> bool:
    """Whether a spike makes the next along this axis less likely. That holds in time, as firing spends the charge."""
    lines = np.moveaxis(block, axis, 0)
    if len(lines) < 8:
        return False
    counts = lines.view(np.uint8).sum(0, dtype=np.uint8).astype(np.float32)  # a block's sides are under 256
    by_chance = float((counts * (counts - 1)).sum()) / len(lines)  # successive pairs, were each line shuffled
    rarer = np.minimum(counts, len(lines) - counts)
    avoidable = float((rarer * (rarer - 1)).sum()) / len(lines)
    shortfall = by_chance - np.count_nonzero(lines[1:] & lines[:-1])
    return bool(shortfall > 0.15 * avoidable + 4 * math.sqrt(avoidable) + 1)


def time_axis_by_content(array: np.ndarray) -> TimeAxis | None:
    """Found by the way that pixels fire. A small block from the middle is enough unless the light is dim."""
    for side in (PROBE_SIDE // 2, PROBE_SIDE, 2 * PROBE_SIDE):
        middle = tuple(slice(max(0, length - side) // 2, (length + side) // 2) for length in array.shape)
        block = array[middle] != 0
        first = _is_refractory(block, 0)
        if first != _is_refractory(block, 2):
            return "first" if first else "last"
    return None


def time_axis_by_shape(shape: tuple[int, ...]) -> TimeAxis | None:
    """Found by a known sensor's size."""
    first = shape[1:] in _SENSOR_SIZES
    if first == (shape[:2] in _SENSOR_SIZES):
        return None
    return "first" if first else "last"


def find_time_axis(array: np.ndarray) -> TimeAxis:
    """That of a caller's array: by its content, or else its shape, or else first, as the manual asks."""
    if array.ndim != 3 or array.dtype.kind not in "buif" or not array.size:
        return "first"
    return time_axis_by_content(array) or time_axis_by_shape(array.shape) or "first"


def time_first(array: np.ndarray, time_axis: TimeAxis | None = None) -> np.ndarray:
    """A (T, H, W) view of spikes that have time first or last."""
    check_time_axis(time_axis)
    array = np.asarray(array)
    is_last = array.ndim == 3 and (time_axis or find_time_axis(array)) == "last"
    return array.transpose(2, 0, 1) if is_last else array
