"""What `base` and `tiny` share: everything but the encoder and the head."""

import math

import torch
from torch import Tensor, nn

from spikedepth.networks.front_end import SpikeFrontEnd, picture_loss
from spikedepth.networks.layers import Decoder, ImageNetScaling, IntervalStretch, conv
from spikedepth.networks.losses import fitted_to, log_depth_loss, masked_mean
from spikedepth.networks.network import Autocast, Batch, DepthNetwork
from spikedepth.networks.settings import INTERVAL, SKY_SHARE, PictureSettings
from spikedepth.networks.upsampling import CHOICES, GuidedUpsampler, choice_loss, coarse_label, upsample

# No picture with only a model's label says how wrong its scale is. The interval is taught to expect this much.
_UNMEASURED_SCALE_ERROR = 0.15
_LAPLACE_QUANTILE = -math.log(1 - INTERVAL)


class PictureNetwork(DepthNetwork):
    """Takes photographs (B, 3, H, W) and firing rates (B, slices, H, W) alike, by making the rates a picture.

    Its features are the decoder's, then the upsampler's choices, then the log of the scale's expected error.
    """

    settings: PictureSettings
    scale_factor: Tensor
    log_sky: Tensor

    def __init__(
        self,
        settings: PictureSettings,
        front_end_width: int,
        encoder_widths: tuple[int, int, int],
        decoder_widths: tuple[int, int, int],
        blocks: int,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.width = decoder_widths[2]
        self.front_end = SpikeFrontEnd(front_end_width)
        self.scaling = ImageNetScaling()
        self.decoder = Decoder(encoder_widths, decoder_widths, blocks, settings.focal_input)
        self.stretch = IntervalStretch()
        if settings.sharp:
            self.upsampler = GuidedUpsampler(self.width, settings.upsampler_width)
            sky = [math.log(share * settings.far_m) for share in (1, SKY_SHARE, 1)]
            self.register_buffer("log_sky", torch.tensor(sky).view(3, 1, 1), persistent=False)
        if settings.scale_uncertainty:
            self.scale_error = nn.Sequential(conv(decoder_widths[0], 32, 1), nn.ReLU(), conv(32, 1, 1))
            self.register_buffer("scale_factor", torch.ones(()))

    def encode(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Maps with 1, 2 and 4 pixels to a cell's side, from a normalised (B, 3, H, W) picture."""
        raise NotImplementedError

    def rough_log_depth(self, decoded: Tensor) -> Tensor:
        """(B, 1, h, w), up to a constant, cheaply."""
        raise NotImplementedError

    def log_quantiles(self, decoded: Tensor) -> Tensor:
        """Log depth, low and high, (B, 3, h, w)."""
        raise NotImplementedError

    def distribution(self, decoded: Tensor) -> tuple[Tensor, Tensor]:
        """For training: the (B, 1, h, w) log depth to regress, and what `distribution_loss` needs."""
        raise NotImplementedError

    def distribution_loss(self, parameters: Tensor, log_depth: Tensor, valid: Tensor) -> Tensor:
        raise NotImplementedError

    def _picture_features(self, picture: Tensor, zoom: Tensor) -> Tensor:
        picture = self.scaling(picture).contiguous(memory_format=torch.channels_last)
        decoded, scene = self.decoder(*self.encode(picture), zoom)
        parts = [decoded]
        if self.settings.sharp:
            parts.append(self.upsampler(picture, decoded, self.rough_log_depth(decoded).detach()))
        if self.settings.scale_uncertainty:
            parts.append((self.scale_error(scene.detach()) - 2).expand_as(decoded[:, :1]))
        return torch.cat(parts, 1)

    def features(self, inputs: Tensor, zoom: Tensor, spikes: bool) -> Tensor:
        return self._picture_features(self.front_end(inputs) if spikes else inputs, zoom)

    def _choices(self, features: Tensor) -> Tensor:
        return features[:, self.width : self.width + CHOICES]

    def read_out(self, features: Tensor) -> Tensor:
        logs = self.log_quantiles(features[:, : self.width])
        if self.settings.scale_uncertainty:
            median, low, high = logs.split(1, 1)
            of_scale = (self.scale_factor * _LAPLACE_QUANTILE * features[:, -1:].exp()).square()
            below = ((median - low).square() + of_scale).sqrt()
            above = ((high - median).square() + of_scale).sqrt()
            logs = torch.cat([median, median - below, median + above], 1)
        logs = self.stretch(logs)
        if self.settings.sharp:
            logs = upsample(logs, self._choices(features), self.log_sky)
        return logs.exp()

    def loss(self, batch: Batch, autocast: Autocast) -> Tensor:
        with autocast():
            picture = self.front_end(batch.inputs) if batch.spikes else batch.inputs
            features = self._picture_features(picture.detach(), batch.zoom).float()
        loss = features.new_zeros(()) if batch.picture is None else picture_loss(picture, batch.picture)
        label, valid = self.log_label(batch.depth)
        log_sky = math.log(self.settings.far_m) - 1e-3
        if self.settings.sharp:
            sky = valid & (label > log_sky)
            coarse, coarse_valid = coarse_label(label, valid, sky)
            loss = loss + choice_loss(self._choices(features), label, valid, sky, coarse, batch.sharp)
            label, valid = coarse, coarse_valid

        log_depth, parameters = self.distribution(features[:, : self.width])
        solid = valid & (label < log_sky)
        shape_only = batch.shape_only[:, None, None, None]
        valid = torch.where(shape_only, solid, valid)
        label = torch.where(shape_only, fitted_to(label, log_depth.detach(), solid), label)
        loss = loss + log_depth_loss(log_depth - label, valid, batch.scale_weight, batch.shape_only, batch.sharp)

        # The distribution is about the shape alone where the scale has an estimate of its own, or no label.
        offset = masked_mean(log_depth.detach() - label, solid)
        aligned = label + offset * (solid & (shape_only | self.settings.scale_uncertainty))
        loss = loss + self.distribution_loss(parameters, aligned, valid)
        if self.settings.scale_uncertainty:
            log_spread = features[:, -1:, :1, :1]
            error = torch.where(batch.scale_weight[:, None, None, None] < 1, _UNMEASURED_SCALE_ERROR, offset.abs())
            loss = loss + 0.02 * (log_spread + error * (-log_spread).exp()).mean()
        return loss
