"""Point clouds as binary PLY."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from spikedepth.atomic import atomic_path
from spikedepth.depth import DepthMap

_STEEPEST_SLOPE = 18.0  # metres of depth per metre across the view: about 87 degrees from facing the camera
_VERTEX = np.dtype([(axis, "<f4") for axis in "xyz"] + [(colour, "u1") for colour in ("red", "green", "blue")])


def on_surfaces(result: DepthMap, steepest: float = _STEEPEST_SLOPE) -> np.ndarray:
    """(H, W) bool: has depth, is not sky, and is not on a ramp strung between a near edge and what lies behind it."""
    x, y = result.camera.rays()
    log_depth = np.log(result.depth)
    keep = (result.depth < result.sky_m) & ~np.isnan(x)
    down = np.abs(np.diff(log_depth, axis=0)) > steepest * np.abs(np.diff(y, axis=0))
    across = np.abs(np.diff(log_depth, axis=1)) > steepest * np.abs(np.diff(x, axis=1))
    keep[1:] &= ~down
    keep[:-1] &= ~down
    keep[:, 1:] &= ~across
    keep[:, :-1] &= ~across
    return keep


def surface_points(result: DepthMap, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) metres in the camera's axes for the pixels `on_surfaces`, and their colours in the (H, W, 3) `picture`."""
    kept = np.flatnonzero(on_surfaces(result))
    points = result.camera.points(result.depth)
    return points.reshape(-1, 3).take(kept, axis=0), picture.reshape(-1, 3).take(kept, axis=0)


def write_points(path: Path, points: np.ndarray, colours: np.ndarray, axes: str) -> None:
    """(N, 3) metres with their (N, 3) uint8 RGB. `axes` tells a reader of the file which way they point."""
    vertices = np.empty(len(points), _VERTEX)
    for name, values in zip(_VERTEX.names or (), (*points.T, *colours.T), strict=True):
        vertices[name] = values
    cloud = PlyData([PlyElement.describe(vertices, "vertex")], comments=[f"metres; {axes}"])
    with atomic_path(path) as partial:
        cloud.write(partial)


def write_cloud(path: Path, result: DepthMap, picture: np.ndarray) -> None:
    """One frame's points, coloured by the (H, W, 3) uint8 `picture`."""
    write_points(path, *surface_points(result, picture), "x right, y down, z forward")
