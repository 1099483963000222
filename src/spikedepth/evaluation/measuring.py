"""Giving a model measured depth beside each labelled sample: its right view, its pose, or some of its true points."""

import itertools
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikedepth.datasets.recording import right_recording, window_of
from spikedepth.datasets.samples import Example, Sample
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image
from spikedepth.formats.video import PLAYBACK_FPS
from spikedepth.frames import Frame
from spikedepth.geometry.reprojection import on_pixels
from spikedepth.geometry.view_history import with_views
from spikedepth.readers.measuring import namesake, stereo_rig, trajectory_of
from spikedepth.readers.pairing import clocks_apart, time_in_name
from spikedepth.readers.sensors import Sensors
from spikedepth.spikes.recording import RECORDING_SUFFIXES, open_recording

Show = Callable[[Sample, Example], Frame]
"""Makes the frame that a model is given for an example."""
_REPLAYED = 24  # frames before one that is asked for out of turn


def random_points(truth: np.ndarray, count: int, outliers: int, rng: np.random.Generator) -> np.ndarray:
    """`truth` with all but `count` of its pixels unknown, and `outliers` of those doubled."""
    known = np.flatnonzero(~np.isnan(truth))
    chosen = rng.choice(known, min(count, len(known)), replace=False)
    points = np.full(truth.shape, np.nan, np.float32)
    points.flat[chosen] = truth.flat[chosen]
    points.flat[chosen[:outliers]] *= 2
    return points


class Measuring:
    """For one model's pass over `samples`, which are the frames of one sequence if there are poses."""

    def __init__(
        self,
        samples: Sequence[Sample],
        sensors: Sensors,
        lens: Lens | None = None,
        points: int = 0,
        outliers: int = 0,
        rate_hz: float = PLAYBACK_FPS,
    ) -> None:
        if outliers > points:
            raise SpikeDepthError(f"{option('outliers', '--outliers')} are among the {option('points', '--points')}.")
        self._samples = samples
        self._numbers = {sample.name: number for number, sample in enumerate(samples)}
        self._sensors = sensors
        self._lens = lens or Lens()
        self._points = points
        self._outliers = outliers
        self._trajectory = None if sensors.poses is None else trajectory_of(sensors.poses)
        self._lock = threading.Lock()
        self._sequence: Iterator[Frame] = iter(())
        self._last: int | None = None
        if self._trajectory:
            times = [sample.time_s or time_in_name(Path(sample.name).name) for sample in samples]
            times_s = [number / rate_hz if time_s is None else time_s for number, time_s in enumerate(times)]
            self._times_s = times_s
            self._poses = [self._trajectory.at(time_s + sensors.time_offset_s) for time_s in times_s]
            if all(pose is None for pose in self._poses):
                span = f"{times_s[0]:.3f} to {times_s[-1]:.3f} s"
                raise clocks_apart(self._trajectory.name, self._trajectory.time_s[0] - sensors.time_offset_s, span)

    def __str__(self) -> str:
        points = f"{self._points} true points" + (f" ({self._outliers} doubled)" if self._outliers else "")
        given = {"stereo": self._sensors.wants_stereo, "poses": self._trajectory, points: self._points}
        return "".join(f" + {name}" for name, is_given in given.items() if is_given)

    @property
    def in_order(self) -> bool:
        """Whether samples are best given one at a time."""
        return self._trajectory is not None

    def _right_file(self, sample: Sample, suffixes: set[str]) -> Path:
        """As given; NAME.right.dat; or the file of the same name under the nearest folder called right."""
        left = sample.files[0]
        given = self._sensors.right or right_recording(left)
        if given.is_file():
            return given
        folders = [self._sensors.right] if self._sensors.right else [parent / "right" for parent in left.parents]
        if found := next(filter(None, (namesake(left, folder, suffixes) for folder in folders)), None):
            return found
        raise SpikeDepthError(f"{left} has no right view. Put it in right/ under the same name, or give --right.")

    def _right_example(self, sample: Sample, example: Example, frame: Frame) -> Example:
        if frame.kind == "image" or example.spikes is None:
            image = read_image(self._right_file(sample, set(IMAGE_SUFFIXES)))
            return replace(example, image=image, spikes=None, camera=example.camera.resized(image.shape[:2]))
        recording = open_recording(self._right_file(sample, set(RECORDING_SUFFIXES)), expected_size=example.spikes.size)
        frames = len(example.spikes)
        spikes = recording.middle(frames) if sample.entry is None else window_of(recording, sample.entry, frames)
        return replace(example, spikes=spikes)

    def _posed(self, first: int, show: Show) -> Iterator[Frame]:
        for number, sample in enumerate(self._samples[first:], first):
            yield replace(show(sample, sample.load()), pose=self._poses[number], time_s=self._times_s[number])

    def _with_pose(self, sample: Sample, frame: Frame, show: Show) -> Frame:
        assert self._trajectory
        number = self._numbers[sample.name]
        with self._lock:
            if self._last is None or not 0 < number - self._last <= _REPLAYED:
                self._last = max(-1, number - _REPLAYED)
                self._sequence = with_views(self._posed(self._last + 1, show), self._trajectory.name)
            posed = next(itertools.islice(self._sequence, number - self._last - 1, None))
            self._last = number
        return replace(frame, time_s=posed.time_s, pose=posed.pose, views=posed.views, mounting=posed.mounting)

    def added(self, sample: Sample, example: Example, frame: Frame, truth: np.ndarray, show: Show) -> Frame:
        """`frame`, which shows the `example`, with its measurements. `truth` is the part that counts, in that view."""
        if self._sensors.wants_stereo:
            # Under another name, so that a simulated right sensor has noise of its own.
            right = show(replace(sample, name=f"{sample.name} right"), self._right_example(sample, example, frame))
            frame = stereo_rig(self._sensors, self._lens, sample.files[0]).with_right(frame, right.data)
        if self._trajectory:
            frame = self._with_pose(sample, frame, show)
        if self._points:
            rng = np.random.default_rng(zlib.crc32(sample.name.encode()))
            points = random_points(truth, self._points, self._outliers, rng)
            frame = replace(frame, measured=on_pixels(points, frame.camera.size))
        return frame
