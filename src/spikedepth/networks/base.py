"""`base`: Spike-T's sliced window in front of DINOv2, and the regression forest behind it."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.dinov2 import TAPS, Dinov2, Weights
from spikedepth.networks.forest import IntervalStretch, Leaves, route
from spikedepth.networks.front_end import PictureNetwork
from spikedepth.networks.layers import Decoder, conv
from spikedepth.networks.settings import BaseSettings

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
        self.estimate, self.own = conv(features, 2, 1), conv(features, trees * (leaves - 1), 1, bias=False)
        nn.init.zeros_(self.own.weight)

    def forward(self, features: Tensor) -> Tensor:
        log_depth, certainty = self.estimate(features)[:, :, None].split(1, 1)
        sharpness = 2 + 38 * torch.sigmoid(certainty - 2)
        return sharpness * (self.thresholds - log_depth) + self.own(features).unflatten(1, self.thresholds.shape[:2])


class BaseNetwork(PictureNetwork):
    settings: BaseSettings

    def __init__(self, settings: BaseSettings, backbone_weights: Weights) -> None:
        super().__init__(settings, front_end_width=32)
        width = settings.backbone_width
        self.backbone = Dinov2(settings, backbone_weights)
        self.gather, self.whole = conv(TAPS * width, _WIDTHS[0], 1), nn.Linear(width, _WIDTHS[0])
        self.unfold = nn.Sequential(conv(2 * width, 4 * _WIDTHS[1], 1), nn.PixelShuffle(2))
        self.detail = nn.Sequential(nn.Conv2d(3, 16, 4, 2, 1), nn.ReLU(), conv(16, _WIDTHS[2]), nn.ReLU())
        self.decoder = Decoder(_WIDTHS, _WIDTHS, blocks=2)

        leaves = 2**settings.tree_height
        step = math.log(settings.far_m / settings.near_m) / leaves
        # Each tree's leaves sit between the others', so that together they resolve depth more finely.
        offsets = (torch.arange(settings.trees)[:, None] + 0.5) / settings.trees
        means = math.log(settings.near_m) + step * (torch.arange(leaves) + offsets)
        self.splits, self.leaves = OrderedSplits(_WIDTHS[2], means), Leaves(means, 0.45 * step)
        self.stretch = IntervalStretch()

    def picture_features(self, picture: Tensor) -> Tensor:
        picture = self.scaling(picture)
        maps, class_token = self.backbone(picture)
        maps, class_token = [tap * _TAP_GAIN for tap in maps], class_token * _TAP_GAIN
        coarse = self.gather(torch.cat(maps, 1)) + self.whole(class_token)[..., None, None]
        middle = self.unfold(torch.cat([maps[0], maps[2]], 1))
        fine = F.interpolate(picture, (middle.shape[2] * 4, middle.shape[3] * 4), mode="bilinear")
        return self.decoder(F.gelu(coarse), F.relu(middle), self.detail(fine))

    def reach(self, features: Tensor) -> Tensor:
        return route(self.splits(features.contiguous()), self.settings.tree_height)

    def read_out(self, features: Tensor) -> Tensor:
        return self.stretch(self.leaves.quantiles(self.reach(features)))
