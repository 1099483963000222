"""One cloud of a whole run, in the axes of its poses."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from spikedepth.camera import Camera
from spikedepth.distortion import project
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.clouds import on_surfaces, write_points
from spikedepth.geometry.surfels import PosedView, SurfelCloud
from spikedepth.sinks.sink import Run, Sink, Step

_FILE = "fused.ply"
_PIXELS = 50_000
_INTERVAL_SIGMAS = 3.29  # the width of a 90% interval
_USUAL_SIGMA = 0.1
_LEAST_SIGMA = 0.005
_STEEPEST_SLOPE = 8.0  # less than for one frame: what is seen at a glancing angle is seen better in another view
_LEAST_MOVE = 0.015  # of the scene's distance, or in radians


@lru_cache(maxsize=1)
def _sampling(camera: Camera) -> tuple[Camera, np.ndarray, np.ndarray]:
    """A small pinhole camera; for each of its pixels, the flat index of the frame's; and whether there is one."""
    factor = min(1, math.sqrt(_PIXELS / math.prod(camera.size)))
    height, width = (max(1, round(side * factor)) for side in camera.size)
    pinhole = replace(camera, distortion=(), fisheye=False, mask=None).resized((height, width))
    rays = np.stack(np.broadcast_arrays(*pinhole.rays()), axis=-1).astype(np.float64)
    pixels = project(camera, rays) if camera.distortion else rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)
    x, y = np.moveaxis(np.rint(pixels).astype(np.intp), -1, 0)
    inside = (x >= 0) & (x < camera.size[1]) & (y >= 0) & (y < camera.size[0])
    return pinhole, np.where(inside, y * camera.size[1] + x, 0), inside


def _posed_view(step: Step, pose: np.ndarray) -> PosedView:
    result = step.result
    pinhole, indices, inside = _sampling(result.camera)
    depth = np.where(inside, result.depth.take(indices), np.float32(np.nan))
    sigma = np.full_like(depth, _USUAL_SIGMA)
    if result.low is not None and result.high is not None:
        sigma = np.fmax(np.log(result.high.take(indices) / result.low.take(indices)) / _INTERVAL_SIGMAS, _LEAST_SIGMA)
    solid = on_surfaces(replace(result, depth=depth, camera=pinhole), _STEEPEST_SLOPE)
    depth = np.where(solid, depth, np.where(depth >= result.sky_m, np.inf, np.nan)).astype(np.float32)
    picture = step.picture().reshape(-1, 3).take(indices, axis=0)
    return PosedView(pinhole, np.ascontiguousarray(pose), depth, sigma, picture)


class FusedCloud(Sink):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._cloud = SurfelCloud()
        self._measured = False
        self._last_pose: np.ndarray | None = None
        self._distance_m = math.inf

    def patterns(self) -> list[str]:
        return [_FILE]

    def _has_moved(self, pose: np.ndarray) -> bool:
        """Views from one place share their errors, so they would only confirm each other."""
        if self._last_pose is None:
            return True
        change = pose - self._last_pose
        return max(np.linalg.norm(change[:3, 3]) / self._distance_m, np.abs(change[:3, :3]).max()) > _LEAST_MOVE

    def write(self, step: Step) -> None:
        pose = step.frame.pose
        if pose is None:
            return
        if step.result.evidence and not self._measured:  # the scale was a guess until now
            self._cloud = SurfelCloud()
            self._last_pose = None
            self._measured = True
        if not self._has_moved(pose) or step.is_blank:
            return
        view = _posed_view(step, pose)
        if (solid := view.depth[np.isfinite(view.depth)]).size:
            self._cloud.add(view)
            self._last_pose = pose
            self._distance_m = float(np.median(solid))

    def finish(self) -> dict[str, Any]:
        if not self._cloud.views:
            raise SpikeDepthError("No frame has both a pose and depth, so there is nothing to fuse.")
        points, colours = self._cloud.confirmed()
        write_points(self.run.folder / _FILE, points, colours, "in the world's axes, as the poses give them")
        return {"fused_views": self._cloud.views, "fused_points": len(points)}
