"""RAM Net (Gehrig et al., RA-L 2021), and its baselines on images alone and on events alone.

An input is a packet of voxel grids, an RGB image, or the grids followed by the image, along the channels.
"""

from typing import Any

import torch
from torch import Tensor, nn

from spikedepth.events import BINS
from spikedepth.networks.full_frame import FullFrameNetwork
from spikedepth.networks.recurrence import LEVELS, ConvGru, Encoder
from spikedepth.networks.settings import RamNetSettings


class _Sensor(nn.Module):
    """One sensor's encoder. With `shared`, its own ConvGRUs update a state that another sensor also updates."""

    def __init__(self, channels: int, width: int, shared: bool) -> None:
        super().__init__()
        self.encoder = Encoder(channels, width, lstm=not shared)
        self.cells = nn.ModuleList(ConvGru(2 * width << k) for k in range(LEVELS * shared))

    def forward(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """From (B, channels, H, W): (B, width << k, H >> k, W >> k) for k from 1 to 3, and the new state."""
        (_, *levels), memory = self.encoder(inputs, state)
        if not self.cells:
            return levels, memory
        levels = [cell(levels[k], state[k] if state else None) for k, cell in enumerate(self.cells)]
        return levels, levels


class RamNet(FullFrameNetwork):
    luma: Tensor

    def __init__(self, settings: RamNetSettings) -> None:
        super().__init__()
        self.settings = settings
        shared = settings.takes_events and settings.takes_images
        if settings.takes_events:
            self.events = _Sensor(BINS, settings.width, shared)
        if settings.takes_images:
            self.image = _Sensor(1, settings.width, shared)
        self.add_decoder(settings.width)
        self.register_buffer("luma", torch.tensor([0.2989, 0.587, 0.114]).view(3, 1, 1), persistent=False)

    def step(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        parts = self.padded(inputs).split(BINS, 1)
        supervised = []
        for index, part in enumerate(parts):
            if part.shape[1] == BINS:
                levels, state = self.events(part, state)
            else:
                levels, state = self.image((part * self.luma).sum(1, keepdim=True), state)
            if index == len(parts) - 1 or (self.training and parts[index + 1].shape[1] != BINS):
                supervised.append(self.decode(levels, inputs))
        return supervised, state
