"""Firing rates straight from packed bits.

A count is wrong by up to one spike, which in dim light is most of the signal. The charge of a pixel grows
steadily between its spikes, so interpolating the count between them gives the fraction as well.
"""

from collections.abc import Callable

import numpy as np
from numba import njit

from spikedepth.errors import SpikeDepthError
from spikedepth.spikes.packing import PackedFrames

SLICE_EDGES = (0, 4, 7, 9, 12, 16)
"""Where a window is cut, in sixteenths. The middle slice is short so that it stays sharp under motion."""
SLICES = len(SLICE_EDGES) - 1
LONGEST_WINDOW = 30_000
BLOCK = 256  # bytes of a frame handled together, so that their tallies stay in the first-level cache

compiled = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def slice_edges(frames: int) -> np.ndarray:
    return np.array(SLICE_EDGES) * frames // SLICE_EDGES[-1]


@compiled
def _tally(block: np.ndarray, bit: int, start: int, stop: int, tallies: np.ndarray) -> None:
    """One slice of `tallies`, for one bit of each byte."""
    count, early, late = tallies[0], tallies[1], tallies[2]
    tallies[:] = 0
    mask = np.uint8(1 << bit)
    for frame in range(start, stop):
        remaining, elapsed = np.int16(len(block) - frame), np.int16(frame + 1)
        for index in range(block.shape[1]):
            fired = np.int16((block[frame, index] & mask) != 0)
            count[index] += fired
            early[index] = max(early[index], np.int16(fired * remaining))
            late[index] = max(late[index], np.int16(fired * elapsed))


@compiled
def _phases(tallies: np.ndarray, edges: np.ndarray, before: np.ndarray, after: np.ndarray, phase: np.ndarray) -> None:
    """The spike count, with its fraction, at each edge. `before` and `after` are room for the nearest spikes' times."""
    slices, frames, half, one = len(tallies), np.float32(edges[-1]), np.float32(0.5), np.float32(1)
    pixels = range(phase.shape[1])
    phase[0], before[0], after[slices] = 0, -half, frames + half
    for s in range(slices):
        back = slices - 1 - s
        for i in pixels:
            phase[s + 1, i] = phase[s, i] + np.float32(tallies[s, 0, i])
        for i in pixels:
            before[s + 1, i] = max(before[s, i], np.float32(tallies[s, 2, i]) - half)
        for i in pixels:
            after[back, i] = min(after[back + 1, i], frames + half - np.float32(tallies[back, 1, i]))
    # Spikes outside the window are taken to keep the pixel's mean interval.
    for i in pixels:
        count, first, last = phase[slices, i], after[0, i], before[slices, i]
        interval = (last - first) / (count - one) if count > one else frames * (one + half - half * count)
        before[0, i], after[slices, i] = min(first - interval, -half), max(last + interval, frames + half)
    for s in range(slices + 1):
        edge = np.float32(edges[s])
        for i in pixels:
            previous = before[s, i] if before[s, i] > 0 else before[0, i]
            following = after[s, i] if after[s, i] < frames else after[slices, i]
            phase[s, i] += (edge - previous) / (following - previous)


@compiled
def _tally_block(bits: np.ndarray, start: int, edges: np.ndarray, block: np.ndarray, tallies: np.ndarray) -> int:
    """Fill `tallies` (8, slices, 3, block) for the bytes from `start` on, and return how many those are."""
    used = min(BLOCK, bits.shape[1] - start)
    for frame in range(len(bits)):
        source = bits[frame, start : start + used]
        for index in range(used):
            block[frame, index] = source[index]
    for bit in range(8):
        for s in range(len(edges) - 1):
            _tally(block, bit, edges[s], edges[s + 1], tallies[bit, s])
    return used


@compiled
def _slice_rates(bits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    slices = len(edges) - 1
    rates = np.empty((slices, bits.shape[1], 8), np.float32)
    block, tallies = np.zeros((len(bits), BLOCK), np.uint8), np.empty((8, slices, 3, BLOCK), np.int16)
    room, phase = np.empty((2, slices + 1, BLOCK), np.float32), np.empty((8, slices + 1, BLOCK), np.float32)
    for start in range(0, bits.shape[1], BLOCK):
        used = _tally_block(bits, start, edges, block, tallies)
        for bit in range(8):
            _phases(tallies[bit], edges, room[0], room[1], phase[bit])
        for s in range(slices):
            out, per_frame = rates[s, start : start + used], np.float32(1 / (edges[s + 1] - edges[s]))
            for index in range(used):
                for bit in range(8):
                    out[index, bit] = (phase[bit, s + 1, index] - phase[bit, s, index]) * per_frame
    return rates


@compiled
def _all_tallies(bits: np.ndarray, edges: np.ndarray) -> np.ndarray:
    slices = len(edges) - 1
    result = np.empty((slices, 3, bits.shape[1], 8), np.int16)
    block, tallies = np.zeros((len(bits), BLOCK), np.uint8), np.empty((8, slices, 3, BLOCK), np.int16)
    for start in range(0, bits.shape[1], BLOCK):
        used = _tally_block(bits, start, edges, block, tallies)
        for s in range(slices):
            for kind in range(3):
                out = result[s, kind, start : start + used]
                for index in range(used):
                    for bit in range(8):
                        out[index, bit] = tallies[bit, s, kind, index]
    return result


def per_pixel(kernel: Callable[..., np.ndarray], window: PackedFrames, *arguments: np.ndarray) -> np.ndarray:
    """(..., H, W) from a kernel that takes (T, bytes) and gives (..., bytes, 8)."""
    if len(window) > LONGEST_WINDOW:
        raise SpikeDepthError(f"A window can have at most {LONGEST_WINDOW} frames, not {len(window)}.")
    # A .dat's frames are an upside-down view, and turning the result costs less than copying them.
    rows = slice(None, None, -1 if window.bits.strides[1] < 0 else 1)
    # Always one type of array, so that a kernel is compiled only once.
    bits = np.require(window.bits[:, rows], requirements=["C", "W"]).reshape(len(window), -1)
    result = kernel(bits, *arguments)
    return result.reshape(*result.shape[:-2], window.size[0], -1)[..., rows, : window.width]


def slice_rates(window: PackedFrames, edges: np.ndarray | None = None) -> np.ndarray:
    """(slices, H, W) float32 spikes per frame between `edges`, which run from 0 to the window's length."""
    return per_pixel(_slice_rates, window, slice_edges(len(window)) if edges is None else edges)


def tallies(window: PackedFrames, edges: np.ndarray) -> np.ndarray:
    """(slices, 3, H, W) int16: a slice's count, T minus its first spike's frame, and its last one's plus 1; or 0."""
    return per_pixel(_all_tallies, window, edges)
