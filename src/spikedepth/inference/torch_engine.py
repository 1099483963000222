"""Running a network with eager PyTorch: for recurrent networks, and for validation during training."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from spikedepth.inference.engine import InputForm, Inputs, Precision, State
from spikedepth.networks.dinov2 import LoraLinear
from spikedepth.networks.network import DepthNetwork

_gpu_lock = threading.RLock()


def for_inference(network: DepthNetwork) -> DepthNetwork:
    """The same network, in evaluation mode, with LoRA folded into its weights."""
    for module in network.modules():
        if isinstance(module, LoraLinear):
            module.merge()
    return network.eval().requires_grad_(False)


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that this device computes quickly, or float32 if it has none."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """On a GPU, turn TF32 off, which keeps only 10 bits. The setting is the process's, so threads take turns."""
    if device.type != "cuda":
        yield
        return
    backends = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    with _gpu_lock:
        before = [backend.fp32_precision for backend in backends]
        try:
            for backend in backends:
                backend.fp32_precision = "ieee"
            yield
        finally:
            for backend, precision in zip(backends, before, strict=True):
                backend.fp32_precision = precision


class TorchEngine:
    form: InputForm = "prepared"
    workers = 1
    batch = 1

    def __init__(self, network: DepthNetwork, precision: Precision = "auto") -> None:
        self.network = network
        self.device = next(network.parameters()).device
        self.dtype = fast_dtype(self.device) if precision == "auto" else torch.float32
        self.description = f"PyTorch on {self.device}, {str(self.dtype).removeprefix('torch.')}"

    def _forward(self, values: Tensor, zoom: Tensor, spikes: bool, state: State = None) -> tuple[Tensor, State]:
        # A captured graph cannot use autocast's cache of converted weights.
        with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
            if self.network.settings.recurrent:
                (*_, features), state = self.network.step(values, state)  # type: ignore[operator]
            else:
                features = self.network.features(values, zoom, spikes)
        return self.network.read_out(features.float()), state

    @torch.no_grad()
    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        values, zoom = (torch.from_numpy(array).to(self.device) for array in (inputs.values, inputs.zoom))
        with exact_float32(self.device):
            depth, state = self._forward(values, zoom, inputs.kind == "spikes", state)
        return depth.cpu().numpy(), state
