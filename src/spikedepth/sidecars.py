"""The JSON files beside an input that say what its own format cannot: lens, mounting, clock and layout."""

import glob
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from spikedepth.atomic import atomic_path
from spikedepth.camera import ROTATIONS
from spikedepth.errors import SpikeDepthError, reading

SIDECAR_NAME = "camera.json"
LENS_KEYS = ("calibration", "focal_px", "fov_deg")
"""Three ways to state one fact. A sidecar that has any of them overrides all three in those further away."""
_FILE_KEYS = ("calibration", "mask")

_Rule = tuple[str, Callable[[Any], bool]]
_POSITIVE: _Rule = ("a positive number", lambda value: type(value) in (int, float) and 0 < value < math.inf)
_SWITCH: _Rule = ("true or false", lambda value: value in (True, False))
_FILE: _Rule = ("a file's name", lambda value: isinstance(value, str) and value.isprintable() and bool(value))
_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("focal_px", "fov_deg", "rate_hz", "height", "width", "stored_width"), _POSITIVE),
    **dict.fromkeys(("flip", "rectified"), _SWITCH),
    **dict.fromkeys(_FILE_KEYS, _FILE),
    "rotate": ("0, 90, 180 or 270", lambda value: value in ROTATIONS),
    "bit_order": ("little, big or unpacked", lambda value: value in ("little", "big", "unpacked")),
}


def _by_stem(path: Path) -> Path:
    return path.with_name(f"{path.stem}.{SIDECAR_NAME}")


def _by_name(path: Path) -> Path:
    return path.with_name(f"{path.name}.{SIDECAR_NAME}")


def sidecars_of(path: Path, *further: Path) -> list[Path]:
    """The sidecars that describe `path`, furthest first: any `further` ones, its folder's, and its own.

    Its own is room.jpg.camera.json or, failing that, room.camera.json.
    """
    own = _by_name(path) if _by_name(path).is_file() else _by_stem(path)
    return [sidecar for sidecar in (*further, path.parent / SIDECAR_NAME, own) if sidecar.is_file()]


def read_facts(sidecar: Path) -> dict[str, Any]:
    """One sidecar's keys, checked. The files that it names are relative to its folder, and come back as whole paths."""
    with reading(sidecar, "a JSON object"):
        facts = dict(json.loads(sidecar.read_bytes()))
    for key, value in facts.items():
        if key not in _RULES:
            raise SpikeDepthError(f"{sidecar} has the unknown key {key!r}. Known: {', '.join(sorted(_RULES))}.")
        expected, is_valid = _RULES[key]
        if not is_valid(value):
            raise SpikeDepthError(f"{key} in {sidecar} must be {expected}, not {value!r}.")
    return facts | {key: str(sidecar.parent / facts[key]) for key in _FILE_KEYS if key in facts}


def read_sidecar(path: Path, *further: Path) -> dict[str, Any]:
    """What is recorded about an input's camera, with nearer sidecars overriding further ones."""
    facts: dict[str, Any] = {}
    for nearer in map(read_facts, sidecars_of(path, *further)):
        if nearer.keys() & LENS_KEYS:
            facts = {key: value for key, value in facts.items() if key not in LENS_KEYS}
        facts |= nearer
    return facts


def sidecar_files(path: Path) -> list[Path]:
    """Every file beside `path` that decides its camera: the sidecars, and any calibration or mask that they name."""
    facts = read_sidecar(path)
    return [*sidecars_of(path), *(Path(facts[key]) for key in _FILE_KEYS if key in facts)]


def sidecar_path(path: Path, full_name: bool = False) -> Path:
    """Where to write the sidecar of `path`: under its stem, or its `full_name` if another file has that stem too."""
    namesakes = (other for other in path.parent.glob(f"{glob.escape(path.stem)}.*") if other.stem == path.stem)
    shared = any(other != path and other.is_file() for other in namesakes)
    return _by_name(path) if full_name or shared or _by_name(path).is_file() else _by_stem(path)


def write_sidecar(path: Path, full_name: bool = False, **facts: float | str) -> None:
    with atomic_path(sidecar_path(path, full_name)) as partial:
        partial.write_text(json.dumps(facts, indent=2) + "\n")
