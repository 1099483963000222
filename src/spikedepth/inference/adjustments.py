"""Optional changes to a run of depth maps."""

import math
from dataclasses import dataclass

import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError

_REAL_CHANGE = 0.1  # in log depth


class Smoother:
    """Averages over time where depth only flickers, and follows at once where it changes by more than about 20%."""

    def __init__(self, strength: float = 0.8) -> None:
        """`strength` is the weight of the past at a pixel that has not changed."""
        if not 0 <= strength < 1:
            raise SpikeDepthError(f"The smoothing strength must be at least 0 and below 1, not {strength:g}.")
        self._strength = strength
        self._past: np.ndarray | None = None

    def __call__(self, result: DepthMap) -> DepthMap:
        if self._past is not None and self._past.shape == result.depth.shape:
            change = np.nan_to_num(np.log(self._past / result.depth))
            weight = self._strength * np.exp(-0.5 * np.square(change / _REAL_CHANGE))
            result = result.scaled(np.exp(weight * change))
        self._past = result.depth
        return result


@dataclass(frozen=True)
class KnownDistance:
    """A pixel, counted from the top left, whose depth along the optical axis the user has measured."""

    x: int
    y: int
    metres: float

    def factor(self, result: DepthMap) -> float:
        """What to multiply a run by so that `result` is right at this pixel."""
        height, width = result.depth.shape
        if not 0 < self.metres < math.inf:
            raise SpikeDepthError(f"The known distance must be above 0 metres, not {self.metres:g}.")
        if not (0 <= self.x < width and 0 <= self.y < height):
            raise SpikeDepthError(f"Pixel x={self.x}, y={self.y} is outside a frame {width} wide and {height} high.")
        if not result.depth[self.y, self.x] < result.sky_m:
            raise SpikeDepthError(
                f"The model sees sky or nothing at x={self.x}, y={self.y}. Name a pixel on a nearer surface."
            )
        return self.metres / float(result.depth[self.y, self.x])
