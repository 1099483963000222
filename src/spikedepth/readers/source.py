"""What every reader is given, and what it returns."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spikedepth.camera import Camera
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.calibration import Lens
from spikedepth.frames import Frame
from spikedepth.readers.sensors import Sensors
from spikedepth.spikes.packing import WINDOW


@dataclass(frozen=True)
class Selection:
    """How to read an input, and which of its frames to use."""

    lens: Lens = field(default_factory=Lens)
    recording: dict[str, Any] = field(default_factory=dict)
    """Options for `open_recording`."""
    window: int = WINDOW
    stride: int | None = None
    start: int = 0
    stop: int | None = None
    packet_s: float | None = None
    events: bool = False
    """Whether the model takes events, which decides what a .npy file is."""
    topic: str | None = None
    """Which of a bag's topics holds the pictures."""
    live: bool = False
    """Whether only the newest frame is wanted."""
    sensors: Sensors = field(default_factory=Sensors)
    camera: Camera | None = None
    """The caller's own, which will replace the frames'. A reader that supplies sensors must use it at once."""

    def of[Item](self, frames: Iterable[Item]) -> Iterator[Item]:
        """Those chosen, of a run whose length is not known."""
        if self.start < 0 or (self.stop or 0) < 0:
            names = option("start and stop", "--start and --stop")
            raise SpikeDepthError(f"For a video or events, {names} cannot be negative.")
        return itertools.islice(frames, self.start, self.stop, self.stride)


@dataclass(frozen=True)
class Source:
    """An opened input."""

    kind: str
    frames: Iterable[Frame]
    count: int | None = None
    """How many frames there are, if that is known."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What meta.json should say of the input."""
    stored: bool = True
    """False if the frames may pause, as a pipe's do."""
    used: Callable[[Frame], None] = lambda frame: None
    """Told of each frame whose result the user has been given."""
    supplied: frozenset[str] = frozenset()
    """Which of the right, poses and measured of `Sensors` the reader has found in the input itself."""


def with_camera_files(path: Path, chosen: Selection) -> list[Path]:
    return [path, *chosen.lens.files(path)]


def camera_files(paths: Iterable[Path], lens: Lens) -> set[Path]:
    """The real paths of the masks, calibrations and sidecars of these inputs, which are not inputs themselves."""
    files: set[Path] = set()
    for path in paths:
        with suppress(SpikeDepthError):  # a damaged sidecar is reported with its input
            files.update(lens.files(path))
    return {file.resolve() for file in files}


@dataclass(frozen=True)
class Reader:
    """One kind of input."""

    accepts: Callable[[Path, Selection], bool]
    open: Callable[[Path, Selection], Source]
    suffixes: Collection[str] = ()
    """Of the files that are taken from a folder."""
    files: Callable[[Path, Selection], list[Path]] = with_camera_files
    """Every file that decides an input's frames."""
