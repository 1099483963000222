"""A second camera's frames, beside the first's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spikedepth.camera import Camera, same_aspect
from spikedepth.errors import SpikeDepthError, option
from spikedepth.events import Events
from spikedepth.formats.rigs import read_second_sensor, require_second_sensor
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.stereo import beside
from spikedepth.readers.pairing import paired_by_time
from spikedepth.spikes.packing import PackedFrames

_LARGEST_GAP_S = 0.002
_RIGHT = option("right", "--right")
_BASELINE = option("baseline_m", "--baseline")
_CALIBRATION = option("right_calibration", "--right-calibration")


@dataclass(frozen=True)
class StereoRig:
    """What the user said of the right camera. `left_calibration` may describe both."""

    baseline_m: float | None = None
    right_calibration: Path | None = None
    left_calibration: Path | None = None

    @cached_property
    def _placed(self) -> dict[tuple[Camera, tuple[int, int]], tuple[Camera, np.ndarray]]:
        return {}

    def _place(self, left: Camera, size: tuple[int, int]) -> tuple[Camera, np.ndarray]:
        rectified = not left.distortion
        sensor = None
        if self.right_calibration:
            sensor = require_second_sensor(self.right_calibration, self.left_calibration, rectified)
        elif self.left_calibration and (self.baseline_m is None or not rectified):
            sensor = read_second_sensor(self.left_calibration, None, rectified)
        if sensor:
            pose = sensor.pose.copy()
            if self.baseline_m is not None:
                pose[:3, 3] *= np.linalg.norm(beside(left, self.baseline_m)[:3, 3]) / np.linalg.norm(pose[:3, 3])
            return sensor.camera(size), pose
        if self.baseline_m is None:
            raise SpikeDepthError(
                f"{_RIGHT} needs {_BASELINE}, the metres between a rectified pair's cameras, or else {_CALIBRATION}."
            )
        if not same_aspect(size, left.size):
            raise SpikeDepthError(
                f"The left frame is {left.size[0]}x{left.size[1]} and the right {size[0]}x{size[1]}. A rectified pair "
                f"has one shape; any other needs {_CALIBRATION}."
            )
        return left.resized(size), beside(left, self.baseline_m)

    def with_right(self, frame: Frame, data: PackedFrames | np.ndarray | Events) -> Frame:
        if isinstance(data, Events) or isinstance(frame.data, Events):
            raise SpikeDepthError("Stereo takes spikes or pictures, not events.")
        size = data.size if isinstance(data, PackedFrames) else (data.shape[0], data.shape[1])
        if (frame.camera, size) not in self._placed:
            self._placed[frame.camera, size] = self._place(frame.camera, size)
        return replace(frame, right=OtherView(data, *self._placed[frame.camera, size]))

    def with_right_frames(self, frames: Iterable[Frame], right: Iterable[Frame]) -> Iterator[Frame]:
        """Both start at the same moment. Frames after the right camera's last are left as they are."""
        timed = ((frame.time_s, frame) for frame in right)
        for frame, partner in paired_by_time(frames, timed, _LARGEST_GAP_S, "the right camera's frames"):
            yield frame if partner is None else self.with_right(frame, partner.data)
