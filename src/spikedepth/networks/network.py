"""What every network offers: to researchers, to the engines and to training."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from spikedepth.camera import Camera
from spikedepth.errors import SpikeDepthError
from spikedepth.networks import raw_input
from spikedepth.networks.losses import log_depth_loss
from spikedepth.networks.settings import ModelSettings


class DepthOutput(NamedTuple):
    depth: Tensor
    """(B, H, W) metres along the optical axis."""
    low: Tensor | None
    """(B, H, W) near end of the 90% interval, or None if the network has none."""
    high: Tensor | None
    features: Tensor
    """(B, C, h, w): what the head reads."""


@dataclass(frozen=True)
class Batch:
    """Training examples. For networks that see raw frames, axis 1 of `inputs` and `depth` runs over a sequence."""

    inputs: Tensor  # (B, C, H, W)
    spikes: bool
    zoom: Tensor  # (B,)
    depth: Tensor  # (B, 1, h, w) as the network should give it; NaN in holes and infinite in the sky
    scale_weight: Tensor  # (B,) how far each label's scale is trusted, from 0 to 1
    shape_only: Tensor  # (B,) bool: a model's label, which is fitted to the prediction before they are compared
    sharp: Tensor  # (B,) bool: a label whose edges follow the picture's
    published_loss: bool = False  # Spike-T's loss as its authors have it
    picture: Tensor | None = None  # (B, 1, H, W) the clean picture behind simulated spikes; NaN for recorded ones
    label_unit: Tensor | None = None  # (B,) metres in one unit of `depth`, for networks that resize their input

    def mapped(self, change: Callable[[Tensor], Tensor]) -> Batch:
        tensors: dict[str, Any] = {name: change(v) for name, v in vars(self).items() if isinstance(v, Tensor)}
        return replace(self, **tensors)

    def to(self, device: torch.device) -> Batch:
        return self.mapped(lambda tensor: tensor.to(device, non_blocking=True))

    def pin_memory(self) -> Batch:
        """PyTorch's data loader calls this."""
        return self.mapped(Tensor.pin_memory)


Autocast = Callable[[], AbstractContextManager[object]]
"""Gives the context of mixed precision, for the heavy stage only."""


class DepthNetwork(nn.Module):
    """A network in two stages, so that the heavy one can run at reduced precision and the last in float32."""

    settings: ModelSettings

    def features(self, inputs: Tensor, zoom: Tensor, spikes: bool) -> Tensor:
        """(B, C, h, w) from prepared (B, channels, H, W) spikes or pictures, and each camera's (B,) `zoom`."""
        raise NotImplementedError

    def read_out(self, features: Tensor) -> Tensor:
        """Depth as (B, 1, h, w), or depth, low and high as (B, 3, h, w), covering the input's view."""
        raise NotImplementedError

    def forward(
        self, images: Tensor | None = None, spikes: Tensor | None = None, focal_px: Tensor | float | None = None
    ) -> DepthOutput:
        """Depth for (B, 3, H, W) RGB `images` in 0 to 1, or for (B, T, H, W) `spikes` of 0 and 1.

        `focal_px` is (B,) or one number, in pixels of the input. Without it the field of view is 60 degrees.
        """
        given = _one_batch(images, spikes)
        size = (int(given.shape[2]), int(given.shape[3]))
        settings = self.settings
        input_size = settings.input_size(size, spikes is not None)
        if spikes is None:
            inputs = raw_input.resized(given, input_size)
        else:
            settings.check_window(spikes.shape[1])
            inputs = raw_input.spike_input(settings, spikes)
        focal_px = Camera.from_focal(size, None).focal_px if focal_px is None else focal_px
        focal = torch.as_tensor(focal_px, dtype=torch.float32, device=given.device).flatten().expand(given.shape[0])
        zoom = focal / math.sqrt(math.prod(size))
        features = self.features(inputs, zoom, spikes is not None)
        with torch.autocast(given.device.type, enabled=False):
            planes = self.read_out(features.float())
            if settings.uses_focal:
                planes = planes * zoom[:, None, None, None]
            resize = raw_input.resized_depth if settings.sharp else raw_input.resized
            depth, *interval = resize(planes.clamp(max=settings.greatest_depth), size).unbind(1)
        low, high = interval or (None, None)
        return DepthOutput(depth, low, high, features)

    def load_pretrained(self) -> None:
        """Set the weights that training from scratch starts at, where they are not random."""

    def int8_layers(self) -> list[nn.Module]:
        """The linear layers on (B, tokens, C) that lose next to nothing in int8."""
        return []

    def log_label(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Log depth within the network's range, and where it is known."""
        near, far = self.settings.near_m, self.settings.far_m
        return depth.nan_to_num(near, far).clamp(near, far).log(), ~depth.isnan()

    def loss(self, batch: Batch, autocast: Autocast) -> Tensor:
        """What training minimises."""
        with autocast():
            features = self.features(batch.inputs, batch.zoom, batch.spikes)
        log_depth, valid = self.log_label(batch.depth)
        residual = self.read_out(features.float())[:, :1].log() - log_depth
        return log_depth_loss(residual, valid, batch.scale_weight)

    def after_step(self, step: int, mean_over_processes: Callable[[Tensor], Tensor]) -> None:
        """Any update in training that is not a gradient step."""


def _one_batch(images: Tensor | None, spikes: Tensor | None) -> Tensor:
    if spikes is not None and images is None:
        if spikes.ndim != 4:
            raise SpikeDepthError(f"spikes must be (B, T, H, W), not {tuple(spikes.shape)}.")
        return spikes
    if images is None or spikes is not None:
        raise SpikeDepthError("Give either images= or spikes=.")
    if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
        raise SpikeDepthError(
            f"images must be (B, 3, H, W) floats in 0 to 1, not {tuple(images.shape)} of {images.dtype}."
        )
    return images
