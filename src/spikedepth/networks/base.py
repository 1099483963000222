"""`base`: Spike-T's sliced window in front of DINOv2, and the regression forest behind it."""

import math
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.dinov2 import TAPS, Dinov2, LoraLinear
from spikedepth.networks.forest import Leaves, route
from spikedepth.networks.layers import conv
from spikedepth.networks.picture_network import PictureNetwork
from spikedepth.networks.settings import PATCH, DinoForestSettings

_WIDTHS = (128, 64, 32)
_TAP_GAIN = 0.4  # brings DINOv2's features to about unit variance


class OrderedSplits(nn.Module):
    """Split logits for trees whose leaves run from near to far.

    Every node compares one estimate of log depth with its own threshold, which trains as quickly as plain
    regression, and adds a term of its own, which lets a pixel on an edge keep both a near and a far mode.
    """

    thresholds: Tensor

    def __init__(self, features: int, leaf_means: Tensor) -> None:
        super().__init__()
        trees, leaves = leaf_means.shape
        between = (leaf_means[:, 1:] + leaf_means[:, :-1]) / 2
        spans = [leaves >> level for level in range(leaves.bit_length() - 1)]
        thresholds = torch.cat([between[:, span // 2 - 1 :: span] for span in spans], 1)
        self.register_buffer("thresholds", (thresholds - leaf_means.mean())[..., None, None], persistent=False)
        self.estimate = conv(features, 2, 1)
        self.own = conv(features, trees * (leaves - 1), 1, bias=False)
        nn.init.zeros_(self.own.weight)

    def forward(self, features: Tensor) -> Tensor:
        """(B, trees, nodes, h, w) from (B, C, h, w)."""
        log_depth, certainty = self.estimate(features)[:, :, None].split(1, 1)
        sharpness = 2 + 38 * torch.sigmoid(certainty - 2)
        return sharpness * (self.thresholds - log_depth) + self.own(features).unflatten(1, self.thresholds.shape[:2])


class DinoForestNetwork(PictureNetwork):
    settings: DinoForestSettings

    def __init__(self, settings: DinoForestSettings, backbone_file: Path) -> None:
        super().__init__(settings, front_end_width=32, encoder_widths=_WIDTHS, decoder_widths=_WIDTHS, blocks=2)
        width = settings.backbone_width
        self.backbone = Dinov2(settings, load_file(backbone_file))
        self.gather = conv(TAPS * width, _WIDTHS[0], 1)
        self.whole = nn.Linear(width, _WIDTHS[0])
        self.unfold = nn.Sequential(conv(2 * width, 4 * _WIDTHS[1], 1), nn.PixelShuffle(2))
        self.detail = nn.Sequential(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(), conv(16, _WIDTHS[2]), nn.ReLU())

        leaves = 2**settings.tree_height
        step = math.log(settings.far_m / settings.near_m) / leaves
        # Each tree's leaves sit between the others', so that together they resolve depth more finely.
        offsets = (torch.arange(settings.trees)[:, None] + 0.5) / settings.trees
        means = math.log(settings.near_m) + step * (torch.arange(leaves) + offsets)
        self.splits = OrderedSplits(_WIDTHS[2], means)
        self.leaves = Leaves(means, 0.45 * step)

    def encode(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        rows = picture.shape[2] // self.settings.cell
        columns = picture.shape[3] // self.settings.cell
        patches = picture
        if self.settings.cell != PATCH:
            patches = F.interpolate(picture, (rows * PATCH, columns * PATCH), mode="bilinear")
        taps, class_token = self.backbone(patches)
        maps = [tap * _TAP_GAIN for tap in taps]
        coarse = self.gather(torch.cat(maps, 1)) + self.whole(class_token * _TAP_GAIN)[..., None, None]
        middle = self.unfold(torch.cat([maps[0], maps[2]], 1))
        fine = self.detail(F.interpolate(picture, (rows * 8, columns * 8), mode="bilinear"))
        return F.gelu(coarse), F.relu(middle), fine

    def int8_layers(self) -> list[nn.Module]:
        return [layer for layer in self.backbone.modules() if isinstance(layer, LoraLinear)]

    def rough_log_depth(self, decoded: Tensor) -> Tensor:
        return self.splits.estimate(decoded)[:, :1]

    def leaf_probabilities(self, decoded: Tensor) -> Tensor:
        """(B, trees, leaves, h, w)."""
        return route(self.splits(decoded.contiguous()), self.settings.tree_height)

    def log_quantiles(self, decoded: Tensor) -> Tensor:
        return self.leaves.quantiles(self.leaf_probabilities(decoded))

    def distribution(self, decoded: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.leaf_probabilities(decoded)
        return self.leaves.expectation(probabilities), probabilities

    def distribution_loss(self, parameters: Tensor, log_depth: Tensor, valid: Tensor) -> Tensor:
        log_depth = log_depth.clamp(self.leaves.mean.min(), self.leaves.mean.max())
        some = (..., slice(None, None, 2), slice(None, None, 2))  # all pixels would add a tenth to a step's time
        return 0.15 * self.leaves.negative_log_likelihood(parameters[some], log_depth[some], valid[some])
