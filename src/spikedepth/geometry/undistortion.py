"""The pinhole view of a frame whose lens distorts.

Undistorted, a wide frame has long pointed corners. A view that held them would be mostly filler, which makes a network
misjudge the whole scene. So the view ends where the middles of the frame's sides do, and the corners are drawn in
towards the axis, through the view's outer band. Drawn in by some factor, a thing looks that many times as far.
"""

import math
from functools import lru_cache

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.distortion import pixel_rays, project
from spikedepth.errors import SpikeDepthError

WIDEST_RAY_DEG = 80.0
"""Further off the axis, depth along the axis is too near zero to mean much."""
_WIDEST_VIEW_DEG = 110.0
_EXACT_SHARE = 0.75  # of the way from the view's axis to its edge, before anything is drawn in
_MOST_VIEW_PIXELS = 2_000_000
_VIEW_STEP = 1 / 32  # of the focal length: the view keeps its size when an image circle wavers
_DIRECTIONS = 180


def usable_pixels(camera: Camera) -> np.ndarray:
    """(H, W) bool: the pixels that have a ray, and one near enough to the axis."""
    return np.hypot(*camera.rays()) <= math.tan(math.radians(WIDEST_RAY_DEG))


def _limits(along_axis: np.ndarray) -> tuple[float, float]:
    """The view's two edges, as tangents, from the rays on a line through the principal point."""
    widest = math.tan(math.radians(_WIDEST_VIEW_DEG / 2))
    known = along_axis[~np.isnan(along_axis)]
    before, after = (
        max(1, math.ceil(min(extent, widest) / _VIEW_STEP)) * _VIEW_STEP
        for extent in (-known.min(initial=0), known.max(initial=0))
    )
    return -before, after


def _direction(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The angle round the axis, from 0 to `_DIRECTIONS`."""
    return (np.arctan2(y, x) + np.float32(math.pi)) * np.float32(_DIRECTIONS / math.tau)


class Undistortion:
    """The maps between a frame's `valid` pixels and the view."""

    pinhole: Camera
    sources: np.ndarray
    """(h, w, 2) float32: the x and y in the frame that each pixel of the view shows."""
    known: np.ndarray
    """(h, w) bool: where that is a valid pixel."""
    exact: np.ndarray
    """(h, w) bool: where the view is a true pinhole's, to within 3%."""
    nearer: np.ndarray
    """(H, W) float32, at most 1: true depth over the depth that the view suggests."""

    def __init__(self, camera: Camera, valid: np.ndarray) -> None:
        rays = pixel_rays(camera)
        left, top, width, height = cv2.boundingRect(valid.view(np.uint8))
        row = int(np.clip(camera.cy, top, top + height - 1))
        column = int(np.clip(camera.cx, left, left + width - 1))
        self._left, self._right = _limits(rays[row, left : left + width, 0])
        self._top, self._bottom = _limits(rays[top : top + height, column, 1])
        self.pinhole = self._pinhole(camera)

        x, y = (np.where(valid, rays[..., axis], np.float32(0)) for axis in (0, 1))
        radius = self._radius(x, y)
        direction = _direction(x, y)
        furthest = np.ones(_DIRECTIONS, np.float32)
        np.maximum.at(furthest, direction.astype(np.intp).ravel() % _DIRECTIONS, radius.ravel())
        # A ray that is t beyond the exact part is drawn at t / (1 + bend * t), and the furthest at the view's edge.
        self._bend = 1 / (1 - _EXACT_SHARE) - 1 / (furthest - _EXACT_SHARE)
        self.nearer = self._bent(radius, self._bend_at(direction))
        self._drawn_rays = np.stack([x * self.nearer, y * self.nearer], axis=-1)
        self.positions = lru_cache(maxsize=2)(self._positions)
        self._find_sources(camera, valid)

    def _pinhole(self, camera: Camera) -> Camera:
        width, height = self._right - self._left, self._bottom - self._top
        focal = min(camera.focal_px, math.sqrt(_MOST_VIEW_PIXELS / (width * height)))
        size = (math.ceil(height * focal), math.ceil(width * focal))
        return Camera(size, focal, focal, -self._left * focal - 0.5, -self._top * focal - 0.5, camera.source)

    def _radius(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """0 on the axis and 1 at the view's edge."""
        return np.maximum(np.maximum(x / self._left, x / self._right), np.maximum(y / self._top, y / self._bottom))

    def _bend_at(self, direction: np.ndarray) -> np.ndarray:
        middles = np.arange(-1, _DIRECTIONS + 1) + 0.5
        return np.interp(direction, middles, np.pad(self._bend, 1, "wrap")).astype(np.float32)

    @staticmethod
    def _bent(radius: np.ndarray, bend: np.ndarray) -> np.ndarray:
        """The factor by which `bend` moves rays at `radius`. The opposite bend moves them back."""
        beyond = (radius - _EXACT_SHARE).clip(min=0)
        return (_EXACT_SHARE + beyond / (1 + bend * beyond).clip(min=1e-3)) / (_EXACT_SHARE + beyond)

    def _find_sources(self, camera: Camera, valid: np.ndarray) -> None:
        x, y = np.broadcast_arrays(*self.pinhole.rays())
        further = self._bent(self._radius(x, y), -self._bend_at(_direction(x, y)))
        self.exact = further < 1.03
        self.sources = project(camera, np.stack([x * further, y * further], axis=-1))
        # Far off axis a polynomial may fold back into the frame, so a source counts only if its own ray leads here.
        drawn = np.where(valid[..., None], self._drawn_rays, np.float32(np.nan))
        back = cv2.remap(drawn, self.sources, None, cv2.INTER_LINEAR, borderValue=(np.nan, np.nan))  # type: ignore[call-overload]
        self.known = np.abs(back[..., 0] - x) + np.abs(back[..., 1] - y) < 0.05 + 8 / camera.focal_px
        if not self.known.any():
            raise SpikeDepthError(f"The distortion coefficients {camera.distortion} describe no usable lens.")

    def _positions(self, size: Size) -> np.ndarray:
        """(H, W, 2) float32: the x and y of each pixel of the frame in the view, when that is drawn at `size`."""
        return cv2.transform(self._drawn_rays, self.pinhole.resized(size).matrix[:2])
