"""What Spike-T and its baselines share: frames at their own size in, one decoder, and log depth through a sigmoid."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.layers import ResidualBlock, conv, doubled
from spikedepth.networks.losses import spike_t_loss
from spikedepth.networks.network import Autocast, Batch, DepthNetwork
from spikedepth.networks.settings import FullFrameSettings


class FullFrameNetwork(DepthNetwork):
    settings: FullFrameSettings

    def add_decoder(self, width: int) -> None:
        """For maps with 2, 4 and 8 times `width` channels at a half, a quarter and an eighth of the frame's size."""
        self.bottleneck = nn.Sequential(ResidualBlock(8 * width), ResidualBlock(8 * width))
        self.decoders = nn.ModuleList(conv(8 * width >> k, 4 * width >> k, 5) for k in range(3))
        self.head = conv(width, 1, 1)

    def padded(self, inputs: Tensor) -> Tensor:
        cell = self.settings.cell
        return F.pad(inputs.float(), [0, -int(inputs.shape[3]) % cell, 0, -int(inputs.shape[2]) % cell])

    def decode(self, levels: list[Tensor], inputs: Tensor, full_size: Tensor | None = None) -> Tensor:
        """Features at the size of `inputs`. With a `full_size` map, the skips are all of U-Net's."""
        maps = self.bottleneck(levels[-1])
        for index, (decoder, skip) in enumerate(zip(self.decoders, levels[::-1], strict=True)):
            maps = F.relu(decoder(doubled(maps + skip if index or full_size is not None else maps)))
        maps = maps if full_size is None else maps + full_size
        return maps[:, :, : int(inputs.shape[2]), : int(inputs.shape[3])]

    def step(self, inputs: Tensor, state: Any) -> tuple[list[Tensor], Any]:
        """From (B, C, H, W): the (B, width, H, W) features that training supervises, and the next call's state.

        The last of the features is the result.
        """
        raise NotImplementedError

    def features(self, inputs: Tensor, zoom: Tensor, spikes: bool) -> Tensor:
        return self.step(inputs, None)[0][-1]

    def encoded(self, features: Tensor) -> Tensor:
        """The sigmoid output: log depth, scaled to run from 0 at `near_m` to 1 at `far_m`."""
        return torch.sigmoid(self.head(features))

    def read_out(self, features: Tensor) -> Tensor:
        near, far = self.settings.near_m, self.settings.far_m
        return near * torch.exp(math.log(far / near) * self.encoded(features))

    def loss(self, batch: Batch, autocast: Autocast) -> Tensor:
        """Spike-T's loss, which is also its baselines', averaged over every supervised moment of a sequence."""
        log_depth, valid = self.log_label(batch.depth)
        encoded = (log_depth - math.log(self.settings.near_m)) / math.log(self.settings.far_m / self.settings.near_m)
        terms = (1.0, len(log_depth)) if batch.published_loss else (0.5, 2)
        losses = []
        state = None
        for frame, inputs in enumerate(batch.inputs.unbind(1)):
            with autocast():
                supervised, state = self.step(inputs, state)
            for features in supervised:
                residual = self.encoded(features.float()) - encoded[:, frame, None]
                losses.append(spike_t_loss(residual, valid[:, frame, None], *terms))
        return torch.stack(losses).mean()
