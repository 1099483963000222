"""What every sink is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.formats.preview import ColourScale
from spikedepth.formats.video import PLAYBACK_FPS
from spikedepth.frames import Frame
from spikedepth.sinks import EXTRAS, FORMATS

FORMAT_VERSION = 1
"""Of a folder of results."""
NUMBER = "{frame}"
"""Stands for a frame's number in the name of a file."""


def numbered(pattern: str, index: int) -> str:
    return pattern.replace(NUMBER, f"{index:06d}")


@dataclass(frozen=True)
class Outputs:
    """What to write."""

    file_format: str = "npy"
    extras: tuple[str, ...] = ("preview",)
    interval: bool = False
    png_scale: float | None = None
    playback_fps: float = PLAYBACK_FPS
    colours: ColourScale | None = None


@dataclass(frozen=True)
class Run:
    """One input's run, as it is known once its first depth map is."""

    folder: Path
    outputs: Outputs
    kind: str
    """That of the source."""
    first: DepthMap

    @property
    def colours(self) -> ColourScale:
        return self.outputs.colours or ColourScale.around(self.first)


@dataclass(frozen=True)
class Step:
    """One frame of a run."""

    index: int
    frame: Frame
    result: DepthMap
    picture: Callable[[], np.ndarray]
    """Gives the scene as (H, W, 3) uint8. It is made once, and only if a sink asks."""

    @property
    def is_blank(self) -> bool:
        """Whether the frame held no picture. A mask leaves NaN too, but not everywhere."""
        values = self.result.depth if self.result.relative is None else self.result.relative
        return bool(np.isnan(values[::16, ::16]).all() and np.isnan(values).all())


class Sink(ExitStack, ABC):
    """Writes one kind of output. It is closed when the run ends, with whatever it has entered.

    Its constructor touches no file: the run first records `patterns` as its own.
    """

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run

    @abstractmethod
    def patterns(self) -> list[str]:
        """The files that it will write, within the run's folder, with `NUMBER` in those that each frame has."""

    @abstractmethod
    def write(self, step: Step) -> None: ...

    def finish(self) -> dict[str, Any]:
        """Called after the last frame of a run that succeeded. Returns what meta.json should add."""
        return {}


def sinks_for(run: Run) -> list[Sink]:
    file_format = run.outputs.file_format
    extras = (extra for extra in run.outputs.extras if (file_format, extra) != ("mcap", "cloud"))  # it holds them
    names = [FORMATS[file_format], *(EXTRAS[extra] for extra in extras)]
    return [resolve_name(name)(run) for name in dict.fromkeys(names)]
