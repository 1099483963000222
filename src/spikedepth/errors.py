"""What users are told when something is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class SpikeDepthError(ValueError):
    """A fault in the input or set-up. The message names the cause and, where there is one, the fix."""


class SpikeDepthWarning(UserWarning):
    """The work went on, but the user should know how."""


def require_file(path: Path) -> None:
    """Refuse a path that is missing, a folder or empty."""
    if not path.exists():
        raise SpikeDepthError(f"{path} does not exist.")
    if path.is_dir():
        raise SpikeDepthError(f"{path} is a folder, not a file.")
    if path.stat().st_size == 0:
        raise SpikeDepthError(f"{path} is empty (0 bytes).")


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a parser raises on a damaged file as that file's fault."""
    require_file(path)
    try:
        yield
    except SpikeDepthError:
        raise
    except Exception as error:
        raise SpikeDepthError(f"{path} is damaged, truncated or not {kind}: {error}") from error
