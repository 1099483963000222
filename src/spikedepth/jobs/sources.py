"""Each kind of input as a run of depth maps with the pictures that they came from."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError, require_file
from spikedepth.events import PACKET_S, events_picture
from spikedepth.formats.calibration import Lens
from spikedepth.formats.event_files import EVENT_TEXT_SUFFIXES, read_events
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image
from spikedepth.formats.video import VIDEO_SUFFIXES, read_video
from spikedepth.inference.model import Model
from spikedepth.inference.pipeline import in_order
from spikedepth.jobs.naming import INPUT_SUFFIXES, PIPE
from spikedepth.spikes.dat import SENSOR_SIZE, Layout, read_pipe
from spikedepth.spikes.picture import window_picture
from spikedepth.spikes.recording import Recording, checked_rate, open_recording

Item = TypeVar("Item")
Frame = tuple[DepthMap, Callable[[], np.ndarray]]
"""A depth map, and a way to get its (H, W, 3) uint8 picture."""


@dataclass(frozen=True)
class Selection:
    """How to read an input, and which of its frames to use."""

    lens: Lens = field(default_factory=Lens)
    recording: dict[str, Any] = field(default_factory=dict)
    """Options for `open_recording`."""
    window: int | None = None
    stride: int | None = None
    start: int = 0
    stop: int | None = None
    packet_s: float | None = None

    def of(self, frames: Iterable[Item]) -> Iterator[Item]:
        """Those chosen, of a run whose length is not known."""
        if self.start < 0 or (self.stop or 0) < 0:
            raise SpikeDepthError("For a video or events, --start and --stop cannot be negative.")
        return itertools.islice(frames, self.start, self.stop, self.stride)


@dataclass(frozen=True)
class Source:
    kind: str
    frames: Iterator[Frame]
    count: int | None = None
    facts: dict[str, Any] = field(default_factory=dict)


def _spikes(model: Model, path: Path, chosen: Selection) -> Source:
    options, window = chosen.recording, model.window if chosen.window is None else chosen.window
    stride = window if chosen.stride is None else chosen.stride
    chunks: Recording | Iterable[Any]
    if path == PIPE:
        size = options.get("size") or SENSOR_SIZE
        layout = Layout(size, options.get("stored_width") or size[1], options.get("flip") is not False)
        # Not sys.stdin's own buffer: a reader left waiting on that one's lock would abort the interpreter's exit.
        chunks = read_pipe(open(sys.stdin.fileno(), "rb", closefd=False), layout)  # noqa: SIM115
        rate_hz, assumed, camera = (
            checked_rate(options.get("rate_hz")),
            options.get("rate_hz") is None,
            chosen.lens.camera(size),
        )
    else:
        chunks = recording = open_recording(path, **options)
        rate_hz, assumed, camera = (recording.rate_hz, recording.rate_assumed, chosen.lens.camera(recording.size, path))
    stream = model.stream_with_windows(chunks, camera, window, stride, rate_hz, chosen.start, chosen.stop)
    count = None if path == PIPE else len(recording.window_starts(window, stride, chosen.start, chosen.stop))
    facts = {"rate_hz": rate_hz, "rate_assumed": assumed, "window": window, "stride": stride}
    return Source("spikes", ((result, partial(window_picture, spikes)) for result, spikes in stream), count, facts)


def _video(model: Model, path: Path, chosen: Selection) -> Source:
    def work(batch: list[tuple[float, np.ndarray]]) -> list[Frame]:
        time_s, image = batch[0]
        result = running.predict_image(image, chosen.lens.camera(image.shape[:2], path), alone=False)
        return [(replace(result, time_s=time_s), lambda: image)]

    running, frames = model.remembering(), chosen.of(read_video(path))
    return Source("video", in_order(work, frames, model.engine.workers))


def _events(model: Model, path: Path, chosen: Selection) -> Source:
    events, running = read_events(path), model.remembering()
    size = chosen.recording.get("size") or events.extent
    camera, packet_s = chosen.lens.camera(size, path), PACKET_S if chosen.packet_s is None else chosen.packet_s
    frames = (
        (
            replace(running.predict_events(packet, size), time_s=end_s, camera=camera),
            partial(events_picture, packet, size),
        )
        for end_s, packet in chosen.of(events.packets(packet_s))
    )
    return Source("events", frames, facts={"packet_s": packet_s})


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def open_source(model: Model, path: Path, chosen: Selection, alone: bool) -> Source:
    if model.settings.takes_events and path.suffix.lower() in {".npy", *EVENT_TEXT_SUFFIXES}:
        return _events(model, path, chosen)
    if path != PIPE:
        require_file(path)
        if path.suffix.lower() not in INPUT_SUFFIXES:
            raise SpikeDepthError(
                f"{path} is not a kind of input that spikedepth reads: {', '.join(sorted(INPUT_SUFFIXES))}. "
                "Events need a model that takes them."
            )
    if is_image(path):
        image = read_image(path)
        result = model.predict_image(image, chosen.lens.camera(image.shape[:2], path), alone=alone)
        return Source("image", iter([(result, lambda: image)]), 1)
    return (_video if path.suffix.lower() in VIDEO_SUFFIXES else _spikes)(model, path, chosen)
