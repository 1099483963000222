"""The DENSE and DENSE-spike layouts: sequences of depth maps with frames, events and spike windows."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from spikedepth.datasets.pairs import LabelledFiles
from spikedepth.datasets.samples import DatasetOptions, Example, Sample, Split
from spikedepth.datasets.splits import read_split
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.calibration import Lens
from spikedepth.formats.event_files import read_events
from spikedepth.formats.tables import read_table, require_rows
from spikedepth.sidecars import SIDECAR_NAME

LENS = Lens(fov_deg=83)
_STEP_BACK_S = 0.01
_LATEST_S = 1e-5
_UNSCORED = 2


def read_timestamps(path: Path) -> tuple[list[int], np.ndarray]:
    """File numbers and strictly increasing seconds, from two columns with or without a header."""
    lines, rows = read_table(path, "1 0.033")
    require_rows(path, lines, rows[:, 0] % 1 == 0, "the index is not a whole number")
    require_rows(path, lines, np.diff(rows[:, 1], prepend=-np.inf) > 0, "the time is not later than the one before")
    return [int(number) for number in rows[:, 0]], rows[:, 1]


def _load(files: LabelledFiles, events: Path | None) -> Example:
    return replace(files.load(), events=partial(read_events, events) if events else None)


def _sequence(folder: Path, options: DatasetOptions) -> list[Sample]:
    """DENSE itself has no spikes; there, each depth map is a sample."""
    spikes = folder / "spike" / f"r{options.window}"
    spikes = spikes if spikes.is_dir() else folder / "spike/r128"
    depths = folder / "depth/data"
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
        frame = folder / f"rgb/frames/frame_{stamp}.png"
        events = folder / f"events/data/events_{stamp}.npy"
        files = LabelledFiles(
            options,
            depths / f"depth_{stamp}.npy",
            frame if frame.is_file() or not has_spikes else None,
            spikes / f"spike_{number:010d}.npy" if has_spikes else None,
            (folder / SIDECAR_NAME,),
        )
        samples.append(
            replace(
                files.sample(f"{folder.name}/{number:010d}"),
                load=partial(_load, files, events if events.is_file() else None),
                has_events=events.is_file(),
                sequence=samples,
                position=len(samples),
                files=(*files.paths, events),
            )
        )
    return samples


def _is_sequence(folder: Path) -> bool:
    return (folder / "spike").is_dir() or (folder / "depth/data/timestamps.txt").is_file()


def _sequences(folder: Path) -> list[Path]:
    return [folder] if _is_sequence(folder) else sorted(filter(_is_sequence, folder.glob("*")))


def open_dense(folder: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    """A split of the data set at `folder`, or all of it if `folder` is itself a split or a sequence."""
    folder = folder / "DENSE" if (folder / "DENSE").is_dir() else folder
    options = replace(options, usual_lens=options.usual_lens or LENS)
    skip = _UNSCORED if options.spike_t_rules and split == "test" else 0

    def read(part: Path) -> list[Sample]:
        return [sample for sequence in _sequences(part) for sample in _sequence(sequence, options)[skip:]]

    return read_split(folder, split, _sequences, read)
