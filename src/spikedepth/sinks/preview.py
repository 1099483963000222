"""The scene beside its depth: a picture for a photograph, and otherwise a video."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from spikedepth.formats.images import write_image
from spikedepth.formats.preview import ColourScale, Panel, depth_panel, interval_panel, side_by_side
from spikedepth.formats.video import video_writer
from spikedepth.sinks.sink import Run, Sink, Step


class Preview(Sink):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._colours = run.colours
        self._colours_settled = run.outputs.colours is not None
        self._path = run.folder / ("preview.png" if run.kind == "image" else "preview.mp4")
        self._show: Callable[[np.ndarray], None] = partial(write_image, self._path)

    def patterns(self) -> list[str]:
        return [self._path.name]

    def write(self, step: Step) -> None:
        if step.index == 0 and self._path.suffix == ".mp4":
            self._show = self.enter_context(video_writer(self._path, self.run.outputs.playback_fps))
        if not (self._colours_settled or step.is_blank):  # a video may fade in from black
            self._colours = ColourScale.around(step.result)
            self._colours_settled = True
        panels = [Panel("scene", step.picture()), depth_panel("depth", step.result, self._colours)]
        if self.run.outputs.interval and step.result.low is not None:
            panels.append(interval_panel(step.result))
        turns = -step.result.camera.rotate // 90  # upright, since it is for people
        self._show(side_by_side([replace(panel, content=np.rot90(panel.content, turns)) for panel in panels]))

    def finish(self) -> dict[str, Any]:
        return {"colour_range_m": [self._colours.low, self._colours.high]} if self.run.first.relative is None else {}
