"""Choosing the frames that the network sees. Only the pictures decide, never the clock or the network's results."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from spikedepth.events import Events
from spikedepth.formats.content import data_holds_picture
from spikedepth.frames import Frame
from spikedepth.spikes.packing import PackedFrames
from spikedepth.tracking.matching import Match, changes, match
from spikedepth.tracking.thumbnails import Thumbnail, thumbnail


@dataclass(frozen=True)
class Limits:
    """How far a frame may be from its keyframe. Only the moving part counts, so that a still one does not dilute it."""

    frames: int
    motion: float
    """The mean flow, in a thumbnail's pixels, times the frames: both the flow and the network's errors age."""
    unexplained: float
    """The share of pixels."""


# A video's frames are several times as far apart as windows, which makes flow harder and the network more affordable.
BETWEEN_KEYFRAMES = {"spikes": Limits(16, 22.0, 0.02), "image": Limits(12, 8.0, 0.04)}
AFTER_A_KEYFRAME = {"spikes": Limits(24, 12.0, 0.04), "image": Limits(12, 3.0, 0.025)}
"""Closer, since no later keyframe corrects the errors."""
_LEAST_MOVING_SHARE = 0.1
_MOST_WAITING_BYTES = 200_000_000
_FLOW_OF_NOISE = 0.01
_FLASH = 2.0
_CUT_SHARE = 0.15
_CUT_CORRELATION = 0.7
_NEW_THING_PIXELS = 6
_BLOB = np.ones((2, 2), np.uint8)
_SPREAD = np.ones((7, 7), np.uint8)  # how far a poorly tracked region may move in one frame


@dataclass(frozen=True)
class Observation:
    """A frame, and how it relates to the last keyframe before it."""

    frame: Frame
    thumbnail: Thumbnail
    holds_picture: bool
    to_keyframe: Match | None = None
    """None if there is none, or the two cannot be compared."""
    gap: int = 0
    """Frames since that keyframe."""
    is_keyframe: bool = True
    is_sudden: bool = True
    """Whether it shows something that the frame before it did not."""
    is_cut: bool = True
    """Whether too much is new for the flow to mean anything."""


def frame_bytes(frame: Frame) -> int:
    assert not isinstance(frame.data, Events)
    return frame.data.bits.nbytes if isinstance(frame.data, PackedFrames) else frame.data.nbytes


def _can_follow(new: Observation, keyframe: Observation) -> bool:
    brighter = new.thumbnail.brightness / keyframe.thumbnail.brightness
    same_source = new.frame.kind == keyframe.frame.kind and new.frame.camera == keyframe.frame.camera
    return same_source and keyframe.holds_picture and new.holds_picture and 1 / _FLASH < brighter < _FLASH


def _brings_measurements(frame: Frame, keyframe: Frame) -> bool:
    if frame.measured is not None or (frame.right is None) != (keyframe.right is None):
        return True
    return bool(frame.views) and not keyframe.views


def _shows_something_new(new: Observation, found: Match, last: Observation, before: Match | None) -> bool:
    """`found` and `before` match the new frame and the last to their keyframe, unless the last is that keyframe."""
    appeared = cv2.erode(found.unexplained.view(np.uint8), _BLOB)
    if before:
        appeared = cv2.subtract(appeared, cv2.dilate(before.unexplained.view(np.uint8), _SPREAD))
        # Flow over many frames may fail all at once on a thing that has been in view all along.
        if cv2.countNonZero(appeared) >= _NEW_THING_PIXELS:
            appeared = appeared * match(new.thumbnail, last.thumbnail).unexplained
    return cv2.countNonZero(appeared) >= _NEW_THING_PIXELS


class KeyframeChooser:
    """Observes the frames of one stream in order. The caller must `promote` those that it takes as keyframes."""

    def __init__(self, limits: dict[str, Limits]) -> None:
        self._limits = limits
        self._keyframe: Observation | None = None
        self._last: Observation | None = None

    def observe(self, frame: Frame, skipped: int = 0) -> Observation:
        """The next frame, which comes after `skipped` that were not observed."""
        assert not isinstance(frame.data, Events)
        observation = Observation(frame, thumbnail(frame.data), data_holds_picture(frame.data))
        if self._keyframe and self._last and _can_follow(observation, self._keyframe):
            observation = self._related(observation, self._keyframe, self._last, skipped)
        self._last = observation
        return observation

    def is_unchanged(self, observation: Observation) -> bool:
        """Whether a frame is its keyframe again, but for noise."""
        assert self._keyframe and observation.to_keyframe
        if np.abs(observation.to_keyframe.flow).mean() > _FLOW_OF_NOISE:
            return False
        return not changes(observation.thumbnail.pixels, self._keyframe.thumbnail.pixels).any()

    def promote(self, observation: Observation) -> Observation:
        """Track later frames from this one."""
        self._keyframe = self._last = replace(observation, is_keyframe=True)
        return self._keyframe

    def _related(self, new: Observation, keyframe: Observation, last: Observation, skipped: int) -> Observation:
        before = None if last.is_keyframe else last.to_keyframe
        gap = (last.gap if before else 0) + 1 + skipped
        found = match(new.thumbnail, keyframe.thumbnail, before.flow * (gap / last.gap) if before else None)
        unexplained = found.unexplained.mean()
        if unexplained > _CUT_SHARE or found.correlation() < _CUT_CORRELATION:
            return replace(new, to_keyframe=found, gap=gap)
        is_sudden = _shows_something_new(new, found, last, before)
        limits = self._limits[new.frame.kind]
        lengths = np.hypot(found.flow[::2, ::2, 0], found.flow[::2, ::2, 1])
        moving = max(np.count_nonzero(lengths) / lengths.size, _LEAST_MOVING_SHARE)
        is_keyframe = (
            is_sudden
            or gap >= limits.frames
            or gap * frame_bytes(new.frame) >= _MOST_WAITING_BYTES
            or unexplained > moving * limits.unexplained
            or gap * lengths.mean() > moving * limits.motion
            or _brings_measurements(new.frame, keyframe.frame)
        )
        return replace(
            new, to_keyframe=found, gap=gap, is_keyframe=bool(is_keyframe), is_sudden=is_sudden, is_cut=False
        )


class Segmenter:
    """Cuts a stream into runs that each end in a keyframe. Their other frames are like it, and like the one before.

    A frame in which nothing has changed since the last keyframe need not wait for the next, and is a run by itself.
    """

    def __init__(self) -> None:
        self._chooser = KeyframeChooser(BETWEEN_KEYFRAMES)
        self._run: list[Observation] = []

    def add(self, frame: Frame) -> list[list[Observation]]:
        """The runs that this frame completes."""
        observation = self._chooser.observe(frame)
        if not (self._run or observation.is_keyframe) and self._chooser.is_unchanged(observation):
            return [[observation]]
        complete = []
        if self._run and observation.is_sudden:
            complete = self.finish()
            observation = replace(self._chooser.observe(frame), is_keyframe=True)
        self._run.append(observation)
        return complete + self.finish() if observation.is_keyframe else complete

    def finish(self) -> list[list[Observation]]:
        """End the run, if there is one, by making its last frame a keyframe."""
        run = self._run
        self._run = []
        return [[*run[:-1], self._chooser.promote(run[-1])]] if run else []
