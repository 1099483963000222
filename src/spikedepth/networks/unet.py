"""The U-Net of E2Depth (Hidalgo-Carrió et al., 3DV 2020), plain or recurrent, with spike frames as its channels."""

from typing import Any

from torch import Tensor

from spikedepth.networks.full_frame import FullFrameNetwork
from spikedepth.networks.recurrence import Encoder
from spikedepth.networks.settings import UNetSettings


class UNet(FullFrameNetwork):
    def __init__(self, settings: UNetSettings) -> None:
        super().__init__()
        self.settings = settings
        self.encoder = Encoder(settings.window, settings.width, lstm=settings.recurrent)
        self.add_decoder(settings.width)

    def step(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        (full_size, *levels), state = self.encoder(self.padded(inputs), state)
        return [self.decode(levels, inputs, full_size)], state
