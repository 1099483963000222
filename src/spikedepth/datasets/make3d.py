"""Make3D: img-ID.jpg with depth_sph_corr-ID.mat. Its truth is distance along the ray, used as it is by convention."""

from functools import partial
from pathlib import Path

from spikedepth import extras
from spikedepth.datasets.pairs import require_partners
from spikedepth.datasets.samples import DatasetOptions, Example, Sample, Split
from spikedepth.depth import holes_as_nan
from spikedepth.errors import reading
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import read_image
from spikedepth.resampling import resize_nearest

SCORED_SIZE = (460, 345)
_IMAGE = "img-"
_LABEL = "depth_sph_corr-"
_IMAGE_FOLDERS = {"train": "Train400Img", "test": "Test134"}


def _load(image_path: Path, label_path: Path, options: DatasetOptions) -> Example:
    from scipy.io import loadmat

    with reading(label_path, "a Make3D label"):
        ranges = loadmat(label_path)["Position3DGrid"][:, :, 3]
    image = read_image(image_path)
    camera = options.lens.camera(image.shape[:2], image_path)
    return Example(holes_as_nan(resize_nearest(ranges, SCORED_SIZE)), camera, image).without_hidden_labels()


def open_make3d(folder: Path, options: DatasetOptions, split: Split) -> list[Sample] | None:
    labels = {p.stem.removeprefix(_LABEL): p for p in files_under(folder, {".mat"}) if p.name.startswith(_LABEL)}
    if not labels:
        return None
    if split == "validation":
        return []
    extras.require("evaluate", "Reading .mat files")
    if any((folder / name).is_dir() for name in _IMAGE_FOLDERS.values()):
        folder = folder / _IMAGE_FOLDERS[split]
    images = {p.stem.removeprefix(_IMAGE): p for p in files_under(folder, {".jpg"}) if p.name.startswith(_IMAGE)}
    require_partners([path for name, path in images.items() if name not in labels], f"{_LABEL}ID.mat")
    return [
        Sample(path.stem, partial(_load, path, labels[name], options), files=(path, labels[name]))
        for name, path in images.items()
    ]
