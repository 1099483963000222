"""Data sets that keep each split in a folder."""

from collections.abc import Callable
from pathlib import Path

from spikedepth.datasets.samples import Sample, Split

_FOLDER_NAMES: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "validation": ("validation", "val", "valid"),
    "test": ("test", "testing"),
}


def is_split_folder(folder: Path) -> bool:
    return any(folder.resolve().name in names for names in _FOLDER_NAMES.values())


def split_folders(folder: Path, holds_data: Callable[[Path], object]) -> dict[Split, Path]:
    """The folders in `folder` that are named for a split and hold data."""
    return {
        split: folder / name
        for split, names in _FOLDER_NAMES.items()
        for name in reversed(names)
        if (folder / name).is_dir() and holds_data(folder / name)
    }


def read_split(
    folder: Path, split: Split, holds_data: Callable[[Path], object], read: Callable[[Path], list[Sample]]
) -> list[Sample] | None:
    """The split's own folder; or, with no such folders, everything as "train" or "test". None if there is no data."""
    if folders := split_folders(folder, holds_data):
        return read(folders[split]) if split in folders else []
    if not holds_data(folder):
        return None
    return [] if split == "validation" else read(folder)
