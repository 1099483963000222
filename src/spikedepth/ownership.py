"""The one rule for what commands write.

An input is never replaced. Another file is replaced only if the same command made it, or if the user says so.
A target is locked while it is written.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from platformdirs import user_cache_path

from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthError, option

CACHE_VARIABLE = "SPIKEDEPTH_CACHE"
OVERWRITE = option("overwrite=True", "--overwrite")
LOCK_NAME = ".spikedepth.lock"
_HASHED_BYTES = 1 << 20
_KEPT_RECEIPTS = 1000


def cache_root() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("spikedepth"))


def fingerprint(path: Path) -> list[int | str]:
    """What changes when a file does: the size, with a small file's hash or a large one's time of modification."""
    status = path.stat()
    if status.st_size > _HASHED_BYTES:
        return [status.st_size, status.st_mtime_ns]
    return [status.st_size, hashlib.sha256(path.read_bytes()).hexdigest()[:16]]


def fingerprints(paths: Iterable[Path | None]) -> dict[str, list[int | str]]:
    """The fingerprint of each path that is a file, under its real path."""
    return {str(path.resolve()): fingerprint(path) for path in paths if path and path.is_file()}


def as_json(record: Mapping[str, Any]) -> dict[str, Any]:
    """A record as it would come back from disk."""
    return dict(json.loads(json.dumps(record, default=str)))


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The innermost keys under which two records differ, to tell a user why a run is not the same one."""
    names = []
    for key in {**old, **new}:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            names += differences(old[key], new[key])
        elif old.get(key) != new.get(key):
            names.append(key)
    return names


class Inputs:
    """The files that a command reads, known by device and inode so that no link or other spelling hides one."""

    def __init__(self, paths: Iterable[Path | None] = ()) -> None:
        self._paths = {self._identity(path): path for path in paths if path and path.is_file()}

    @staticmethod
    def _identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    def protect(self, doomed: Iterable[Path]) -> None:
        """Refuse if any of the files that are about to be replaced or removed is an input."""
        for path in filter(Path.is_file, doomed):
            if original := self._paths.get(self._identity(path)):
                alias = "" if original == path else f" ({original})"
                raise SpikeDepthError(f"{path} is an input{alias}, which is never replaced. Choose another output.")


@contextmanager
def _holding(lock: Path, target: Path) -> Iterator[None]:
    new_folders = [folder for folder in lock.parents if not folder.exists()]
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(lock).acquire(blocking=False)
    except Timeout:
        raise SpikeDepthError(f"Another run is writing {target}. Wait for it, or choose another output.") from None
    try:
        with held:
            try:
                yield
            finally:
                with suppress(OSError):
                    lock.unlink()
    finally:
        with suppress(OSError):  # the first folder that is not empty ends this
            for folder in new_folders:
                folder.rmdir()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder that is written in place. The lock ends with the process, however that ends."""
    if folder.exists() and not folder.is_dir():
        raise SpikeDepthError(f"{folder} is a file, not a folder. Choose another output.")
    with _holding(folder / LOCK_NAME, folder):
        yield


class Claim:
    """A command's right to write a file, with any files that go beside it, or to fill a folder.

    What a command wrote is noted in the cache folder, which leaves the user's folders clean. Without that receipt
    its files count as the user's.
    """

    def __init__(
        self,
        target: Path,
        command: Mapping[str, Any],
        inputs: Iterable[Path | None] = (),
        overwrite: bool = False,
        *,
        is_folder: bool = False,
    ) -> None:
        """`command` is the verb and the arguments that decide what it writes."""
        self.target = target
        self._command = as_json(command)
        self._inputs = Inputs(inputs)
        self._overwrite = overwrite
        self._is_folder = is_folder
        self._root = target if is_folder else target.parent
        key = hashlib.sha256(os.fsencode(target.parent.resolve() / target.name)).hexdigest()[:24]
        self._receipt = cache_root() / "receipts" / f"{key}.json"

    def _read_receipt(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self._receipt.read_bytes()))
        except OSError, ValueError:
            return {"command": None, "files": {}}

    def _write_receipt(self, files: dict[str, Any]) -> None:
        with suppress(OSError):  # then a rerun needs leave to overwrite
            with atomic_path(self._receipt) as partial:
                partial.write_text(json.dumps({"command": self._command, "files": files}))
            for receipt in sorted(self._receipt.parent.iterdir(), key=os.path.getmtime)[:-_KEPT_RECEIPTS]:
                receipt.unlink()

    def earlier_files(self) -> list[Path]:
        """What any earlier command wrote for this target, where it has not been changed since."""
        recorded = {self._root / name: mark for name, mark in self._read_receipt()["files"].items()}
        return [path for path, mark in recorded.items() if path.is_file() and fingerprint(path) == mark]

    def check(self, paths: Iterable[Path]) -> None:
        """Refuse unless each of these may be written or removed."""
        taken = list(filter(os.path.lexists, paths))
        self._inputs.protect(taken)
        own = set(self.earlier_files()) if taken and self._read_receipt()["command"] == self._command else set()
        for path in taken:
            if path.exists() and not path.is_file():
                raise SpikeDepthError(f"{path} exists and is not a plain file. Choose another output.")
            if not self._overwrite and path not in own:
                raise SpikeDepthError(
                    f"{path} exists, and is not as this same command left it. "
                    f"Give {OVERWRITE} to replace it, or choose another output."
                )

    @contextmanager
    def staged(self, others: Iterable[Path] = ()) -> Iterator[Path]:
        """Yield a stand-in for the target in a hidden folder. What is written there takes its place on success.

        `others` are further files that will be replaced or must go: they are checked before any work is done.
        """
        name = ".partial" if self._is_folder else f".partial-{self.target.name}"
        stage = self._root / name
        with locked(self.target) if self._is_folder else _holding(self._root / f"{name}.lock", self.target):
            doomed = [*([] if self._is_folder else [self.target]), *others, *self.earlier_files()]
            self.check(doomed)
            shutil.rmtree(stage, ignore_errors=True)  # a killed run's
            stage.mkdir()
            try:
                yield stage if self._is_folder else stage / self.target.name
                self._commit(stage, doomed)
            finally:
                shutil.rmtree(stage, ignore_errors=True)

    def _commit(self, stage: Path, doomed: list[Path]) -> None:
        # The target goes first and comes back last, so it never stands beside another run's files.
        names = [path.relative_to(stage) for path in stage.rglob("*") if path.is_file()]
        names.sort(key=lambda name: self._root / name == self.target)
        self.check([*doomed, *(self._root / name for name in names)])
        self._write_receipt({name.as_posix(): fingerprint(stage / name) for name in names})
        if {*doomed, *(self._root / name for name in names)} != {self.target}:
            for path in doomed:
                path.unlink(missing_ok=True)
        for name in names:
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).replace(self._root / name)
