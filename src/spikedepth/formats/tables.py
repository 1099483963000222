"""Columns of numbers in a text file, as people and spreadsheets save them."""

import re
from array import array
from pathlib import Path

import numpy as np

from spikedepth.errors import SpikeDepthError, reading

_SEPARATORS = str.maketrans(',;"', "   ")
_NUMBER = re.compile(r"[-+]?\.?\d[-+.\deE]*")


def read_table(path: Path, example: str, heading_cells: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Each row's line number, and the finite float64 rows, which have as many columns as the `example` row.

    Comments, blank lines and headings are skipped: leading lines of words, or of `heading_cells` numbers.
    """
    columns, values, lines = len(example.split()), array("d"), array("q")
    with reading(path, "UTF-8 text"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            cells = line.partition("#")[0].translate(_SEPARATORS).split()
            if not cells or (not lines and (len(cells) == heading_cells or not _NUMBER.fullmatch(cells[0]))):
                continue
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
    require_rows(
        path, numbers := np.frombuffer(lines, np.int64), np.all(np.isfinite(rows), axis=1), "a value is not finite"
    )
    return numbers, rows


def require_rows(path: Path, lines: np.ndarray, good: np.ndarray, fault: str) -> None:
    """Name the first row that is not `good`."""
    if not good.all():
        raise SpikeDepthError(f"In line {lines[good.argmin()]} of {path}, {fault}.")
