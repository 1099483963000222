"""A recording on disk, read lazily."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, require_file
from spikedepth.sidecars import read_sidecar
from spikedepth.spikes.arrays import ArraySource
from spikedepth.spikes.axes import TimeAxis, check_time_axis
from spikedepth.spikes.dat import find_layout, warn_of_partial_frame
from spikedepth.spikes.layout import BitOrder, Layout, LayoutOptions
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, PackedFrames

RECORDING_SUFFIXES = {".dat", ".npy", ".npz", ".h5", ".hdf5"}


class _DatSource:
    def __init__(self, path: Path, layout: Layout) -> None:
        self._path = path.absolute()
        self._layout = layout
        self.size = layout.size
        self.frames, spare = divmod(path.stat().st_size, layout.frame_bytes)
        if self.frames == 0:
            raise SpikeDepthError(f"{path} is too short: {spare} bytes, where one frame takes {layout.frame_bytes}.")
        warn_of_partial_frame(path, spare)
        self.description = f".dat, rows stored {layout.stored_width} wide, {'bottom' if layout.flip else 'top'} first"

    def read(self, start: int, stop: int) -> PackedFrames:
        # Reading, unlike mapping the file, leaves no pages behind in this process.
        frame_bytes = self._layout.frame_bytes
        raw = np.fromfile(self._path, np.uint8, (stop - start) * frame_bytes, offset=start * frame_bytes)
        if len(raw) < (stop - start) * frame_bytes:
            raise SpikeDepthError(f"{self._path} became shorter while it was being read.")
        return self._layout.decode(raw)


def checked_rate(rate_hz: float | None) -> float:
    if rate_hz is not None and not 0 < rate_hz < math.inf:
        raise SpikeDepthError(f"The frame rate must be above 0 Hz, not {rate_hz:g}.")
    return float(rate_hz or DEFAULT_RATE_HZ)


class Recording:
    """Spike frames. `recording[a:b]` is (T, H, W) uint8 of 0 and 1, upright; `size` is (H, W)."""

    def __init__(self, path: Path, source: _DatSource | ArraySource, rate_hz: float | None) -> None:
        self.path = path
        self._source = source
        self.size: Size = source.size
        self.description = source.description
        self.rate_hz = checked_rate(rate_hz)
        self.rate_assumed = rate_hz is None

    def __len__(self) -> int:
        return self._source.frames

    def __repr__(self) -> str:
        return f"Recording({str(self.path)!r}, {len(self)} frames of {self.size[0]}x{self.size[1]})"

    def __getitem__(self, index: int | slice) -> np.ndarray:
        chosen = range(len(self))[index]
        if isinstance(chosen, int):
            return self.packed(chosen, chosen + 1).unpack()[0]
        if chosen.step == 1:
            return self.packed(chosen.start, chosen.stop).unpack()
        return np.array([self[frame] for frame in chosen], np.uint8).reshape(-1, *self.size)

    def packed(self, start: int, stop: int) -> PackedFrames:
        """Frames from `start` up to `stop`, or to the end, at one bit per pixel."""
        stop = min(stop, len(self))
        if stop <= start:
            return PackedFrames(np.zeros((0, self.size[0], -(-self.size[1] // 8)), np.uint8), self.size[1])
        return self._source.read(start, stop)

    def window_starts(self, window: int, stride: int, start: int = 0, stop: int | None = None) -> range:
        """The first frame of each whole window. Frames after the last whole window are not used."""
        frames = range(len(self))[start:stop]
        if len(frames) < window:
            part = "" if len(frames) == len(self) else " in the range asked for"
            raise SpikeDepthError(
                f"{self.path} is too short: {len(frames)} frames{part}, where one window takes {window}."
            )
        return range(frames.start, frames.stop - window + 1, stride)

    def middle(self, window: int) -> PackedFrames:
        """The central `window` frames, or all of them if there are fewer."""
        start = max(0, (len(self) - window) // 2)
        return self.packed(start, start + window)

    def chunks(self, frames: int) -> Iterator[PackedFrames]:
        return (self.packed(start, start + frames) for start in range(0, len(self), frames))


def open_recording(
    path: Path | str,
    *,
    size: Size | None = None,
    stored_width: int | None = None,
    flip: bool | None = None,
    bit_order: BitOrder | None = None,
    key: str | None = None,
    time_axis: TimeAxis | None = None,
    rate_hz: float | None = None,
    expected_size: Size | None = None,
) -> Recording:
    """Open a .dat, .npy, .npz or .h5 recording and read only enough of it to check its layout.

    For .dat: `size` (H, W), `stored_width` for padded rows, `flip=False` if the top row comes first, and
    `bit_order`, "little", "big" or "unpacked". A layout that the content contradicts is refused.
    For arrays: `key`, and `time_axis`, "first" or "last", which `size` or a likely `expected_size` also settles.
    """
    path = Path(path)
    require_file(path)
    if path.suffix.lower() not in RECORDING_SUFFIXES:
        raise SpikeDepthError(f"{path} is not a recording: those end in {', '.join(sorted(RECORDING_SUFFIXES))}.")
    check_time_axis(time_axis)
    facts = read_sidecar(path)
    size = size and (size[0], size[1])
    rate_hz = facts.get("rate_hz") if rate_hz is None else rate_hz
    if path.suffix.lower() == ".dat":
        layout = find_layout(path, facts, LayoutOptions(size, stored_width, flip, bit_order))
        return Recording(path, _DatSource(path, layout), rate_hz)
    return Recording(path, ArraySource(path, key, time_axis, size or expected_size), rate_hz)
