"""Point clouds as binary PLY."""

from pathlib import Path

import numpy as np
from plyfile import PlyData, PlyElement

from spikedepth.atomic import atomic_path
from spikedepth.depth import DepthMap

_STEEPEST_SLOPE = 18.0  # metres of depth per metre across the view: about 87 degrees from facing the camera
_VERTEX = np.dtype([(axis, "<f4") for axis in "xyz"] + [(colour, "u1") for colour in ("red", "green", "blue")])


def on_surfaces(result: DepthMap) -> np.ndarray:
    """(H, W) bool: has depth, is not sky, and is not on a ramp strung between a near edge and what lies behind it."""
    x, y = result.camera.rays()
    log_depth = np.log(result.depth)
    keep = (result.depth < result.sky_m) & ~np.isnan(x)
    down = np.abs(np.diff(log_depth, axis=0)) > _STEEPEST_SLOPE * np.abs(np.diff(y, axis=0))
    across = np.abs(np.diff(log_depth, axis=1)) > _STEEPEST_SLOPE * np.abs(np.diff(x, axis=1))
    keep[1:] &= ~down
    keep[:-1] &= ~down
    keep[:, 1:] &= ~across
    keep[:, :-1] &= ~across
    return keep


def write_cloud(path: Path, result: DepthMap, picture: np.ndarray) -> None:
    """Points in metres (x right, y down, z forward), coloured by the (H, W, 3) uint8 `picture`."""
    keep = on_surfaces(result)
    vertices = np.empty(np.count_nonzero(keep), _VERTEX)
    for names, values in (("xyz", result.camera.points(result.depth)), (("red", "green", "blue"), picture)):
        for index, name in enumerate(names):
            vertices[name] = values[..., index][keep]
    cloud = PlyData([PlyElement.describe(vertices, "vertex")], comments=["metres; x right, y down, z forward"])
    with atomic_path(path) as partial:
        cloud.write(partial)
