"""Another sensor's depth, as the camera would have measured it."""

import math

import cv2
import numpy as np

from spikedepth.camera import Camera, Size, same_aspect
from spikedepth.depth import holes_as_nan
from spikedepth.distortion import project
from spikedepth.errors import SpikeDepthError, option

_HIDDEN_BEHIND = 1.2  # times the depth of a point that lands beside it


def cells_of(pixels: np.ndarray, size: Size, grid: Size) -> np.ndarray:
    """The flat index in a `grid` of each flat index in a frame of `size`, where both cover the same view."""
    rows, columns = ((2 * np.arange(side) + 1) * cells // (2 * side) for side, cells in zip(size, grid, strict=True))
    return (rows[:, None] * grid[1] + columns).take(pixels)


def on_pixels(measured: np.ndarray, size: Size, name: object = "measured") -> np.ndarray:
    """float32 metres of `size`, NaN where unknown, from those of the same view at any size. No point is made up."""
    measured = np.ma.filled(np.ma.asarray(measured, np.float32), np.nan)
    if measured.ndim != 2 or not measured.size or not same_aspect(measured.shape, size):  # type: ignore[arg-type]
        raise SpikeDepthError(
            f"{name} has the shape {measured.shape}, so it is not depth for a frame of {size}. Another sensor's depth "
            f"needs {option('reproject_depth or measured_calibration', '--measured-calibration')}."
        )
    measured = holes_as_nan(measured)
    if measured.shape == size:
        return measured
    pixels = np.flatnonzero(~np.isnan(measured))
    placed = np.full(size, np.nan, np.float32)
    placed.flat[cells_of(pixels, measured.shape, size)] = measured.take(pixels)  # type: ignore[arg-type]
    return placed


def _pixels(points: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
    """The flat index and the depth of those (N, 3) points that the camera has in view."""
    points = points[np.isfinite(points).all(axis=1) & (points[:, 2] > 0)]
    rays = points[:, :2] / points[:, 2:]
    if camera.distortion and len(rays):
        # Beyond the frame, a lens's polynomial may fold back into it.
        within = np.hypot(*rays.T) <= np.nanmax(np.hypot(*camera.rays()))
        points = points[within]
        pixels = project(camera, rays[within]) if within.any() else rays[within]
    else:
        pixels = rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    x, y = np.rint(pixels).T
    inside = (x >= 0) & (x < camera.size[1]) & (y >= 0) & (y < camera.size[0])
    return y[inside].astype(np.intp) * camera.size[1] + x[inside].astype(np.intp), points[inside, 2]


def project_points(points: np.ndarray, pose: np.ndarray, camera: Camera, spacing_px: float = 1.0) -> np.ndarray:
    """(H, W) metres, NaN where unknown, from (..., 3) points of a sensor whose `pose` in the camera's axes is given.

    A far point is dropped if a near one lands within `spacing_px` of it: the sensor saw past an edge that hides it
    from the camera.
    """
    moved = np.reshape(points, (-1, 3)) @ pose[:3, :3].T.astype(np.float32) + pose[:3, 3].astype(np.float32)
    indices, depths = _pixels(moved, camera)
    nearest = np.full(camera.size, np.inf, np.float32)
    np.minimum.at(nearest.reshape(-1), indices, depths.astype(np.float32))
    side = 2 * math.ceil(spacing_px - 0.5) + 1
    hidden = nearest / _HIDDEN_BEHIND > cv2.erode(nearest, np.ones((side, side), np.uint8))
    return holes_as_nan(np.where(hidden, np.nan, nearest))


def reproject_depth(depth: np.ndarray, sensor: Camera, pose: np.ndarray, camera: Camera) -> np.ndarray:
    """(H, W) metres on the pixels of `camera`, from the depth image of a `sensor` at `pose` in the camera's axes."""
    return project_points(sensor.points(holes_as_nan(depth)), pose, camera, camera.focal_px / sensor.focal_px)
