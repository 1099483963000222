"""The one way into an upright 8-bit RGB picture, for files, PIL images and arrays."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from spikedepth.atomic import atomic_path
from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, reading
from spikedepth.formats.levels import Levels
from spikedepth.spikes.content import FEWEST_PIXELS, neighbours_agree
from spikedepth.spikes.recording import RECORDING_SUFFIXES

IMAGE_SUFFIXES = {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".jp2", ".j2k", ".jpf", ".jpx", ".png", ".apng", ".gif", ".webp"),
    *(".heic", ".heif", ".hif", ".avif", ".tif", ".tiff", ".bmp", ".dib", ".ppm", ".pgm", ".pbm", ".pnm", ".pfm"),
    *(".tga", ".pcx", ".sgi", ".ras", ".dds", ".qoi", ".psd", ".ico", ".im", ".fits"),
}
_ANIMATED_FORMATS = {"GIF", "PNG", "WEBP", "AVIF", "TIFF"}  # the further frames of others are previews or layers
_NOT_PICTURE_FORMATS = {"BUFR", "EPS", "GRIB", "HDF5", "MPEG", "WMF"}  # Pillow knows them, and cannot decode them
_OPENCV_SIGNATURES = (b"II*\0", b"MM\0*", b"PF\n")  # TIFF and PFM, which may hold colour in floats
_TIFF_SUBFILE_TYPE = 254
_TIFF_PREVIEW_OR_MASK = 0b101
_SAMPLED_SIDE = 128
_FAINTEST_CONTRAST = 4  # grey levels
_NOISE_CONTRAST = 24  # what a covered sensor's noise can span
_LEAST_DETAIL_SHARE = 0.005

Picture = np.ndarray | Image.Image


def _identify(path: Path) -> Image.Image:
    try:
        return Image.open(path)
    except UnidentifiedImageError:
        import pi_heif

        if pi_heif.is_supported(path):
            return pi_heif.HeifImageFile(path)  # registering the plug-in would change Pillow for the whole process
        with path.open("rb") as file:
            if not file.read(4).startswith(_OPENCV_SIGNATURES):
                raise
        return Image.fromarray(Levels().to_uint8(decode_with_opencv(path)))


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """The file as a PIL image, HEIC included. A failure to decode it inside the block becomes a message."""
    with reading(path, "an image"):
        try:
            with _identify(path) as image:
                yield image
        except MemoryError:
            raise SpikeDepthError(f"{path} is too large for the memory that is free. Scale it down.") from None
        except Image.DecompressionBombError as error:
            raise SpikeDepthError(f"{path} is too large. {str(error).partition(',')[0]}. Scale it down.") from None


def is_image(path: Path) -> bool:
    """Whether the file has a picture's suffix, or else content that Pillow opens."""
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return True
    if path.suffix.lower() in RECORDING_SUFFIXES:  # a .dat has no header, so it can begin like anything
        return False
    try:
        with open_image(path) as image:
            return image.format not in _NOT_PICTURE_FORMATS
    except SpikeDepthError:
        return False


def decode_with_opencv(path: Path, page: int = 0) -> np.ndarray:
    """(H, W) or (H, W, 3) RGB samples as they are stored, where Pillow would rescale them or cut them to 8 bits."""
    import cv2

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
    decoded, pages = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, range=(page, page + 1))
    if not decoded:
        raise ValueError("its pixels cannot be decoded")
    return pages[0] if pages[0].ndim == 2 else pages[0][..., 2::-1]


def _has_deep_colour(image: Image.Image) -> bool:
    """Whether a file that is not yet decoded has colour samples of over 8 bits."""
    tiles = getattr(image, "tile", None)
    if not tiles or image.mode not in ("RGB", "RGBA") or not getattr(image, "filename", None):
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return max(image.tag_v2[TiffImagePlugin.BITSPERSAMPLE]) > 8
    if image.format == "PPM":
        return tiles[0].codec_name != "raw" and tiles[0].args[-1] > 255
    return image.format == "PNG" and ";16" in tiles[0].args


def _samples(image: Image.Image) -> np.ndarray:
    """A PIL image's upright grey or RGB samples, at their full depth. The image itself is not changed."""
    if _has_deep_colour(image):
        return decode_with_opencv(Path(getattr(image, "filename", "")), image.tell())
    image.load()  # this turns a TIFF, and drops its tag
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode in ("L", "RGB", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    return np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))


def as_rgb(image: Picture, levels: Levels | None = None) -> np.ndarray:
    """(H, W, 3) uint8 from a PIL image, or from a grey, RGB or RGBA array of any numeric type.

    The frames of a sequence share one `levels`, which keeps those of over 8 bits steady.
    """
    samples = _samples(image) if isinstance(image, Image.Image) else np.asarray(image)
    if samples.ndim < 2 or samples.shape[2:] not in ((), (1,), (3,), (4,)) or samples.dtype.kind not in "buif":
        raise SpikeDepthError(
            f"An image must be a PIL image, or (H, W, 3) RGB or (H, W) numbers, not {samples.dtype} {samples.shape}."
        )
    if not samples.size:
        raise SpikeDepthError(f"The image is empty: its shape is {samples.shape}.")
    samples = np.atleast_3d(samples)[..., :3]
    if samples.dtype == bool:
        samples = samples * np.uint8(255)
    elif samples.dtype != np.uint8:
        samples = (levels or Levels()).to_uint8(samples)
    return samples if samples.shape[2] == 3 else np.repeat(samples, 3, axis=2)


def frame_numbers(image: Image.Image) -> list[int]:
    """The frames or pages of an open file that are pictures in their own right."""
    if image.format not in _ANIMATED_FORMATS:
        return [image.tell()]
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        # An animated PNG can begin with a still for viewers that do not play it.
        return list(range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))) or [0]
    numbers = [0]
    for number in range(1, image.n_frames):
        image.seek(number)
        if not image.tag_v2.get(_TIFF_SUBFILE_TYPE, 0) & _TIFF_PREVIEW_OR_MASK:
            numbers.append(number)
    image.seek(0)
    return numbers


def read_image(path: Path | str, levels: Levels | None = None) -> np.ndarray:
    """(H, W, 3) uint8 RGB, turned upright. `levels` is as for `as_rgb`."""
    with open_image(Path(path)) as image:
        frames = len(frame_numbers(image))
        picture = as_rgb(image, levels)
    if frames > 1:
        warnings.warn(f"{path} has {frames} frames, and only the first is read.", SpikeDepthWarning, stacklevel=2)
    return picture


def describe_image(path: Path) -> dict[str, Any]:
    """What `info` says of a picture."""
    with open_image(path) as image:
        facts: dict[str, Any] = {"format": f"{image.format or path.suffix[1:].upper()} image, {image.mode}"}
        picture = as_rgb(image)
    facts |= {"height": picture.shape[0], "width": picture.shape[1]}
    return facts if image_holds_picture(picture) else facts | {"note": "It holds no picture."}


def _shows_something(plane: np.ndarray) -> bool:
    cumulative = np.bincount(plane.ravel(), minlength=256).cumsum()
    outliers = _LEAST_DETAIL_SHARE * plane.size
    darkest, brightest = np.searchsorted(cumulative, [outliers, plane.size - outliers])
    if brightest - darkest < _FAINTEST_CONTRAST:
        return False
    if brightest - darkest < _NOISE_CONTRAST and min(plane.shape) >= 64:
        # Demosaicing and JPEG make neighbours agree in noise too, but only over a few pixels.
        clipped = plane.clip(darkest, brightest).astype(np.float32)
        return bool(np.asarray(Image.fromarray(clipped).reduce(8)).var() > 0.15 * clipped.var())
    return plane.size < FEWEST_PIXELS or neighbours_agree(plane)


def image_holds_picture(image: np.ndarray) -> bool:
    """Whether (H, W, 3) uint8 shows anything: it is not one colour, a few stray pixels, or noise."""
    steps = [max(1, side // _SAMPLED_SIDE) for side in image.shape[:2]]
    sampled = image[:: steps[0], :: steps[1]]
    # Green nearly always settles it.
    return any(_shows_something(np.ascontiguousarray(sampled[..., channel])) for channel in (1, 0, 2))


def write_image(path: Path, image: np.ndarray) -> None:
    with atomic_path(path) as partial:
        Image.fromarray(image).save(partial, quality=92, compress_level=1)


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Antialiased bilinear resize of a uint8 image."""
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BILINEAR, reducing_gap=3))


def grey(image: np.ndarray) -> np.ndarray:
    """(H, W) float32 luma in [0, 1] of uint8 RGB, with no inverse gamma."""
    return image @ (np.array([0.299, 0.587, 0.114], np.float32) / 255)
