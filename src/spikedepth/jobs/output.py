"""One input's folder of results. It holds unfinished.json while it is being written, and meta.json once whole.

Both record the job, which is everything that decides the results, and the files that are the run's own.
"""

import itertools
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthError
from spikedepth.ownership import OVERWRITE, Inputs, as_json, differences
from spikedepth.sinks.sink import FORMAT_VERSION, NUMBER, numbered

META = "meta.json"
UNFINISHED = "unfinished.json"
_INSIDE_FOLDER = re.compile(r"(\w+/)?[\w{][\w{}.-]*")


def _read_record(path: Path) -> dict[str, Any] | None:
    """None if there is no such file or it is another program's."""
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    return record if isinstance(record, dict) and "spikedepth" in record else None


def is_output_folder(folder: Path) -> bool:
    return any(_read_record(folder / name) for name in (META, UNFINISHED))


def _write_record(path: Path, fields: dict[str, Any]) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps({"spikedepth": FORMAT_VERSION, **fields}, indent=2) + "\n")


def _patterns_of_first_release(record: dict[str, Any]) -> list[str]:
    """Its records list no files, but their options say what was written."""
    outputs = record.get("job", {}).get("outputs", {})
    patterns = ["unfinished.h5", "depth.h5"]
    if outputs.get("file_format") != "h5":
        planes = ["depth", "relative", *(["low", "high"] if outputs.get("interval") else [])]
        patterns = [f"{plane}/{NUMBER}.{outputs.get('file_format')}" for plane in planes]
    if outputs.get("cloud"):
        patterns.append(f"cloud/{NUMBER}.ply")
    if outputs.get("preview"):
        patterns.append("preview.png" if record.get("kind") == "image" else "preview.mp4")
    return patterns


def _recorded_patterns(record: dict[str, Any]) -> list[str]:
    patterns = record["files"] if "files" in record else _patterns_of_first_release(record)
    return list(filter(_INSIDE_FOLDER.fullmatch, patterns))


def files_of(folder: Path, pattern: str, frames: int | None = None) -> list[Path]:
    """A pattern's files for so many frames. Without a count, those that exist, up to the first gap."""
    if NUMBER not in pattern:
        return [folder / pattern]
    paths = (folder / numbered(pattern, index) for index in itertools.count())
    return list(itertools.takewhile(Path.is_file, paths) if frames is None else itertools.islice(paths, frames))


def _lookalikes(folder: Path, pattern: str, prefix: str = "") -> Iterable[Path]:
    """Existing files with such a name, whatever their number."""
    path = Path(pattern.replace(NUMBER, "[0-9]" * 6 + "*"))
    return (folder / path.parent).glob(prefix + path.name)


def _bytes(paths: Iterable[Path]) -> int:
    return sum(path.stat().st_size for path in paths)


class OutputFolder:
    """Only `is_finished` may be asked without the folder's lock."""

    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        self.path = path
        self._job = as_json(job)
        self._whole = _read_record(path / META)
        self._unfinished = _read_record(path / UNFINISHED)
        self._patterns: Sequence[str] = ()

    def is_finished(self) -> bool:
        """Whether this job's results are all there. Results that were changed since are refused."""
        if self._unfinished or not self._whole or self._whole.get("job") != self._job:
            return False
        missing = False
        for pattern in _recorded_patterns(self._whole):
            paths = files_of(self.path, pattern, self._whole["frames"])
            if not all(map(Path.is_file, paths)):
                missing = True
            elif _bytes(paths) != self._whole["files"][pattern]:
                changed = self.path / pattern.replace(NUMBER, "*")
                raise SpikeDepthError(f"{changed} has changed since it was written. Give {OVERWRITE} to replace it.")
        return not missing

    def check_free(self, overwrite: bool) -> None:
        """Refuse to mix results with anything but those of the same job."""
        record = self._unfinished or self._whole
        if record is None:
            if any(not path.name.startswith(".") for path in self.path.iterdir()):
                raise SpikeDepthError(
                    f"{self.path} exists and is not a folder of results. Choose another output folder."
                )
        elif record.get("job") != self._job and not overwrite:
            changed = differences(record.get("job", {}), self._job)
            reason = f"these differ: {', '.join(changed[:4])}" if "files" in record else "an earlier version made them"
            raise SpikeDepthError(
                f"{self.path} holds results of another input, model or settings ({reason}). "
                f"Give {OVERWRITE} to replace them, or choose another output folder."
            )

    def begin(self, patterns: Sequence[str], inputs: Inputs) -> None:
        """Remove what earlier runs recorded as theirs, and record the files that this one will write."""
        earlier: list[Path] = []
        for record in filter(None, (self._whole, self._unfinished)):
            for pattern in _recorded_patterns(record):
                earlier += files_of(self.path, pattern, record.get("frames"))
                earlier += _lookalikes(self.path, pattern, ".partial-*-")
        in_the_way = [path for pattern in (*patterns, META, UNFINISHED) for path in _lookalikes(self.path, pattern)]
        inputs.protect([*earlier, *in_the_way])
        if self._whole:
            (self.path / META).replace(self.path / UNFINISHED)
        for path in reversed(earlier):  # so that being cut short here leaves no gap
            path.unlink(missing_ok=True)
        for folder in {path.parent for path in earlier} - {self.path}:
            if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()
        self._patterns = patterns
        _write_record(self.path / UNFINISHED, {"files": dict.fromkeys(patterns), "job": self._job})

    def finish(self, meta: dict[str, Any]) -> None:
        written = {pattern: files_of(self.path, pattern, meta["frames"]) for pattern in self._patterns}
        sizes = {pattern: _bytes(paths) for pattern, paths in written.items() if paths[0].is_file()}
        _write_record(self.path / META, meta | {"files": sizes, "job": self._job})
        (self.path / UNFINISHED).unlink()
