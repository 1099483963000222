"""Spike recordings, a frame for each window."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from spikedepth.camera import Camera
from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Selection, Source, with_camera_files
from spikedepth.spikes.dat import spikecv_config
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.recording import RECORDING_SUFFIXES, Recording, checked_rate, open_recording


def window_frames(windows: Iterable[tuple[int, PackedFrames]], camera: Camera, rate_hz: float) -> Iterator[Frame]:
    """Frames of windows that each come with the number of their first spike frame."""
    return (Frame.of_window(spikes, first, rate_hz, camera) for first, spikes in windows)


def spike_facts(chosen: Selection, rate_hz: float, rate_assumed: bool) -> dict[str, Any]:
    stride = chosen.stride or chosen.window
    return {"rate_hz": rate_hz, "rate_assumed": rate_assumed, "window": chosen.window, "stride": stride}


def recording_source(recording: Recording, chosen: Selection) -> Source:
    given_rate = chosen.recording.get("rate_hz")
    rate_hz = recording.rate_hz if given_rate is None else checked_rate(given_rate)
    facts = spike_facts(chosen, rate_hz, recording.rate_assumed and given_rate is None)
    starts = recording.window_starts(chosen.window, facts["stride"], chosen.start, chosen.stop)
    windows = ((first, recording.packed(first, first + chosen.window)) for first in starts)
    frames = window_frames(windows, chosen.lens.camera(recording.size, recording.path), rate_hz)
    return Source("spikes", frames, len(starts), facts)


def _open(path: Path, chosen: Selection) -> Source:
    return recording_source(open_recording(path, **chosen.recording), chosen)


def _files(path: Path, chosen: Selection) -> list[Path]:
    config = spikecv_config(path) if path.suffix.lower() == ".dat" else None
    return with_camera_files(path, chosen) + ([config] if config else [])


READER = Reader(lambda path, _: path.suffix.lower() in RECORDING_SUFFIXES, _open, RECORDING_SUFFIXES, _files)
