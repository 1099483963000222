"""From depth at a quarter of the picture's resolution to all of it, with edges where the picture has them.

Interpolating across an edge would string points between near and far. So each pixel chooses: the smooth
interpolation, the nearest depth around it, the farthest, or the sky.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.layers import conv
from spikedepth.networks.losses import masked_mean
from spikedepth.networks.settings import UPSAMPLING

CHOICES = 3 * UPSAMPLING**2
"""For each pixel under a coarse one, the logits of being at an edge, on its far side, and in the sky."""
_DECISIVENESS = 6  # steeper would sharpen little, and let rounding move an exported model by over 0.1%
_FALSE_SKY_COST = 3
_EDGE_CURVATURE = 0.02  # what a jump of 6% gives


def _highest(maps: Tensor, side: int = 3) -> Tensor:
    return F.max_pool2d(maps, side, 1, side // 2)


def _lowest(maps: Tensor, side: int = 3) -> Tensor:
    return -_highest(-maps, side)


def _curvature(maps: Tensor) -> Tensor:
    return maps - F.avg_pool2d(F.pad(maps, [1] * 4, "replicate"), 3, 1)


def _repeated(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=float(UPSAMPLING), mode="nearest")


class GuidedUpsampler(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.half_guide = nn.Conv2d(3, width, 4, 2, 1)
        self.quarter_guide = nn.Conv2d(width, 2 * width, 4, 2, 1)
        self.context = nn.Sequential(
            conv(features + 2 * width + 4, 3 * width),
            nn.ReLU(),
            conv(3 * width, 3 * width),
            nn.ReLU(),
            conv(3 * width, 4 * width, 1),
            nn.PixelShuffle(2),
        )
        self.refine = conv(width, width)
        self.head = nn.Conv2d(width, CHOICES, 4, 2, 1)
        self.coarse_head = conv(features, 3, 1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d) and layer not in (self.head, self.coarse_head):
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        # At the start every pixel is smooth and none is sky.
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.coarse_head.weight)
        assert self.coarse_head.bias is not None
        self.coarse_head.bias.detach().copy_(torch.tensor([-2.0, 0.0, -3.0]))

    def forward(self, picture: Tensor, features: Tensor, log_depth: Tensor) -> Tensor:
        """(B, CHOICES, h, w) from the picture (B, 3, 4h, 4w), features (B, C, h, w) and rough depth (B, 1, h, w)."""
        half = F.relu(self.half_guide(picture))
        quarter = F.relu(self.quarter_guide(half))
        steps = torch.cat([_curvature(log_depth), _highest(log_depth) - _lowest(log_depth)], 1)
        hints = torch.tanh(torch.cat([2 * steps, 10 * steps], 1))
        context = self.context(torch.cat([features, quarter, hints.to(features.dtype)], 1))
        fine = F.relu(self.refine(F.relu(half + context)))
        coarse = self.coarse_head(features)[:, :, None].expand(-1, -1, UPSAMPLING**2, -1, -1)
        return self.head(fine) + coarse.flatten(1, 2)


def upsample(logs: Tensor, choices: Tensor, log_sky: Tensor) -> Tensor:
    """(B, C, 4h, 4w) from (B, C, h, w) planes of log depth and the upsampler's (B, CHOICES, h, w).

    `log_sky` (C, 1, 1) is each plane's value in the sky.
    """
    edge, far_side, sky = torch.sigmoid(_DECISIVENESS * F.pixel_shuffle(choices, UPSAMPLING)).split(1, 1)
    smooth = F.interpolate(logs, scale_factor=float(UPSAMPLING), mode="bilinear")
    nearest = _lowest(logs)
    stepped = _repeated(nearest) + far_side * _repeated(_highest(logs) - nearest)
    surface = smooth + edge * (stepped - smooth)
    return surface + sky * (log_sky - surface)


def coarse_label(log_depth: Tensor, valid: Tensor, sky: Tensor) -> tuple[Tensor, Tensor]:
    """A (B, 1, 4h, 4w) label at (B, 1, h, w), and where it counts.

    The sky has its own estimate, so next to a post the coarse map is taught the post's depth.
    """
    centres = (..., slice(UPSAMPLING // 2, None, UPSAMPLING), slice(UPSAMPLING // 2, None, UPSAMPLING))
    solid = valid & ~sky
    nearest = -F.max_pool2d(torch.where(solid, -log_depth, -torch.inf), UPSAMPLING)
    # This also keeps the points of a sparse label, wherever they fall in a coarse pixel.
    label = torch.where(solid[centres], log_depth[centres], nearest)
    label = torch.where(sky[centres] & label.isinf(), _lowest(nearest), label)
    open_sky = sky[centres] & _lowest(nearest, 7).isinf()
    known = label.isfinite()
    return torch.where(known, label, log_depth[centres]), known | open_sky


def choice_loss(
    choices: Tensor, log_depth: Tensor, valid: Tensor, sky: Tensor, coarse: Tensor, sharp: Tensor
) -> Tensor:
    """The choices that would rebuild the label from its `coarse` self, so that errors of depth do not confuse them.

    Edges are learnt only from the examples that are `sharp` (B,).
    """
    edge_logit, side_logit, sky_logit = F.pixel_shuffle(choices, UPSAMPLING).split(1, 1)
    whole = _lowest(-F.max_pool2d(-(valid & ~sky).float(), UPSAMPLING)) > 0
    # Inverse depth does not bend on a plane, bends one way at a crease, and bends both ways at a jump.
    bend = _curvature(torch.exp(-coarse)) * coarse.exp()
    at_edge = _repeated(((torch.minimum(_highest(bend), _highest(-bend)) > _EDGE_CURVATURE) & whole).float())
    far_side = (log_depth > _repeated(_lowest(coarse) + _highest(coarse)) / 2).float()
    counted = valid & ~sky & sharp[:, None, None, None]
    cross_entropy = F.binary_cross_entropy_with_logits
    edges = cross_entropy(edge_logit, at_edge, reduction="none") * (1 + at_edge)
    sides = cross_entropy(side_logit, far_side, reduction="none") * at_edge
    # Taking a surface for the sky is wrong a hundredfold; the reverse leaves the sky merely far away.
    skies = cross_entropy(sky_logit, sky.float(), reduction="none") * torch.where(sky, 1, _FALSE_SKY_COST)
    return (masked_mean(0.3 * edges + sides, counted) + masked_mean(skies, valid)).mean()
