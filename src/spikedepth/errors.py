"""What users are told when something is wrong."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Unicode's noncharacters, which are set aside for a program's own use, enclose the two wordings of an option.
_OPTION = re.compile("\ufdd0(.*?)\ufdd1(.*?)\ufdd2", re.DOTALL)


def option(python: str, flag: str) -> str:
    """Part of an error's or warning's message that reads `python` in Python and `flag` on the command line."""
    return f"\ufdd0{python}\ufdd1{flag}\ufdd2"


class _Message(Exception):
    def __init__(self, wording: str) -> None:
        super().__init__(_OPTION.sub(r"\1", wording))
        self.wording = wording
        """Both forms of the text, for quoting inside another message."""


class SpikeDepthError(_Message, ValueError):
    """A fault in the input or set-up. The message names the cause and, where there is one, the fix."""


class SpikeDepthWarning(_Message, UserWarning):
    """The work went on, but the user should know how."""


def for_command_line(problem: Exception | str) -> str:
    """The text of an error or warning, with options named by their flags."""
    return _OPTION.sub(r"\2", problem.wording if isinstance(problem, _Message) else str(problem))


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
