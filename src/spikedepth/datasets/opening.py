"""The layouts of labelled data, by name."""

from collections.abc import Callable
from pathlib import Path

from spikedepth.datasets.dense import open_dense
from spikedepth.datasets.make3d import open_make3d
from spikedepth.datasets.nyu import open_nyu
from spikedepth.datasets.pairs import open_pairs
from spikedepth.datasets.recording import open_labelled_recording
from spikedepth.datasets.samples import SPLITS, DatasetOptions, Sample, Split
from spikedepth.datasets.spike_stereo import open_spike_stereo
from spikedepth.datasets.tum import open_tum
from spikedepth.errors import SpikeDepthError, option

Opener = Callable[[Path, DatasetOptions, Split], list[Sample] | None]
"""Gives a split's samples, or None if the data is not in its layout."""

LAYOUTS: dict[str, tuple[Opener, str]] = {
    "nyu": (open_nyu, "nyu_depth_v2_labeled.mat beside splits.mat"),
    "recording": (open_labelled_recording, "NAME.dat beside NAME.truth/"),
    "dense": (open_dense, "sequences that each have depth/data/timestamps.txt"),
    "tum": (open_tum, "rgb/ and depth/ with files named or listed by time"),
    "pairs": (open_pairs, "depth/ beside rgb/, color/ or spikes/"),
    "make3d": (open_make3d, "img-ID.jpg with depth_sph_corr-ID.mat"),
    "spike-stereo": (open_spike_stereo, "NAME.dat with NAME_gt.npy"),
}
"""Each with what it looks for. Unless one is named, the first that fits is used."""


def open_samples(path: Path, options: DatasetOptions, split: Split, layout: str | None = None) -> list[Sample]:
    """A split of the data at `path`. Data with no splits is all "train" or all "test", and has no "validation"."""
    if layout is not None and layout not in LAYOUTS:
        raise SpikeDepthError(f"{option('layout', '--layout')} is one of {', '.join(LAYOUTS)}, not {layout!r}.")
    if split not in SPLITS:
        raise SpikeDepthError(f"{option('split', '--split')} is one of {', '.join(SPLITS)}, not {split!r}.")
    if not path.exists():
        raise SpikeDepthError(f"{path} does not exist.")
    tried = {name: entry for name, entry in LAYOUTS.items() if layout in (None, name)}
    for name, (opener, expected) in tried.items():
        samples = opener(path, options, split)
        if samples or (samples is not None and split == "validation"):
            return samples
        if samples is not None:
            others = [other for other in SPLITS if opener(path, options, other)]
            instead = f"It has {' and '.join(others)}." if others else f"The layout {name} has {expected}."
            raise SpikeDepthError(f"{path} has no labelled frames to {split} on. {instead}")
    known = "; ".join(f"{name}: {expected}" for name, (_, expected) in tried.items())
    raise SpikeDepthError(f"{path} is not labelled data in {'that' if layout else 'a known'} layout ({known}).")
