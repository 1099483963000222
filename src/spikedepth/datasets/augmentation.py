"""Random changes of tone, sensor and motion that keep a model from leaning on one camera's look."""

import math

import cv2
import numpy as np

from spikedepth.camera import Camera
from spikedepth.formats.images import grey
from spikedepth.resampling import resize_nearest
from spikedepth.simulation.motion import camera_flow, shift_flow, simulate_window
from spikedepth.simulation.sensor import Noise
from spikedepth.simulation.solids import log_uniform
from spikedepth.spikes.packing import PackedFrames

_LUMA = np.array([0.299, 0.587, 0.114])


def softened(image: np.ndarray, factor: float) -> np.ndarray:
    """As if enlarged by `factor` from a smaller picture."""
    height, width = image.shape[:2]
    smaller = max(1, round(width / factor)), max(1, round(height / factor))
    return cv2.resize(cv2.resize(image, smaller, interpolation=cv2.INTER_AREA), (width, height))


def motion_blurred(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smeared along a line of 3 to 13 pixels, centred on where each point is."""
    radius = int(rng.integers(1, 7))
    x, y = (round(float(along)) for along in shift_flow(radius, rng).flat)
    kernel = np.zeros((2 * radius + 1,) * 2, np.float32)
    cv2.line(kernel, (radius - x, radius - y), (radius + x, radius + y), (1,))
    return cv2.filter2D(image, -1, kernel / kernel.sum())


def vary_photograph(image: np.ndarray, rng: np.random.Generator, strength: float) -> np.ndarray:
    """(H, W, 3) uint8 with another exposure, tone curve, colour balance and grain."""
    saturation = 0 if rng.random() < 0.08 else math.exp(rng.normal(0, 0.3 * strength))
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * _LUMA)
    levels = np.linspace(0, 1, 256)
    # Machine-vision cameras record light linearly and clip it, so the curve leans towards more contrast.
    curve = levels ** math.exp(strength * rng.normal(0.15, 0.3))
    some = image[::4, ::4].astype(np.intp)
    exposure = ((levels[some].mean() + 1e-3) / (curve[some].mean() + 1e-3)) ** rng.uniform(0.5, 1)
    gain = exposure * np.exp(strength * (rng.normal(0, 0.2) + rng.normal(0, 0.06, 3)))
    values: np.ndarray = cv2.LUT(image, (255 * curve[:, None, None] * gain + 0.5).astype(np.float32))
    values += rng.standard_normal((*image.shape[:2], 1), np.float32) * np.float32(6.4 * strength * rng.random() ** 2)
    return values.clip(0, 255).astype(np.uint8)


def _random_noise(rng: np.random.Generator) -> Noise:
    if rng.random() < 0.45:
        return Noise()
    usual = Noise()
    pattern = rng.uniform(0, 1.3)
    dark = rng.uniform(0, 1.8)
    return Noise(
        dark_current=usual.dark_current * dark,
        dark_current_spread=usual.dark_current_spread * dark * rng.uniform(0.5, 1.5),
        gain_spread=usual.gain_spread * pattern,
        threshold_spread=usual.threshold_spread * pattern,
        electrons_per_spike=log_uniform(rng, 1, 50) if rng.random() < 0.2 else log_uniform(rng, 50, 50_000),
        hot_pixel_share=log_uniform(rng, 1e-5, 3e-3),
    )


def _random_flow(depth: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.45:
        return shift_flow(0, rng)
    pixels = rng.uniform(0, 14) if rng.random() < 0.85 else rng.uniform(14, 32)
    if rng.random() < 0.65 or np.isnan(depth).mean() > 0.3:
        return shift_flow(pixels, rng)
    travel, turn = rng.normal(0, [0.4, 0.1, 1]), rng.normal(0, 0.02, 3)
    flow = camera_flow(resize_nearest(depth, camera.size), camera, travel, turn)
    return flow * np.float32(pixels / (np.quantile(np.hypot(*flow[:, ::8, ::8]), 0.95) + 1e-6))


def random_spikes(
    image: np.ndarray, depth: np.ndarray, camera: Camera, frames: int, rng: np.random.Generator
) -> tuple[PackedFrames, np.ndarray]:
    """A window from a random sensor under random light and motion, and the grey picture at its middle."""
    picture = grey(image)
    if rng.random() < 0.2:
        picture = picture ** np.float32(rng.uniform(1, 2))
    light = log_uniform(rng, 0.02, 0.06) if rng.random() < 0.25 else log_uniform(rng, 0.06, 0.4)
    flow = _random_flow(depth, camera, rng)
    noise = _random_noise(rng)
    return simulate_window(picture, flow, light, frames, noise, int(rng.integers(2**62))), picture
