"""Spikes saved as arrays: .npy, .npz and HDF5, with time first or last."""

import math
import tempfile
import weakref
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import IO

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, option, reading
from spikedepth.spikes.axes import PROBE_SIDE, TimeAxis, time_axis_by_content, time_axis_by_shape
from spikedepth.spikes.layout import check_unpacking
from spikedepth.spikes.packing import PackedFrames, pack, require_sides

MAX_ELEMENTS = 1 << 42
MAX_SLAB_BYTES = 1 << 28
_CHUNK_BYTES = 1 << 24
_PROBE_BYTES = 1 << 25
_CHECKED_FRAMES = 64


@dataclass(frozen=True)
class _Stored:
    """An array on disk, which is cheap to read only along its first axis and perhaps only in order."""

    shape: tuple[int, ...]
    itemsize: int
    opened: Callable[[], AbstractContextManager[Callable[[int, int], np.ndarray]]]
    seekable: bool
    reversed_axes: bool = False  # Fortran order: the user's axes are these, backwards

    @property
    def user_shape(self) -> tuple[int, ...]:
        return self.shape[::-1] if self.reversed_axes else self.shape

    def slabs(self, least: int = 1) -> Iterator[tuple[int, np.ndarray]]:
        step = least * max(1, _CHUNK_BYTES // (least * self.itemsize * math.prod(self.shape[1:])))
        with self.opened() as read:
            for start in range(0, self.shape[0], step):
                yield start, read(start, min(start + step, self.shape[0]))


def _npy(path: Path, opened: Callable[[], AbstractContextManager[IO[bytes]]], length: int, seekable: bool) -> _Stored:
    with opened() as file:
        version = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
    shape = shape[::-1] if fortran else shape
    if not dtype.hasobject and length < offset + math.prod(shape) * dtype.itemsize:
        raise SpikeDepthError(f"{path} is truncated: its header declares {shape} {dtype}, but it has {length} bytes.")
    row_bytes = math.prod(shape[1:]) * dtype.itemsize

    @contextmanager
    def reader() -> Iterator[Callable[[int, int], np.ndarray]]:
        with opened() as file:

            def read(start: int, stop: int) -> np.ndarray:
                file.seek(offset + start * row_bytes)
                return np.frombuffer(file.read((stop - start) * row_bytes), dtype).reshape(-1, *shape[1:])

            yield read

    return _Stored(
        () if dtype.hasobject else shape, 0 if dtype.hasobject else dtype.itemsize, reader, seekable, fortran
    )


@contextmanager
def _zip_member(path: Path, name: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        yield member


@contextmanager
def _hdf5_reader(path: Path, name: str) -> Iterator[Callable[[int, int], np.ndarray]]:
    import h5py

    with h5py.File(path) as file:
        dataset = file[name]
        yield lambda start, stop: dataset[start:stop]


def _contents(path: Path) -> dict[str, _Stored]:
    if path.suffix.lower() == ".npy":
        return {"": _npy(path, lambda: path.open("rb"), path.stat().st_size, True)}
    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        return {
            m.filename[:-4]: _npy(path, partial(_zip_member, path, m.filename), m.file_size, False) for m in members
        }
    import h5py

    found: dict[str, _Stored] = {}

    def note(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found[name] = _Stored(
                item.shape, item.dtype.itemsize, partial(_hdf5_reader, path, name), not item.compression
            )

    with h5py.File(path) as file:
        file.visititems(note)
    return found


def _choose(path: Path, key: str | None) -> _Stored:
    contents = _contents(path)
    names = [name for name, stored in contents.items() if len(stored.shape) == 3 and key in (None, name)]
    if len(names) > 1:
        raise SpikeDepthError(
            f"{path} holds several 3-D arrays ({', '.join(names)}). Choose one with {option('key', '--key')}."
        )
    if not names:
        listing = ", ".join(
            f"{name} {stored.shape if stored.itemsize else 'a pickle'}".strip() for name, stored in contents.items()
        )
        raise SpikeDepthError(
            f"{path} holds no 3-D array of spikes{f' called {key}' if key else ''}, only: {listing or 'nothing'}."
        )
    if 0 in contents[names[0]].shape:
        raise SpikeDepthError(f"{path} is empty: its array has shape {contents[names[0]].shape}.")
    return contents[names[0]]


def _find_time_axis(path: Path, stored: _Stored) -> TimeAxis:
    affordable = _PROBE_BYTES // (stored.itemsize * math.prod(stored.shape[1:]))
    with stored.opened() as read:
        slab = read(0, min(stored.shape[0], PROBE_SIDE, max(8, affordable)))
    found = time_axis_by_content(slab.T if stored.reversed_axes else slab) or time_axis_by_shape(stored.user_shape)
    if found is None:
        fix = option('time_axis="first" or "last"', "--time-axis first or --time-axis last")
        raise SpikeDepthError(
            f"{path} has shape {stored.user_shape}, and neither that nor its content shows which axis is time. "
            f"Give {fix}."
        )
    return found


class ArraySource:
    """Reads frames from an array file: in place where that is cheap, else from a packed temporary copy."""

    def __init__(self, path: Path, key: str | None, time_axis: TimeAxis | None, expected_size: Size | None) -> None:
        self._path = path
        self._arguments = path.absolute(), key
        with reading(path, f"a {path.suffix.lower()} array file"):
            self._stored = stored = _choose(path, key)
            shape = stored.user_shape
            if time_axis is None and (shape[1:] == expected_size) != (shape[:2] == expected_size):
                time_axis = "first" if shape[1:] == expected_size else "last"
            if math.prod(shape) > MAX_ELEMENTS or math.prod(stored.shape[1:]) * stored.itemsize > MAX_SLAB_BYTES:
                raise SpikeDepthError(
                    f"{path} declares the shape {shape}. An array can have at most {MAX_ELEMENTS:,} elements, and "
                    f"{MAX_SLAB_BYTES >> 20} MB for each step of its first axis. Save it as .dat, which has no limit."
                )
            require_sides(path, min(shape[1:], shape[:2], key=max))
            self._time_axis = time_axis or _find_time_axis(path, stored)
        self._time_stored_first = (self._time_axis == "first") != stored.reversed_axes
        self.frames, height, width = shape if self._time_axis == "first" else (shape[2], *shape[:2])
        self.size = height, width
        require_sides(path, self.size)
        self.description = f"{path.suffix.lower()} array {shape}"
        self._checked = False

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """Another process opens the file for itself."""
        return ArraySource, (*self._arguments, self._time_axis, None)

    def _as_frames(self, slab: np.ndarray) -> np.ndarray:
        frames = slab if self._time_stored_first else slab.transpose(2, 0, 1)
        return frames.transpose(0, 2, 1) if self._stored.reversed_axes else frames

    @cached_property
    def _copy(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115  (it lives as long as this source)
        weakref.finalize(self, file.close)
        row_bytes = -(-self.size[1] // 8)
        across_columns = self._stored.reversed_axes and not self._time_stored_first
        for start, slab in self._stored.slabs(8 if across_columns else 1):
            bits = pack(self._as_frames(slab)).bits
            if self._time_stored_first:
                file.write(bits.tobytes())
                continue
            # A slab holds a few rows, or columns, of every frame. Each piece is mapped apart to keep memory flat.
            step = max(1, _CHUNK_BYTES // (self.size[0] * row_bytes))
            for first in range(0, self.frames, step):
                piece = bits[first : first + step]
                file.truncate(self.frames * self.size[0] * row_bytes)
                frames = np.memmap(
                    file, np.uint8, "r+", first * self.size[0] * row_bytes, (len(piece), self.size[0], row_bytes)
                )
                row, column = (0, start // 8) if across_columns else (start, 0)
                frames[:, row : row + piece.shape[1], column : column + piece.shape[2]] = piece
        return file

    def read(self, start: int, stop: int) -> PackedFrames:
        if not self._checked:  # left until now, as it may take the packed copy
            middle = max(0, self.frames - _CHECKED_FRAMES) // 2
            check_unpacking(self._read(middle, min(self.frames, middle + _CHECKED_FRAMES)), self._path)
            self._checked = True
        return self._read(start, stop)

    def _read(self, start: int, stop: int) -> PackedFrames:
        with reading(self._path, "an array of spikes"):
            if self._stored.seekable and self._time_stored_first:
                with self._stored.opened() as read:
                    return pack(self._as_frames(read(start, stop)))
            shape = (stop - start, self.size[0], -(-self.size[1] // 8))
            self._copy.flush()
            frames = np.memmap(self._copy, np.uint8, "r", start * shape[1] * shape[2], shape)
            return PackedFrames(np.array(frames), self.size[1])
