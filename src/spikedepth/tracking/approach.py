"""Carrying a keyframe's depth forward. A warp alone moves things about the picture, but brings none of them nearer."""

import cv2
import numpy as np

from spikedepth.camera import Camera
from spikedepth.geometry.flow import pixel_grid
from spikedepth.resampling import resize_nearest
from spikedepth.tracking.matching import Match, middle_value
from spikedepth.tracking.warping import Keyframe, warped

_FLOW_NOISE = 0.3  # in a thumbnail's pixels
_EDGE_PIXELS = 500
_REWEIGHTINGS = 4


def _flow_basis(x: np.ndarray, y: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """(2, 6, ...): the flow at rays (x, y) for a unit of travel along, and then of turn about, each axis."""
    zero = np.zeros_like(x)
    return np.array(
        [
            [nearness, zero, -x * nearness, -x * y, 1 + x * x, -y],
            [zero, nearness, -y * nearness, -1 - y * y, x * y, x],
        ]
    )


def _camera_motion(basis: np.ndarray, flow: np.ndarray, pixels: np.ndarray, noise: float) -> np.ndarray:
    """The travel and turn that best explain (2, N) `flow` across the picture's edges, where alone it is measured."""
    gradient = np.array(cv2.spatialGradient(pixels), np.float32).reshape(2, -1)
    strength = np.hypot(*gradient) + 1e-3
    edges = np.argsort(-strength[::3], kind="stable")[:_EDGE_PIXELS] * 3
    normals = gradient[:, edges] / strength[edges]
    design = np.einsum("akn,an->nk", basis[:, :, edges], normals).astype(np.float64) / noise
    target = np.einsum("an,an->n", flow[:, edges], normals) / noise
    weights = np.ones(len(edges))
    for _ in range(_REWEIGHTINGS):
        weighted = design.T * weights
        motion = np.linalg.solve(weighted @ design + np.eye(6), weighted @ target)
        weights = 1 / (1 + np.square(design @ motion - target))
    return motion.astype(np.float32)


def _depth_ratio(found: Match, depth: np.ndarray, camera: Camera) -> np.ndarray:
    """(h, w): each pixel's depth now over its `depth` in the keyframe."""
    size = depth.shape
    scale = np.array([camera.size[1] / size[1], camera.size[0] / size[0]], np.float32)
    focal = np.array([camera.fx, camera.fy], np.float32) / scale
    centre = (np.array([camera.cx, camera.cy], np.float32) + 0.5) / scale - 0.5
    x, y = (pixel_grid(size).reshape(-1, 2).T - centre[:, None]) / focal[:, None]
    flow = found.flow.reshape(-1, 2).T / focal[:, None]
    nearness = (middle_value(depth[::4, ::4]) / depth).ravel()
    noise = _FLOW_NOISE / float(focal.mean())
    basis = _flow_basis(x, y, nearness)
    motion = _camera_motion(basis, flow, found.pixels, noise)
    of_travel = np.einsum("akn,k->an", basis[:, :3], motion[:3])
    measured = flow - np.einsum("akn,k->an", basis[:, 3:], motion[3:])
    # A thing that keeps pace with the camera has none of the flow of a standing one, and an oncoming one has more.
    pace = ((measured * of_travel).sum(0) + noise**2) / ((of_travel * of_travel).sum(0) + noise**2)
    ratio = 1 - pace.clip(0, 3) * motion[2] * nearness - motion[3] * y + motion[4] * x
    return ratio.clip(0.5, 2).reshape(size)


def carried(keyframe: Keyframe, found: Match) -> np.ndarray:
    """(3, H, W): the keyframe's depth and interval as they are at a later frame."""
    planes = warped(keyframe, found)
    if found.flow.any():
        result = keyframe.result
        ratio = _depth_ratio(found, resize_nearest(planes[0], found.error.shape), result.camera)
        ratio = cv2.resize(cv2.blur(ratio, (3, 3)), planes.shape[:0:-1])
        np.copyto(ratio, 1, where=planes[0] >= result.sky_m)
        planes[0] *= ratio
    planes[1:] *= planes[0]
    return planes
