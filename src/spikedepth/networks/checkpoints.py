"""Building networks, and saving and loading their weights."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save

from spikedepth.atomic import atomic_path
from spikedepth.errors import reading
from spikedepth.networks.base import BaseNetwork
from spikedepth.networks.card import AUTHORS_SUFFIXES, METADATA_KEY, Card, read_card
from spikedepth.networks.layers import DepthNetwork
from spikedepth.networks.nrf import ForestNetwork
from spikedepth.networks.pretrained import backbone_file, hub_weights
from spikedepth.networks.published import load_published
from spikedepth.networks.ramnet import RamNet
from spikedepth.networks.settings import BaseSettings, ForestSettings, Settings, SpikeTSettings, TinySettings
from spikedepth.networks.spike_t import SpikeTNetwork
from spikedepth.networks.tiny import IMAGENET_WEIGHTS, TinyNetwork
from spikedepth.networks.unet import UNet

_SMALL_TENSOR = 1024


def build_network(settings: Settings, backbone: Path | None = None) -> DepthNetwork:
    """An untrained network. `backbone` is a folder to take DINOv2 from, in place of the hub."""
    match settings:
        case BaseSettings():
            return BaseNetwork(settings, load_file(backbone_file(settings, backbone)))
        case TinySettings():
            return TinyNetwork(settings)
        case ForestSettings():
            return ForestNetwork(settings)
        case SpikeTSettings():
            return SpikeTNetwork(settings)
    return UNet(settings) if settings.takes_spikes else RamNet(settings)


def network_to_train(settings: Settings, seed: int, backbone: Path | None = None) -> DepthNetwork:
    """A network with the weights that training from scratch starts at."""
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        network = build_network(settings, backbone)
    if isinstance(network, TinyNetwork):
        weights = load_file(
            hub_weights(IMAGENET_WEIGHTS, "Training tiny from scratch starts from it; --from tiny does not.")
        )
        network.backbone.load_state_dict({name: weights[name] for name in network.backbone.state_dict()})
    return network


def load_network(path: Path, backbone: Path | None = None) -> DepthNetwork:
    """A checkpoint's network in evaluation mode. Every tensor must be present, and no other."""
    if path.suffix in AUTHORS_SUFFIXES:
        return load_published(path)
    with torch.random.fork_rng([]):
        network = build_network(read_card(path).settings, backbone)
    with reading(path, "a whole checkpoint"):
        network.load_state_dict(load_file(path), strict=True)
    return network.eval()


def save_network(network: DepthNetwork, path: Path, training: dict[str, Any] | None = None, half: bool = False) -> None:
    """Write a checkpoint atomically. With `half`, large tensors are stored as float16."""
    tensors = {
        name: (tensor.half() if half and tensor.numel() > _SMALL_TENSOR else tensor).detach().cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    card = Card.model_validate({"settings": network.settings, "training": training or {}})
    with atomic_path(path) as partial:
        partial.write_bytes(save(tensors, {METADATA_KEY: card.model_dump_json()}))
