"""The Neural Regression Forest (Roy and Todorovic, CVPR 2016), with every window evaluated at once.

Overlapping windows share their convolutions, so the whole picture is convolved once. Beyond the picture's edge
every feature map is zero.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as F

from spikedepth.networks.forest import Leaves, bilateral, route
from spikedepth.networks.forest_nodes import Level, tree_levels
from spikedepth.networks.layers import ImageNetScaling, IntervalStretch, positions
from spikedepth.networks.losses import log_depth_loss
from spikedepth.networks.network import Autocast, Batch, DepthNetwork
from spikedepth.networks.settings import ForestSettings

_STEPS_PER_ROUND = 25
_DEPTH_LOSS_WEIGHT = 2.0


def _first_leaves(settings: ForestSettings) -> Leaves:
    """A root sees too little to tell near from far, so each of its two subtrees starts with the whole range."""
    count = 2**settings.tree_height
    ranks = torch.cat([torch.arange(0, count, 2), torch.arange(1, count, 2)])
    shares = (ranks + torch.rand(settings.trees, count)) / count
    span = math.log(settings.far_m / settings.near_m)
    return Leaves(math.log(settings.near_m) + span * (0.02 + 0.92 * shares), span / 10)


class ForestNetwork(DepthNetwork):
    """Trained by gradient steps on all the nodes with the leaves fixed, alternating with re-estimating the leaves."""

    settings: ForestSettings
    evidence: Tensor

    def __init__(self, settings: ForestSettings) -> None:
        super().__init__()
        self.settings = settings
        self.scaling = ImageNetScaling()
        self.levels = tree_levels(settings)
        self.leaves = _first_leaves(settings)
        self.stretch = IntervalStretch()
        self.register_buffer("evidence", torch.zeros(3, *self.leaves.mean.shape), persistent=False)

    def pixels(self, pictures: Tensor) -> Tensor:
        return torch.cat([self.scaling(pictures), positions(pictures)], 1)

    def features(self, inputs: Tensor, zoom: Tensor, spikes: bool) -> Tensor:
        """Each window's colour, then the logits of each tree's nodes."""
        maps = self.pixels(inputs).contiguous(memory_format=torch.channels_last)
        logits = []
        for level in self.levels:
            assert isinstance(level, Level)
            maps = level(maps)
            logits.append(level.logits(maps).unflatten(1, (self.settings.trees, -1)))
        return torch.cat([F.avg_pool2d(inputs, self.settings.cell), torch.cat(logits, 2).flatten(1, 2)], 1)

    def leaf_probabilities(self, features: Tensor) -> Tensor:
        """Leaf probabilities, shared between similar neighbours: in training, one label so teaches them all."""
        settings = self.settings
        own = route(features[:, 3:].unflatten(1, (settings.trees, -1)), settings.tree_height)
        shared = bilateral(
            own.flatten(1, 2), features[:, :3], settings.bilateral_radius, settings.bilateral_colour_sigma
        )
        return shared.unflatten(1, (settings.trees, -1))

    def read_out(self, features: Tensor) -> Tensor:
        return self.stretch(self.leaves.quantiles(self.leaf_probabilities(features))).exp()

    def loss(self, batch: Batch, autocast: Autocast) -> Tensor:
        with autocast():
            features = self.features(batch.inputs, batch.zoom, batch.spikes)
        probabilities = self.leaf_probabilities(features.float())
        log_depth, valid = self.log_label(batch.depth)
        if self.training:
            self.evidence += self.leaves.evidence(probabilities.detach(), log_depth, valid)
        likelihood = self.leaves.negative_log_likelihood(probabilities, log_depth, valid)
        # The likelihood takes each window alone. This term also teaches slopes, and how the trees add up.
        residual = self.leaves.expectation(probabilities) - log_depth
        return likelihood + _DEPTH_LOSS_WEIGHT * log_depth_loss(residual, valid, batch.scale_weight)

    def after_step(self, step: int, mean_over_processes: Callable[[Tensor], Tensor]) -> None:
        self.evidence.copy_(mean_over_processes(self.evidence))
        if step % _STEPS_PER_ROUND == 0:
            self.leaves.reestimate(self.evidence)
            self.evidence.zero_()
