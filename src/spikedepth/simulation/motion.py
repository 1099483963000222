"""Motion inside a window. A flow is (2, H, W) or (2, 1, 1) pixels per window, right and down."""

import math

import numpy as np

from spikedepth.camera import Camera
from spikedepth.jit import compiled
from spikedepth.simulation.sensor import DAYLIGHT, Noise, SpikeSensor, light_gain
from spikedepth.spikes.packing import WINDOW, PackedFrames

_MOST_STEPS = 64


def shift_flow(pixels: float, rng: np.random.Generator) -> np.ndarray:
    """A steady shift of the whole picture in a random direction."""
    angle = rng.uniform(0, 2 * math.pi)
    return (pixels * np.array([math.cos(angle), math.sin(angle)], np.float32)).reshape(2, 1, 1)


def camera_flow(depth: np.ndarray, camera: Camera, travel_m: np.ndarray, turn_rad: np.ndarray) -> np.ndarray:
    """The flow of a still scene when the camera moves along and turns about x (right), y (down) and z (forward).

    Holes in `depth` move as if they were at the median depth.
    """
    points = camera.points(np.nan_to_num(depth, nan=float(np.nanmedian(depth))))
    velocity = -np.asarray(travel_m, np.float32) - np.cross(np.asarray(turn_rad, np.float32), points)
    x, y, z = np.moveaxis(points, -1, 0)
    dx, dy, dz = np.moveaxis(velocity, -1, 0)
    return np.stack([camera.fx * (dx - x * dz / z) / z, camera.fy * (dy - y * dz / z) / z])


@compiled
def _warp(picture: np.ndarray, flow: np.ndarray, times: np.ndarray) -> np.ndarray:
    height, width = picture.shape
    out = np.empty((len(times), height, width), np.float32)
    for step in range(len(times)):
        for row in range(height):
            for column in range(width):
                x = min(max(column - times[step] * flow[0, row, column], 0.0), width - 1.0)
                y = min(max(row - times[step] * flow[1, row, column], 0.0), height - 1.0)
                left, top = np.uint32(x), np.uint32(y)
                right, bottom = np.uint32(min(left + 1, width - 1)), np.uint32(min(top + 1, height - 1))
                upper = picture[top, left] + (x - left) * (picture[top, right] - picture[top, left])
                lower = picture[bottom, left] + (x - left) * (picture[bottom, right] - picture[bottom, left])
                out[step, row, column] = upper + (y - top) * (lower - upper)
    return out


def moving_pictures(picture: np.ndarray, flow: np.ndarray, start: float = -0.5, stop: float = 0.5) -> np.ndarray:
    """(K, H, W) views, about a pixel apart, from `start` to `stop` windows after the instant of `picture`."""
    steps = min(math.ceil(float(np.hypot(*flow).max()) * (stop - start) - 1e-3), _MOST_STEPS)
    return picture[None] if steps <= 0 else warped(picture, flow, np.linspace(start, stop, steps + 1))


def warped(picture: np.ndarray, flow: np.ndarray, times: np.ndarray) -> np.ndarray:
    """(K, H, W): the picture carried along `flow` for each of K times."""
    flow = np.array(np.broadcast_to(flow, (2, *picture.shape)), np.float32, order="C")
    return _warp(np.ascontiguousarray(picture, np.float32), flow, times)


def simulate_window(
    picture: np.ndarray,
    flow: np.ndarray,
    light: float = DAYLIGHT,
    frames: int = WINDOW,
    noise: Noise | None = None,
    seed: int = 0,
) -> PackedFrames:
    """One window from a new sensor, with the grey (H, W) `picture` at its middle."""
    pictures = moving_pictures(picture * light_gain(picture, light), flow)
    return SpikeSensor(picture.shape, noise, seed).expose(pictures, frames)
