"""The official NYU Depth v2 files: nyu_depth_v2_labeled.mat, with splits.mat beside it."""

from functools import partial
from pathlib import Path

import numpy as np

from spikedepth import extras
from spikedepth.datasets.samples import DatasetOptions, Example, Sample, Split
from spikedepth.depth import holes_as_nan
from spikedepth.errors import reading
from spikedepth.formats.calibration import Lens

LENS = Lens(focal_px=518.86)
LABELLED_NAME = "nyu_depth_v2_labeled.mat"


def _load(path: Path, options: DatasetOptions, index: int) -> Example:
    import h5py

    # MATLAB stores its axes backwards.
    with reading(path, "NYU Depth v2's labelled set"), h5py.File(path) as file:
        image = np.ascontiguousarray(file["images"][index].T)
        depth = holes_as_nan(file["depths"][index].T)
    return Example(depth, options.lens.camera(depth.shape, usual=LENS), image).without_hidden_labels()


def open_nyu(path: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    path = path / LABELLED_NAME if path.is_dir() else path
    if path.suffix != ".mat" or not path.is_file():
        return None
    if split == "validation":
        return []
    extras.require("evaluate", "Reading .mat files")
    from scipy.io import loadmat

    with reading(splits := path.with_name("splits.mat"), "NYU Depth v2's official split"):
        indices = loadmat(splits)[f"{split}Ndxs"].ravel().astype(int) - 1
    return [
        Sample(f"{index:05d}", partial(_load, path, options, index), files=(path, splits), entry=int(index))
        for index in indices
    ]
