"""Finding the inputs of a call, and a folder name for each."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from spikedepth.errors import SpikeDepthError
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import IMAGE_SUFFIXES
from spikedepth.formats.video import VIDEO_SUFFIXES
from spikedepth.jobs.output import is_output_folder
from spikedepth.spikes.recording import RECORDING_SUFFIXES

PIPE = Path("-")
INPUT_SUFFIXES = RECORDING_SUFFIXES | IMAGE_SUFFIXES | VIDEO_SUFFIXES


def find_inputs(given: Sequence[Path]) -> list[Path]:
    """The files named, and those in the folders named, once each. Our own results in those folders are not inputs."""
    found: dict[Path, Path] = {}
    for path in given:
        files = [path]
        if path.is_dir():
            files = [
                file for file in files_under(path, INPUT_SUFFIXES) if not any(map(is_output_folder, file.parents[:2]))
            ]
            if not files:
                raise SpikeDepthError(f"{path} holds no recordings, images or videos.")
        for file in files:
            found.setdefault(file.parent.resolve() / file.name, file)
    return list(found.values())


def _name(path: Path, parents: int, suffix: bool) -> str:
    folders = path.parent.resolve().parts[1:]
    own = "stdin" if path == PIPE else path.name if suffix or not path.stem.strip(".") else path.stem
    return "_".join([*folders[max(0, len(folders) - parents) :], own])


def output_names(paths: Sequence[Path]) -> list[str]:
    """Each input's name without its suffix. Those that would collide, even by case, keep their suffix or folders."""
    twins = Counter((path.parent.resolve(), path.stem.casefold()) for path in paths)
    suffixes = [twins[path.parent.resolve(), path.stem.casefold()] > 1 for path in paths]
    parents = [0] * len(paths)
    for _ in range(max((len(path.resolve().parts) for path in paths), default=1)):
        names = list(map(_name, paths, parents, suffixes))
        uses = Counter(name.casefold() for name in names)
        if len(uses) == len(names):
            return names
        parents = [count + (uses[name.casefold()] > 1) for count, name in zip(parents, names, strict=True)]
    return [
        f"{index}_{path.name}" if count else name
        for index, (path, count, name) in enumerate(zip(paths, parents, names, strict=True))
    ]
