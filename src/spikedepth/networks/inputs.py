"""From windows, photographs and events to the arrays that networks take, on the CPU and without PyTorch."""

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError
from spikedepth.events import Events, voxel_packet
from spikedepth.networks.settings import (
    SHORTEST_WINDOW,
    BaseSettings,
    ForestSettings,
    ModelSettings,
    NativeSettings,
    TinySettings,
)
from spikedepth.resampling import resize, resize_colours
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import PackedFrames


def input_size(settings: ModelSettings, size: Size, spikes: bool) -> Size:
    """The size at which the network sees a frame of `size`."""
    if spikes and not settings.takes_spikes:
        fix = "Use the model base, or put tfstp+ before this one's name to reconstruct a picture first."
        raise SpikeDepthError(
            f"This model takes photographs, not spikes. {fix}" if settings.takes_images else "This model takes events."
        )
    if not spikes and not settings.takes_images:
        taken = "spikes" if settings.takes_spikes else "events"
        raise SpikeDepthError(f"This model takes {taken}, not photographs. Use the model base, or simulate {taken}.")
    if isinstance(settings, BaseSettings | TinySettings):
        return settings.fitted(size, settings.spike_cells if spikes else settings.image_cells)
    return settings.fitted(size, settings.image_cells) if isinstance(settings, ForestSettings) else size


def check_window(settings: ModelSettings, frames: int) -> None:
    if isinstance(settings, NativeSettings) and settings.takes_spikes:
        if frames != settings.window:
            raise SpikeDepthError(f"This model takes windows of exactly {settings.window} frames, not {frames}.")
    elif frames < SHORTEST_WINDOW:
        raise SpikeDepthError(f"A window of {frames} frames is too short: it needs at least {SHORTEST_WINDOW}.")


def spike_input(settings: ModelSettings, window: PackedFrames, size: Size) -> np.ndarray:
    """Raw (T, H, W) uint8 spikes for the published networks; for ours, (slices, *size) float32 firing rates."""
    return window.unpack() if isinstance(settings, NativeSettings) else resize(slice_rates(window), size)


def event_input(events: Events, size: Size, image: np.ndarray | None) -> np.ndarray:
    """A packet of voxel grids, followed along the channels by the image at its end if there is one."""
    grids = voxel_packet(events, size)
    return grids if image is None else np.concatenate([grids, image_input(image, size)])


def image_input(image: np.ndarray, size: Size) -> np.ndarray:
    """(3, *size) float32 in [0, 1]."""
    return resize_colours(image, size) / np.float32(255)
