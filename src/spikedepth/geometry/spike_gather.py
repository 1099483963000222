"""Rearranging the pixels of packed spike frames, without unpacking them."""

import cv2
import numpy as np

from spikedepth.jit import compiled
from spikedepth.spikes.packing import PackedFrames


@compiled
def _gather(trains: np.ndarray, sources: np.ndarray, out: np.ndarray) -> None:
    """`trains` and `out` are (bytes of a frame, T / 8). `sources` is (h, w): the bit that each new pixel takes."""
    height, width = sources.shape
    row_bytes = (width + 7) // 8
    lowest_bits = np.uint64(0x0101010101010101)
    for y in range(height):
        for x in range(width):
            source = sources[y, x] >> 3
            source_bit = np.uint64(sources[y, x] & 7)
            target = y * row_bytes + (x >> 3)
            target_bit = np.uint64(x & 7)
            for word in range(trains.shape[1]):
                out[target, word] |= ((trains[source, word] >> source_bit) & lowest_bits) << target_bit


def gather_spikes(window: PackedFrames, sources: np.ndarray) -> PackedFrames:
    """The window whose pixels are those of `window` at `sources`: (h, w) int32 of row * padded width + column."""
    frames = len(window)
    bits = np.ascontiguousarray(window.bits).reshape(frames, -1)
    if frames % 8:
        bits = np.pad(bits, ((0, -frames % 8), (0, 0)))
    # With time last, a word holds eight frames of one byte, and a pixel's whole train moves in a few steps.
    height, width = sources.shape
    trains = np.zeros((height * -(-width // 8), len(bits)), np.uint8)
    _gather(cv2.transpose(bits).view(np.uint64), sources, trains.view(np.uint64))
    return PackedFrames(cv2.transpose(trains)[:frames].reshape(frames, height, -1), width)
