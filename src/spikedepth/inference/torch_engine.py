"""Running a network with PyTorch: the path for GPUs, and for validation during training."""

import threading
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from spikedepth.inference.engine import InputForm, Inputs, Precision, State
from spikedepth.networks import raw_input
from spikedepth.networks.layers import DepthNetwork
from spikedepth.networks.settings import NativeSettings


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that this device computes quickly, or float32 if it has none."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


class TorchEngine:
    """Eager PyTorch on inputs prepared by the CPU kernels."""

    form: InputForm = "prepared"
    workers = batch = 1

    def __init__(self, network: DepthNetwork, precision: Precision = "auto") -> None:
        self.network = network
        self.device = next(network.parameters()).device
        self.dtype = fast_dtype(self.device) if precision == "auto" else torch.float32
        self.description = f"PyTorch on {self.device}, {str(self.dtype).removeprefix('torch.')}"

    def _forward(self, prepared: Tensor, state: State = None) -> tuple[Tensor, State]:
        # A captured graph cannot use autocast's cache of converted weights.
        with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
            if self.network.settings.recurrent:
                (*_, features), state = self.network.step(prepared, state)
            else:
                features = self.network.features(prepared)
        return self.network.read_out(features.float()), state

    @torch.no_grad()
    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        depth, state = self._forward(torch.from_numpy(inputs.values).to(self.device), state)
        return depth.cpu().numpy(), state


eager_engine = TorchEngine


class _Captured:
    """A function of one tensor, recorded once as a CUDA graph, so that a call costs one launch and not hundreds."""

    def __init__(self, function: Callable[[Tensor], Tensor], example: Tensor) -> None:
        self._input, self._graph = example.clone(), torch.cuda.CUDAGraph()
        # Libraries choose their algorithms on the first calls, which therefore must come before the recording.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                function(self._input)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
            self._output = function(self._input)

    def __call__(self, given: Tensor) -> Tensor:
        """`given` may be a shorter batch than the recorded one."""
        self._input[: len(given)].copy_(given)
        self._graph.replay()
        return self._output[: len(given)]


class BatchedEngine(TorchEngine):
    """For GPUs: packed bytes go to the device in batches and are unpacked there."""

    form = "packed"
    workers = 4
    batch = 16
    _MOST_PIXEL_FRAMES = 16 * 128 * 250 * 400

    def __init__(self, network: DepthNetwork, precision: Precision = "auto") -> None:
        super().__init__(network, precision)
        self._lock = threading.Lock()
        self._captured = lru_cache(maxsize=2)(self._capture)
        # The published networks' full-size feature maps take far more memory than ours.
        self._room = self._MOST_PIXEL_FRAMES // (8 if isinstance(network.settings, NativeSettings) else 1)

    def _from_bits(self, bits: Tensor, width: int) -> Tensor:
        return self._forward(raw_input.spike_input(self.network.settings, raw_input.unpack(bits, width)))[0]

    def _capture(self, shape: tuple[int, ...], width: int) -> _Captured:
        return _Captured(
            partial(self._from_bits, width=width), torch.zeros(shape, dtype=torch.uint8, device=self.device)
        )

    @torch.no_grad()
    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        if (width := inputs.packed_width) is None:
            return super().run(inputs, state)
        frames, height = inputs.values.shape[1:3]
        together = min(self.batch, max(1, self._room // (frames * height * width)))
        results = []
        for bits in torch.from_numpy(inputs.values.copy()).split(together):
            if self.device.type == "cuda":
                with self._lock, torch.cuda.device(self.device):
                    depth = self._captured((together if len(bits) > 1 else 1, *bits.shape[1:]), width)(bits).cpu()
            else:
                depth = self._from_bits(bits.to(self.device), width).cpu()
            results.append(depth)
        return torch.cat(results).numpy(), None
