"""The other frames of a moving camera that are worth keeping to triangulate from."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.events import Events
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.corner_tracks import Tracks, WrongPosesError, fit_mounting, poses_confirmed, track_corners

_MOST_VIEWS = 10
_LEAST_STEP_M = 1e-3
_CHECK_INTERVAL_S = 0.06
_MOST_CHECKS = 32
_FURTHER = 2
_LATER = {"image": (1, 2, 3, 5, 8), "spikes": (2, 4, 8, 16), "events": (0,)}
"""How many frames ahead each later view is."""


def _moved(view: OtherView, other: OtherView) -> bool:
    return bool(np.linalg.norm(view.pose[:3, 3] - other.pose[:3, 3]) > _LEAST_STEP_M)


class _ViewHistory:
    """Keeps views at ever wider spacing along the path, so that a scene at any distance finds a baseline to suit it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._views: list[OtherView] = []
        self._moves = 0
        self._checked_s = -math.inf
        self._confirmed = False
        self._tracks: deque[Tracks] = deque(maxlen=_MOST_CHECKS)
        self._mounting = np.eye(4)

    def add(self, frame: Frame, view: OtherView) -> Frame:
        """The next frame, which is this `view`, with its earlier `views`."""
        earlier = tuple(kept for kept in self._views if kept.camera.size == frame.camera.size)
        if not earlier or _moved(view, earlier[0]):
            self._check(view, earlier, frame.time_s)
            self._views = [view, *earlier]
            self._thin()
        return replace(frame, views=earlier, mounting=self._mounting)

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


def _view_of(frame: Frame) -> OtherView | None:
    if frame.pose is None or isinstance(frame.data, Events):
        return None
    return OtherView(frame.data, frame.camera, frame.pose)


def _first_with_later(waiting: deque[tuple[Frame, OtherView | None]]) -> Frame:
    """Takes the first frame from `waiting`."""
    frame, own = waiting.popleft()
    if own is None:
        return frame
    later = (waiting[gap - 1][1] for gap in _LATER[frame.kind] if gap <= len(waiting))
    views = tuple(view for view in later if view and view.camera.size == own.camera.size and _moved(view, own))
    newest = next((each for each, view in reversed(waiting) if view), frame)
    return replace(frame, views=frame.views + views, mounting=newest.mounting)


def with_views(frames: Iterable[Frame], name: str, wait: bool = True) -> Iterator[Frame]:
    """Gives each frame that has a pose its `views`. `name` is what messages call the poses.

    With `wait`, these include later frames. They show what is just coming into view, and cancel errors in the poses.
    """
    history = _ViewHistory(name)
    waiting: deque[tuple[Frame, OtherView | None]] = deque()
    try:
        for frame in frames:
            view = _view_of(frame)
            waiting.append((history.add(frame, view) if view else frame, view))
            if len(waiting) > wait * max(_LATER[frame.kind]):
                yield _first_with_later(waiting)
    except SpikeDepthError as error:
        # The frames before a damaged one still get their depth, but not by poses that have proved wrong.
        while waiting and not isinstance(error, WrongPosesError):
            yield _first_with_later(waiting)
        raise
    while waiting:
        yield _first_with_later(waiting)
