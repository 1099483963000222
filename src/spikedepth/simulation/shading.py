"""Colour for each ray that the caster traced: sun, shadow, sky, reflections and haze."""

import math
from typing import NamedTuple

import numpy as np

from spikedepth.simulation.caster import surface_normal, to_own_axes
from spikedepth.simulation.solids import LEAVES, Vector
from spikedepth.simulation.textures import cell_noise, compiled, fractal_noise, paint, smooth_noise


class Light(NamedTuple):
    towards_sun: Vector
    sun: Vector
    zenith: Vector
    horizon: Vector
    ambient: float
    cloud: float
    visibility_m: float


class Shadows(NamedTuple):
    """The world's depth as seen from the sun."""

    depth: np.ndarray
    origin: np.ndarray
    axes: np.ndarray
    pixels_per_m: float


@compiled
def _sky(light: Light, x: float, y: float, z: float, channel: int, cloud: float) -> float:
    rise = min(1.0, 2.5 * max(y, 0.0))
    clear = light.horizon[channel] * (1 - rise) + light.zenith[channel] * rise
    facing_sun = max(0.0, x * light.towards_sun[0] + y * light.towards_sun[1] + z * light.towards_sun[2])
    return clear * (1 - cloud) + 1.3 * light.horizon[1] * cloud + 0.3 * light.sun[channel] * facing_sun**16


@compiled
def _sunlit(shadows: Shadows, x: float, y: float, z: float, jitter: float) -> float:
    u, v, distance = to_own_axes(shadows.axes, x - shadows.origin[0], y - shadows.origin[1], z - shadows.origin[2])
    side = shadows.depth.shape[0]
    row, column = side / 2 - v * shadows.pixels_per_m, side / 2 + u * shadows.pixels_per_m
    if not (2 <= row < side - 2 and 2 <= column < side - 2):
        return 1.0
    lit = 0.0
    for down, right in ((-0.8, -0.3), (-0.3, 0.8), (0.8, 0.3), (0.3, -0.8)):
        blocker = shadows.depth[int(row + down + jitter), int(column + right - jitter)]
        lit += 0.25 * (blocker > distance - 2 / shadows.pixels_per_m)
    return lit


@compiled
def _openness(depth: np.ndarray, row: int, column: int, jitter: float) -> float:
    """Ambient light reaching a pixel: less in creases, where inverse depth bends towards the camera."""
    height, width = depth.shape
    covered = 0.0
    for ring, (down, right) in enumerate(((1.0, 0.2), (-0.2, 1.0), (0.7, 0.7), (0.7, -0.7), (1.0, 0.0))):
        radius = (ring + 1 + jitter) * height / 130
        dy, dx = int(down * radius), int(right * radius)
        if abs(dy) <= row < height - abs(dy) and abs(dx) <= column < width - abs(dx):
            bend = depth[row, column] * (1 / depth[row + dy, column + dx] + 1 / depth[row - dy, column - dx]) - 2
            if 0 < bend < 0.3:
                covered += min(1.0, bend * height / radius / 1.5)
    return 1 - 0.14 * covered


@compiled
def shade(
    solids: np.ndarray,
    depth: np.ndarray,
    hit: np.ndarray,
    rays: np.ndarray,
    eye: np.ndarray,
    focal_px: float,
    light: Light,
    shadows: Shadows,
) -> np.ndarray:
    """Linear radiance (H, W, 3). Solids, rays (H, W, 3) and the eye are in world axes."""
    radiance = np.empty(rays.shape, np.float32)
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            rx, ry, rz = rays[row, column, 0], rays[row, column, 1], rays[row, column, 2]
            t, length = depth[row, column], math.sqrt(rx * rx + ry * ry + rz * rz)
            x, y, z = eye[0] + t * rx, eye[1] + t * ry, eye[2] + t * rz
            rx, ry, rz = rx / length, ry / length, rz / length
            if hit[row, column] < 0:
                reach = 3 / (abs(ry) + 0.12)
                billow = fractal_noise(rx * reach + 90 * light.cloud, rz * reach, 0.1)
                cloud = min(1.0, max(0.0, billow + 2 * light.cloud - 0.8))
                for channel in range(3):
                    radiance[row, column, channel] = _sky(light, rx, ry, rz, channel, cloud)
                continue

            solid = solids[hit[row, column]]
            material = solid.material
            px, py, pz = to_own_axes(solid.axes, x - solid.centre[0], y - solid.centre[1], z - solid.centre[2])
            ox, oy, oz = surface_normal(solid, px, py, pz)
            nx, ny, nz = to_own_axes(solid.axes.T, ox, oy, oz)
            facing = -(nx * rx + ny * ry + nz * rz)
            upright = abs(oy) < 0.75
            u, v = (pz if abs(ox) > abs(oz) else px) + 37 * solid.half[0], py + solid.half[1]
            if not upright:
                # Ground is laid in pieces, so its texture follows the world to hide the seams.
                u, v = (x, z) if y < 0.3 else (px, pz)
            footprint = t / focal_px / math.sqrt(abs(facing) + 0.02)
            mix, tone, gloss = paint(material, u, v, upright, footprint)

            jitter = cell_noise(row, column) - 0.5
            direct = max(0.0, nx * light.towards_sun[0] + ny * light.towards_sun[1] + nz * light.towards_sun[2])
            if material.pattern == LEAVES:
                direct = 0.3 + 0.5 * direct
                tone *= 0.45 if facing < 0 else 1.0
            if direct > 0:
                lift = 1.5 / shadows.pixels_per_m
                direct *= _sunlit(shadows, x + lift * nx, y + lift * ny, z + lift * nz, jitter)
            ambient = light.ambient * (0.7 + 0.3 * ny) * _openness(depth, row, column, jitter)
            mx, my, mz = rx + 2 * facing * nx, ry + 2 * facing * ny, rz + 2 * facing * nz
            mirror = gloss * (0.12 + 0.88 * (1 - min(1.0, abs(facing))) ** 3)
            # A ragged dark band stands in for the surroundings that a surface would reflect.
            open_sky = 1.0 if gloss > 0 and my > 0.6 * smooth_noise(5 * mx + px, 5 * mz + pz) else 0.12
            haze = 1 - math.exp(-t / light.visibility_m)
            for channel in range(3):
                albedo = (material.colour[channel] * (1 - mix) + material.second_colour[channel] * mix) * tone
                skylight = (light.horizon[channel] * 2 + light.zenith[channel]) / 3
                colour = albedo * (direct * light.sun[channel] + ambient * skylight)
                if gloss > 0:
                    colour += mirror * (open_sky * _sky(light, mx, my, mz, channel, 0.0) - colour)
                radiance[row, column, channel] = colour + haze * (light.horizon[channel] - colour)
    return radiance
