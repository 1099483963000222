"""Exact ray casting against solids. Each solid is tried only on the pixels of its bounding rectangle."""

import math
from typing import Any

import numpy as np

from spikedepth.depth import FAR_M
from spikedepth.simulation.solids import BALL, BOX, Vector
from spikedepth.simulation.textures import compiled, is_hole

NEAR_M = 0.02


@compiled
def to_own_axes(axes: np.ndarray, x: float, y: float, z: float) -> Vector:
    return (
        axes[0, 0] * x + axes[1, 0] * y + axes[2, 0] * z,
        axes[0, 1] * x + axes[1, 1] * y + axes[2, 1] * z,
        axes[0, 2] * x + axes[1, 2] * y + axes[2, 2] * z,
    )


@compiled
def _clip(enter: float, leave: float, height: float, climb: float) -> tuple[float, float]:
    """Narrow a span of the ray to where height + t * climb is negative."""
    if abs(climb) < 1e-12:
        return (enter, leave) if height < 0 else (FAR_M, 0.0)
    crossing = -height / climb
    return (max(enter, crossing), leave) if climb < 0 else (enter, min(leave, crossing))


@compiled
def _span(shape: int, taper_x: float, taper_z: float, o: Vector, d: Vector) -> tuple[float, float]:
    """Where the ray o + t * d enters and leaves a solid scaled to [-1, 1] on each axis."""
    enter, leave = _clip(-FAR_M, FAR_M, o[1] - 1, d[1])
    enter, leave = _clip(enter, leave, -o[1] - 1, -d[1])
    reach, growth = 1 - taper_x * (o[1] + 1) / 2, -taper_x * d[1] / 2
    if shape == BOX:
        reach_z, growth_z = 1 - taper_z * (o[1] + 1) / 2, -taper_z * d[1] / 2
        for side in (-1.0, 1.0):
            enter, leave = _clip(enter, leave, side * o[0] - reach, side * d[0] - growth)
            enter, leave = _clip(enter, leave, side * o[2] - reach_z, side * d[2] - growth_z)
        return enter, leave
    a, b, c = d[0] ** 2 + d[2] ** 2, o[0] * d[0] + o[2] * d[2], o[0] ** 2 + o[2] ** 2
    if shape == BALL:
        a, b, c = a + d[1] ** 2, b + o[1] * d[1], c + o[1] ** 2 - 1
    else:
        a, b, c = a - growth**2, b - reach * growth, c - reach**2
    if b * b - a * c <= 0 or abs(a) < 1e-18:
        return (enter, leave) if c < 0 else (FAR_M, 0.0)
    root = math.sqrt(b * b - a * c)
    first, second = (-b - root) / a, (-b + root) / a
    if a > 0:
        return max(enter, first), min(leave, second)
    # A ray steeper than a cone's side is inside it on one half-line only.
    return (max(enter, first), leave) if growth > 0 else (enter, min(leave, second))


@compiled
def _bounds(solid: Any, perspective: bool) -> tuple[float, float, float, float]:
    """The rectangle on the image plane around the part of a solid that is in front of the camera."""
    corners = np.empty((8, 3))
    for corner in range(8):
        for axis in range(3):
            corners[corner, axis] = solid.centre[axis]
            for own in range(3):
                corners[corner, axis] += solid.axes[axis, own] * solid.half[own] * (2 * (corner >> own & 1) - 1)
    left, right, low, high = 1e9, -1e9, 1e9, -1e9
    for corner in range(8):
        for own in range(3):
            start, end = corners[corner], corners[corner ^ (1 << own)]
            if max(start[2], end[2]) > NEAR_M:
                share = 0.0 if start[2] > NEAR_M else (NEAR_M - start[2]) / (end[2] - start[2])
                z = max(start[2], NEAR_M) if perspective else 1.0
                x, y = ((start[0] + share * (end[0] - start[0])) / z, (start[1] + share * (end[1] - start[1])) / z)
                left, right, low, high = min(left, x), max(right, x), min(low, y), max(high, y)
    return left, right, low, high


@compiled
def cast(
    solids: np.ndarray, height: int, width: int, focal_px: float, perspective: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Depth along z, and the index of the solid hit or -1, each (H, W), for solids in camera axes.

    Without perspective the rays are parallel and `focal_px` is pixels per metre.
    """
    depth, hit = np.full((height, width), FAR_M), np.full((height, width), -1, np.int32)
    for index in range(len(solids)):
        solid = solids[index]
        left, right, low, high = _bounds(solid, perspective)
        (cx, cy, cz), (hx, hy, hz) = solid.centre, solid.half
        scaled_axes = solid.axes / solid.half
        nearest = cz - abs(solid.axes[2, 0]) * hx - abs(solid.axes[2, 1]) * hy - abs(solid.axes[2, 2]) * hz
        eye, ahead = to_own_axes(scaled_axes, -cx, -cy, -cz), to_own_axes(scaled_axes, 0.0, 0.0, 1.0)
        columns = max(0, int(width / 2 + left * focal_px)), min(width, int(width / 2 + right * focal_px) + 1)
        for row in range(max(0, int(height / 2 - high * focal_px)), min(height, int(height / 2 - low * focal_px) + 1)):
            for column in range(*columns):
                if depth[row, column] <= nearest:
                    continue
                x, y = (column + 0.5 - width / 2) / focal_px, (height / 2 - row - 0.5) / focal_px
                o = eye if perspective else to_own_axes(scaled_axes, x - cx, y - cy, -cz)
                d = to_own_axes(scaled_axes, x, y, 1.0) if perspective else ahead
                enter, leave = _span(solid.shape, solid.taper[0], solid.taper[1], o, d)
                if enter >= leave:
                    continue
                for t in (enter, leave):
                    if NEAR_M < t < depth[row, column] and not is_hole(
                        solid.material, (o[0] + t * d[0]) * hx, (o[1] + t * d[1]) * hy, (o[2] + t * d[2]) * hz
                    ):
                        depth[row, column], hit[row, column] = t, index
    return depth, hit


@compiled
def surface_normal(solid: Any, x: float, y: float, z: float) -> Vector:
    """The outward unit normal, in the solid's own axes, at a point in metres from its centre."""
    hx, hy, hz = solid.half[0], solid.half[1], solid.half[2]
    x, y, z = x / hx, y / hy, z / hz
    reach_x, reach_z = 1 - solid.taper[0] * (y + 1) / 2, 1 - solid.taper[1] * (y + 1) / 2
    if solid.shape == BALL:
        nx, ny, nz = x, y, z
    elif abs(y) > 1 - 1e-6:
        nx, ny, nz = 0.0, y, 0.0
    elif solid.shape != BOX:
        nx, ny, nz = x, reach_x * solid.taper[0] / 2, z
    elif abs(x) - reach_x > abs(z) - reach_z:
        nx, ny, nz = math.copysign(1, x), solid.taper[0] / 2, 0.0
    else:
        nx, ny, nz = 0.0, solid.taper[1] / 2, math.copysign(1, z)
    nx, ny, nz = nx / hx, ny / hy, nz / hz
    length = math.sqrt(nx * nx + ny * ny + nz * nz) + 1e-12
    nx, ny, nz = nx / length, ny / length, nz / length
    if solid.shape == BOX and solid.material.gloss > 0.3:
        # Bent normals make polished boxes, such as car bodies, look rounded.
        nx, ny, nz = nx + 0.6 * x**5, ny + 0.7 * y**3, nz + 0.6 * z**9
    length = math.sqrt(nx * nx + ny * ny + nz * nz) + 1e-12
    return nx / length, ny / length, nz / length
