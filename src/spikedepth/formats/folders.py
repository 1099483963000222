"""Listing the files that a user's folder holds."""

import re
from collections.abc import Collection
from pathlib import Path


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path.as_posix()))]


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files with these suffixes at any depth, 2 before 10. Hidden ones, such as macOS's ._ files, are left out."""
    found = (
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )
    return sorted(found, key=_natural_order)
