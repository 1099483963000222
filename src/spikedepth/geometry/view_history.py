"""The earlier frames of a moving camera that are worth keeping to triangulate from."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from spikedepth.events import Events
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.corner_tracks import Tracks, fit_mounting, poses_confirmed, track_corners

_MOST_VIEWS = 10
_LEAST_STEP_M = 1e-3
_CHECK_INTERVAL_S = 0.06
_MOST_CHECKS = 32
_FURTHER = 2


class ViewHistory:
    """Keeps views at ever wider spacing along the path, so that a scene at any distance finds a baseline to suit it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._views: list[OtherView] = []
        self._moves = 0
        self._checked_s = -math.inf
        self._confirmed = False
        self._tracks: deque[Tracks] = deque(maxlen=_MOST_CHECKS)
        self._mounting = np.eye(4)

    def add(self, frame: Frame) -> Frame:
        """The next frame, which has a pose, with its `earlier` views."""
        assert frame.pose is not None
        if isinstance(frame.data, Events):
            return frame
        view = OtherView(frame.data, frame.camera, frame.pose)
        earlier = tuple(kept for kept in self._views if kept.camera.size == frame.camera.size)
        if not earlier or np.linalg.norm(earlier[0].pose[:3, 3] - view.pose[:3, 3]) > _LEAST_STEP_M:
            self._check(view, earlier, frame.time_s)
            self._views = [view, *earlier]
            self._thin()
        return replace(frame, earlier=earlier, mounting=self._mounting)

    def _check(self, view: OtherView, earlier: tuple[OtherView, ...], time_s: float) -> None:
        """Compare the poses with the pictures, at first often and then at intervals, until enough has been seen."""
        if not earlier or (self._confirmed and len(self._tracks) == _MOST_CHECKS):
            return
        self._moves += 1
        is_urgent = not self._confirmed and self._moves.bit_count() == 1
        if not is_urgent and time_s - self._checked_s < _CHECK_INTERVAL_S:
            return
        self._checked_s = time_s
        further = earlier[min(len(earlier) - 1, _FURTHER)]
        if tracks := track_corners(view, further) or track_corners(view, earlier[0]):
            self._confirmed = self._confirmed or poses_confirmed(tracks, self._name)
            self._tracks.append(tracks)
            self._mounting = fit_mounting(self._tracks)

    def _thin(self) -> None:
        if len(self._views) <= _MOST_VIEWS:
            return
        steps = np.linalg.norm(np.diff([view.pose[:3, 3] for view in self._views], axis=0), axis=1)
        behind = np.cumsum(steps) + steps[0]
        # The view whose neighbours are closest, as a ratio of distances; the oldest once all are an octave apart.
        ratios = behind[2:] / behind[:-2]
        del self._views[int(ratios.argmin()) + 2 if ratios.min() < 3 else -1]
