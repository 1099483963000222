"""Finding the inputs of a call, and a folder name for each."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from spikedepth.errors import SpikeDepthError
from spikedepth.formats.bags import is_bag_folder, is_bag_part
from spikedepth.formats.calibration import Lens
from spikedepth.formats.folders import list_folder
from spikedepth.jobs.output import is_output_folder
from spikedepth.readers import input_suffixes
from spikedepth.readers.pipes import PIPE
from spikedepth.readers.sequences import is_still
from spikedepth.readers.source import camera_files


def find_inputs(given: Sequence[Path], lens: Lens, sequence: bool = False) -> tuple[list[Path], list[Path]]:
    """The files named and those in the folders named, once each; and the files in those folders that are skipped.

    Our own results, masks and calibrations are neither. With `sequence`, a folder's pictures are one input: the folder.
    So is a ROS 2 bag.
    """
    holds_results = cache(is_output_folder)

    def candidates(paths: Sequence[Path], excluded: set[Path]) -> list[Path]:
        outside_results = (path for path in paths if not any(map(holds_results, path.parents[:2])))
        return [path for path in outside_results if path.resolve() not in excluded]

    found: dict[Path, Path] = {}
    skipped: list[Path] = []
    for path in given:
        files = [path]
        if path.is_dir() and not is_bag_folder(path):
            listing = list_folder(path, input_suffixes())
            excluded = camera_files(listing.files, lens)
            skipped += [file for file in candidates(listing.skipped, excluded) if not is_bag_part(file)]
            files = candidates(listing.files, excluded)
            files = [file.parent if sequence and is_still(file) else file for file in files]
            files = [file for file in files if not is_bag_part(file)]
            files += [file.parent for file in listing.skipped if is_bag_part(file)]
            if not files:
                raise SpikeDepthError(f"{path} holds no recordings, images or videos, and no bags.")
        elif sequence and is_still(path):
            raise SpikeDepthError(f"--sequence takes the folder of frames, not its files: name {path.parent}.")
        for file in files:
            found.setdefault(_absolute(file), file)
    return list(found.values()), list(dict.fromkeys(skipped))


def _absolute(path: Path) -> Path:
    """A link keeps its own name."""
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def _name(path: Path, parents: int, suffix: bool) -> str:
    folders = path.parent.parts[1:]
    whole = suffix or path.is_dir() or not path.stem.strip(".")
    own = "stdin" if path.name == PIPE.name else path.name if whole else path.stem
    return "_".join([*folders[max(0, len(folders) - parents) :], own])


def output_names(paths: Sequence[Path]) -> list[str]:
    """Each input's name without its suffix. Those that would collide, even by case, keep their suffix or folders."""
    paths = list(map(_absolute, paths))
    twins = Counter((path.parent, path.stem.casefold()) for path in paths)
    suffixes = [twins[path.parent, path.stem.casefold()] > 1 for path in paths]
    parents = [0] * len(paths)
    for _ in range(max((len(path.parts) for path in paths), default=1)):
        names = list(map(_name, paths, parents, suffixes, strict=True))
        uses = Counter(name.casefold() for name in names)
        if len(uses) == len(names):
            return names
        parents = [count + (uses[name.casefold()] > 1) for count, name in zip(parents, names, strict=True)]
    return [
        f"{index}_{path.name}" if count else name
        for index, (path, count, name) in enumerate(zip(paths, parents, names, strict=True))
    ]
