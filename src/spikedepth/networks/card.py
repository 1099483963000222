"""The description that a checkpoint carries, readable without PyTorch."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, NonNegativeFloat
from safetensors import safe_open

from spikedepth.errors import SpikeDepthError, option, reading
from spikedepth.networks.architectures import ARCHITECTURES, Settings, settings_class
from spikedepth.networks.pretrained import WEIGHTS_NAME, hub_file_if_any, hub_weights

FORMAT_VERSION = 2
METADATA_KEY = "spikedepth"
STATE_NAME = "resume.pt"
DEFAULT_MODEL = "base"
SHIPPED = Path(__file__).parent.parent / "weights"
AUTHORS_SUFFIXES = (".tar", ".pth", ".pt")
_CONFIG_NAME = "config.json"


class Card(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    format_version: int = FORMAT_VERSION
    settings: Settings
    training: dict[str, Any] = {}
    """How the weights came about: recipe, data and validation scores."""
    input_peaks: dict[str, list[NonNegativeFloat]] = {}
    """For each layer that may run in int8, by its weight's name, the largest size seen in each input channel."""


def read_card(path: Path) -> Card:
    with reading(path, "a spikedepth checkpoint"), safe_open(path, "np") as file:
        if METADATA_KEY not in (file.metadata() or {}):
            raise SpikeDepthError(f"{path} is a safetensors file but not a spikedepth checkpoint.")
        fields = json.loads(file.metadata()[METADATA_KEY])
        if fields["format_version"] > FORMAT_VERSION:
            raise SpikeDepthError(f"{path} has format {fields['format_version']}. Upgrade spikedepth to open it.")
        fields["settings"] = settings_class(fields["settings"]["architecture"]).format_1_values | fields["settings"]
        return Card.model_validate(fields)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.safetensors"))


def _hub_id(model: str | Path) -> str | None:
    """hf:OWNER/NAME always names the hub; a bare OWNER/NAME only if it cannot be a mistyped local path."""
    path = Path(model)
    bare_id = len(path.parts) == 2 and str(model)[0].isalnum() and not path.parent.exists()
    if str(model).startswith("hf:") or (bare_id and path.suffix not in (".safetensors", *AUTHORS_SUFFIXES)):
        return str(model).removeprefix("hf:")
    return None


def transformers_source(model: str | Path) -> str | None:
    """The folder or hub id to give to transformers, if that is what `model` names."""
    if isinstance(model, str) and model in shipped_names():
        return None
    repository = _hub_id(model)
    config = hub_file_if_any(repository, _CONFIG_NAME) if repository else Path(model) / _CONFIG_NAME
    if config and config.is_file() and b'"model_type"' in config.read_bytes():
        return repository or str(model)
    return None


def find_checkpoint(model: str | Path) -> Path:
    """The file behind a shipped model's name, a path, a training folder or a hub id."""
    path = Path(model)
    if isinstance(model, str) and model in shipped_names():
        return SHIPPED / f"{model}.safetensors"
    if path.name == STATE_NAME:
        raise SpikeDepthError(
            f"{path} is a run's training state, not a model. Name {path.with_name(WEIGHTS_NAME)}, or its folder."
        )
    if path.is_file():
        return path
    if transformers_source(model):
        raise SpikeDepthError(f"{model} is a transformers model, which only predict and evaluate take.")
    if path.is_dir():
        if not (path / WEIGHTS_NAME).is_file():
            raise SpikeDepthError(f"{path} holds no {WEIGHTS_NAME}, so it is not a trained model's folder.")
        return path / WEIGHTS_NAME
    choices = f"Use {', '.join(shipped_names())}, a checkpoint, a folder from `spikedepth train`, or hf:OWNER/NAME."
    if repository := _hub_id(model):
        return hub_weights(repository, f"There is no such local path either. {choices}")
    if model in ARCHITECTURES:
        authors = ", or give the authors' model_best.pth.tar" * (model == "spike-t")
        raise SpikeDepthError(
            f"No {model} weights ship. Train some with {option('the recipe', '--recipe')} {model}{authors}."
        )
    raise SpikeDepthError(f"There is no model {str(model)!r}. {choices}")
