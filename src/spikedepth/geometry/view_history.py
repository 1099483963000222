"""The earlier frames of a moving camera that are worth keeping to triangulate from."""

from dataclasses import replace

import numpy as np

from spikedepth.events import Events
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.pose_check import poses_confirmed

_MOST_VIEWS = 10
_LEAST_STEP_M = 1e-3
_CHECK_EVERY = 32


class ViewHistory:
    """Keeps views at ever wider spacing along the path, so that a scene at any distance finds a baseline to suit it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._views: list[OtherView] = []
        self._moves = 0
        self._confirmed = False

    def add(self, frame: Frame) -> Frame:
        """The next frame, which has a pose, with its `earlier` views."""
        assert frame.pose is not None
        if isinstance(frame.data, Events):
            return frame
        view = OtherView(frame.data, frame.camera, frame.pose)
        earlier = tuple(kept for kept in self._views if kept.camera.size == frame.camera.size)
        if not earlier or np.linalg.norm(earlier[0].pose[:3, 3] - view.pose[:3, 3]) > _LEAST_STEP_M:
            self._check(view, earlier)
            self._views = [view, *earlier]
            self._thin()
        return replace(frame, earlier=earlier)

    def _check(self, view: OtherView, earlier: tuple[OtherView, ...]) -> None:
        """Until the pictures have borne the poses out once: ever less often, against a near view and a further one."""
        if self._confirmed or not earlier:
            return
        self._moves += 1
        if self._moves.bit_count() == 1 or self._moves % _CHECK_EVERY == 0:
            others = dict.fromkeys([earlier[0], earlier[min(len(earlier) - 1, _MOST_VIEWS // 2)]])
            self._confirmed = any(poses_confirmed(view, other, self._name) for other in others)

    def _thin(self) -> None:
        if len(self._views) <= _MOST_VIEWS:
            return
        steps = np.linalg.norm(np.diff([view.pose[:3, 3] for view in self._views], axis=0), axis=1)
        behind = np.cumsum(steps) + steps[0]
        # The view whose neighbours are closest, as a ratio of distances; the oldest once all are an octave apart.
        ratios = behind[2:] / behind[:-2]
        del self._views[int(ratios.argmin()) + 2 if ratios.min() < 3 else -1]
