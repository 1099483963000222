"""One cloud from many depth maps with poses, in which each surface appears once.

This is point-based fusion (Keller et al., 2013). Each view pulls the points that it agrees with towards its own depth,
counts against those that it sees through, and adds points only where none explains it.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from spikedepth.camera import Camera
from spikedepth.jit import compiled

_POINT = np.dtype(
    [
        ("position", np.float64, 3),  # a map's coordinates can be too large for float32
        ("colour", np.float32, 3),
        ("weight", np.float32),  # the sum of its measurements' inverse variances, in 1 / m²
        ("log_weight", np.float32),  # the same for log depth
        ("size_m", np.float32),
        ("agreeing", np.int32),  # views
        ("seen_through", np.int32),
    ],
    align=True,
)
_AGREEMENT_SIGMAS = 3.0
_LEAST_TOLERANCE = 0.1  # in log depth
_MOST_TOLERANCE = 0.3
_LARGEST_RADIUS_PX = 2
_VIEWS_NEEDED = 3


@dataclass(frozen=True)
class PosedView:
    """A depth map of a pinhole camera."""

    camera: Camera
    pose: np.ndarray
    """4x4, camera to world."""
    depth: np.ndarray
    """(H, W) float32 metres: NaN where there is no surface to add, and infinite for sky."""
    sigma: np.ndarray
    """(H, W) float32 standard deviation of log depth."""
    picture: np.ndarray


@compiled
def _update(
    points: np.ndarray,
    pose: np.ndarray,
    matrix: np.ndarray,
    depth: np.ndarray,
    sigma: np.ndarray,
    picture: np.ndarray,
    radii: np.ndarray,
) -> None:
    """`depth` is 0 where unknown. `radii` gets 1 more than the radius in pixels that a point explains around it."""
    height, width = depth.shape
    ray = np.empty(3)
    for index in range(len(points)):
        point = points[index]
        for axis in range(3):
            ray[axis] = point.position[axis] - pose[axis, 3]
        z = ray[0] * pose[0, 2] + ray[1] * pose[1, 2] + ray[2] * pose[2, 2]
        if z < 1e-3:
            continue
        x = (ray[0] * pose[0, 0] + ray[1] * pose[1, 0] + ray[2] * pose[2, 0]) / z * matrix[0, 0] + matrix[0, 2] + 0.5
        y = (ray[0] * pose[0, 1] + ray[1] * pose[1, 1] + ray[2] * pose[2, 1]) / z * matrix[1, 1] + matrix[1, 2] + 0.5
        if not (0 <= x < width and 0 <= y < height):
            continue
        row = int(y)
        column = int(x)
        measured = depth[row, column]
        if measured == 0:
            continue
        spread = math.sqrt(sigma[row, column] ** 2 + point.agreeing / point.log_weight)
        tolerance = min(max(_AGREEMENT_SIGMAS * spread, _LEAST_TOLERANCE), _MOST_TOLERANCE)
        gap = math.log(measured / z)
        if gap > tolerance:
            point.seen_through += 1
        elif gap > -tolerance:
            weight = 1 / (sigma[row, column] * z) ** 2
            point.weight += weight
            point.log_weight += weight * z * z
            share = weight / point.weight
            for axis in range(3):
                point.position[axis] += share * (measured / z - 1) * ray[axis]
                point.colour[axis] += share * (picture[row, column, axis] - point.colour[axis])
            point.agreeing += 1
            radius = min(int(point.size_m * matrix[0, 0] / z + 0.5), _LARGEST_RADIUS_PX)
            radii[row, column] = max(radii[row, column], radius + 1)


def _doubtful(points: np.ndarray) -> np.ndarray:
    """Those seen only from afar, and poorly: far less sure than is usual in metres, and also for their distance."""
    sigma_m, sigma = (np.sqrt(points["agreeing"] / points[name]) for name in ("weight", "log_weight"))
    return (sigma_m > 2.2 * np.median(sigma_m)) & (sigma > 1.1 * np.median(sigma))


class SurfelCloud:
    """Its memory grows with the area that has been seen, and not with the number of views."""

    def __init__(self) -> None:
        self._store = np.zeros(0, _POINT)
        self._count = 0
        self.views = 0

    def _append(self, count: int) -> np.ndarray:
        if self._count + count > len(self._store):
            points = self._store[: self._count]
            points = points[points["seen_through"] <= 2 * points["agreeing"]]
            self._count = len(points)
            self._store = np.concatenate([points, np.zeros(len(points) + count, _POINT)])
        self._count += count
        return self._store[self._count - count : self._count]

    def add(self, view: PosedView) -> None:
        radii = np.zeros(view.depth.shape, np.uint8)
        known = np.nan_to_num(view.depth, nan=0, posinf=1e9)
        _update(self._store[: self._count], view.pose, view.camera.matrix, known, view.sigma, view.picture, radii)
        new = np.isfinite(view.depth)
        for radius in range(_LARGEST_RADIUS_PX + 1):
            new &= cv2.dilate((radii > radius).view(np.uint8), np.ones((2 * radius + 1,) * 2, np.uint8)) == 0
        points = self._append(int(new.sum()))
        points["position"] = view.camera.points(known)[new] @ view.pose[:3, :3].T + view.pose[:3, 3]
        points["colour"] = view.picture[new]
        points["log_weight"] = view.sigma[new] ** -2
        points["weight"] = points["log_weight"] / known[new] ** 2
        points["size_m"] = known[new] / view.camera.fx
        points["agreeing"] = 1
        self.views += 1

    def confirmed(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, 3) metres and (N, 3) uint8 RGB of the points that several views agree on, and few see through."""
        points = self._store[: self._count]
        needed = min(_VIEWS_NEEDED, (self.views + 1) // 2)
        points = points[(points["agreeing"] >= needed) & (points["agreeing"] > 2 * points["seen_through"])]
        if len(points):
            points = points[~_doubtful(points)]
        return points["position"], np.rint(points["colour"]).astype(np.uint8)
