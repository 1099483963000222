"""Where each part of a frame was in a keyframe, and which parts cannot be found there."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from spikedepth.geometry.flow import optical_flow, pixel_grid, warp
from spikedepth.tracking.thumbnails import Thumbnail

_NEIGHBOURS = np.ones((3, 3), np.uint8)
_NEW_CONTRAST = 10  # a thumbnail's levels: about a quarter more or less light
_CHANGE_LEVELS = 5.0
_STILL_PATCH = (5, 5)
_STILL_MARGIN = 0.25  # levels by which flow must explain a neighbourhood better than standing still does


def middle_value(values: np.ndarray) -> float:
    """The median of values with no NaN, in a fraction of NumPy's time for few of them."""
    return float(np.partition(values, values.size // 2, axis=None)[values.size // 2])


def difference(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(h, w) float32 levels between two thumbnails' pixels, without the shift that a large new thing gives them all."""
    signed = cv2.subtract(first, second, dtype=cv2.CV_32F)
    return np.abs(signed - middle_value(signed[::4, ::4]))


def changes(pixels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """(h, w) uint8 of 0 and 1: whether a pixel or its neighbour differs by more than noise."""
    levels = cv2.blur(difference(pixels, reference), (2, 2))
    # The quietest parts show the noise even if much has changed, unless everything has.
    noise = min(float(np.quantile(levels[::3, ::3], 0.25)), 0.4 * _CHANGE_LEVELS)
    return cv2.dilate((levels > max(_CHANGE_LEVELS, 5 * noise)).view(np.uint8), _NEIGHBOURS)


@dataclass(frozen=True)
class Match:
    """All arrays have the size of a thumbnail."""

    flow: np.ndarray
    """(h, w, 2) float32 from the frame to the keyframe. Exactly 0 where standing still explains the picture."""
    error: np.ndarray
    """float32 levels between the frame and the moved keyframe."""
    pixels: np.ndarray
    moved: np.ndarray
    """The keyframe's pixels, moved onto the frame's."""

    def correlation(self) -> float:
        """Pearson's, between the frame and the moved keyframe."""
        return float(cv2.compareHist(self.pixels.astype(np.float32), self.moved.astype(np.float32), cv2.HISTCMP_CORREL))

    @cached_property
    def inside(self) -> np.ndarray:
        """bool: whether the flow ends within the keyframe."""
        height, width = size = self.error.shape
        return cv2.inRange(pixel_grid(size) + self.flow, (-1, -1), (width, height)) > 0

    @cached_property
    def unexplained(self) -> np.ndarray:
        """bool: whether a pixel is unlike all that lie around its match, which no small error of flow would cause."""
        brighter = cv2.subtract(self.pixels, cv2.dilate(self.moved, _NEIGHBOURS))
        darker = cv2.subtract(cv2.erode(self.moved, _NEIGHBOURS), self.pixels)
        return (cv2.max(brighter, darker) > _NEW_CONTRAST) & (self.error > _NEW_CONTRAST) & self.inside

    @cached_property
    def confidence(self) -> np.ndarray:
        """float32 in (0, 1]: how far the keyframe's depth can be trusted at a pixel."""
        error = cv2.blur(self.error, (3, 3)) / (0.6 * _NEW_CONTRAST)
        return np.where(self.inside, 1 / (1 + error * error), np.float32(0.01))


def match(frame: Thumbnail, keyframe: Thumbnail, guess: np.ndarray | None = None) -> Match:
    """`guess` is a flow to start from."""
    flow = optical_flow(frame.pixels, keyframe.pixels, guess)
    cv2.patchNaNs(flow, 0)  # a kernel turns it into indices
    moved = warp(keyframe.pixels, flow)
    moved_error = difference(frame.pixels, moved)
    still_error = difference(frame.pixels, keyframe.pixels)
    # Flow spreads from a moving thing into the plain background around it.
    still = cv2.blur(still_error - moved_error, _STILL_PATCH) < _STILL_MARGIN
    mask = still.view(np.uint8)
    cv2.copyTo(np.zeros_like(flow), mask, flow)
    cv2.copyTo(still_error, mask, moved_error)
    cv2.copyTo(keyframe.pixels, mask, moved)
    return Match(flow, moved_error, frame.pixels, moved)
