"""Building networks, and saving and loading their weights."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from spikedepth.atomic import atomic_path
from spikedepth.errors import reading
from spikedepth.networks.card import AUTHORS_SUFFIXES, DEFAULT_MODEL, METADATA_KEY, Card, find_checkpoint, read_card
from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.published import load_published
from spikedepth.networks.settings import ModelSettings

_SMALL_TENSOR = 1024


def build_network(settings: ModelSettings, backbone: Path | None = None, seed: int = 0) -> DepthNetwork:
    """A network with random weights, drawn without disturbing the caller's generator."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        return settings.build(backbone)


def network_to_train(settings: ModelSettings, seed: int, backbone: Path | None = None) -> DepthNetwork:
    """A network with the weights that training from scratch starts at."""
    network = build_network(settings, backbone, seed)
    network.load_pretrained()
    return network


def load_network(model: str | Path = DEFAULT_MODEL, backbone: str | Path | None = None) -> DepthNetwork:
    """A model as a torch.nn.Module on the CPU, in evaluation mode.

    `model` is "base", "tiny", "nrf", a checkpoint, a training folder, a hub id or the Spike-T authors' .pth.tar.
    `backbone` is a folder that holds DINOv2's model.safetensors, for machines that cannot download it.
    """
    path = find_checkpoint(model)
    if path.suffix in AUTHORS_SUFFIXES:
        return load_published(path)
    network = build_network(read_card(path).settings, Path(backbone) if backbone else None)
    with reading(path, "a whole checkpoint"):
        network.load_state_dict(load_file(path), strict=True)
    return network.eval()


def save_network(
    network: DepthNetwork,
    path: Path,
    training: dict[str, Any] | None = None,
    half: bool = False,
    input_peaks: dict[str, list[float]] | None = None,
) -> None:
    """Write a checkpoint atomically. With `half`, large tensors are stored as float16. The rest is as in `Card`."""
    tensors = {
        name: (tensor.half() if half and tensor.numel() > _SMALL_TENSOR else tensor).detach().cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    card = Card(settings=network.settings, training=training or {}, input_peaks=input_peaks or {})
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, {METADATA_KEY: card.model_dump_json()}))
