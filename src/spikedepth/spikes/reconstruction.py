"""The classic reconstructions of a picture from spikes, straight from packed bits.

Each gives the firing rate, in spikes per frame, at the middle frame of its window.
"""

import math
from collections.abc import Callable

import numpy as np
from numba import njit

from spikedepth.spikes.kernels import tallies
from spikedepth.spikes.packing import PackedFrames

_RELEASE = 0.15  # TFSTP's U and C
_DEPRESSION_FRAMES, _FACILITATION_FRAMES = 1.0, 10.0
_LONGEST_INTERVAL = 600  # exp(-interval) must stay above the smallest float64


def tfp(window: PackedFrames) -> np.ndarray:
    """Texture from playback: the mean over the window."""
    return tallies(window, np.array([0, len(window)]))[0, 0] / np.float32(len(window))


def tfi(window: PackedFrames) -> np.ndarray:
    """Texture from interval: one over the gap between the spikes around the middle, or over the window's span."""
    frames = len(window)
    (_, _, late), (_, early, _) = tallies(window, np.array([0, frames // 2 + 1, frames]))
    return 1 / np.where((late > 0) & (early > 0), frames + 1 - early - late, max(1, frames - 1)).astype(np.float32)


@njit(cache=True, nogil=True)
def _plasticity(bits: np.ndarray, lowest_bit: np.ndarray, decays: np.ndarray) -> np.ndarray:
    # 1 - R and u - U are kept, not R and u, which would round to 1 and U after a long interval.
    state, last = np.zeros((bits.shape[1] * 8, 2)), np.full(bits.shape[1] * 8, -1, np.int32)
    for frame in range(len(bits)):
        for index in range(bits.shape[1]):
            byte = np.int64(bits[frame, index])
            while byte:
                pixel = 8 * index + lowest_bit[byte]
                byte &= byte - 1
                if last[pixel] >= 0:
                    interval = min(frame - last[pixel], _LONGEST_INTERVAL)
                    spent, release = state[pixel, 0], _RELEASE + state[pixel, 1]
                    state[pixel, 0] = (release + spent * (1 - release)) * decays[interval, 0]
                    state[pixel, 1] = (state[pixel, 1] + _RELEASE * (1 - release)) * decays[interval, 1]
                last[pixel] = frame
    rates = np.zeros(len(last), np.float32)
    for pixel in range(len(last)):
        spent, extra = state[pixel, 0], state[pixel, 1]
        if spent > 0:
            release = _RELEASE + extra
            by_depression = -1 / (_DEPRESSION_FRAMES * math.log(spent / (release + spent * (1 - release))))
            by_facilitation = -1 / (_FACILITATION_FRAMES * math.log(extra / (extra + _RELEASE * (1 - release))))
            rates[pixel] = (by_depression + by_facilitation) / 2
    return rates


def tfstp(window: PackedFrames) -> np.ndarray:
    """Texture from short-term plasticity: the mean of its two estimates, from the spikes up to the middle."""
    lowest_bit = np.array([(byte & -byte).bit_length() - 1 for byte in range(256)])
    decays = np.exp(-np.arange(_LONGEST_INTERVAL + 1)[:, None] / [_DEPRESSION_FRAMES, _FACILITATION_FRAMES])
    rates = _plasticity(window[: len(window) // 2 + 1].flat(), lowest_bit, decays)
    return rates.reshape(window.size[0], -1)[:, : window.width]


METHODS: dict[str, tuple[Callable[[PackedFrames], np.ndarray], int]] = {
    "tfp": (tfp, 41),
    "tfi": (tfi, 41),
    "tfstp": (tfstp, 127),
}
"""Each method with its usual window."""
