"""What the user has beside the camera: a second camera, its poses, or a range sensor."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.errors import SpikeDepthError, option


@dataclass(frozen=True)
class Sensors:
    """Nothing is opened until an input is, since for a bag a path may name one of its topics."""

    right: Any = None
    """The right camera's file, a folder of files named as the inputs are, or in Python anything that streams."""
    baseline_m: float | None = None
    right_calibration: Path | None = None
    poses: Path | np.ndarray | None = None
    """A TUM file, or its (N, 8) rows."""
    measured: Path | None = None
    measured_calibration: Path | None = None
    depth_scale: float | None = None
    time_offset_s: float = 0.0
    """What the clock of the poses and the range sensor reads at the input's time 0."""

    def __post_init__(self) -> None:
        if not math.isfinite(self.time_offset_s):
            raise SpikeDepthError(f"{option('time_offset_s', '--time-offset')} must be a finite number of seconds.")

    def __bool__(self) -> bool:
        return self.wants_stereo or self.poses is not None or self.measured is not None

    @property
    def wants_stereo(self) -> bool:
        return self.right is not None or self.baseline_m is not None or self.right_calibration is not None
