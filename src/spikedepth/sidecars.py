"""The JSON files beside an input that say what its own format cannot: lens, clock and layout."""

import json
import math
from pathlib import Path
from typing import Any

from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthError, reading

SIDECAR_NAME = "camera.json"
_SIDECAR_KEYS = {"focal_px", "fov_deg", "rate_hz", "height", "width", "stored_width", "flip"}


def _sidecar_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.{SIDECAR_NAME}")


def read_sidecar(path: Path, *further: Path) -> dict[str, Any]:
    """What is recorded about an input's camera: in NAME.camera.json, over its folder's, over any `further` ones."""
    facts: dict[str, Any] = {}
    for sidecar in filter(Path.is_file, (*further, path.with_name(SIDECAR_NAME), _sidecar_path(path))):
        nearer = _read_facts(sidecar)
        if "fov_deg" in nearer:  # the same fact in another unit
            facts.pop("focal_px", None)
        facts |= nearer
    return facts


def _read_facts(path: Path) -> dict[str, Any]:
    with reading(path, "a JSON object"):
        facts = dict(json.loads(path.read_bytes()))
    for key, value in facts.items():
        if key not in _SIDECAR_KEYS:
            raise SpikeDepthError(f"{path} has the unknown key {key!r}. Known: {', '.join(sorted(_SIDECAR_KEYS))}.")
        if not isinstance(value, int | float) or not (0 < value < math.inf or key == "flip"):
            raise SpikeDepthError(f"{key} in {path} must be a positive number, not {value!r}.")
    return facts


def write_sidecar(path: Path, **facts: float) -> None:
    with atomic_path(_sidecar_path(path)) as partial:
        partial.write_text(json.dumps(facts, indent=2) + "\n")
