"""From a name or a path to a model on the fastest device at hand."""

import ctypes
import os
import sys
import warnings
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.inference.engine import Precision
from spikedepth.inference.model import Model
from spikedepth.networks.card import AUTHORS_SUFFIXES, DEFAULT_MODEL, find_checkpoint, read_card, transformers_source
from spikedepth.networks.pretrained import backbone_file, sha256
from spikedepth.networks.settings import BaseSettings
from spikedepth.spikes.reconstruction import METHODS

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


def _torch_device(device: str) -> str:
    if device.partition(":")[0] not in ("auto", "cpu", "cuda"):
        raise SpikeDepthError(f"The device is 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if device != "cpu" and _has_cuda():
        return device if ":" in device else f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    if device.startswith("cuda"):
        raise SpikeDepthError("PyTorch finds no CUDA device here. Use the device 'cpu'.")
    return "cpu"


def _from_transformers(name: str, source: str, device: str) -> Model:
    from spikedepth.inference.transformers_engine import TransformersEngine

    engine = TransformersEngine(source, device)
    if not engine.settings.metric:
        message = f"{name} gives relative depth, not metres: a result's `depth` is NaN, and `relative` holds it."
        warnings.warn(message, SpikeDepthWarning, stacklevel=3)
    return Model(name, engine.fingerprint, engine.settings, engine)


def _from_checkpoint(name: str, path: Path, device: str, precision: Precision, backbone: Path | None) -> Model:
    fingerprint = sha256(path)

    @cache
    def network() -> "DepthNetwork":
        if sha256(path) != fingerprint:
            raise SpikeDepthError(f"{path} has changed since it was loaded. Load it again.")
        return inference_network(path, backbone)

    settings = network().settings if path.suffix in AUTHORS_SUFFIXES else read_card(path).settings
    if device != "cpu" or settings.recurrent:
        from spikedepth.inference.torch_engine import BatchedEngine, TorchEngine

        kind = TorchEngine if settings.recurrent else BatchedEngine
        return Model(name, fingerprint, settings, kind(network().to(device), precision))
    from spikedepth.inference.cpu_engine import CpuEngine

    engine = CpuEngine(settings, fingerprint, network, precision)
    if isinstance(settings, BaseSettings) and (backbone or not engine.has_cached_graphs()):
        backbone_file(settings, backbone)  # so that a missing or wrong one is reported once, not for every input
    return Model(name, fingerprint, settings, engine)


def load_model(
    model: str | Path = DEFAULT_MODEL,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    backbone: str | Path | None = None,
) -> Model:
    """Load "base", "tiny", "nrf", a checkpoint, a training folder, a hub id or the Spike-T authors' .pth.tar.

    A hub id or folder may also hold a transformers depth model. "tfp+", "tfi+" or "tfstp+" before an image model's
    name gives it spikes through that reconstruction.
    `device` is "auto", "cpu", "cuda" or "cuda:N". `precision="float32"` turns 16-bit arithmetic off.
    `backbone` is a folder that holds DINOv2's model.safetensors, for machines that cannot download it.
    """
    if precision not in get_args(Precision):
        raise SpikeDepthError(f"The precision is 'auto' or 'float32', not {precision!r}.")
    method, _, second_stage = str(model).partition("+")
    if method in METHODS and second_stage and not Path(model).exists():
        inner = load_model(second_stage, device=device, precision=precision, backbone=backbone)
        if not inner.settings.takes_images:
            raise SpikeDepthError(f"{second_stage} does not take images, so it cannot follow a reconstruction.")
        return Model(str(model), f"{method}+{inner.sha256}", inner.settings, inner.engine, method)
    device = _torch_device(device)
    if source := transformers_source(model):
        return _from_transformers(str(model), source, device)
    return _from_checkpoint(str(model), find_checkpoint(model), device, precision, Path(backbone) if backbone else None)
