"""OpenCV's lens models, between pixels and rays. A ray is (x / z, y / z), with x right, y down and z forward."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

if TYPE_CHECKING:
    from spikedepth.camera import Camera

_SOLVED_PIXELS = 120_000  # in a larger frame, the rays between these are interpolated
_UNTIL_CONVERGED = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 200, 1e-6)
_LARGEST_MISS_PX = 0.1
_BATCH = 4096


def project(camera: Camera, rays: np.ndarray) -> np.ndarray:
    """The (..., 2) pixels at which (..., 2) float `rays` land."""
    lens = camera.matrix, np.array(camera.distortion)
    flat = rays.reshape(-1, 1, 2)
    if camera.fisheye:
        return cv2.fisheye.distortPoints(flat, *lens).reshape(rays.shape)
    # In Python this call always works out its Jacobian as well, which for a whole frame would take gigabytes.
    batches = np.array_split(cv2.convertPointsToHomogeneous(flat), len(flat) // _BATCH + 1)
    pixels = [cv2.projectPoints(batch, np.zeros(3), np.zeros(3), *lens)[0] for batch in batches]
    return np.concatenate(pixels).reshape(rays.shape)


def rays_through(camera: Camera, pixels: np.ndarray) -> np.ndarray:
    """(N, 2) rays through (N, 2) pixels. NaN where the lens model has none, or it is 90 degrees or more off axis."""
    pixels = np.asarray(pixels, np.float64)
    lens = camera.matrix, np.array(camera.distortion)
    if camera.fisheye:
        rays = cv2.fisheye.undistortPoints(pixels[:, None], *lens, criteria=_UNTIL_CONVERGED).reshape(-1, 2)
    else:  # of OpenCV's calls that iterate until told, only this one has the same name in versions 4 and 5
        undistorted = cv2.undistortImagePoints(pixels[:, None], *lens, None, _UNTIL_CONVERGED).reshape(-1, 2)
        rays = (undistorted - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    # Beyond the range that a calibration was fitted on, its polynomial may have no inverse. OpenCV does not say so.
    solved = np.abs(project(camera, rays) - pixels).max(axis=1, keepdims=True) < _LARGEST_MISS_PX
    return np.where(solved, rays, np.nan)


@lru_cache(maxsize=4)
def pixel_rays(camera: Camera) -> np.ndarray:
    """(H, W, 2) float32, read-only: `rays_through` every pixel."""
    height, width = camera.size
    step = math.ceil(math.sqrt(height * width / _SOLVED_PIXELS))
    rows, columns = ((np.arange(-1, side // step + 2) + 0.5) * step - 0.5 for side in camera.size)
    grid = np.stack(np.meshgrid(columns, rows), axis=-1)
    rays: np.ndarray = rays_through(camera, grid.reshape(-1, 2)).reshape(grid.shape).astype(np.float32)
    if step > 1:
        rays = cv2.resize(rays, None, fx=step, fy=step, interpolation=cv2.INTER_LINEAR)
    rays = rays[step : step + height, step : step + width].copy()
    rays.flags.writeable = False
    return rays
