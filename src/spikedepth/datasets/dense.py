"""The DENSE and DENSE-spike layouts: sequences of depth maps with frames, events and spike windows."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spikedepth.datasets.pairs import load_files
from spikedepth.datasets.samples import Example, Reading, Sample, Split
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.event_files import read_events
from spikedepth.formats.tables import read_table, require_rows
from spikedepth.sidecars import SIDECAR_NAME

_STEP_BACK_S, _LATEST_S = 0.01, 1e-5
_UNSCORED = 2


def read_timestamps(path: Path) -> tuple[list[int], np.ndarray]:
    """File numbers and strictly increasing seconds, from two columns with or without a header."""
    lines, rows = read_table(path, "1 0.033")
    require_rows(path, lines, rows[:, 0] % 1 == 0, "the index is not a whole number")
    require_rows(path, lines, np.diff(rows[:, 1], prepend=-np.inf) > 0, "the time is not later than the one before")
    return [int(number) for number in rows[:, 0]], rows[:, 1]


def _load(how: Reading, events: Path | None, depth: Path, frame: Path | None, spikes: Path | None) -> Example:
    example = load_files(how, depth, frame, spikes, depth.parents[2] / SIDECAR_NAME)
    return replace(example, events=partial(read_events, events)) if events else example


def _sequence(folder: Path, how: Reading) -> list[Sample]:
    """DENSE itself has no spikes; there, each depth map is a sample."""
    spikes = folder / "spike" / f"r{how.window}"
    spikes, depths = spikes if spikes.is_dir() else folder / "spike/r128", folder / "depth/data"
    has_spikes = (folder / "spike").is_dir()
    numbers, times = read_timestamps((spikes if has_spikes else depths) / "timestamps.txt")
    depth_numbers, depth_times = read_timestamps(depths / "timestamps.txt")
    samples: list[Sample] = []
    # As published, the first spike file is never read.
    for number, time_s in zip(numbers[1:], times[1:], strict=True):
        match = int(np.searchsorted(depth_times, time_s))
        if match == len(depth_times) or depth_times[match] - time_s > _STEP_BACK_S:
            match -= 1
        if match < 0 or depth_times[match] - time_s > _LATEST_S:
            raise SpikeDepthError(
                f"No depth map in {depths} is stamped at or just before spike file {number}, {time_s} s."
            )
        stamp = f"{depth_numbers[match]:010d}"
        frame, events = folder / f"rgb/frames/frame_{stamp}.png", folder / f"events/data/events_{stamp}.npy"
        has_image, has_events = frame.is_file() or not has_spikes, events.is_file()
        load = partial(
            _load,
            how,
            events if has_events else None,
            depths / f"depth_{stamp}.npy",
            frame if has_image else None,
            spikes / f"spike_{number:010d}.npy" if has_spikes else None,
        )
        name = f"{folder.name}/{number:010d}"
        samples.append(Sample(name, load, has_image, has_spikes, has_events, samples, len(samples)))
    return samples


def _is_sequence(folder: Path) -> bool:
    return (folder / "spike").is_dir() or (folder / "depth/data/timestamps.txt").is_file()


def _sequences(folder: Path) -> list[Path]:
    return [folder] if _is_sequence(folder) else sorted(filter(_is_sequence, folder.glob("*")))


def open_dense(folder: Path, how: Reading, split: Split) -> list[Sample] | None:
    """A split of the data set at `folder`, or all of it if `folder` is itself a split or a sequence."""
    folder = folder / "DENSE" if (folder / "DENSE").is_dir() else folder
    if not any(_sequences(folder / name) for name in ("train", "validation", "test")):
        if not _sequences(folder):
            return None
        if split == "validation":
            return []
    else:
        folder = folder / split
    skip = _UNSCORED * (how.spike_t_rules and split == "test")
    return [sample for sequence in _sequences(folder) for sample in _sequence(sequence, how)[skip:]]
