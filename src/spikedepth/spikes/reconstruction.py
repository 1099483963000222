"""The classic reconstructions of a picture from spikes, straight from packed bits.

Each gives the firing rate, in spikes per frame, at the middle frame of its window.
"""

import math
from collections.abc import Callable

import numpy as np

from spikedepth.jit import compiled
from spikedepth.spikes.kernels import BLOCK, per_pixel, tallies
from spikedepth.spikes.packing import PackedFrames

_RELEASE = 0.15  # TFSTP's U and C
_DEPRESSION_FRAMES = 1.0
_FACILITATION_FRAMES = 10.0
_DEPRESSION = math.exp(-1 / _DEPRESSION_FRAMES)
_FACILITATION = math.exp(-1 / _FACILITATION_FRAMES)
_LEAST_DECAY = math.exp(-600)  # clear of the smallest float64


@compiled
def _mean(bits: np.ndarray) -> np.ndarray:
    counts = np.empty((8, BLOCK), np.uint16)
    means = np.empty((bits.shape[1], 8), np.float32)
    for start in range(0, bits.shape[1], BLOCK):
        counts[:] = 0
        for frame in range(len(bits)):
            source = bits[frame, start : start + BLOCK]
            for i in range(len(source)):
                for bit in range(8):
                    counts[bit, i] += np.uint16((source[i] >> bit) & 1)
        out = means[start : start + BLOCK]
        for i in range(len(out)):
            for bit in range(8):
                out[i, bit] = np.float32(counts[bit, i]) / np.float32(len(bits))
    return means


def tfp(window: PackedFrames) -> np.ndarray:
    """Texture from playback: the mean over the window."""
    return per_pixel(_mean, window)


def tfi(window: PackedFrames) -> np.ndarray:
    """Texture from interval: one over the gap between the spikes around the middle, or over the window's span."""
    frames = len(window)
    (_, _, late), (_, early, _) = tallies(window, np.array([0, frames // 2 + 1, frames]))
    return 1 / np.where((late > 0) & (early > 0), frames + 1 - early - late, max(1, frames - 1)).astype(np.float32)


@compiled
def _plasticity(bits: np.ndarray) -> np.ndarray:
    # 1 - R and u - U are kept, not R and u, which would round to 1 and U after a long interval.
    state = np.empty((4, BLOCK))
    spent = state[0]
    extra = state[1]
    depression = state[2]
    facilitation = state[3]
    final = np.empty((2, bits.shape[1], 8))
    for start in range(0, bits.shape[1], BLOCK):
        for bit in range(8):
            state[:] = 0  # the last two hold the decay since the previous spike, so a first spike changes nothing
            for frame in range(len(bits)):
                source = bits[frame, start : start + BLOCK]
                for i in range(len(source)):
                    fired = (source[i] >> bit) & 1
                    release = _RELEASE + extra[i]
                    spent[i] = (release + spent[i] * (1 - release)) * depression[i] if fired else spent[i]
                    extra[i] = (extra[i] + _RELEASE * (1 - release)) * facilitation[i] if fired else extra[i]
                    decaying = depression[i] > _LEAST_DECAY
                    depression[i] = (1 if fired else depression[i]) * (_DEPRESSION if fired | decaying else 1)
                    facilitation[i] = (1 if fired else facilitation[i]) * (_FACILITATION if fired | decaying else 1)
            for i in range(min(BLOCK, bits.shape[1] - start)):
                release = _RELEASE + extra[i]
                final[0, start + i, bit] = spent[i] / (release + spent[i] * (1 - release))
                final[1, start + i, bit] = extra[i] / (extra[i] + _RELEASE * (1 - release))
    return final


def tfstp(window: PackedFrames) -> np.ndarray:
    """Texture from short-term plasticity: the mean of its two estimates, from the spikes up to the middle."""
    with np.errstate(divide="ignore"):  # a pixel with under two spikes gives log(0), and so a rate of 0
        depression, facilitation = np.log(per_pixel(_plasticity, window[: len(window) // 2 + 1])).astype(np.float32)
    return -0.5 / (_DEPRESSION_FRAMES * depression) - 0.5 / (_FACILITATION_FRAMES * facilitation)


METHODS: dict[str, tuple[Callable[[PackedFrames], np.ndarray], int]] = {
    "tfp": (tfp, 41),
    "tfi": (tfi, 41),
    "tfstp": (tfstp, 127),
}
"""Each method with its usual window."""
