"""Procedural noise and surface patterns, compiled for the caster."""

import math
from typing import Any

from spikedepth.jit import compiled
from spikedepth.simulation.solids import BARS, FACADE, LEAVES, PATCHES, STRIPES, TILES


@compiled
def cell_noise(u: float, v: float) -> float:
    """A fixed value in [0, 1) for each unit square."""
    h = (math.floor(u) * 374761393 + math.floor(v) * 668265263) & 0xFFFFFFFF
    h = ((h ^ (h >> 13)) * 1274126177) & 0xFFFFFFFF
    return ((h ^ (h >> 16)) & 0xFFFF) / 65536


@compiled
def smooth_noise(u: float, v: float) -> float:
    a, b = u - math.floor(u), v - math.floor(v)
    a, b = a * a * (3 - 2 * a), b * b * (3 - 2 * b)
    lower = cell_noise(u, v) * (1 - a) + cell_noise(u + 1, v) * a
    upper = cell_noise(u, v + 1) * (1 - a) + cell_noise(u + 1, v + 1) * a
    return lower * (1 - b) + upper * b


@compiled
def fractal_noise(u: float, v: float, finest: float) -> float:
    """Zero-mean noise with detail from 3 units down to `finest`, below which it would alias."""
    total, period = 0.0, 3.0
    for _ in range(8):
        if period < finest:
            break
        total += (smooth_noise(u / period, v / period) - 0.5) * min(1.0, period / finest - 1)
        u, v, period = 0.8 * u + 0.6 * v + 7.3, 0.8 * v - 0.6 * u, period / 2.6
    return total


@compiled
def is_hole(material: Any, x: float, y: float, z: float) -> bool:
    """Whether a ray passes through a point given in metres from the solid's centre."""
    if material.pattern < LEAVES:
        return False
    across, up = material.cell[0], material.cell[1]
    if material.pattern == LEAVES:
        u, v = (x + 0.6 * z) / across, (y + 0.5 * z - 0.3 * x) / up
        return 0.5 * smooth_noise(u, v) + 0.5 * smooth_noise(u / 3.7 + 9, v / 3.7) > material.fill
    if material.pattern == BARS:
        return ((x + z) / across) % 1 > material.fill
    return ((x + z) / across) % 1 > material.fill and (y / up) % 1 > material.fill


@compiled
def paint(material: Any, u: float, v: float, upright: bool, footprint: float) -> tuple[float, float, float]:
    """The share of the second colour, a brightness factor and the gloss at (u, v) metres on a surface."""
    shade = math.exp(material.grain * fractal_noise(u, v, footprint))
    column, row = u / material.cell[0], v / material.cell[1]
    sharpness = min(1.0, 0.4 * min(material.cell[0], material.cell[1]) / footprint)
    if material.pattern == FACADE and upright:
        a, b, own = abs(column % 1 - 0.5), row % 1 - 0.55, cell_noise(column, row)
        inset = min(material.fill / 2 - a, 0.24 - abs(b))
        if own < 0.88 and inset > 0:
            if inset < 0.025 or a < 0.012:
                return 0.0, 1.7 if material.fill < 0.55 else 0.4, 0.0
            return 1.0, (0.4 + 4 * own**4) * (0.4 if b > 0.18 else shade), 0.25
        if row % 1 < 0.04 or (own < 0.88 and -0.03 < inset <= 0 and b < 0):
            shade *= 0.65
    elif material.pattern == TILES:
        column += 0.5 * math.floor(row)
        joint = min(column % 1, row % 1) < material.fill
        own = 1 + 0.6 * (cell_noise(column, row) - 0.5) * sharpness
        return material.fill + (joint - material.fill) * sharpness, shade * own, material.gloss
    elif material.pattern == STRIPES:
        return material.fill + (((column + row) % 1 < material.fill) - material.fill) * sharpness, shade, 0.0
    elif material.pattern == PATCHES:
        mixed = 0.6 * cell_noise(column / 3, row / 2) + 0.4 * smooth_noise(2 * column, 2 * row)
        return 1.0 * (mixed < material.fill), shade, material.gloss
    elif material.pattern == LEAVES:
        speckle = smooth_noise(1.3 * column + 5, 1.3 * row) - 0.5
        return smooth_noise(column / 5, row / 5), shade * math.exp(2.6 * speckle * sharpness), 0.0
    return 0.0, shade, material.gloss
