"""The tuned GPU path: packed spikes go to the device in batches, and a captured CUDA graph does the rest."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from spikedepth.inference.engine import InputForm, Inputs, Precision, State
from spikedepth.inference.torch_engine import TorchEngine, exact_float32
from spikedepth.networks import raw_input
from spikedepth.networks.network import DepthNetwork

_MOST_PIXEL_FRAMES = 16 * 128 * 250 * 400


class _Captured:
    """A function of tensors, recorded once as a CUDA graph, so that a call costs one launch and not hundreds."""

    def __init__(self, function: Callable[..., Tensor], *examples: Tensor) -> None:
        self._inputs = examples
        self._graph = torch.cuda.CUDAGraph()
        # Libraries choose their algorithms on the first calls, which therefore must come before the recording.
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                function(*examples)
        torch.cuda.current_stream().wait_stream(side)
        with torch.cuda.graph(self._graph, stream=side, capture_error_mode="thread_local"):
            self._output = function(*examples)

    def __call__(self, *given: Tensor) -> Tensor:
        """`given` may be a shorter batch than the recorded one."""
        count = len(given[0])
        for recorded, tensor in zip(self._inputs, given, strict=True):
            recorded[:count].copy_(tensor)
        self._graph.replay()
        return self._output[:count]


class BatchedEngine(TorchEngine):
    form: InputForm = "packed"
    workers = 4
    batch = 16

    def __init__(self, network: DepthNetwork, precision: Precision = "auto") -> None:
        super().__init__(network, precision)
        self.description += ", in captured graphs"
        self._captured = lru_cache(maxsize=2)(self._capture)
        # The published networks' full-size feature maps take far more memory than ours.
        self._room = _MOST_PIXEL_FRAMES // (1 if network.settings.any_size else 8)

    def _from_bits(self, bits: Tensor, zoom: Tensor, width: int) -> Tensor:
        values = raw_input.spike_input(self.network.settings, raw_input.unpack(bits, width))
        return self._forward(values, zoom, spikes=True)[0]

    def _capture(self, shape: tuple[int, ...], width: int) -> _Captured:
        bits = torch.zeros(shape, dtype=torch.uint8, device=self.device)
        return _Captured(partial(self._from_bits, width=width), bits, torch.ones(shape[0], device=self.device))

    @torch.no_grad()
    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        if (width := inputs.packed_width) is None:
            return super().run(inputs, state)
        frames, height = inputs.values.shape[1:3]
        together = min(self.batch, max(1, self._room // (frames * height * width)))
        windows = torch.from_numpy(np.require(inputs.values, requirements=["C", "W"]))
        results = []
        for bits, zoom in zip(windows.split(together), torch.from_numpy(inputs.zoom).split(together), strict=True):
            if self.device.type != "cuda":
                results.append(self._from_bits(bits, zoom, width))
                continue
            with exact_float32(self.device), torch.cuda.device(self.device):
                captured = self._captured((together if len(bits) > 1 else 1, *bits.shape[1:]), width)
                results.append(captured(bits, zoom).cpu())
        return torch.cat(results).numpy(), None
