"""An event camera's output, and the voxel grids that networks take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError

BINS = 5
GRIDS = 5
"""RAM Net's packet: this many voxel grids, then one image."""
PACKET_S = 1 / 30


@dataclass(frozen=True)
class Events:
    """Equally long arrays, in order of time. `x` and `y` count pixels from the top left; `polarity` is -1 or 1."""

    time_s: np.ndarray
    x: np.ndarray
    y: np.ndarray
    polarity: np.ndarray

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, chosen: slice) -> Events:
        return Events(self.time_s[chosen], self.x[chosen], self.y[chosen], self.polarity[chosen])

    @property
    def extent(self) -> Size:
        """The smallest frame that holds them all."""
        return int(self.y.max(initial=0)) + 1, int(self.x.max(initial=0)) + 1

    def packets(self, duration_s: float = PACKET_S) -> Iterator[tuple[float, Events]]:
        """Each whole span of `duration_s`, with the time of its end from the first event."""
        if not 0 < duration_s < math.inf:
            raise SpikeDepthError(f"A packet of events must last more than 0 s, not {duration_s:g}.")
        span_s = float(self.time_s[-1] - self.time_s[0]) if len(self) else 0.0
        if span_s < duration_s:
            raise SpikeDepthError(f"The events are too short: {span_s:g} s, where one packet takes {duration_s:g} s.")
        for index in range(int(span_s / duration_s)):
            start, stop = np.searchsorted(self.time_s, self.time_s[0] + duration_s * np.array([index, index + 1]))
            yield (index + 1) * duration_s, self[start:stop]


def voxel_grid(events: Events, size: Size) -> np.ndarray:
    """(BINS, H, W) float32: each polarity shared between the two bins nearest in time, then standardised."""
    if any(needed > side for needed, side in zip(events.extent, size, strict=True)):
        raise SpikeDepthError(f"The events cover {events.extent} pixels, which is more than the frame, {size}.")
    pixels = size[0] * size[1]
    if not len(events):
        return np.zeros((BINS, *size), np.float32)
    position = (events.time_s - events.time_s[0]) * ((BINS - 1) / (np.ptp(events.time_s) or 1))
    earlier = np.minimum(position.astype(np.int64), BINS - 2)
    index = earlier * pixels + events.y.astype(np.int64) * size[1] + events.x
    later_share = position - earlier
    grid = np.bincount(index, events.polarity * (1 - later_share), BINS * pixels)
    grid += np.bincount(index + pixels, events.polarity * later_share, BINS * pixels)
    filled = np.flatnonzero(np.abs(grid) > 1e-9)
    if len(filled) and (spread := grid[filled].std()) > 0:
        grid[filled] = (grid[filled] - grid[filled].mean()) / spread
    return grid.astype(np.float32).reshape(BINS, *size)


def voxel_packet(events: Events, size: Size) -> np.ndarray:
    """(GRIDS * BINS, H, W): a grid for each equal part of the events' time."""
    ends = events.time_s[[0, -1]] if len(events) else np.zeros(2)
    cuts = np.searchsorted(events.time_s, np.linspace(ends[0], ends[1], GRIDS + 1)[:-1])
    return np.concatenate([voxel_grid(events[start:stop], size) for start, stop in pairwise([*cuts, len(events)])])


def events_picture(events: Events, size: Size) -> np.ndarray:
    """(H, W, 3) uint8: red where the scene brightened, blue where it darkened."""
    change = np.bincount(events.y.astype(np.int64) * size[1] + events.x, events.polarity, size[0] * size[1])
    colours = np.array([[40, 70, 220], [255, 255, 255], [220, 50, 40]], np.uint8)
    return colours[np.sign(change).astype(int).reshape(size) + 1]
