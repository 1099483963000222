"""An integrate-and-fire spike sensor."""

import math
from dataclasses import dataclass

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError
from spikedepth.jit import compiled
from spikedepth.spikes.packing import PackedFrames, pack

DAYLIGHT = 0.2
"""Mean spikes per pixel per frame in a well-lit scene."""
_NORMALS = np.random.default_rng(0).standard_normal(1 << 16, np.float32)


@dataclass(frozen=True)
class Noise:
    """Noise in units of the threshold. The defaults are SCSim's (arXiv 2405.16790); hot pixels are our own."""

    dark_current: float = 0.0047
    dark_current_spread: float = 0.0018
    gain_spread: float = 0.058
    threshold_spread: float = math.hypot(0.045, 0.0029)  # voltage offset and capacitance
    threshold_jitter: float = 0.0058
    electrons_per_spike: float = 50_000
    dead_time: float = 0.002  # share of the frame after a spike
    hot_pixel_share: float = 2e-4


NOISELESS = Noise(0, 0, 0, 0, 0, math.inf, 0, 0)


@compiled
def _integrate(
    light: np.ndarray, pixels: np.ndarray, normals: np.ndarray, offsets: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    frames, (keys, height, width) = len(offsets), light.shape
    shot, jitter, dead_time = noise[0], noise[1], noise[2]
    spikes = np.empty((frames, height, width), np.bool_)
    for y in range(height):
        charge, gain, dark, threshold = pixels[0, y], pixels[1, y], pixels[2, y], pixels[3, y]
        for frame in range(frames):
            position = (frame + 0.5) / frames * (keys - 1)
            earlier, later = light[int(position), y], light[min(int(position) + 1, keys - 1), y]
            blend, fired = np.float32(position % 1), spikes[frame, y]
            photons, wobble = normals[offsets[frame, y, 0] :], normals[offsets[frame, y, 1] :]
            for x in range(width):
                signal = (earlier[x] + blend * (later[x] - earlier[x])) * gain[x]
                current = signal + np.sqrt(signal * shot) * photons[x] + dark[x]
                level, total = threshold[x] + jitter * wobble[x], charge[x] + current
                fired[x] = total >= level
                # A pixel fires at most once a frame, so charge beyond one more threshold is lost.
                charge[x] = min(total - level - dead_time * current, level) if total >= level else total
    return spikes


class SpikeSensor:
    """One sensor: its fixed pattern is drawn once from `seed`, and its charge carries over between calls."""

    def __init__(self, size: Size, noise: Noise | None = None, seed: int = 0) -> None:
        noise = noise or Noise()
        self._rng = rng = np.random.default_rng(seed)
        gain, dark, threshold = rng.standard_normal((3, *size), np.float32)
        gain, threshold = (1 + noise.gain_spread * gain).clip(min=0), 1 + noise.threshold_spread * threshold
        dark = (noise.dark_current + noise.dark_current_spread * dark).clip(min=0)
        hot = rng.integers(dark.size, size=rng.binomial(dark.size, noise.hot_pixel_share))
        dark.flat[hot] = 0.05 * 10 ** rng.random(len(hot))
        self._pixels = np.array([rng.random(size, np.float32) * threshold, gain, dark, threshold], np.float32)
        self._noise = np.array([1 / noise.electrons_per_spike, noise.threshold_jitter, noise.dead_time], np.float32)

    def expose(self, light: np.ndarray, frames: int) -> PackedFrames:
        """Spikes for `light`, (K, H, W) in spikes per frame, whose K pictures are spread evenly over the frames."""
        height, width = self._pixels.shape[1:]
        if light.shape[1:] != (height, width):
            raise SpikeDepthError(f"The sensor is {height}x{width} but the light is {light.shape[1:]}.")
        # Each row of each frame reads its noise from a random place in one table, which is far cheaper than drawing it.
        offsets = self._rng.integers(len(_NORMALS) - width, size=(frames, height, 2))
        return pack(_integrate(np.ascontiguousarray(light, np.float32), self._pixels, _NORMALS, offsets, self._noise))


def light_gain(picture: np.ndarray, light: float) -> np.float32:
    """The factor that brings a grey picture to a mean of `light` spikes per frame."""
    if not 0 < light <= 1:
        raise SpikeDepthError(f"The light level is in spikes per frame, above 0 and at most 1, not {light:g}.")
    return np.float32(light / max(float(picture.mean()), 1e-6))
