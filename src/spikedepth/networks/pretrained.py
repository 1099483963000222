"""Finding files on the Hugging Face hub."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from spikedepth.errors import SpikeDepthError
from spikedepth.networks.settings import BaseSettings

WEIGHTS_NAME = "model.safetensors"
BACKBONE_VARIABLE = "SPIKEDEPTH_BACKBONE"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hub_file(repository: str, name: str) -> Path:
    """From the hub's local cache, which also remembers the files that do not exist, or else downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name)
    if cached is not None and not isinstance(cached, str) and name != WEIGHTS_NAME:
        raise FileNotFoundError(name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name))


def hub_file_if_any(repository: str, name: str) -> Path | None:
    with suppress(Exception):  # whatever went wrong is reported when the weights are asked for
        return _hub_file(repository, name)
    return None


def hub_weights(repository: str, advice: str) -> Path:
    try:
        return _hub_file(repository, WEIGHTS_NAME)
    except Exception as error:
        raise SpikeDepthError(
            f"Could not download {repository} from the Hugging Face hub ({type(error).__name__}). {advice}"
        ) from error


def backbone_file(settings: BaseSettings, folder: Path | None = None) -> Path:
    """The backbone's weights, checked to be the very file that the model was trained with."""
    if given := folder or os.environ.get(BACKBONE_VARIABLE):
        path = Path(given) / WEIGHTS_NAME if Path(given).is_dir() else Path(given)
        if not path.is_file():
            raise SpikeDepthError(f"{path} does not exist. It should be the {WEIGHTS_NAME} of {settings.backbone}.")
    else:
        path = hub_weights(
            settings.backbone,
            f"Connect once, or copy its {WEIGHTS_NAME} into a folder and name that with --backbone or "
            f"{BACKBONE_VARIABLE}. The model tiny needs no download.",
        )
    if sha256(path) != settings.backbone_sha256:
        raise SpikeDepthError(
            f"{path} is not the backbone that this model was trained with, so its metres would be wrong. "
            f"Replace it with the {WEIGHTS_NAME} of {settings.backbone} whose SHA-256 is {settings.backbone_sha256}."
        )
    return path
