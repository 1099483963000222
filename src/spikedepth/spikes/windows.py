"""Cutting a stream of chunks into windows."""

from collections.abc import Iterable, Iterator

import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.spikes.packing import PackedFrames, join, pack


def windows_of(
    chunks: Iterable[np.ndarray | PackedFrames], window: int, stride: int, start: int = 0, stop: int | None = None
) -> Iterator[tuple[int, PackedFrames]]:
    """Each whole window with its first frame's number, as soon as its last frame arrives.

    Chunks are (T, H, W) of any length, or single (H, W) frames. Frames after the last whole window are not used.
    """
    if start < 0 or (stop or 0) < 0:
        raise SpikeDepthError("A live stream has no known end to count back from: the frame range cannot be negative.")
    held: list[PackedFrames] = []
    seen, next_start = 0, start
    for chunk in chunks:
        held.append(pack(chunk[None] if isinstance(chunk, np.ndarray) and chunk.ndim == 2 else chunk))
        seen += len(held[-1])
        if seen <= next_start:
            held = [held[-1][:0]]
        while next_start + window <= (seen if stop is None else min(seen, stop)):
            frames = join([part for part in held if len(part) or part.size != held[-1].size])
            skip = len(frames) - (seen - next_start)
            yield next_start, frames[skip : skip + window]
            held, next_start = [frames[skip + stride :]], next_start + stride
        if stop is not None and next_start + window > stop:
            break
    if next_start == start:
        given = max(0, min(seen, stop or seen) - start)
        raise SpikeDepthError(f"The input is too short: {given} frames, where one window takes {window}.")
