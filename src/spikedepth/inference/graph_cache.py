"""Traced graphs on disk, so that only a model's first use needs PyTorch."""

import hashlib
import json
import os
import shutil
import warnings
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from spikedepth.errors import SpikeDepthWarning
from spikedepth.inference.openvino_import import openvino

CACHE_VARIABLE = "SPIKEDEPTH_CACHE"
STAGES = ("features", "read_out")
_KEPT_ENTRIES = 24
_CHECKSUMS = "checksums.json"


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("spikedepth")) / "graphs"


def _entry_name(description: str) -> str:
    """Changes with the model, with OpenVINO, and with any of our code that shapes a graph."""
    package = Path(__file__).parent.parent
    digest = hashlib.sha256(f"{description} {openvino().__version__}".encode())
    for source in (*sorted(package.glob("networks/*.py")), package / "inference/conversion.py"):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _checksums(entry: Path) -> str:
    return json.dumps(
        {path.name: zlib.crc32(path.read_bytes()) for path in sorted(entry.iterdir()) if path.name != _CHECKSUMS}
    )


def is_cached(description: str) -> bool:
    return (cache_folder() / _entry_name(description) / _CHECKSUMS).is_file()


def _read(entry: Path) -> dict[str, Any]:
    return {stage: openvino().Core().read_model(entry / f"{stage}.xml") for stage in STAGES}


def _store(entry: Path, graphs: dict[str, Any]) -> None:
    others = sorted(filter(Path.is_dir, entry.parent.iterdir()), key=lambda path: path.stat().st_mtime)
    for stale in (entry, *others[:-_KEPT_ENTRIES]):
        shutil.rmtree(stale, ignore_errors=True)
    entry.mkdir()
    for stage, graph in graphs.items():
        openvino().save_model(graph, entry / f"{stage}.xml", compress_to_fp16=False)
    _read(entry)  # what a full disk cut short must not get its checksums
    (entry / _CHECKSUMS).write_text(_checksums(entry))


def cached_graphs(description: str, trace: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The graphs for `description`, from the cache if its entry is whole, else traced and stored."""
    entry, trace = cache_folder() / _entry_name(description), cache(trace)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(entry.parent / "lock"):
            checksums = entry / _CHECKSUMS
            if not (checksums.is_file() and checksums.read_bytes() == _checksums(entry).encode()):
                _store(entry, trace())
            entry.touch()
            return _read(entry)
    except (OSError, RuntimeError) as error:
        graphs = trace()
        message = f"Could not cache the model in {entry.parent} ({error}). Set {CACHE_VARIABLE} for quicker starts."
        warnings.warn(message, SpikeDepthWarning, stacklevel=2)
        return graphs
