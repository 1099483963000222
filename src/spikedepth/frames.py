"""What a reader yields and an estimator takes: one moment of input, with its time and camera."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spikedepth.camera import Camera
from spikedepth.events import Events, events_picture
from spikedepth.spikes.packing import PackedFrames

InputKind = Literal["spikes", "image", "events"]


@dataclass(frozen=True)
class Frame:
    """The input for one depth map."""

    data: PackedFrames | np.ndarray | Events
    """A window of spikes, an (H, W, 3) uint8 RGB picture, or a packet of events."""
    time_s: float
    """The middle of a window, the time of a picture, or the end of a packet."""
    camera: Camera
    image: np.ndarray | None = None
    """Beside events: the (H, W, 3) uint8 picture at the packet's end, for models that take both."""

    @classmethod
    def of_window(cls, spikes: PackedFrames, first: int, rate_hz: float, camera: Camera) -> "Frame":
        """For a window whose first spike frame is number `first` of the recording."""
        return cls(spikes, (first + len(spikes) / 2) / rate_hz, camera)

    @property
    def kind(self) -> InputKind:
        if isinstance(self.data, PackedFrames):
            return "spikes"
        return "events" if isinstance(self.data, Events) else "image"

    def picture(self) -> np.ndarray:
        """(H, W, 3) uint8 RGB, for people to look at."""
        if isinstance(self.data, PackedFrames):
            from spikedepth.spikes.picture import window_picture  # imports Numba, which is slow

            return window_picture(self.data)
        return events_picture(self.data, self.camera.size) if isinstance(self.data, Events) else self.data
