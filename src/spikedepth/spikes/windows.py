"""From callers' arrays, whole or in chunks, to windows of packed frames."""

from collections.abc import Iterable, Iterator

import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.spikes.axes import TimeAxis, find_time_axis, time_first
from spikedepth.spikes.content import holds_picture
from spikedepth.spikes.layout import check_unpacking
from spikedepth.spikes.packing import PackedFrames, join, pack

Chunk = np.ndarray | PackedFrames


def as_window(spikes: Chunk, time_axis: TimeAxis | None = None) -> PackedFrames:
    """A caller's array, with time first or last, checked and packed. Frames that are already packed are ours."""
    if isinstance(spikes, PackedFrames):
        return spikes
    window = pack(time_first(spikes, time_axis))
    check_unpacking(window)
    return window


class ChunkPacker:
    """Packs a stream's chunks, of any length, or its single (H, W) frames. The first settles which axis is time."""

    def __init__(self, time_axis: TimeAxis | None = None) -> None:
        self._time_axis = time_axis
        self.has_packed = False
        """Whether any chunk was a caller's array, whose unpacking may have gone wrong."""

    def pack(self, chunk: Chunk) -> PackedFrames:
        if isinstance(chunk, PackedFrames):
            return chunk
        self.has_packed = True
        frames = np.asarray(chunk)
        if frames.ndim == 2:
            return pack(frames[None])
        if self._time_axis is None and frames.size:
            self._time_axis = find_time_axis(frames)
        return pack(time_first(frames, self._time_axis))


def windows_of(
    chunks: Iterable[Chunk],
    window: int,
    stride: int,
    start: int = 0,
    stop: int | None = None,
    packer: ChunkPacker | None = None,
) -> Iterator[tuple[int, PackedFrames]]:
    """Each whole window with its first frame's number, as soon as its last frame arrives.

    Frames after the last whole window are not used.
    """
    if start < 0 or (stop or 0) < 0:
        raise SpikeDepthError("A live stream has no known end to count back from: the frame range cannot be negative.")
    held: list[PackedFrames] = []
    seen = 0
    next_start = start
    checked = False
    packer = packer or ChunkPacker()
    for given in chunks:
        chunk = packer.pack(given)
        held.append(chunk)
        seen += len(chunk)
        if seen <= next_start:
            held = [chunk[:0]]
        while next_start + window <= (seen if stop is None else min(seen, stop)):
            frames = join([part for part in held if len(part) or part.size != held[-1].size])
            skip = len(frames) - (seen - next_start)
            spikes = frames[skip : skip + window]
            if not checked and packer.has_packed and holds_picture(spikes):
                check_unpacking(spikes, "The input")
                checked = True
            yield next_start, spikes
            held = [frames[skip + stride :]]
            next_start += stride
        if stop is not None and next_start + window > stop:
            break
    if next_start == start:
        available = max(0, min(seen, stop or seen) - start)
        raise SpikeDepthError(f"The input is too short: {available} frames, where one window takes {window}.")
