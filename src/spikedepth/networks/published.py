"""Importing a checkpoint of the Spike-T authors, model_best.pth.tar, without running any code from it."""

import pickle
import re
from pathlib import Path

import torch
from torch import Tensor

from spikedepth.errors import SpikeDepthError, reading
from spikedepth.networks.settings import SpikeTSettings
from spikedepth.networks.spike_t import SpikeTNetwork

_RENAMES = (
    (r"^(module\.)?(encoder\.)?(swin3d\.)?", ""),
    (r"^patch_embed\.global_", "global_branch."),
    (r"^patch_embed\.", "local_branch."),
    (r"residual_encoding\.resblock(\d)", lambda match: f"blocks.{int(match[1]) - 1}"),
    (r"branch\.proj", "branch.shrink"),
    (r"^layers\.(\d)\.downsample", r"merges.\1"),
    (r"^layers\.", "stages."),
    (r"^norm(\d)", r"stages.\1.norm"),
    (r"^conv_layers\.(\d)", r"stages.\1.fusion"),
    (r"attn\.relative_position_bias_table", "bias_table"),
    (r"attn\.qkv", "qkv"),
    (r"attn\.proj", "mix"),
    (r"mlp\.fc1", "expand"),
    (r"mlp\.fc2", "contract"),
    (r"^resblocks", "bottleneck"),
    (r"^pred\.", "head."),
    (r"conv2d\.", ""),
)


# The authors' trainer may have pickled its logger and NumPy scores beside the weights.
_IGNORED = (
    "logger.logger.Logger",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
)


class _Inert:
    """Stands in for each of those, and does nothing."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


def _our_name(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _settings(tensors: dict[str, Tensor]) -> SpikeTSettings:
    half_width, window = tensors["global_branch.head.weight"].shape[:2]
    depths = [
        sum(bool(re.fullmatch(rf"stages\.{k}\.blocks\.\d+\.bias_table", name)) for name in tensors) for k in range(3)
    ]
    slices = window // tensors["local_branch.head.weight"].shape[1]
    return SpikeTSettings(window=window, slices=slices, width=2 * half_width, depths=(depths[0], depths[1], depths[2]))


def load_published(path: Path) -> SpikeTNetwork:
    """The authors' network in evaluation mode. Its sizes are read off the tensors."""
    with reading(path, "a Spike-T checkpoint"):
        try:
            with torch.serialization.safe_globals([(_Inert, name) for name in _IGNORED]):
                stored = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise SpikeDepthError(
                f"{path} is not a plain Spike-T checkpoint: it is damaged, or holds objects whose loading would "
                "run code. Nothing in it was run."
            ) from error
        weights = stored.get("state_dict", stored)
        tensors = {_our_name(name): value for name, value in weights.items() if not name.endswith("position_index")}
        network = SpikeTNetwork(_settings(tensors))
        network.load_state_dict(tensors, strict=True)
    return network.eval()
