"""Running a network with PyTorch: the path for GPUs, and for validation during training."""

import copy
import threading
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from spikedepth.inference.engine import Precision
from spikedepth.networks import inputs, raw_input
from spikedepth.networks.layers import DepthNetwork
from spikedepth.networks.native import NativeNetwork
from spikedepth.networks.settings import NativeSettings
from spikedepth.spikes.packing import PackedFrames


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that this device computes quickly, or float32 if it has none."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


class TorchEngine:
    """Eager PyTorch on inputs prepared by the CPU kernels."""

    workers = batch = 1

    def __init__(self, network: DepthNetwork, precision: Precision = "auto") -> None:
        self.network, self.device = network, next(network.parameters()).device
        self.dtype = fast_dtype(self.device) if precision == "auto" else torch.float32
        self.description = f"PyTorch on {self.device}, {str(self.dtype).removeprefix('torch.')}"

    def _features(self, prepared: Tensor) -> Tensor:
        return self.network.features(prepared)

    def _forward(self, prepared: Tensor) -> Tensor:
        # A captured graph cannot use autocast's cache of converted weights.
        with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
            features = self._features(prepared)
        return self.network.read_out(features.float())

    @torch.no_grad()
    def run_prepared(self, prepared: np.ndarray) -> np.ndarray:
        return self._forward(torch.from_numpy(prepared)[None].to(self.device))[0].cpu().numpy()

    def run_windows(self, windows: Sequence[PackedFrames], alone: bool) -> Sequence[np.ndarray]:
        settings = self.network.settings
        size = inputs.input_size(settings, windows[0].size, spikes=True)
        return [self.run_prepared(inputs.spike_input(settings, window, size)) for window in windows]

    def run_image(self, image: np.ndarray, alone: bool) -> np.ndarray:
        return self.run_prepared(
            inputs.image_input(image, inputs.input_size(self.network.settings, image.shape[:2], spikes=False))
        )


class RecurrentEngine(TorchEngine):
    network: NativeNetwork
    _remembers, _state = False, None

    def remembering(self) -> "RecurrentEngine":
        engine = copy.copy(self)
        engine._remembers, engine._state = True, None
        return engine

    def _features(self, prepared: Tensor) -> Tensor:
        features, state = self.network.step(prepared, self._state)
        self._state = state if self._remembers else None
        return features[-1]


def eager_engine(network: DepthNetwork, precision: Precision = "auto") -> TorchEngine:
    return (RecurrentEngine if network.settings.recurrent else TorchEngine)(network, precision)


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

    workers, batch = 4, 16
    _MOST_PIXEL_FRAMES = 16 * 128 * 250 * 400

    def __init__(self, network: DepthNetwork, precision: Precision = "auto") -> None:
        super().__init__(network, precision)
        self._lock = threading.Lock()
        self._captured = lru_cache(maxsize=2)(self._capture)
        # The published networks' full-size feature maps take far more memory than ours.
        self._room = self._MOST_PIXEL_FRAMES // (8 if isinstance(network.settings, NativeSettings) else 1)

    def _from_bits(self, bits: Tensor, width: int) -> Tensor:
        return self._forward(raw_input.spike_input(self.network.settings, raw_input.unpack(bits, width)))

    def _capture(self, shape: tuple[int, ...], width: int) -> _Captured:
        return _Captured(
            partial(self._from_bits, width=width), torch.zeros(shape, dtype=torch.uint8, device=self.device)
        )

    @torch.no_grad()
    def run_windows(self, windows: Sequence[PackedFrames], alone: bool) -> Sequence[np.ndarray]:
        height, width = windows[0].size
        together = min(self.batch, max(1, self._room // (len(windows[0]) * height * width)))
        results: list[np.ndarray] = []
        for bits in torch.from_numpy(np.stack([window.bits for window in windows])).split(together):
            if self.device.type == "cuda":
                with self._lock, torch.cuda.device(self.device):
                    depth = self._captured((together if len(bits) > 1 else 1, *bits.shape[1:]), width)(bits).cpu()
            else:
                depth = self._from_bits(bits.to(self.device), width).cpu()
            results.extend(depth.numpy())
        return results
