"""Columns of numbers in a text file, as people and spreadsheets save them."""

import re
from array import array
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from spikedepth.errors import SpikeDepthError, reading

_SEPARATORS = str.maketrans(',;"', "   ")
_NUMBER = re.compile(r"[-+]?(\.?\d[-+.\deE]*|nan|inf(inity)?)", re.IGNORECASE)
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # a spreadsheet's error, such as #VALUE!, is none
_UNIT = re.compile(r"\(.*?\)|\[.*?\]")


def _is_heading(cells: list[str], columns: int, heading_cells: int) -> bool:
    """Whether a line before the first row is words, and not a row with one bad cell."""
    if _NUMBER.fullmatch(cells[0]):
        return len(cells) == heading_cells
    is_damaged_row = 2 < columns <= len(cells) <= columns + 1 and all(map(_NUMBER.fullmatch, cells[1 - columns :]))
    return not is_damaged_row


def _named_columns(line: str, names: Sequence[Collection[str]]) -> tuple[list[int], int] | None:
    """Where a heading puts each named column, and how many it has in all. None unless it names each of them."""
    cells = _UNIT.sub("", line).lstrip("#% ").lower().translate(_SEPARATORS).split()
    places = [next((place for place, cell in enumerate(cells) if cell in known), -1) for known in names]
    return (places, len(cells)) if names and min(places) >= 0 else None


def read_table(
    path: Path, example: str, heading_cells: int = 0, names: Sequence[Collection[str]] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's line number, and the finite float64 rows, which have the columns of the `example` row.

    Comments, blank lines and headings are skipped: leading lines of words, or of `heading_cells` numbers.
    Under a heading that has one of each column's `names`, columns may be in any order and among others.
    """
    columns = len(example.split())
    values = array("d")
    lines = array("q")
    named = None
    with reading(path, "UTF-8 text"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            cells = (_COMMENT.sub("", line) if "#" in line else line).translate(_SEPARATORS).split()
            if not lines and (not cells or _is_heading(cells, columns, heading_cells)):
                named = _named_columns(line, names) or named
                continue
            if not cells:
                continue
            if named and len(cells) == named[1]:
                cells = [cells[place] for place in named[0]]
            try:
                if len(cells) != columns:
                    raise ValueError
                values.extend(map(float, cells))
            except ValueError:
                raise SpikeDepthError(
                    f"Line {number} of {path} is {line.strip()[:80]!r}; expected {columns} numbers with decimal "
                    f"points, such as {example}."
                ) from None
            lines.append(number)
    if not lines:
        raise SpikeDepthError(f"{path} holds no rows of numbers, such as {example}.")
    rows = np.frombuffer(values).reshape(-1, columns)
    numbers = np.frombuffer(lines, np.int64)
    require_rows(path, numbers, np.all(np.isfinite(rows), axis=1), "a value is not finite")
    return numbers, rows


def require_rows(path: Path, lines: np.ndarray, good: np.ndarray, fault: str) -> None:
    """Name the first row that is not `good`."""
    if not good.all():
        raise SpikeDepthError(f"In line {lines[good.argmin()]} of {path}, {fault}.")
