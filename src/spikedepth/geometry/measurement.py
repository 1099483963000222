"""What a source of measured depth hands to the fusion, and the pictures that sources match."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.geometry.flow import sample
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import PackedFrames

WINDOW = (7, 7)
"""Over which a match is judged."""
NOISE_PX2 = 0.1
"""The variance of a match, in square pixels, where its mismatch is as large as its contrast."""
_WIDEST_TANGENT = math.tan(math.radians(60))
_SPIKES_WANTED = 16
_MIDDLE_GREY = 110


@dataclass(frozen=True)
class Measurement:
    """Depth on the grid that the fusion works on. Arrays are (h, w) float32."""

    source: str
    depth: np.ndarray
    """Metres, NaN where there is no measurement."""
    sigma: np.ndarray
    """The standard deviation of its logarithm."""
    footprint: float = 1.0
    """How many cells share one error, as those inside a matching window do."""
    bias: float = 0.0
    """The error in log depth that all cells share, so that no averaging removes it."""
    may_move: np.ndarray | None = None
    """Where a wrong depth may be that of a thing that moves. Unlike noise, such errors agree with their neighbours."""


def reduced_size(size: Size, most_pixels: int) -> Size:
    scale = min(1.0, math.sqrt(most_pixels / (size[0] * size[1])))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def shrunk(picture: np.ndarray, size: Size) -> np.ndarray:
    """By area. OpenCV halves far faster than it shrinks by any other ratio, so the last step is bilinear."""
    while picture.shape[0] >= 2 * size[0] and picture.shape[1] >= 2 * size[1]:
        picture = cv2.resize(picture, (picture.shape[1] // 2, picture.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    return picture if picture.shape[:2] == size else cv2.resize(picture, size[::-1], interpolation=cv2.INTER_LINEAR)


def grey_picture(data: PackedFrames | np.ndarray, size: Size, spikes_wanted: float = _SPIKES_WANTED) -> np.ndarray:
    """uint8 of `size`, at a standard exposure, so that two cameras' pictures can be compared."""
    if isinstance(data, PackedFrames):
        frames = len(data)
        rate = data[:: max(1, frames // 4)].mean_rate() + 1e-9
        span = int(min(frames, max(frames / 4, spikes_wanted / rate)))
        rates = slice_rates(data.middle(span), np.array([0, span]))[0]
        grey = cv2.sqrt(shrunk(rates, size))  # photon noise is then the same in light and shade
    else:
        grey = shrunk(cv2.cvtColor(np.ascontiguousarray(data), cv2.COLOR_RGB2GRAY), size)
    return cv2.convertScaleAbs(grey, alpha=_MIDDLE_GREY / (cv2.mean(grey)[0] + 1e-9))


@lru_cache(maxsize=16)
def unit_rays(camera: Camera) -> np.ndarray:
    """(H, W, 3) float32, read-only: each pixel's point at a depth of 1 m. NaN where the lens has no ray."""
    rays = camera.points(np.ones(camera.size, np.float32))
    rays.flags.writeable = False
    return rays


def mismatch(picture: np.ndarray, matched: np.ndarray) -> np.ndarray:
    """The local variance of the difference between two uint8 pictures that should be the same but for brightness."""
    difference = cv2.subtract(picture, matched, dtype=cv2.CV_32F)
    return cv2.blur(difference * difference, WINDOW) - np.square(cv2.blur(difference, WINDOW))


def gradient(picture: np.ndarray, axis: int) -> np.ndarray:
    """float32 levels a pixel, down the rows (axis 0) or across the columns (axis 1)."""
    return cv2.Sobel(picture, cv2.CV_32F, axis, 1 - axis, scale=1 / 8)


class Rectifier:
    """A camera's pictures as a pinhole at the same place would take them."""

    def __init__(self, camera: Camera, rotation: np.ndarray, pinhole: Camera) -> None:
        """`rotation` takes the camera's axes to the pinhole's. Pictures are given at the size of `camera`."""
        self.pinhole = pinhole
        self._positions = None
        self.seen = camera.mask
        """(h, w) bool: where the pinhole's picture shows the scene, or None if it all does."""
        same = pinhole.size == camera.size and np.allclose(pinhole.matrix, camera.matrix, atol=0.01)
        if same and not camera.distortion and np.allclose(rotation, np.eye(3), atol=1e-6):
            return
        maps = cv2.fisheye.initUndistortRectifyMap if camera.fisheye else cv2.initUndistortRectifyMap
        lens = camera.matrix, np.array(camera.distortion or (0.0,) * 4)
        self._positions = cv2.merge(maps(*lens, rotation, pinhole.matrix, pinhole.size[::-1], cv2.CV_32FC1))
        # Far off axis a polynomial may fold back into the frame, so a pixel counts only if its own ray leads here.
        rays = unit_rays(camera) if camera.mask is None else np.where(camera.mask[..., None], unit_rays(camera), np.nan)
        back = cv2.remap(rays, self._positions, None, cv2.INTER_NEAREST, borderValue=(np.nan,) * 3) @ rotation.T  # type: ignore[call-overload]
        self.seen = np.abs(back / back[..., 2:] - unit_rays(pinhole)).max(axis=2) < 0.05

    def __call__(self, picture: np.ndarray) -> np.ndarray:
        return picture if self._positions is None else sample(picture, self._positions)


def pinhole_covering(camera: Camera, rotation: np.ndarray) -> Camera:
    """The pinhole, with axes turned by `rotation`, that shows what `camera` does in about as many pixels."""
    if not camera.distortion and np.allclose(rotation, np.eye(3), atol=1e-6):
        return Camera(camera.size, camera.fx, camera.fy, camera.cx, camera.cy)
    rays = unit_rays(camera).reshape(-1, 3) @ rotation.T
    rays = rays[rays[:, 2] > 0]
    tangents = (rays[:, :2] / rays[:, 2:]).clip(-_WIDEST_TANGENT, _WIDEST_TANGENT)
    left, top = tangents.min(axis=0)
    width, height = np.ptp(tangents, axis=0) + 1e-6
    focal = min(camera.focal_px, math.sqrt(1.3 * camera.size[0] * camera.size[1] / (width * height)))
    return Camera((round(height * focal) + 1, round(width * focal) + 1), focal, focal, -left * focal, -top * focal)
