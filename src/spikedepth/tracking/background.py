"""What a camera that stands still keeps seeing, whose depth must not follow the network's changes of mind."""

import cv2
import numpy as np

from spikedepth.resampling import resize_nearest
from spikedepth.tracking.keyframes import Observation
from spikedepth.tracking.matching import changes, middle_value
from spikedepth.tracking.warping import Keyframe

_EDGE_SHARE = 0.15
_STILL_AT_FIRST = 0.7  # the share of the picture's edges that must be unchanged
_STILL_LATER = 0.3
_LIGHTS_SWITCHED = 2.0
_OTHER_SURFACE = 0.12
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_MARGIN = np.ones((5, 5), np.uint8)
# Times are counted in frames at the usual rates, since the clock must not change a result.
_USUAL_RATES_HZ = {"spikes": 156, "image": 30}
_SETTLING_S = 1.0
_CREEP_PER_S = 0.008
_NOISE = 0.03


def _surroundings(changed: np.ndarray) -> np.ndarray:
    """All that may belong to a changed thing: parts of it are as bright as what they hide, and show no change."""
    around = cv2.dilate(changed, _MARGIN)
    for outline in cv2.findContours(around, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        cv2.fillConvexPoly(around, cv2.convexHull(outline), 1)
    return around


def _spread(values: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), 5)


def _enlarged(mask: np.ndarray, like: np.ndarray) -> np.ndarray:
    return resize_nearest(mask, like.shape).view(bool)


class Background:
    def __init__(self, keyframe: Keyframe) -> None:
        self._pixels = keyframe.thumbnail.pixels.copy()
        self._last = keyframe.thumbnail
        self._brightness = keyframe.thumbnail.brightness
        self._depth = keyframe.planes[0].copy()
        self._sky_m = keyframe.result.sky_m
        self._still_s = np.zeros(self._pixels.shape, np.float32)
        self._changed = np.zeros_like(self._pixels)
        self._established = False
        self._undisturbed_keyframes = 1

    def is_seen(self, observation: Observation, depth: np.ndarray) -> bool:
        """Compare a new keyframe, whose `depth` is the network's, and say whether the camera is where it was."""
        thumbnail = observation.thumbnail
        self._changed = changes(thumbnail.pixels, self._pixels)
        unchanged = self._changed == 0
        contrast = cv2.morphologyEx(self._pixels, cv2.MORPH_GRADIENT, _NEIGHBOURS)
        still_share = unchanged[contrast >= np.quantile(contrast, 1 - _EDGE_SHARE)].mean()
        if still_share < (_STILL_LATER if self._established else _STILL_AT_FIRST):
            return False
        self._established |= still_share > 0.9
        if not 1 / _LIGHTS_SWITCHED < thumbnail.brightness / self._brightness < _LIGHTS_SWITCHED:
            return False
        if unchanged.mean() > _STILL_AT_FIRST:
            return True
        # What stays in the picture while all behind it changes is the camera's own vehicle.
        small = resize_nearest(depth, unchanged.shape)
        return middle_value(small[unchanged]) > 0.7 * middle_value(small[~unchanged])

    def correction(self, depth: np.ndarray) -> np.ndarray:
        """(H, W) smooth factors that bring the network's `depth` to the background's, from where that is in view."""
        size = self._pixels.shape
        small = resize_nearest(depth, size)
        held = resize_nearest(self._depth, size)
        known = (cv2.dilate(self._changed, _MARGIN) == 0) & (np.maximum(small, held) < self._sky_m)
        if not known.any():
            return np.ones_like(depth)
        offsets = np.log(held / small)
        overall = middle_value(offsets[known])
        weights = known.astype(np.float32)
        local = _spread(weights * (offsets - overall).clip(-0.3, 0.3)) / (_spread(weights) + 0.02)
        return cv2.resize(np.exp(overall + local), depth.shape[::-1])

    def hold(self, observation: Observation, network: np.ndarray, corrected: np.ndarray) -> np.ndarray:
        """`corrected` depth where the picture has changed, and elsewhere the background's."""
        elapsed_s = observation.gap / _USUAL_RATES_HZ[observation.frame.kind]
        changed = self._changed
        moved = _enlarged(changed, network)
        if changed.any():
            self._undisturbed_keyframes = 0
            differs = np.abs(corrected / self._depth - 1) > _OTHER_SURFACE
            moved |= differs & _enlarged(_surroundings(changed), network)
        # Until something happens, keyframes are averaged. After that, only a lasting disagreement slowly tells.
        step = network / self._depth - 1
        if self._undisturbed_keyframes:
            self._undisturbed_keyframes += 1
            step = step.clip(-_NOISE, _NOISE) / min(self._undisturbed_keyframes, 16)
        else:
            step = (0.1 * step).clip(-_CREEP_PER_S * elapsed_s, _CREEP_PER_S * elapsed_s)
        np.copyto(step, 0, where=moved | (np.maximum(network, self._depth) >= self._sky_m))
        self._depth *= 1 + step
        depth = np.where(moved, corrected, self._depth)
        self._adopt_settled(observation, depth, elapsed_s)
        return depth

    def _adopt_settled(self, observation: Observation, depth: np.ndarray, elapsed_s: float) -> None:
        """Make what has come to rest a part of the background."""
        pixels = observation.thumbnail.pixels
        self._still_s = (self._still_s + elapsed_s) * (1 - changes(pixels, self._last.pixels))
        self._last = observation.thumbnail
        settled = (self._still_s >= _SETTLING_S) & (self._changed > 0)
        if settled.any():
            shift = middle_value(cv2.subtract(self._pixels, pixels, dtype=cv2.CV_16S)[self._changed == 0])
            self._pixels[settled] = (pixels[settled] + shift).clip(0, 255)
            np.copyto(self._depth, depth, where=_enlarged(settled, depth))
