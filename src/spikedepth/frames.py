"""What a reader yields and an estimator takes: one moment of input, with its time and camera."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spikedepth.camera import Camera
from spikedepth.events import Events, events_picture
from spikedepth.spikes.packing import PackedFrames

InputKind = Literal["spikes", "image", "events"]


@dataclass(frozen=True, eq=False)
class OtherView:
    """The scene from somewhere else: a second camera's frame, or another of this camera's."""

    data: PackedFrames | np.ndarray
    camera: Camera
    pose: np.ndarray
    """4x4, from this view's axes to the left camera's for a right view, and otherwise to the world's."""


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
    right: OtherView | None = None
    """The second camera of a stereo rig, at the same moment."""
    measured: np.ndarray | None = None
    """(H, W) float32 metres from a range sensor, on this frame's pixels. NaN where unknown."""
    pose: np.ndarray | None = None
    """4x4, camera to world. The camera's axes are those of `Camera.points`."""
    views: tuple[OtherView, ...] = ()
    """From where the camera has been, and soon will be. `with_poses` sets this, `pose` and `mounting`."""
    mounting: np.ndarray | None = None
    """4x4: the small turn from the axes that the pictures show to those that the poses are for."""
    stamp_ns: int | None = None
    """From a bag: the message's stamp, which `time_s` is too coarse to hold exactly."""
    frame_id: str | None = None
    """From a bag: the name of the camera's axes."""

    @classmethod
    def of_window(cls, spikes: PackedFrames, first: int, rate_hz: float, camera: Camera) -> Frame:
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
