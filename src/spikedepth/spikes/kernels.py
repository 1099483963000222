"""Firing rates straight from packed bits.

A count is wrong by up to one spike, which in dim light is most of the signal. The charge of a pixel grows
steadily between its spikes, so interpolating the count between them gives the fraction as well.
"""

from collections.abc import Callable

import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.jit import compiled, subroutine
from spikedepth.spikes.packing import PackedFrames

SLICE_EDGES = (0, 4, 7, 9, 12, 16)
"""Where a window is cut, in sixteenths. The middle slice is short so that it stays sharp under motion."""
SLICES = len(SLICE_EDGES) - 1
LONGEST_WINDOW = 30_000
BLOCK = 256  # bytes of a frame handled together, so that their tallies stay in the first-level cache


def slice_edges(frames: int) -> np.ndarray:
    return np.array(SLICE_EDGES) * frames // SLICE_EDGES[-1]


@subroutine
def _tally_block(bits: np.ndarray, start: int, edges: np.ndarray, block: np.ndarray, tallies: np.ndarray) -> int:
    """Fill `tallies` (8, slices, 3, BLOCK) for the bytes from `start` on, and return how many those are."""
    frames = bits.shape[0]
    used = bits.shape[1] - start if bits.shape[1] - start < BLOCK else BLOCK
    for frame in range(frames):
        source = bits[frame, start:]
        for i in range(used):
            block[frame, i] = source[i]
    for bit in range(8):
        mask = np.uint8(1 << bit)
        for s in range(edges.size - 1):
            count = tallies[bit, s, 0]
            early = tallies[bit, s, 1]
            late = tallies[bit, s, 2]
            for i in range(BLOCK):
                count[i] = early[i] = late[i] = 0
            for frame in range(edges[s], edges[s + 1]):
                remaining = np.int16(frames - frame)
                elapsed = np.int16(frame + 1)
                for i in range(BLOCK):
                    fired = np.int16((block[frame, i] & mask) != 0)
                    from_end = np.int16(fired * remaining)
                    from_start = np.int16(fired * elapsed)
                    count[i] += fired
                    early[i] = from_end if from_end > early[i] else early[i]
                    late[i] = from_start if from_start > late[i] else late[i]
    return used


@subroutine
def _phases(tallies: np.ndarray, edges: np.ndarray, before: np.ndarray, after: np.ndarray, phase: np.ndarray) -> None:
    """The spike count, with its fraction, at each edge. `before` and `after` take the nearest spikes' times."""
    slices = tallies.shape[0]
    frames = np.float32(edges[slices])
    half = np.float32(0.5)
    one = np.float32(1)
    for i in range(BLOCK):
        phase[0, i] = 0
        before[0, i] = -half
        after[slices, i] = frames + half
    for s in range(slices):
        back = slices - 1 - s
        for i in range(BLOCK):
            phase[s + 1, i] = phase[s, i] + np.float32(tallies[s, 0, i])
        for i in range(BLOCK):
            before[s + 1, i] = max(before[s, i], np.float32(tallies[s, 2, i]) - half)
        for i in range(BLOCK):
            after[back, i] = min(after[back + 1, i], frames + half - np.float32(tallies[back, 1, i]))
    # Spikes outside the window are taken to keep the pixel's mean interval.
    for i in range(BLOCK):
        count = phase[slices, i]
        first = after[0, i]
        last = before[slices, i]
        interval = (last - first) / (count - one) if count > one else frames * (one + half - half * count)
        before[0, i] = min(first - interval, -half)
        after[slices, i] = max(last + interval, frames + half)
    for s in range(slices + 1):
        edge = np.float32(edges[s])
        for i in range(BLOCK):
            previous = before[s, i] if before[s, i] > 0 else before[0, i]
            following = after[s, i] if after[s, i] < frames else after[slices, i]
            phase[s, i] += (edge - previous) / (following - previous)


@compiled
def _fill_rates(
    bits: np.ndarray,
    edges: np.ndarray,
    block: np.ndarray,
    tallies: np.ndarray,
    times: np.ndarray,
    phase: np.ndarray,
    rates: np.ndarray,
) -> None:
    for start in range(0, bits.shape[1], BLOCK):
        used = _tally_block(bits, start, edges, block, tallies)
        for bit in range(8):
            _phases(tallies[bit], edges, times[0], times[1], phase[bit])
        for s in range(edges.size - 1):
            out = rates[s, start:]
            per_frame = np.float32(1 / (edges[s + 1] - edges[s]))
            for i in range(used):
                for bit in range(8):
                    out[i, bit] = (phase[bit, s + 1, i] - phase[bit, s, i]) * per_frame


@compiled
def _fill_tallies(bits: np.ndarray, edges: np.ndarray, block: np.ndarray, tallies: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, bits.shape[1], BLOCK):
        used = _tally_block(bits, start, edges, block, tallies)
        for s in range(edges.size - 1):
            for kind in range(3):
                part = out[s, kind, start:]
                for i in range(used):
                    for bit in range(8):
                        part[i, bit] = tallies[bit, s, kind, i]


def _tally_scratch(frames: int, slices: int) -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((frames, BLOCK), np.uint8), np.empty((8, slices, 3, BLOCK), np.int16)


def _slice_rates(bits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    slices = len(edges) - 1
    times = np.empty((2, slices + 1, BLOCK), np.float32)
    phase = np.empty((8, slices + 1, BLOCK), np.float32)
    rates = np.empty((slices, bits.shape[1], 8), np.float32)
    _fill_rates(bits, edges, *_tally_scratch(len(bits), slices), times, phase, rates)
    return rates


def _all_tallies(bits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    slices = len(edges) - 1
    result = np.empty((slices, 3, bits.shape[1], 8), np.int16)
    _fill_tallies(bits, edges, *_tally_scratch(len(bits), slices), result)
    return result


def per_pixel(kernel: Callable[..., np.ndarray], window: PackedFrames, *arguments: np.ndarray) -> np.ndarray:
    """(..., H, W) from a kernel that takes (T, bytes) and gives (..., bytes, 8)."""
    if len(window) > LONGEST_WINDOW:
        raise SpikeDepthError(f"A window can have at most {LONGEST_WINDOW} frames, not {len(window)}.")
    bits, rows = window.as_stored()
    result = kernel(bits, *arguments)
    return result.reshape(*result.shape[:-2], window.size[0], -1)[..., rows, : window.width]


def slice_rates(window: PackedFrames, edges: np.ndarray | None = None) -> np.ndarray:
    """(slices, H, W) float32 spikes per frame between `edges`, which run from 0 to the window's length."""
    return per_pixel(_slice_rates, window, slice_edges(len(window)) if edges is None else edges)


def tallies(window: PackedFrames, edges: np.ndarray) -> np.ndarray:
    """(slices, 3, H, W) int16: a slice's count, T minus its first spike's frame, and its last one's plus 1; or 0."""
    return per_pixel(_all_tallies, window, edges)
