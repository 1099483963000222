"""A checkpoint in memory, as NumPy arrays, so that it can be used with or without PyTorch."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from spikedepth import extras
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.networks.card import AUTHORS_SUFFIXES, read_card
from spikedepth.networks.pretrained import sha256
from spikedepth.networks.settings import ModelSettings

if TYPE_CHECKING:
    from spikedepth.networks.network import DepthNetwork


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    sha256: str
    settings: ModelSettings
    tensors: dict[str, np.ndarray]
    backbone: Path | None
    """The folder that the user named for the pretrained backbone, if any."""
    input_peaks: dict[str, list[float]] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, backbone: Path | None = None) -> Checkpoint:
        backbone = backbone and backbone.absolute()
        if path.suffix in AUTHORS_SUFFIXES:
            extras.require("torch", f"Reading {path}")
            from spikedepth.networks.checkpoints import load_network

            network = load_network(path)
            tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
            return cls(path, sha256(path), network.settings, tensors, backbone)
        card = read_card(path)
        with reading(path, "a whole checkpoint"):
            content = path.read_bytes()
            tensors = safetensors.numpy.load(content)
        return cls(path, hashlib.sha256(content).hexdigest(), card.settings, tensors, backbone, card.input_peaks)

    def require_shapes(self, shapes: Mapping[str, list[int]]) -> None:
        """Every one of these tensors must be present, and no other."""
        held = {name: list(tensor.shape) for name, tensor in self.tensors.items()}
        if wrong := sorted(name for name in {*held, *shapes} if held.get(name) != shapes.get(name)):
            raise SpikeDepthError(
                f"{self.path} is not a whole checkpoint for its settings: {len(wrong)} of its tensors are missing, "
                f"unexpected or of another shape, such as {wrong[0]}."
            )

    def network(self) -> DepthNetwork:
        """A new PyTorch network with these weights, ready for inference."""
        import torch

        from spikedepth.inference.torch_engine import for_inference
        from spikedepth.networks.checkpoints import build_network

        network = build_network(self.settings, self.backbone)
        self.require_shapes({name: list(tensor.shape) for name, tensor in network.state_dict().items()})
        network.load_state_dict({name: torch.tensor(array) for name, array in self.tensors.items()})
        return for_inference(network)
