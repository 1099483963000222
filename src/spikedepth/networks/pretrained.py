"""Finding files on the Hugging Face hub."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from spikedepth.errors import SpikeDepthError, option

WEIGHTS_NAME = "model.safetensors"
BACKBONE_VARIABLE = "SPIKEDEPTH_BACKBONE"
DINOV2_SMALL = "facebook/dinov2-small"
# Checkpoints leave the backbone out, so it must not change when the repository's main branch does.
_REVISIONS = {DINOV2_SMALL: "ed25f3a31f01632728cabb09d1542f84ab7b0056"}


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hub_file(repository: str, name: str) -> Path:
    """From the hub's local cache, which also remembers the files that do not exist, or else downloaded."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = _REVISIONS.get(repository)
    cached = try_to_load_from_cache(repository, name, revision=revision)
    if cached is not None and not isinstance(cached, str) and name != WEIGHTS_NAME:
        raise FileNotFoundError(name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(repository, name, revision=revision))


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


def checked_weights(repository: str, digest: str, folder: Path | None = None) -> Path:
    """A backbone's weights, from `folder` or the hub, checked to be the very file that a model was trained with."""
    if given := folder or os.environ.get(BACKBONE_VARIABLE):
        path = Path(given) / WEIGHTS_NAME if Path(given).is_dir() else Path(given)
        if not path.is_file():
            raise SpikeDepthError(f"{path} does not exist. It should be the {WEIGHTS_NAME} of {repository}.")
    else:
        path = hub_weights(
            repository,
            f"Connect once, or copy its {WEIGHTS_NAME} into a folder and name that with "
            f"{option('backbone=', '--backbone')} or {BACKBONE_VARIABLE}. The model tiny needs no download.",
        )
    if sha256(path) != digest:
        raise SpikeDepthError(
            f"{path} is not the backbone that this model was trained with, so its metres would be wrong. "
            f"Replace it with the {WEIGHTS_NAME} of {repository} whose SHA-256 is {digest}."
        )
    return path
