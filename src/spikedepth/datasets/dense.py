"""The DENSE-spike layout: sequences of spike windows and depth maps, paired by timestamp."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from spikedepth.datasets.pairs import load_files
from spikedepth.datasets.samples import Reading, Sample, Split
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.formats.calibration import SIDECAR_NAME

_STEP_BACK_S, _LATEST_S = 0.01, 1e-5
_UNSCORED = 2


def read_timestamps(path: Path) -> tuple[list[int], np.ndarray]:
    """File numbers and strictly increasing seconds, from two columns with or without a header."""
    with reading(path, "UTF-8 text"):
        lines = path.read_text("utf-8-sig").splitlines()
    numbers: list[int] = []
    seconds: list[float] = []
    for line_number, line in enumerate(lines, 1):
        cells = [cell for cell in re.split(r"[\s,;\"]+", line.partition("#")[0]) if cell]
        if not cells or (not numbers and not re.fullmatch(r"[-+.\d][-+.\deE]*", cells[0])):
            continue
        try:
            number, time_s = map(float, cells)
            if not (number.is_integer() and np.isfinite(time_s)):
                raise ValueError
        except ValueError:
            raise SpikeDepthError(
                f"Line {line_number} of {path} is {line.strip()!r}; expected an index and seconds, such as 1 0.033."
            ) from None
        if seconds and time_s <= seconds[-1]:
            raise SpikeDepthError(f"The time on line {line_number} of {path} is not later than the one before.")
        numbers.append(int(number))
        seconds.append(time_s)
    if not numbers:
        raise SpikeDepthError(f"{path} holds no timestamps.")
    return numbers, np.array(seconds)


def _sequence(folder: Path, how: Reading) -> list[Sample]:
    spikes = folder / "spike" / f"r{how.window}"
    spikes, depths = spikes if spikes.is_dir() else folder / "spike/r128", folder / "depth/data"
    spike_numbers, spike_times = read_timestamps(spikes / "timestamps.txt")
    depth_numbers, depth_times = read_timestamps(depths / "timestamps.txt")
    samples = []
    # As published, the first spike file is never read.
    for number, time_s in zip(spike_numbers[1:], spike_times[1:], strict=True):
        match = int(np.searchsorted(depth_times, time_s))
        if match == len(depth_times) or depth_times[match] - time_s > _STEP_BACK_S:
            match -= 1
        if match < 0 or depth_times[match] - time_s > _LATEST_S:
            raise SpikeDepthError(
                f"No depth map in {depths} is stamped at or just before spike file {number}, {time_s} s."
            )
        frame = folder / f"rgb/frames/frame_{depth_numbers[match]:010d}.png"
        files = (
            depths / f"depth_{depth_numbers[match]:010d}.npy",
            frame if frame.is_file() else None,
            spikes / f"spike_{number:010d}.npy",
        )
        load = partial(load_files, how, *files, folder / SIDECAR_NAME)
        samples.append(Sample(f"{folder.name}/{number:010d}", load, frame.is_file(), True))
    return samples


def _sequences(folder: Path) -> list[Path]:
    return [folder] if (folder / "spike").is_dir() else sorted(path.parent for path in folder.glob("*/spike"))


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
