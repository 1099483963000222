"""Photographs as upright 8-bit RGB, with the focal length that EXIF records."""

import math
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from spikedepth.atomic import atomic_path
from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, reading

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
MM_PER_EXIF_UNIT = {2: 25.4, 3: 10.0}


def read_image(path: Path | str) -> np.ndarray:
    """(H, W, 3) uint8 RGB, turned upright."""
    with reading(Path(path), "an image"), Image.open(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            # Pillow would clip these at 255. Cameras put 10, 12 or 16 bits in them, so scale by the bits used.
            values = np.nan_to_num(np.asarray(image, np.float32)).clip(min=0)
            white = 1 if values.max() <= 1 else 2 ** max(8, int(values.max()).bit_length()) - 1
            return as_rgb(np.rint(values * (255 / white)).astype(np.uint8))
        return np.asarray(image if image.mode == "RGB" else image.convert("RGBA").convert("RGB"))


def write_image(path: Path, image: np.ndarray) -> None:
    with atomic_path(path) as partial:
        Image.fromarray(image).save(partial, quality=92, compress_level=1)


def exif_focal_px(path: Path) -> float | None:
    """The focal length in pixels, if the file's EXIF determines it."""
    with reading(path, "an image"), Image.open(path) as image:
        tags, size = image.getexif().get_ifd(ExifTags.IFD.Exif), image.size
    if equivalent_mm := tags.get(ExifTags.Base.FocalLengthIn35mmFilm):
        return float(equivalent_mm) * math.hypot(*size) / FULL_FRAME_DIAGONAL_MM
    focal_mm, density = tags.get(ExifTags.Base.FocalLength), tags.get(ExifTags.Base.FocalPlaneXResolution)
    unit_mm = MM_PER_EXIF_UNIT.get(tags.get(ExifTags.Base.FocalPlaneResolutionUnit, 2))
    if not (focal_mm and density and unit_mm):
        return None
    # The density describes the picture as it was taken, which may since have been resized.
    taken = max(tags.get(ExifTags.Base.ExifImageWidth, 0), tags.get(ExifTags.Base.ExifImageHeight, 0))
    focal_px = float(focal_mm) * float(density) / unit_mm * max(size) / (taken or max(size))
    return focal_px if focal_px > 0 else None


def as_rgb(image: np.ndarray) -> np.ndarray:
    """Check a caller's (H, W) or (H, W, 3) uint8 image and give it three channels."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim not in (2, 3) or image.shape[2:] not in ((), (3,)) or not image.size:
        raise SpikeDepthError(f"An image must be uint8, (H, W, 3) RGB or (H, W), not {image.dtype} {image.shape}.")
    return image if image.ndim == 3 else np.repeat(image[..., None], 3, axis=2)


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Antialiased bilinear resize of a uint8 image."""
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=3))


def grey(image: np.ndarray) -> np.ndarray:
    """(H, W) float32 luma in [0, 1] of uint8 RGB, with no inverse gamma."""
    return image @ (np.array([0.299, 0.587, 0.114], np.float32) / 255)
