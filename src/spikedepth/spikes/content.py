"""Whether an input holds a picture. In one, neighbours agree; in noise and in a blank frame they do not."""

import math

import numpy as np

from spikedepth.spikes.axes import time_axis_by_content
from spikedepth.spikes.packing import PackedFrames

NO_PICTURE = "The input holds no picture (it is blank, saturated or noise), so its depth is NaN."
FEWEST_PIXELS = 256
"""A smaller frame is too small to tell from noise."""
SIGNIFICANT = 5.0
"""Standard errors."""

_SATURATED_RATE = 0.95
_LEAST_FIRING_SHARE = 0.01
_DARK_RATE = 0.007  # a covered sensor fires about 0.005 times a frame
# Spikes a pixel times the root of the pixels, below which noise would hide that much contrast.
_EVIDENCE_FOR_10_PERCENT = 70
_EVIDENCE_FOR_2_PERCENT = 25 * _EVIDENCE_FOR_10_PERCENT
_SAMPLED_FRAMES = 31  # the most whose spikes, eight pixels together, a uint8 can count
_SAMPLED_BYTES = 2048  # of a frame


def agreement(values: np.ndarray) -> float:
    """The correlation of (H, W) values with their neighbours, in standard errors, along whichever axis has more."""
    centred = values.astype(np.float32)
    centred -= centred.mean()
    energy = float(np.einsum("ij,ij->", centred, centred))
    across = float(np.einsum("ij,ij->", centred[:, 1:], centred[:, :-1]))
    down = float(np.einsum("ij,ij->", centred[1:], centred[:-1]))
    return max(abs(across), abs(down)) / (energy or 1) * math.sqrt(values.size)


def neighbours_agree(values: np.ndarray) -> bool:
    """Whether (H, W) values have structure at any scale. Coarser ones bring a faint picture out of its noise."""
    while values.size >= FEWEST_PIXELS // 4:
        if agreement(values) > SIGNIFICANT:
            return True
        even = values[: values.shape[0] // 2 * 2, : values.shape[1] // 2 * 2].astype(np.float32)
        rows = even[::2] + even[1::2]
        values = rows[:, ::2] + rows[:, 1::2]
    return False


def _plainly_holds_picture(window: PackedFrames, frames: int) -> bool:
    """A look at some rows of the middle frames, a byte at a time, which is enough for nearly every real window."""
    whole_bytes = window.width // 8
    step = max(1, window.size[0] * whole_bytes // _SAMPLED_BYTES)
    sampled = np.bitwise_count(window.middle(frames).bits[:, ::step, :whole_bytes])
    if sampled[0].size < FEWEST_PIXELS:
        return False
    counts = sampled.sum(0, dtype=np.uint8 if frames <= _SAMPLED_FRAMES else np.uint32)
    if np.count_nonzero(counts) < counts.size / 2 or float(counts.mean()) > 0.9 * 8 * len(sampled):
        return False
    return agreement(counts) > SIGNIFICANT


def holds_picture(window: PackedFrames) -> bool:
    """False for a window that is blank but for stray pixels, saturated nearly all over, or noise."""
    if not len(window):
        return False
    if _plainly_holds_picture(window, _SAMPLED_FRAMES) or _plainly_holds_picture(window, len(window)):
        return True
    rate = window.mean_rate()
    if not 0 < rate <= _SATURATED_RATE:
        return False
    counts = window.counts()
    firing = np.count_nonzero(counts)
    if firing <= max(1, _LEAST_FIRING_SHARE * counts.size):
        return False
    if neighbours_agree(counts):
        return True
    if rate < _DARK_RATE or firing < counts.size / 10:  # dark current, or scattered hot pixels
        return False
    # A picture may be too faint to show above the noise. A lit sensor gets more benefit of that doubt than random bits.
    evidence = np.minimum(counts, 32).mean() * math.sqrt(counts.size)
    if counts.size < FEWEST_PIXELS or evidence < _EVIDENCE_FOR_10_PERCENT:
        return True
    return bool(evidence < _EVIDENCE_FOR_2_PERCENT and time_axis_by_content(window.unpack()))
