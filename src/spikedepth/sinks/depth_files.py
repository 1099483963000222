"""Depth as a file for each frame."""

import math
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.errors import SpikeDepthWarning, option
from spikedepth.formats.depth_files import PNG_SCALES, png_scale, read_depth, write_depth
from spikedepth.sinks.sink import NUMBER, Run, Sink, Step, numbered

_MOST_UNITS = 65534  # many tools take 65535 for a hole


class DepthFiles(Sink):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        names = list(run.first.planes())[: None if run.outputs.interval else 1]
        self._patterns = {name: f"{name}/{NUMBER}.{run.outputs.file_format}" for name in names}

    def patterns(self) -> list[str]:
        return list(self._patterns.values())

    def _planes(self, step: Step) -> dict[Path, np.ndarray]:
        planes = step.result.planes()
        return {self.run.folder / numbered(file, step.index): planes[name] for name, file in self._patterns.items()}

    def write(self, step: Step) -> None:
        for path, plane in self._planes(step).items():
            write_depth(path, plane)


class PngFiles(DepthFiles):
    """16-bit integers at one scale for the run: the one asked for, or else the finest at which every frame fits."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._scale = run.outputs.png_scale or PNG_SCALES[0]
        self._dropped = 0

    def _make_room(self, farthest_m: float, written: int) -> None:
        """Move to a coarser scale if need be, and take the frames so far along. Each file always states its own."""
        if farthest_m * self._scale <= _MOST_UNITS:
            return
        finest = png_scale(farthest_m)
        self._scale = finest if finest in PNG_SCALES else 2 ** math.floor(math.log2(finest))  # with room to spare
        for index in range(written):
            for pattern in self.patterns():
                path = self.run.folder / numbered(pattern, index)
                write_depth(path, read_depth(path), self._scale)

    def write(self, step: Step) -> None:
        planes = self._planes(step)
        if self.run.outputs.png_scale is None:
            farthest_m = max(float(np.fmax.reduce(plane, axis=None, initial=0)) for plane in planes.values())
            self._make_room(farthest_m, step.index)
        for path, plane in planes.items():
            self._dropped += int(np.count_nonzero(plane > (_MOST_UNITS + 0.5) / self._scale))
            write_depth(path, plane, self._scale)

    def finish(self) -> dict[str, Any]:
        if self._dropped:
            warnings.warn(
                f"{self._dropped} values in {self.run.folder} lie beyond {_MOST_UNITS / self._scale:.4g} m, the most "
                f"that this {option('png_scale', '--png-scale')} can hold, and are stored as 0.",
                SpikeDepthWarning,
                stacklevel=2,
            )
        return {"units_per_metre": self._scale}
