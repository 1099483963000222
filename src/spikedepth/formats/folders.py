"""Listing the files that a user's folder holds."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from spikedepth.sidecars import SIDECAR_NAME

_KINDS_NAMED = 5


@dataclass(frozen=True)
class Listing:
    files: list[Path]
    """Those asked for, 2 before 10."""
    skipped: list[Path]
    """Other files, and folders that cannot be read. Hidden files and sidecars are in neither list."""


def _natural_order(path: Path) -> list[str | int]:
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path.as_posix()))]


def list_folder(folder: Path, suffixes: Collection[str]) -> Listing:
    """The files at any depth. Links to folders are followed, unless they lead back up to a folder that holds them."""
    files: list[Path] = []
    skipped: list[Path] = []

    def visit(current: Path, above: frozenset[Path]) -> None:
        real = current.resolve()
        if any(visited.is_relative_to(real) for visited in above):
            return
        if not os.access(current, os.R_OK | os.X_OK):
            skipped.append(current)
            return
        for path in current.iterdir():
            if path.name.startswith("."):
                continue
            if path.is_dir():
                visit(path, above | {real})
            elif path.suffix.lower() in suffixes:
                files.append(path)
            elif not path.name.endswith(SIDECAR_NAME):
                skipped.append(path)

    if folder.is_dir():
        visit(folder, frozenset())
    return Listing(sorted(files, key=_natural_order), sorted(skipped, key=_natural_order))


def files_under(folder: Path, suffixes: Collection[str]) -> list[Path]:
    """Files with these suffixes at any depth, 2 before 10. Hidden ones, such as macOS's ._ files, are left out."""
    return list_folder(folder, suffixes).files


def describe_skipped(paths: Sequence[Path]) -> str:
    """One line that counts skipped files by their kind."""
    kinds = Counter("unreadable folder" if path.is_dir() else path.suffix.lower() or "with no suffix" for path in paths)
    counts = [f"{count} {kind}" for kind, count in kinds.most_common(_KINDS_NAMED)]
    if len(kinds) > _KINDS_NAMED:
        counts.append("and others")
    subject = "file that is not an input" if len(paths) == 1 else "files that are not inputs"
    return f"Skipped {len(paths)} {subject}: {', '.join(counts)}."
