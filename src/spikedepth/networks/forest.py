"""Soft routing, leaf distributions and bilateral weighting: the part that `nrf` and `base` share.

Nodes are numbered level by level, left to right. Maps of logits are (B, trees, nodes, H, W), and maps of
leaf probabilities (B, trees, leaves, H, W).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.losses import masked_mean
from spikedepth.networks.settings import INTERVAL

_KNOTS = 80
_LEVELS = (0.5, 0.5 - INTERVAL / 2, 0.5 + INTERVAL / 2)
_LEAST_SPREAD = 0.03
_LEVEL_BLUR = 0.02  # without it, rounding decides where a quantile lies in the empty stretch between two modes


def route(logits: Tensor, height: int) -> Tensor:
    """The probability of reaching each leaf, from each split node's logit for going left."""
    left = torch.sigmoid(logits)
    probabilities = torch.cat([left[:, :, :1], 1 - left[:, :, :1]], 2)
    for level in range(1, height):
        to_left = probabilities * left[:, :, 2**level - 1 : 2 ** (level + 1) - 1]
        probabilities = torch.stack([to_left, probabilities - to_left], 3).flatten(2, 3)
    return probabilities


def bilateral(maps: Tensor, guide: Tensor, radius: int, colour_sigma: float) -> Tensor:
    """Average (B, C, H, W) over neighbours, weighted by nearness in position and in the `guide`'s colour."""
    if radius == 0:
        return maps
    height, width = maps.shape[-2:]
    padded, colours, inside = (F.pad(x, [radius] * 4) for x in (maps, guide, torch.ones_like(guide[:, :1])))
    total = torch.zeros_like(maps)
    weights = torch.zeros_like(guide[:, :1])
    for row in range(2 * radius + 1):
        for column in range(2 * radius + 1):
            neighbour = (..., slice(row, row + height), slice(column, column + width))
            apart = ((row - radius) ** 2 + (column - radius) ** 2) / radius**2
            unlike = (colours[neighbour] - guide).square().sum(1, keepdim=True) / colour_sigma**2
            weight = inside[neighbour] * torch.exp(-0.5 * (apart + unlike))
            total = total + weight * padded[neighbour]
            weights = weights + weight
    return total / weights


class Leaves(nn.Module):
    """One Gaussian over log depth at each leaf. A forest's distribution is the mean of its trees' mixtures."""

    mean: Tensor
    spread: Tensor

    def __init__(self, mean: Tensor, spread: float) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("spread", torch.full_like(mean, spread))

    def joint(self, probabilities: Tensor, log_depth: Tensor) -> Tensor:
        """P(leaf) times the leaf's density at `log_depth` (B, 1, H, W). Its sum over leaves is a tree's likelihood."""
        mean, spread = self.mean[..., None, None], self.spread[..., None, None]
        # The clamp keeps far leaves from giving denormal floats, which are very slow.
        exponent = (-0.5 * ((log_depth[:, None] - mean) / spread).square()).clamp(min=-25)
        return probabilities * (exponent.exp() / (spread * math.sqrt(2 * math.pi)))

    def negative_log_likelihood(self, probabilities: Tensor, log_depth: Tensor, valid: Tensor) -> Tensor:
        """Each tree's, averaged, so that every tree has to explain the labels by itself."""
        return masked_mean(-torch.log(self.joint(probabilities, log_depth).sum(2) + 1e-6), valid).mean()

    def expectation(self, probabilities: Tensor) -> Tensor:
        """The forest's mean log depth, (B, 1, H, W)."""
        return (probabilities * self.mean[..., None, None]).sum(2).mean(1, keepdim=True)

    def quantiles(self, probabilities: Tensor) -> Tensor:
        """The forest's median, and the ends of its 90% interval, as (B, 3, H, W) log depth."""
        first, last = (self.mean - 3.5 * self.spread).min(), (self.mean + 3.5 * self.spread).max()
        step = (last - first) / (_KNOTS - 1)
        knots = first + step * torch.arange(_KNOTS, device=probabilities.device)
        below = 0.5 + 0.5 * torch.erf((knots[:, None] - self.mean.flatten()) / (self.spread.flatten() * math.sqrt(2)))
        cumulative = (below / self.mean.shape[0]) @ probabilities.flatten(1, 2).flatten(2)
        start = cumulative[:, :-1] - _LEVEL_BLUR
        rise = cumulative[:, 1:] + _LEVEL_BLUR - start
        # Each gap between knots adds the share of itself that lies under the level. A product sums them fastest.
        each_gap = torch.ones_like(knots[None, 1:])
        steps = torch.cat([each_gap @ ((level - start) / rise).clamp(0, 1) for level in _LEVELS], 1)
        return (first + step * steps).unflatten(2, (probabilities.shape[3], probabilities.shape[4]))

    def evidence(self, probabilities: Tensor, log_depth: Tensor, valid: Tensor) -> Tensor:
        """Each leaf's share of the labels, with their first and second moments, as (3, trees, leaves)."""
        joint = self.joint(probabilities, log_depth)
        share = joint / (joint.sum(2, keepdim=True) + 1e-20) * valid[:, None]
        return torch.stack([(share * log_depth[:, None] ** power).sum((0, 3, 4)) for power in range(3)])

    def reestimate(self, evidence: Tensor) -> None:
        """Move each leaf to the labels that it explains. A leaf that explains none stays."""
        used = evidence[0] > 1e-3
        mean = evidence[1] / evidence[0]
        variance = (evidence[2] / evidence[0] - mean.square()).clamp(min=0) + _LEAST_SPREAD**2
        self.mean.copy_(torch.where(used, mean, self.mean))
        self.spread.copy_(torch.where(used, variance.sqrt(), self.spread))
