"""Pictures, depth images and clouds from the messages of sensor_msgs."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
from PIL import Image

from spikedepth.depth import holes_as_nan
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.bags import Message
from spikedepth.formats.images import as_rgb
from spikedepth.formats.levels import Levels

_CHANNELS = {"mono": 1, "rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4}
_BAYER = {
    "rggb": cv2.COLOR_BayerRGGB2RGB,
    "bggr": cv2.COLOR_BayerBGGR2RGB,
    "gbrg": cv2.COLOR_BayerGBRG2RGB,
    "grbg": cv2.COLOR_BayerGRBG2RGB,
}
_PACKED_YUV = {
    **dict.fromkeys(("yuv422", "uyvy"), cv2.COLOR_YUV2RGB_UYVY),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), cv2.COLOR_YUV2RGB_YUY2),
}
_PLANAR_YUV = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}
_DEPTH_HEADER_BYTES = 12  # before the PNG of a compressedDepth message: a format number and two floats
_POINT_FIELD_TYPES = {7: "f4", 8: "f8"}


def encoding_of(message: Message) -> str:
    """An Image's encoding, or a CompressedImage's format, such as "rgb8; jpeg compressed bgr8"."""
    return str(message.body.encoding if hasattr(message.body, "encoding") else message.body.format)


def may_be_depth(message: Message) -> bool:
    encoding = encoding_of(message).lower()
    return "compresseddepth" in encoding or encoding.startswith(("32fc1", "64fc1", "16uc1", "mono16"))


def is_depth(message: Message) -> bool:
    """Whether an image holds distances. Infrared and thermal cameras also use 16 bits, so the topic's name counts."""
    encoding = encoding_of(message).lower()
    named = "depth" in message.topic.lower() or "depth" in encoding
    return may_be_depth(message) and (named or "fc1" in encoding)


@contextmanager
def _decoding(message: Message) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, SyntaxError, cv2.error, Image.DecompressionBombError) as error:
        cause = "its data is not a JPEG, PNG or TIFF" if isinstance(error, Image.UnidentifiedImageError) else error
        raise SpikeDepthError(
            f"The message on {message.topic} at {message.time_s:.3f} s cannot be decoded: {cause}."
        ) from error


def _sample_layout(encoding: str) -> tuple[str, int]:
    """The NumPy type of an encoding's samples, and how many of them a pixel has."""
    if encoding in _PACKED_YUV or encoding in _PLANAR_YUV:
        return "u1", 2 if encoding in _PACKED_YUV else 1
    if match := re.fullmatch(r"(mono|rgba?|bgra?|bayer_[rgb]{4})(8|16)", encoding):
        return f"u{int(match[2]) // 8}", _CHANNELS.get(match[1], 1)
    if match := re.fullmatch(r"(8u|16u|16s|32s|32f|64f)c([134]?)", encoding):
        return f"{match[1][-1].replace('s', 'i')}{int(match[1][:-1]) // 8}", int(match[2] or 1)
    raise ValueError(f"its encoding, {encoding!r}, is none of RGB, BGR, mono, Bayer, YUV 4:2:2, NV12 and NV21")


def _samples(image: Any) -> np.ndarray:
    """(rows, W, channels) of an Image, without the padding of its rows, in this machine's byte order."""
    encoding = image.encoding.lower()
    kind, channels = _sample_layout(encoding)
    stored = np.dtype(kind).newbyteorder(">" if image.is_bigendian else "<")
    rows = image.height * 3 // 2 if encoding in _PLANAR_YUV else image.height
    row_bytes = image.width * channels * stored.itemsize
    # Some drivers leave the step at 0, or count it in pixels.
    step = row_bytes if len(image.data) == rows * row_bytes and image.step < row_bytes else image.step
    if not 0 < row_bytes <= step or not 0 < rows * step <= len(image.data):
        raise ValueError(
            f"it has {len(image.data)} bytes, which are not {image.height} rows of {image.width} {encoding} pixels "
            f"with a step of {image.step}"
        )
    unpadded = np.ascontiguousarray(image.data[: rows * step].reshape(rows, step)[:, :row_bytes])
    return unpadded.view(stored).astype(kind, copy=False).reshape(rows, image.width, channels)


def _opened(data: np.ndarray) -> Image.Image:
    return Image.open(io.BytesIO(data.tobytes()), formats=("JPEG", "PNG", "TIFF", "WEBP", "BMP"))


def picture_of(message: Message, levels: Levels | None = None) -> np.ndarray:
    """(H, W, 3) uint8 RGB from an Image or a CompressedImage. A topic's messages share one `levels`."""
    encoding = encoding_of(message).lower()
    mosaic = _BAYER.get(encoding[6:10]) if encoding.startswith("bayer_") else None
    with _decoding(message):
        if hasattr(message.body, "encoding"):
            samples = _samples(message.body)
            if conversion := _PACKED_YUV.get(encoding) or _PLANAR_YUV.get(encoding) or mosaic:
                samples = cv2.cvtColor(samples, conversion)
            elif samples.shape[2] >= 3 and not encoding.startswith("rgb"):  # a plain 8UC3 is in OpenCV's order
                samples = cv2.cvtColor(samples, cv2.COLOR_BGR2RGB)
            return as_rgb(samples, levels)
        image = _opened(message.body.data)
        if mosaic and len(image.getbands()) == 1:
            return as_rgb(cv2.cvtColor(np.asarray(image), mosaic), levels)
        picture = as_rgb(image, levels)
        # This says that RGB was given to an encoder that takes BGR.
        return cv2.cvtColor(picture, cv2.COLOR_BGR2RGB) if "compressed rgb" in encoding else picture


def depth_of(message: Message, units_per_metre: float | None = None) -> np.ndarray:
    """(H, W) metres, NaN in holes. By default, as in REP 118, floats are metres and integers millimetres."""
    encoding = encoding_of(message).lower()
    data = message.body.data
    with _decoding(message):
        if hasattr(message.body, "encoding"):
            values = _samples(message.body)
        elif "compresseddepth" in encoding:
            values = np.asarray(_opened(data[_DEPTH_HEADER_BYTES:]))
            if encoding.startswith("32fc1"):  # stored as quantised inverse depth
                scale, offset = data[4:_DEPTH_HEADER_BYTES].copy().view("<f4")
                values = scale / np.where(values > 0, values - offset, np.nan)
        else:
            values = np.asarray(_opened(data))
        if np.atleast_3d(values).shape[2] != 1 or values.itemsize == 1:
            raise ValueError(f"its encoding, {encoding!r}, is not that of depth, which is 16UC1 or 32FC1")
    values = values.reshape(values.shape[:2])
    if values.dtype.kind == "f":
        return holes_as_nan(values / (units_per_metre or 1))
    return holes_as_nan(np.where(values == 65535, 0, values) / (units_per_metre or 1000))


def points_of(message: Message) -> np.ndarray:
    """(N, 3) float32 metres from a PointCloud2."""
    cloud = message.body
    fields = {field.name: field for field in cloud.fields if field.datatype in _POINT_FIELD_TYPES}
    with _decoding(message):
        if not fields.keys() >= set("xyz"):
            raise ValueError("it has no floating-point fields x, y and z")
        if not cloud.height * cloud.width:
            return np.empty((0, 3), np.float32)
        if len(cloud.data) < cloud.height * cloud.width * cloud.point_step:
            raise ValueError(f"its {len(cloud.data)} bytes are too few for {cloud.height * cloud.width} points")
        order = ">" if cloud.is_bigendian else "<"
        shape = cloud.height, cloud.width
        strides = len(cloud.data) // cloud.height, cloud.point_step
        axes = [
            np.ndarray(shape, order + _POINT_FIELD_TYPES[field.datatype], cloud.data, field.offset, strides)
            for field in map(fields.__getitem__, "xyz")
        ]
    return np.stack(axes, axis=-1).reshape(-1, 3).astype(np.float32)
