"""Combining each keyframe with those before it."""

import cv2
import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.resampling import resize_nearest
from spikedepth.tracking.approach import carried
from spikedepth.tracking.background import Background
from spikedepth.tracking.keyframes import Observation
from spikedepth.tracking.matching import Match, middle_value
from spikedepth.tracking.warping import Keyframe

# The past's weight. Below 1, so that every error dies away and a long run cannot drift.
_SCALE_MEMORY = 0.6
_SHAPE_MEMORY = 0.5
_REAL_CHANGE = 0.25


def _combined(depth: np.ndarray, past: np.ndarray, found: Match, sky_m: float, scale_memory: float) -> np.ndarray:
    """New `depth`, drawn towards the `past` where the two show the same surface."""
    size = found.error.shape
    small = resize_nearest(depth, size)
    small_past = resize_nearest(past, size)
    comparable = (found.confidence > 0.5) & (np.maximum(small, small_past) < sky_m)
    if comparable.mean() < 0.1:
        return depth
    scale = middle_value((small_past / small)[comparable])
    change = past / (scale * depth) - 1
    weight = cv2.resize(_SHAPE_MEMORY * found.confidence, depth.shape[::-1])
    weight *= np.maximum(1 - np.square(change / _REAL_CHANGE), 0)
    # A large step of scale is no flicker: something is closing in faster than the flow could follow.
    scale_memory *= max(0.0, 1 - ((max(scale, 1 / scale) - 1) / _REAL_CHANGE) ** 2)
    return depth * (1 + weight * change) * scale**scale_memory


class Steadier:
    """Takes the keyframes of one stream in order."""

    def __init__(self) -> None:
        self._last: Keyframe | None = None
        self._background: Background | None = None

    def add(self, observation: Observation, result: DepthMap) -> Keyframe:
        """The keyframe to show and to track from, given the network's `result` for it."""
        keyframe = Keyframe(observation.thumbnail, result)
        if keyframe.is_blank:
            self._last = self._background = None
            return keyframe
        # Measured metres are better than any memory of the network's.
        if self._last and observation.to_keyframe and not result.evidence:
            keyframe = self._steadied(keyframe, self._last, observation, observation.to_keyframe)
        else:
            self._background = None
        self._last = keyframe
        self._background = self._background or Background(keyframe)
        return keyframe

    def _steadied(self, new: Keyframe, last: Keyframe, observation: Observation, found: Match) -> Keyframe:
        network = new.planes[0]
        sky_m = new.result.sky_m
        sky = network >= sky_m
        past = carried(last, found)[0]
        # A road or a wall that slides along itself keeps its depth where it is, however poor the flow on it.
        np.copyto(past, last.planes[0], where=np.abs(last.planes[0] - network) < np.abs(past - network))
        if self._background and not self._background.is_seen(observation, network):
            self._background = None
        if background := self._background:
            depth = _combined(network * background.correction(network), past, found, sky_m, 0.0)
            depth = background.hold(observation, network, np.where(sky, network, depth))
        elif observation.is_cut:
            return new
        else:
            depth = np.where(sky, network, _combined(network, past, found, sky_m, _SCALE_MEMORY))
        planes = np.stack([depth, depth * new.planes[1], depth * new.planes[2]])
        return Keyframe(new.thumbnail, new.depth_map(planes, new.result.time_s))
