"""The official NYU Depth v2 files: nyu_depth_v2_labeled.mat, with splits.mat beside it."""

from functools import partial
from pathlib import Path

import numpy as np

from spikedepth.datasets.samples import Example, Reading, Sample, Split
from spikedepth.depth import holes_as_nan
from spikedepth.errors import reading

FOCAL_PX = 518.86
LABELLED_NAME = "nyu_depth_v2_labeled.mat"


def _load(path: Path, how: Reading, index: int) -> Example:
    import h5py

    # MATLAB stores its axes backwards.
    with reading(path, "NYU Depth v2's labelled set"), h5py.File(path) as file:
        image, depth = np.ascontiguousarray(file["images"][index].T), holes_as_nan(file["depths"][index].T)
    return Example(depth, how.lens.camera(depth.shape, usual_focal_px=FOCAL_PX), image)


def open_nyu(path: Path, how: Reading, split: Split) -> list[Sample] | None:
    path = path / LABELLED_NAME if path.is_dir() else path
    if path.suffix != ".mat" or not path.is_file():
        return None
    if split == "validation":
        return []
    from scipy.io import loadmat

    with reading(splits := path.with_name("splits.mat"), "NYU Depth v2's official split"):
        indices = loadmat(splits)[f"{split}Ndxs"].ravel().astype(int) - 1
    return [Sample(f"{index:05d}", partial(_load, path, how, index)) for index in indices]
