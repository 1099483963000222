"""A recording with true depth for its windows, as `simulate` writes one: NAME.dat beside NAME.truth/."""

from functools import partial
from pathlib import Path

from spikedepth.datasets.samples import DatasetOptions, Example, Sample, Split
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.depth_files import DEPTH_SUFFIXES, read_depth
from spikedepth.formats.folders import files_under
from spikedepth.spikes.packing import WINDOW, PackedFrames
from spikedepth.spikes.recording import RECORDING_SUFFIXES, Recording, open_recording


def truth_folder(recording: Path) -> Path:
    """Where a recording's true depth is: a file for every 128 frames, named by its number."""
    return recording.with_name(f"{recording.stem}.truth")


def right_recording(recording: Path) -> Path:
    return recording.with_name(f"{recording.stem}.right{recording.suffix}")


def window_of(recording: Recording, number: int, frames: int) -> PackedFrames:
    """The `frames` frames around the middle of the window with this `number`, or as many as there are."""
    middle = number * WINDOW + WINDOW // 2
    if middle >= len(recording):
        raise SpikeDepthError(f"{recording.path} ends before its window number {number}.")
    return recording.packed(max(0, middle - frames // 2), min(len(recording), middle + (frames + 1) // 2))


def _load(recording: Recording, options: DatasetOptions, label: Path) -> Example:
    camera = options.lens.camera(recording.size, recording.path, (), options.usual_lens)
    spikes = window_of(recording, int(label.stem), options.window)
    return Example(read_depth(label, options.depth_scale), camera, spikes=spikes).without_hidden_labels()


def open_labelled_recording(path: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    if not (path.is_file() and path.suffix.lower() in RECORDING_SUFFIXES and truth_folder(path).is_dir()):
        return None
    recording = open_recording(path)
    labels = [label for label in files_under(truth_folder(path), DEPTH_SUFFIXES) if label.stem.isdecimal()]
    return [
        Sample(
            label.stem,
            partial(_load, recording, options, label),
            has_image=False,
            has_spikes=True,
            files=(path, label),
            entry=int(label.stem),
            time_s=(int(label.stem) + 0.5) * WINDOW / recording.rate_hz,
        )
        for label in ([] if split == "validation" else labels)
    ]
