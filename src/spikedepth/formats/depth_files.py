"""Depth maps on disk. What we write records its own scale; what others wrote may need one given."""

import re
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from spikedepth.atomic import atomic_path, save_array
from spikedepth.depth import holes_as_nan
from spikedepth.errors import SpikeDepthError, reading

DEPTH_SUFFIXES = {".npy", ".png", ".tif", ".tiff"}
PNG_SCALES = (1000, 256, 64)
_PNG_MAX = np.iinfo(np.uint16).max
_SCALE_NOTE = "spikedepth units_per_metre="


def write_depth(path: Path | str, depth: np.ndarray) -> None:
    """Save (H, W) metres as float32 .npy or .tiff, or as 16-bit .png at the finest scale that fits."""
    if Path(path).suffix not in DEPTH_SUFFIXES:
        raise SpikeDepthError(f"{path} must end in one of {', '.join(sorted(DEPTH_SUFFIXES))}.")
    if Path(path).suffix == ".npy":
        return save_array(Path(path), np.asarray(depth, np.float32))
    with atomic_path(Path(path)) as partial:
        if partial.suffix == ".png":
            metres = np.nan_to_num(holes_as_nan(depth))
            farthest = float(metres.max())
            scale = next((s for s in PNG_SCALES if s * farthest <= _PNG_MAX), None) or _PNG_MAX / farthest
            units = np.rint(metres * scale).clip(metres > 0, _PNG_MAX).astype(np.uint16)
            text = PngImagePlugin.PngInfo()
            text.add_text("Description", f"{_SCALE_NOTE}{scale}")
            Image.fromarray(units).save(partial, pnginfo=text, compress_level=1)
        else:
            Image.fromarray(np.asarray(depth, np.float32)).save(partial, description=f"{_SCALE_NOTE}1")


def read_depth(path: Path | str, units_per_metre: float | None = None) -> np.ndarray:
    """(H, W) float32 metres with NaN in holes. `units_per_metre` serves files that record no scale."""
    return holes_as_nan(read_metres(Path(path), units_per_metre))


def read_metres(path: Path, units_per_metre: float | None, usual_for_integers: float | None = None) -> np.ndarray:
    """As `read_depth`, with holes left as the file has them. Floats are metres unless something says otherwise."""
    recorded = None
    with reading(path, "a depth map"):
        if path.suffix.lower() == ".npy":
            values = np.load(path)
        else:
            with Image.open(path) as image:
                values = np.asarray(image)
                tags = getattr(image, "tag_v2", {})
                note = image.info.get("Description") or tags.get(TiffImagePlugin.IMAGEDESCRIPTION, "")
            if match := re.fullmatch(f"{_SCALE_NOTE}(.+)", note):
                recorded = float(match[1])
    if values.ndim == 3 and 1 in values.shape:
        values = values.squeeze(values.shape.index(1))
    if values.ndim != 2 or not values.size or values.dtype.kind not in "uif":
        raise SpikeDepthError(f"{path} holds {values.dtype} {values.shape}; a depth map has one number per pixel.")
    scale = recorded or units_per_metre or (1.0 if values.dtype.kind == "f" else usual_for_integers)
    if scale is None:
        raise SpikeDepthError(
            f"{path} holds integers and records no scale. Give --depth-scale UNITS_PER_METRE "
            "(1000 for millimetres, 256 for KITTI, 5000 for TUM) or a --protocol."
        )
    return values.astype(np.float32) / np.float32(scale)
