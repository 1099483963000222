"""From windows and photographs to the arrays that networks take, on the CPU and without PyTorch."""

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError
from spikedepth.networks.settings import SHORTEST_WINDOW, ForestSettings, Settings, SpikeTSettings
from spikedepth.resampling import resize, resize_colours
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import PackedFrames


def input_size(settings: Settings, size: Size, spikes: bool) -> Size:
    """The size at which the network sees a frame of `size`."""
    if isinstance(settings, SpikeTSettings):
        if spikes:
            return size
        raise SpikeDepthError("Spike-T takes spikes, not photographs. Use the model base, or simulate spikes first.")
    if not spikes:
        return settings.fitted(size, settings.image_cells)
    if isinstance(settings, ForestSettings):
        raise SpikeDepthError("The forest takes photographs, not spikes. Use the model base, or reconstruct first.")
    return settings.fitted(size, settings.spike_cells)


def check_window(settings: Settings, frames: int) -> None:
    if isinstance(settings, SpikeTSettings):
        if frames != settings.window:
            raise SpikeDepthError(f"This Spike-T takes windows of exactly {settings.window} frames, not {frames}.")
    elif frames < SHORTEST_WINDOW:
        raise SpikeDepthError(f"A window of {frames} frames is too short: it needs at least {SHORTEST_WINDOW}.")


def spike_input(settings: Settings, window: PackedFrames, size: Size) -> np.ndarray:
    """Raw (T, H, W) uint8 spikes for Spike-T; for the others, (slices, *size) float32 firing rates."""
    return window.unpack() if isinstance(settings, SpikeTSettings) else resize(slice_rates(window), size)


def image_input(image: np.ndarray, size: Size) -> np.ndarray:
    """(3, *size) float32 in [0, 1]."""
    return resize_colours(image, size) / np.float32(255)
