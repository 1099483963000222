"""Depth maps on disk. What we write records its own scale; what others wrote may need one given."""

import math
import re
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin, TiffImagePlugin

from spikedepth.atomic import atomic_path, save_array
from spikedepth.depth import holes_as_nan
from spikedepth.errors import SpikeDepthError, option, reading
from spikedepth.formats.images import decode_with_opencv

_WRITTEN_SUFFIXES = {".npy", ".png", ".tif", ".tiff"}
DEPTH_SUFFIXES = _WRITTEN_SUFFIXES | {".pgm", ".pfm"}
PNG_SCALES = (1000, 256, 64)
_NO_RETURN = np.iinfo(np.uint16).max  # what depth cameras store where they measured nothing
_PNG_MAX = _NO_RETURN - 1
_SCALE_NOTE = "spikedepth units_per_metre="


def png_scale(depth: np.ndarray | float) -> float:
    """The finest usual number of units a metre at which a 16-bit PNG holds all these metres."""
    farthest_m = float(np.nan_to_num(holes_as_nan(np.asarray(depth))).max())
    return next((scale for scale in PNG_SCALES if scale * farthest_m <= _PNG_MAX), None) or _PNG_MAX / farthest_m


def _check_scale(units_per_metre: float | None) -> None:
    if units_per_metre is not None and not 0 < units_per_metre < math.inf:
        raise SpikeDepthError(f"A depth scale must be above 0 units a metre, not {units_per_metre:g}.")


def _write_png(path: Path, depth: np.ndarray, units_per_metre: float | None) -> None:
    metres = np.nan_to_num(holes_as_nan(depth))
    scale = float(units_per_metre or png_scale(metres))
    units = np.maximum(np.rint(metres * scale), metres > 0)
    units[units > _PNG_MAX] = 0
    text = PngImagePlugin.PngInfo()
    text.add_text("Description", f"{_SCALE_NOTE}{scale:.17g}")
    Image.fromarray(units.astype(np.uint16)).save(path, pnginfo=text, compress_level=1)


def write_depth(path: Path | str, depth: np.ndarray, units_per_metre: float | None = None) -> None:
    """Save (H, W) metres as float32 .npy or .tiff, or as 16-bit .png.

    A PNG has the finest scale that fits, or else `units_per_metre`, with 0, a hole, for depths that do not fit.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix not in _WRITTEN_SUFFIXES:
        raise SpikeDepthError(f"{path} must end in one of {', '.join(sorted(_WRITTEN_SUFFIXES))}.")
    _check_scale(units_per_metre)
    if suffix == ".npy":
        return save_array(path, np.asarray(depth, np.float32))
    with atomic_path(path) as partial:
        if suffix == ".png":
            _write_png(partial, depth, units_per_metre)
        else:
            Image.fromarray(np.asarray(depth, np.float32)).save(partial, description=f"{_SCALE_NOTE}1")


def read_depth(path: Path | str, units_per_metre: float | None = None) -> np.ndarray:
    """(H, W) float32 metres with NaN in holes. `units_per_metre` serves files that record no scale."""
    return holes_as_nan(read_metres(Path(path), units_per_metre))


def _read_values(path: Path) -> tuple[np.ndarray, float | None]:
    """The numbers as they are stored, and the scale if the file records one."""
    if path.suffix.lower() == ".npy":
        return np.load(path), None
    with Image.open(path) as image:
        if path.suffix.lower() == ".pgm":  # Pillow would stretch them by the header's greatest value
            return decode_with_opencv(path), None
        values = np.asarray(image)
        tags = getattr(image, "tag_v2", {})
        note = image.info.get("Description") or tags.get(TiffImagePlugin.IMAGEDESCRIPTION, "")
    match = re.fullmatch(f"{_SCALE_NOTE}(.+)", note)
    return values, float(match[1]) if match else None


def read_metres(path: Path, units_per_metre: float | None, usual_for_integers: float | None = None) -> np.ndarray:
    """As `read_depth`, with holes as 0 or as the file has them. Floats are metres unless something says otherwise."""
    _check_scale(units_per_metre)
    with reading(path, "a depth map"):
        values, recorded = _read_values(path)
    if values.ndim == 3 and 1 in values.shape:
        values = values.squeeze(values.shape.index(1))
    if values.ndim != 2 or not values.size or values.dtype.kind not in "uif":
        raise SpikeDepthError(f"{path} holds {values.dtype} {values.shape}; a depth map has one number per pixel.")
    scale = recorded or units_per_metre or (1.0 if values.dtype.kind == "f" else usual_for_integers)
    if scale is None:
        raise SpikeDepthError(
            f"{path} holds integers and records no scale. "
            f"Give {option('units_per_metre', '--depth-scale UNITS_PER_METRE')} "
            f"(1000 for millimetres, 256 for KITTI, 5000 for TUM){option('', ' or a --protocol')}."
        )
    # Our own files record their scale, and those of format 1 use 65535 as a depth.
    if recorded is None and values.dtype.kind in "ui" and values.max() == _NO_RETURN:
        values = np.where(values == _NO_RETURN, 0, values)
    return values.astype(np.float32) / np.float32(scale)
