"""Running a network with PyTorch: the path for GPUs, and for validation during training."""

from collections.abc import Sequence

import numpy as np
import torch

from spikedepth.inference.engine import Precision
from spikedepth.networks import inputs, raw_input
from spikedepth.networks.layers import DepthNetwork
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

    def _forward(self, prepared: torch.Tensor) -> torch.Tensor:
        with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32):
            return self.network(prepared)

    @torch.no_grad()
    def _run(self, prepared: np.ndarray) -> np.ndarray:
        return self._forward(torch.from_numpy(prepared)[None].to(self.device))[0].cpu().numpy()

    def run_windows(self, windows: Sequence[PackedFrames], alone: bool) -> Sequence[np.ndarray]:
        settings = self.network.settings
        size = inputs.input_size(settings, windows[0].size, spikes=True)
        return [self._run(inputs.spike_input(settings, window, size)) for window in windows]

    def run_image(self, image: np.ndarray, alone: bool) -> np.ndarray:
        return self._run(
            inputs.image_input(image, inputs.input_size(self.network.settings, image.shape[:2], spikes=False))
        )


class BatchedEngine(TorchEngine):
    """For GPUs: packed bytes go to the device in batches and are unpacked there."""

    workers, batch = 2, 16
    _MOST_PIXEL_FRAMES = 16 * 128 * 250 * 400

    @torch.no_grad()
    def run_windows(self, windows: Sequence[PackedFrames], alone: bool) -> Sequence[np.ndarray]:
        height, width = windows[0].size
        results: list[np.ndarray] = []
        together = max(1, self._MOST_PIXEL_FRAMES // (len(windows[0]) * height * width))
        for bits in torch.from_numpy(np.stack([window.bits for window in windows])).split(together):
            spikes = raw_input.unpack(bits.to(self.device), width)
            results.extend(self._forward(raw_input.spike_input(self.network.settings, spikes)).cpu().numpy())
        return results
