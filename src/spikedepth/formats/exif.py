"""The focal length that a photograph's EXIF gives, where the tags still describe the picture.

Editors keep the tags when they crop or resize. Cropping keeps the focal length in pixels and resizing keeps the field
of view, so a picture that may have had either has no known focal length.
"""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from spikedepth.camera import same_aspect
from spikedepth.formats.images import open_image

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_SENSOR_DIAGONALS_MM = (3, 75)
_SENSOR_SHAPES = ((3000, 4000), (2000, 3000), (900, 1600))
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_COMPARED_SIDE = 24


def _positive(tags: dict[int, Any], tag: Tag) -> float:
    """The tag's value, or 0 if it is missing or senseless."""
    try:
        value = float(tags.get(tag, 0))
    except TypeError, ValueError:
        return 0.0
    return value if 0 < value < math.inf else 0.0


def _likeness(image: Image.Image, thumbnail: Image.Image) -> float:
    """The correlation of two pictures, with the thumbnail's padding cut off."""
    scale = min(thumbnail.width / image.width, thumbnail.height / image.height)
    left = max(0, thumbnail.width - scale * image.width) / 2
    top = max(0, thumbnail.height - scale * image.height) / 2
    box = (left, top, thumbnail.width - left, thumbnail.height - top)
    image.draft("L", thumbnail.size)
    side = (_COMPARED_SIDE, _COMPARED_SIDE)
    first = np.asarray(image.convert("F").resize(side, Image.Resampling.BOX)).ravel()
    second = np.asarray(thumbnail.convert("F").resize(side, Image.Resampling.BOX, box)).ravel()
    return float(np.corrcoef(first, second)[0, 1]) if first.std() and second.std() else 0.0


def _shows_same_view_as_thumbnail(image: Image.Image) -> bool:
    """Whether the camera's own thumbnail is there and shows what the picture does, which rules out a crop."""
    tags = image.getexif().get_ifd(ExifTags.IFD.IFD1)
    start = int(_positive(tags, Tag.JpegIFOffset))
    length = int(_positive(tags, Tag.JpegIFByteCount))
    jpeg = image.info.get("exif", b"").removeprefix(b"Exif\0\0")[start : start + length]
    try:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as thumbnail:
            return _likeness(image, thumbnail) > 0.98
    except OSError:
        return False


def _focal_px(image: Image.Image) -> float | None:
    tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    short, long = sorted(image.size)
    # Some makers count digital zoom in the focal length, and others do not.
    if _positive(tags, Tag.DigitalZoomRatio) > 1.01:
        return None
    if not any(same_aspect((short, long), shape) for shape in _SENSOR_SHAPES):
        return None
    taken_short, taken_long = sorted(int(_positive(tags, tag)) for tag in (Tag.ExifImageWidth, Tag.ExifImageHeight))
    # Cameras and raw converters differ by a few rows at the sensor's edge.
    changed = taken_short > 0 and not (abs(taken_short / short - 1) < 0.02 and abs(taken_long / long - 1) < 0.02)
    if changed and not (same_aspect((taken_short, taken_long), (short, long)) and _shows_same_view_as_thumbnail(image)):
        return None

    diagonal_px = math.hypot(short, long)
    by_equivalent = _positive(tags, Tag.FocalLengthIn35mmFilm) * diagonal_px / _FULL_FRAME_DIAGONAL_MM
    focal_mm = _positive(tags, Tag.FocalLength)
    pixels_per_mm = _positive(tags, Tag.FocalPlaneXResolution)
    pixels_per_mm /= _MM_PER_UNIT.get(tags.get(Tag.FocalPlaneResolutionUnit, 2), math.inf)
    if not (focal_mm and pixels_per_mm):
        return by_equivalent or None
    # The density is that of the picture as it was taken.
    pixels_per_mm *= long / (taken_long or long)
    by_density = focal_mm * pixels_per_mm
    if by_equivalent:
        return by_equivalent if abs(by_density / by_equivalent - 1) < 0.15 else None
    edited = image.getexif().get(Tag.DateTime, "") > tags.get(Tag.DateTimeOriginal, "~")
    real_sensor = _SENSOR_DIAGONALS_MM[0] < diagonal_px / pixels_per_mm < _SENSOR_DIAGONALS_MM[1]
    return by_density if taken_short and real_sensor and (changed or not edited) else None


def exif_focal_px(path: Path) -> float | None:
    """The focal length in pixels, or None if the file's EXIF does not determine it."""
    with open_image(path) as image:
        return _focal_px(image)
