"""Whole recordings from a picture, a video or a drive through a generated world."""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spikedepth.atomic import atomic_path, save_array
from spikedepth.formats.depth_files import write_depth
from spikedepth.formats.event_files import write_events
from spikedepth.formats.images import grey, write_image
from spikedepth.sidecars import SIDECAR_NAME
from spikedepth.simulation.event_sensor import EventSensor
from spikedepth.simulation.motion import moving_pictures, warped
from spikedepth.simulation.rendering import Rendering, Shot, render
from spikedepth.simulation.sensor import DAYLIGHT, Noise, SpikeSensor, light_gain
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, WINDOW, PackedFrames

DENSE_FPS = 30.0
_EVENT_STEPS = 15


@dataclass
class Exposure:
    """A sensor behind a fixed aperture, both set up by the first pictures that it is shown."""

    light: float = DAYLIGHT
    noise: Noise = field(default_factory=Noise)
    seed: int = 0
    _sensor: SpikeSensor | None = field(default=None, init=False)
    _gain: np.float32 | None = field(default=None, init=False)

    def __call__(self, pictures: np.ndarray, frames: int) -> PackedFrames:
        self._sensor = self._sensor or SpikeSensor(pictures.shape[1:], self.noise, self.seed)
        gain = self._gain or light_gain(pictures, self.light)
        # A video that fades in from black must not leave the aperture wide open.
        self._gain = gain if self._gain or pictures.mean() > 0.02 else None
        return self._sensor.expose(pictures * gain, frames)


def picture_spikes(picture: np.ndarray, flow: np.ndarray, frames: int, expose: Exposure) -> Iterator[PackedFrames]:
    """Chunks of a recording in which the grey `picture` moves by `flow` each window and is in place at the middle."""
    for start in range(0, frames, WINDOW):
        stop = min(start + WINDOW, frames)
        yield expose(
            moving_pictures(picture, flow, (start - frames / 2) / WINDOW, (stop - frames / 2) / WINDOW), stop - start
        )


def video_spikes(pictures: Iterable[np.ndarray], frames_each: int, expose: Exposure) -> Iterator[PackedFrames]:
    """`frames_each` spike frames for each grey picture, fading into the next."""
    pictures, following = itertools.tee(pictures)
    next(following, None)
    for picture, later in itertools.zip_longest(pictures, following):
        yield expose(np.stack([picture, picture if later is None else later]), frames_each)


def drive(
    shot: Shot, windows: int, expose: Exposure, rate_hz: float = DEFAULT_RATE_HZ, gap_s: float | None = None
) -> Iterator[tuple[Rendering, PackedFrames]]:
    """Windows of a drive with the view at the middle of each: back to back, or `gap_s` apart."""
    duration_s = WINDOW / rate_hz
    for index in range(windows):
        view = render(shot, duration_s / 2 + index * (gap_s or duration_s))
        yield view, expose(moving_pictures(grey(view.image), view.flow * duration_s), WINDOW)


def _between(earlier: Rendering, later: Rendering) -> np.ndarray:
    """Grey pictures from one DENSE frame to the next: each is moved towards the other, and they are cross-faded."""
    times = np.linspace(0, 1, _EVENT_STEPS + 1)
    forward = warped(grey(earlier.image), earlier.flow / DENSE_FPS, times)
    backward = warped(grey(later.image), later.flow / DENSE_FPS, times - 1)
    return forward + times[:, None, None] * (backward - forward)


def write_dense_sequence(folder: Path, shot: Shot, windows: int, expose: Exposure, rate_hz: float) -> Iterator[None]:
    """A drive as one sequence of DENSE-spike with events, yielding after each window. The timestamps come last."""
    event_sensor = EventSensor(shot.size, seed=expose.seed)
    previous = None
    for index, (view, spikes) in enumerate(drive(shot, windows, expose, rate_hz, 1 / DENSE_FPS)):
        if previous:
            events = event_sensor.expose(_between(previous, view), (index - 1) / DENSE_FPS, index / DENSE_FPS)
            write_events(folder / f"events/data/events_{index:010d}.npy", events)
        previous = view
        save_array(folder / f"spike/r{WINDOW}/spike_{index:010d}.npy", spikes.unpack())
        write_depth(folder / f"depth/data/depth_{index:010d}.npy", view.depth)
        write_image(folder / f"rgb/frames/frame_{index:010d}.png", view.image)
        yield
    stamps = "".join(f"{index} {index / DENSE_FPS:.9f}\n" for index in range(windows))
    texts = {
        SIDECAR_NAME: json.dumps(
            {"height": shot.size[0], "width": shot.size[1], "focal_px": shot.focal_px, "rate_hz": rate_hz}
        )
    }
    texts |= {f"{part}/timestamps.txt": stamps for part in ("rgb/frames", "depth/data", f"spike/r{WINDOW}")}
    for name, text in texts.items():
        with atomic_path(folder / name) as partial:
            partial.write_text(text)
