"""The cache of converted graphs and compiled models. Any entry may be missing, damaged or read-only."""

import mmap
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthWarning
from spikedepth.ownership import CACHE_VARIABLE, cache_root

_MOST_BYTES = 10**9
_CHECKSUM_BYTES = 4


def _folder() -> Path:
    return cache_root() / "graphs"


def _path(name: str) -> Path:
    return _folder() / f"{name}.entry"


def has_any(prefix: str) -> bool:
    return any(_folder().glob(f"{prefix}*.entry"))


def _checksum(content: bytes | memoryview) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)


def load(name: str) -> np.ndarray | None:
    """An entry's bytes, mapped into memory, or None unless it is whole."""
    try:
        stored = np.memmap(_path(name), mode="c")
    except OSError, ValueError:  # absent or empty
        return None
    content = stored[:-_CHECKSUM_BYTES]
    if _checksum(content.data) != stored[-_CHECKSUM_BYTES:].tobytes():
        return None
    with suppress(OSError):
        _path(name).touch()
    return content


def release(content: np.ndarray) -> None:
    """Stop holding a loaded entry in memory. Whatever part is used again is read again."""
    mapping = content.base
    while isinstance(mapping, np.ndarray):
        mapping = mapping.base
    if isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def _remove_least_used() -> None:
    total = 0
    for entry in sorted(_folder().glob("*.entry"), key=lambda path: -path.stat().st_mtime):
        total += entry.stat().st_size
        if total > _MOST_BYTES:
            entry.unlink()


def store(name: str, content: bytes) -> bool:
    """Whether the entry could be written. If not, the user is warned."""
    try:
        with atomic_path(_path(name)) as partial, partial.open("wb") as file:
            file.write(content)
            file.write(_checksum(content))
    except OSError as error:
        message = f"Could not cache the model in {_folder()} ({error.strerror})."
        warnings.warn(f"{message} Set {CACHE_VARIABLE} for quicker starts.", SpikeDepthWarning, stacklevel=2)
        return False
    with suppress(OSError):  # another process may be doing the same
        _remove_least_used()
    return True
