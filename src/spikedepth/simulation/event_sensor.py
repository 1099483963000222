"""An event camera: a pixel reports each time that its log brightness has moved by its threshold."""

import numpy as np

from spikedepth.camera import Size
from spikedepth.events import Events

_DARKEST = 0.02  # keeps black from being infinitely far below everything else


class EventSensor:
    """Thresholds are drawn once from `seed`, and each pixel's last reported level carries over between calls."""

    def __init__(self, size: Size, threshold: float = 0.2, spread: float = 0.1, seed: int = 0) -> None:
        """`spread` is the thresholds' standard deviation, as a share of `threshold`."""
        mismatch = np.random.default_rng(seed).normal(1, spread, size).clip(min=0.3)
        self._width, self._thresholds = size[1], threshold * mismatch.ravel()
        self._levels: np.ndarray | None = None

    def expose(self, pictures: np.ndarray, start_s: float, stop_s: float) -> Events:
        """Events for (K, H, W) grey pictures spread evenly from `start_s` to `stop_s`, with K at least 2."""
        # In units of each pixel's threshold, from where it began, events happen at whole numbers.
        logs = np.log(pictures.reshape(len(pictures), -1) + _DARKEST) / self._thresholds
        levels = logs[0].copy() if self._levels is None else self._levels
        parts = []
        for step in range(len(logs) - 1):
            before, after = logs[step], logs[step + 1]
            crossings = np.trunc(after - levels).astype(np.int64)
            counts = np.abs(crossings)
            pixel = np.repeat(np.arange(len(counts)), counts)
            polarity = np.sign(crossings[pixel])
            nth = np.arange(1, len(pixel) + 1) - (np.cumsum(counts) - counts)[pixel]
            share = (levels[pixel] + polarity * nth - before[pixel]) / (after[pixel] - before[pixel] + 1e-12)
            parts.append((step + share.clip(0, 1), pixel, polarity))
            levels = levels + crossings
        self._levels = levels
        steps, pixel, polarity = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(steps, kind="stable")
        y, x = np.divmod(pixel[order], self._width)
        time_s = start_s + steps[order] * ((stop_s - start_s) / (len(logs) - 1))
        return Events(time_s, x.astype(np.int16), y.astype(np.int16), polarity[order].astype(np.int8))
