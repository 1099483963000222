"""Spike frames at one bit per pixel."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError

WINDOW = 128
DEFAULT_RATE_HZ = 20_000.0
MAX_SIDE = 8192


@dataclass(frozen=True)
class PackedFrames:
    """Upright frames as `bits` (T, H, ceil(W / 8)) uint8, least significant bit first, padded with zeros."""

    bits: np.ndarray
    width: int

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, frames: slice) -> PackedFrames:
        return PackedFrames(self.bits[frames], self.width)

    @property
    def size(self) -> Size:
        return self.bits.shape[1], self.width

    def middle(self, frames: int) -> PackedFrames:
        """The central `frames` frames, or all of them if there are fewer."""
        start = max(0, len(self) - frames) // 2
        return self[start : start + frames]

    def unpack(self) -> np.ndarray:
        """(T, H, W) uint8 of 0 and 1."""
        return np.unpackbits(self.bits, axis=2, count=self.width, bitorder="little")

    def as_stored(self) -> tuple[np.ndarray, slice]:
        """(T, bytes) contiguous bits for a kernel, and the slice that puts the rows of its result upright."""
        # A .dat's frames are an upside-down view, and turning the result costs less than copying them.
        rows = slice(None, None, -1 if self.bits.strides[1] < 0 else 1)
        # Always one type of array, so that a kernel is compiled only once.
        return np.require(self.bits[:, rows], requirements=["C", "W"]).reshape(len(self), -1), rows

    def counts(self) -> np.ndarray:
        """(H, W) int32: each pixel's spikes."""
        counts = np.zeros((*self.bits.shape[1:], 8), np.int32)
        for start in range(0, len(self), 255):
            bits = np.ascontiguousarray(self.bits[start : start + 255])
            for bit in range(8):
                counts[..., bit] += ((bits & (1 << bit)) != 0).view(np.uint8).sum(0, dtype=np.uint8)
        return counts.reshape(len(counts), -1)[:, : self.width]

    def mean_rate(self) -> float:
        """Spikes per pixel per frame."""
        flat = np.ascontiguousarray(self.bits).reshape(-1)
        whole = flat.size // 8 * 8
        spikes = np.bitwise_count(flat[:whole].view(np.uint64)).sum() + np.bitwise_count(flat[whole:]).sum()
        return int(spikes) / (len(self) * self.size[0] * self.width)


def pack(frames: np.ndarray | PackedFrames) -> PackedFrames:
    """Pack (T, H, W) spikes of any numeric type, given as 0/1 or 0/255."""
    if isinstance(frames, PackedFrames):
        return frames
    frames = np.asarray(frames)
    if frames.ndim != 3 or frames.dtype.kind not in "buif" or 0 in frames.shape[1:]:
        raise SpikeDepthError(f"Spikes must be a (T, H, W) array of 0/1, not {frames.dtype} {frames.shape}.")
    if frames.dtype.kind != "b" and not (frames.dtype.kind == "u" and frames.max(initial=0) <= 1):
        fired = frames != 0
        top = frames.max(initial=0)
        if top not in (0, 1, 255) or np.count_nonzero(fired) != np.count_nonzero(frames == (top or 1)):
            raise SpikeDepthError(
                f"Spikes must be 0/1 or 0/255, but these hold other values, from {frames.min():g} to {top:g}."
            )
        frames = fired
    return PackedFrames(np.packbits(np.ascontiguousarray(frames), axis=2, bitorder="little"), frames.shape[2])


def require_sides(subject: object, size: tuple[int, ...]) -> None:
    if max(size) > MAX_SIDE:
        raise SpikeDepthError(f"{subject} has frames of {size}, but a frame's sides can be at most {MAX_SIDE}.")


def require_one_size(sizes: set[Size]) -> None:
    if len(sizes) > 1:
        raise SpikeDepthError(f"The frame size changes within the stream: {sorted(sizes)}.")


def join(chunks: Sequence[PackedFrames]) -> PackedFrames:
    """The chunks, one after another in time."""
    require_one_size({chunk.size for chunk in chunks})
    return chunks[0] if len(chunks) == 1 else PackedFrames(np.concatenate([c.bits for c in chunks]), chunks[0].width)
