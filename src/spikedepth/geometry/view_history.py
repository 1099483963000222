"""The earlier frames of a moving camera that are worth keeping to triangulate from."""

from dataclasses import replace

import numpy as np

from spikedepth.events import Events
from spikedepth.frames import Frame, OtherView

_MOST_VIEWS = 10
_LEAST_STEP_M = 1e-3


class ViewHistory:
    """Keeps views at ever wider spacing along the path, so that a scene at any distance finds a baseline to suit it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._views: list[OtherView] = []

    def add(self, frame: Frame) -> Frame:
        """The next frame, which has a pose, with its `earlier` views."""
        assert frame.pose is not None
        if isinstance(frame.data, Events):
            return frame
        self._views = [view for view in self._views if view.camera.size == frame.camera.size]
        frame = replace(frame, earlier=tuple(self._views))
        assert frame.pose is not None
        if not self._views or np.linalg.norm(self._views[0].pose[:3, 3] - frame.pose[:3, 3]) > _LEAST_STEP_M:
            self._views.insert(0, OtherView(frame.data, frame.camera, frame.pose))
            self._thin()
        return frame

    def _thin(self) -> None:
        if len(self._views) <= _MOST_VIEWS:
            return
        steps = np.linalg.norm(np.diff([view.pose[:3, 3] for view in self._views], axis=0), axis=1)
        behind = np.cumsum(steps) + steps[0]
        # The view whose neighbours are closest, as a ratio of distances; the oldest once all are an octave apart.
        ratios = behind[2:] / behind[:-2]
        del self._views[int(ratios.argmin()) + 2 if ratios.min() < 3 else -1]
