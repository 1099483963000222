"""Recognising a data set by its layout."""

from functools import partial
from pathlib import Path

from spikedepth.datasets.dense import open_dense
from spikedepth.datasets.make3d import open_make3d
from spikedepth.datasets.nyu import open_nyu
from spikedepth.datasets.pairs import load_files, open_pairs, require_partners
from spikedepth.datasets.samples import Reading, Sample, Split
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.folders import files_under
from spikedepth.sidecars import SIDECAR_NAME


def _open_pair_folders(folder: Path, how: Reading, split: Split) -> list[Sample] | None:
    if (folder / "depth").is_dir():
        return [] if split == "validation" else open_pairs(folder, how)
    if any((folder / name / "depth").is_dir() for name in ("train", "validation", "test")):
        return open_pairs(folder / split, how)
    return None


def _open_spike_stereo(folder: Path, how: Reading, split: Split) -> list[Sample] | None:
    """PKU Spike-Stereo: every NAME.dat, at any depth, has NAME_gt.npy beside it."""
    labels = {path: path.with_name(f"{path.stem}_gt.npy") for path in files_under(folder, {".dat"})}
    if not any(label.is_file() for label in labels.values()):
        return None
    require_partners([path for path, label in labels.items() if not label.is_file()], "NAME_gt.npy")
    return [
        Sample(
            path.relative_to(folder).with_suffix("").as_posix(),
            partial(load_files, how, label, None, path, folder / SIDECAR_NAME),
            has_image=False,
            has_spikes=True,
        )
        for path, label in labels.items()
        if split != "validation"
    ]


def open_dataset(path: Path, how: Reading, split: Split) -> list[Sample]:
    """A split of the data at `path`. Data with no splits is all "train" or all "test", and has no "validation"."""
    if not path.exists():
        raise SpikeDepthError(f"{path} does not exist.")
    for opener in (open_nyu, open_dense, _open_pair_folders, open_make3d, _open_spike_stereo):
        if (samples := opener(path, how, split)) is not None:
            if not samples and split != "validation":
                raise SpikeDepthError(f"{path} has no labelled frames to {split} on.")
            return samples
    raise SpikeDepthError(
        f"{path} is not labelled data that spikedepth knows. It takes a folder with depth/ beside rgb/ or spikes/, "
        "and the layouts of DENSE-spike, Spike-Stereo, NYU Depth v2 and Make3D."
    )
