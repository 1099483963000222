"""From a name or a path to a model on the fastest device at hand."""

import ctypes
import os
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from spikedepth.errors import SpikeDepthError
from spikedepth.inference.engine import Precision
from spikedepth.inference.model import Model
from spikedepth.networks.card import AUTHORS_SUFFIXES, DEFAULT_MODEL, find_checkpoint, read_card
from spikedepth.networks.pretrained import backbone_file, sha256
from spikedepth.networks.settings import BaseSettings

if TYPE_CHECKING:
    from spikedepth.networks.layers import DepthNetwork


def _has_cuda() -> bool:
    # Importing PyTorch takes seconds, so it is asked only where NVIDIA's driver is installed.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()


def inference_network(path: Path, backbone: Path | None = None) -> "DepthNetwork":
    """A checkpoint's network with its adapters folded in."""
    from spikedepth.networks.checkpoints import load_network
    from spikedepth.networks.dinov2 import AdaptedLinear

    network = load_network(path, backbone)
    for module in network.modules():
        if isinstance(module, AdaptedLinear):
            module.merge()
    return network.requires_grad_(False)


def load_model(
    model: str | Path = DEFAULT_MODEL,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    backbone: str | Path | None = None,
) -> Model:
    """Load "base", "tiny", "nrf", a checkpoint, a training folder, a hub id or the Spike-T authors' .pth.tar.

    `device` is "auto", "cpu", "cuda" or "cuda:N". `precision="float32"` turns 16-bit arithmetic off.
    `backbone` is a folder that holds DINOv2's model.safetensors, for machines that cannot download it.
    """
    if precision not in get_args(Precision):
        raise SpikeDepthError(f"The precision is 'auto' or 'float32', not {precision!r}.")
    if device.partition(":")[0] not in ("auto", "cpu", "cuda"):
        raise SpikeDepthError(f"The device is 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    path = find_checkpoint(model)
    fingerprint, folder = sha256(path), Path(backbone) if backbone else None

    @cache
    def network() -> "DepthNetwork":
        if sha256(path) != fingerprint:
            raise SpikeDepthError(f"{path} has changed since it was loaded. Load it again.")
        return inference_network(path, folder)

    if device != "cpu" and _has_cuda():
        from spikedepth.inference.torch_engine import BatchedEngine

        target = device if ":" in device else f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
        return Model(str(model), fingerprint, network().settings, BatchedEngine(network().to(target), precision))
    if device.startswith("cuda"):
        raise SpikeDepthError("PyTorch finds no CUDA device here. Use the device 'cpu'.")
    from spikedepth.inference.cpu_engine import CpuEngine

    settings = network().settings if path.suffix in AUTHORS_SUFFIXES else read_card(path).settings
    engine = CpuEngine(settings, fingerprint, network, precision)
    if isinstance(settings, BaseSettings) and (folder or not engine.has_cached_graphs()):
        backbone_file(settings, folder)  # so that a missing or wrong backbone is reported once, not for every input
    return Model(str(model), fingerprint, settings, engine)
