"""One input's folder of results. It holds unfinished.json while it is being written, and meta.json once whole."""

import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.formats.depth_files import write_depth

FORMAT_VERSION = 1
META, UNFINISHED = "meta.json", "unfinished.json"
_OWN_FILE = re.compile(r"(\.partial-\d+-)?(\d{6,}\.(npy|png|tiff|ply)|preview\.(mp4|png)|(depth|unfinished)\.h5)")
_HDF5_OVERHEAD_BYTES = 1 << 16
_SUBFOLDERS = ("depth", "low", "high", "relative", "cloud")


def is_output_folder(folder: Path) -> bool:
    return any(
        (folder / name).is_file() and b'"spikedepth"' in (folder / name).read_bytes() for name in (META, UNFINISHED)
    )


def _write_json(path: Path, fields: dict[str, Any]) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps({"spikedepth": FORMAT_VERSION, **fields}, indent=2) + "\n")


class OutputFolder:
    def __init__(self, path: Path, job: dict[str, Any]) -> None:
        """`job` is everything that decides the results, so that a rerun can tell its own from another's."""
        self.path, self._job = path, json.loads(json.dumps(job, default=str))

    def _is_this_job(self, name: str) -> bool:
        if not (self.path / name).is_file():
            return False
        with reading(self.path / name, "JSON"):
            return bool(json.loads((self.path / name).read_bytes()).get("job") == self._job)

    def is_finished(self) -> bool:
        return self._is_this_job(META) and not (self.path / UNFINISHED).exists()

    def check_free(self, overwrite: bool) -> None:
        """Refuse to mix results with anything but an unfinished run of the same job."""
        if not (self.path.is_dir() and any(self.path.iterdir())) or self._is_this_job(UNFINISHED):
            return
        if not is_output_folder(self.path):
            raise SpikeDepthError(f"{self.path} exists and is not a folder of results. Choose another output folder.")
        if not overwrite:
            raise SpikeDepthError(
                f"{self.path} holds results of another input, model or settings. Give --overwrite to replace them, "
                "or choose another output folder."
            )

    def begin(self) -> None:
        """Mark the folder unfinished and remove earlier results, leaving any file that is not ours."""
        _write_json(self.path / UNFINISHED, {"job": self._job})
        (self.path / META).unlink(missing_ok=True)
        for folder in filter(Path.is_dir, (self.path, *(self.path / name for name in _SUBFOLDERS))):
            for path in list(folder.iterdir()):
                if _OWN_FILE.fullmatch(path.name):
                    path.unlink()
            if not any(folder.iterdir()):
                folder.rmdir()

    def finish(self, meta: dict[str, Any]) -> None:
        _write_json(self.path / META, meta | {"job": self._job})
        (self.path / UNFINISHED).unlink()


def _reserve(file: IO[bytes], size: int) -> None:
    """Take room on the disk, or fail now: a write that fails inside HDF5 leaves the whole file unreadable."""
    file.seek(0, os.SEEK_END)
    file.write(bytes(size))
    file.flush()


@contextmanager
def depth_writer(folder: Path, file_format: str, interval: bool) -> Iterator[Callable[[int, DepthMap], None]]:
    """A function that stores numbered depth maps: a file each, or all in one HDF5 file with times and intervals."""
    if file_format != "h5":

        def write_files(index: int, result: DepthMap) -> None:
            for name, plane in list(result.planes().items())[: None if interval else 1]:
                write_depth(folder / name / f"{index:06d}.{file_format}", plane)

        yield write_files
        return
    import h5py

    # It is kept if the run stops early, since a live input cannot be played again.
    unfinished = folder / "unfinished.h5"
    with unfinished.open("w+b") as stored, h5py.File(stored, "w") as file:

        def append(index: int, result: DepthMap) -> None:
            camera = result.camera
            _reserve(stored, sum(plane.nbytes for plane in result.planes().values()) + _HDF5_OVERHEAD_BYTES)
            if index == 0:
                file.attrs.update(
                    spikedepth=FORMAT_VERSION, unit="metres", fx=camera.fx, fy=camera.fy, cx=camera.cx, cy=camera.cy
                )
            for name, values in (result.planes() | {"time_s": np.array(result.time_s)}).items():
                if index == 0:
                    chunk = (1, *values.shape) if values.ndim else (1024,)
                    file.create_dataset(
                        name, (0, *values.shape), values.dtype, maxshape=(None, *values.shape), chunks=chunk
                    )
                file[name].resize(index + 1, axis=0)
                file[name][index] = values
            file.flush()

        yield append
    unfinished.replace(folder / "depth.h5")
