"""From a name or a path to a model on the fastest device at hand."""

import ctypes
import os
import re
import sys
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from spikedepth import extras
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.inference.checked_engine import CheckedEngine
from spikedepth.inference.checkpoint import Checkpoint
from spikedepth.inference.cpu_engine import CpuEngine
from spikedepth.inference.engine import Engine, Precision
from spikedepth.inference.model import Model
from spikedepth.inference.onnx_engine import OnnxEngine
from spikedepth.networks.card import DEFAULT_MODEL, find_checkpoint, transformers_source
from spikedepth.networks.pretrained import sha256
from spikedepth.spikes.reconstruction import METHODS

if TYPE_CHECKING:
    from spikedepth.networks.network import DepthNetwork


def _has_cuda() -> bool:
    # Importing PyTorch takes seconds, so it is asked only where NVIDIA's driver is installed.
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if extras.missing("gpu"):
        return False
    import torch

    return torch.cuda.is_available()


def _chosen_device(device: str) -> str:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise SpikeDepthError(f"The device is 'auto', 'cpu', 'cuda' or 'cuda:N', not {device!r}.")
    if device != "cpu" and _has_cuda():
        return device if ":" in device else f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    if device.startswith("cuda"):
        extras.require("gpu", "The GPU")
        raise SpikeDepthError("PyTorch finds no CUDA device here. Use the device 'cpu'.")
    return "cpu"


# Quoted, or inspect.signature would look for a name that is imported only with PyTorch.
def load_network(model: str | Path = DEFAULT_MODEL, backbone: str | Path | None = None) -> "DepthNetwork":  # noqa: UP037
    """A model as a torch.nn.Module on the CPU, in evaluation mode. The arguments are those of `load_model`."""
    extras.require("torch", "load_network")
    from spikedepth.networks import checkpoints

    return checkpoints.load_network(model, backbone)


def inference_network(path: Path, backbone: Path | None = None) -> DepthNetwork:
    """A checkpoint's network with LoRA folded in."""
    extras.require("torch", "A PyTorch network")
    return Checkpoint.read(path, backbone).network()


def _eager_engine(checkpoint: Checkpoint, device: str, precision: Precision) -> Engine:
    extras.require("torch", f"The model {checkpoint.settings.architecture}")
    from spikedepth.inference.torch_engine import TorchEngine

    return TorchEngine(checkpoint.network().to(device), precision)


def _batched_engine(checkpoint: Checkpoint, device: str, precision: Precision) -> Engine:
    from spikedepth.inference.gpu_engine import BatchedEngine

    return BatchedEngine(checkpoint.network().to(device), precision)


def _checkpoint_engine(checkpoint: Checkpoint, device: str, precision: Precision) -> Engine:
    recurrent = checkpoint.settings.recurrent
    if device == "cpu":
        return _eager_engine(checkpoint, device, precision) if recurrent else CpuEngine(checkpoint, precision)
    on_gpu = [_eager_engine] if recurrent else [_batched_engine, _eager_engine]
    paths = [partial(make, checkpoint, device, precision) for make in on_gpu]
    paths.append(partial(_checkpoint_engine, checkpoint, "cpu", precision))
    return CheckedEngine(checkpoint.settings, paths, partial(_eager_engine, checkpoint, "cpu", "float32"))


def _from_transformers(name: str, source: str, device: str) -> Model:
    extras.require("transformers", f"The model {name}")
    from spikedepth.inference.transformers_engine import TransformersEngine

    on_cpu = TransformersEngine(source, "cpu")
    if not on_cpu.settings.metric:
        message = f"{name} gives relative depth, not metres: a result's `depth` is NaN, and `relative` holds it."
        warnings.warn(message, SpikeDepthWarning, stacklevel=3)
    engine: Engine = on_cpu
    if device != "cpu":
        paths = [partial(TransformersEngine, source, where) for where in (device, "cpu")]
        engine = CheckedEngine(on_cpu.settings, paths, reference=paths[-1])
    return Model(name, on_cpu.fingerprint, on_cpu.settings, engine)


def _from_onnx(path: Path) -> Model:
    engine = OnnxEngine(path)
    model = Model(str(path), sha256(path), engine.settings, engine)
    if engine.kind != "image":
        model.window = engine.shape[0]
    return model


def load_model(
    model: str | Path = DEFAULT_MODEL,
    *,
    device: str = "auto",
    precision: Precision = "auto",
    backbone: str | Path | None = None,
) -> Model:
    """Load "base", "tiny", "nrf", a checkpoint, a training folder, an exported .onnx, a hub id or Spike-T's .pth.tar.

    A hub id or folder may also hold a transformers depth model. "tfp+", "tfi+" or "tfstp+" before an image model's
    name gives it spikes through that reconstruction.
    `device` is "auto", "cpu", "cuda" or "cuda:N". `precision="float32"` turns 8- and 16-bit arithmetic off.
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
    if Path(model).suffix.lower() == ".onnx":
        if device not in ("auto", "cpu"):
            raise SpikeDepthError(f"An exported file runs on the CPU here, not on {device!r}. Use its checkpoint.")
        return _from_onnx(Path(model))
    device = _chosen_device(device)
    if source := transformers_source(model):
        return _from_transformers(str(model), source, device)
    checkpoint = Checkpoint.read(find_checkpoint(model), Path(backbone) if backbone else None)
    return Model(str(model), checkpoint.sha256, checkpoint.settings, _checkpoint_engine(checkpoint, device, precision))
