"""The Neural Regression Forest (Roy and Todorovic, CVPR 2016), with every window evaluated at once.

Overlapping windows share their convolutions, so the whole picture is convolved once, and the nodes of one
level, in all trees, are the groups of one convolution. Beyond the picture's edge every feature map is zero.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.forest import Leaves, bilateral, route
from spikedepth.networks.layers import ImageNetScaling, IntervalStretch, positions
from spikedepth.networks.network import Autocast, Batch, DepthNetwork
from spikedepth.networks.settings import ForestSettings

INPUT_CHANNELS = 5  # red, green, blue and the position in the frame
_POOLS = ((True, True), (True, False))  # after each convolution of the top two levels: windows end up 8 pixels apart
_DILATIONS = ((1, 1), (1, 2), (3, 5), (1, 3), (2, 1))
_STEPS_PER_ROUND = 25


class Level(nn.Module):
    """The shallow CNNs of every split node at one depth: two convolutions, then a dense layer to the split's logit."""

    def __init__(self, settings: ForestSettings, level: int) -> None:
        super().__init__()
        self.nodes = settings.trees * 2**level
        width = settings.channels
        self.pools = _POOLS[level] if level < len(_POOLS) else (False, False)
        self.dilations = _DILATIONS[min(level, len(_DILATIONS) - 1)]
        # Two siblings read the same parent, so the first convolution has a group per parent.
        parents, given, hidden = (self.nodes // 2, width, width) if level else (1, INPUT_CHANNELS, max(1, width // 2))
        first, second = self.dilations
        self.convs = nn.ModuleList(
            [
                nn.Conv2d(parents * given, self.nodes * hidden, 3, 1, first, first, parents, bias=False),
                nn.Conv2d(self.nodes * hidden, self.nodes * width, 3, 1, second, second, self.nodes, bias=False),
            ]
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(self.nodes * channels) for channels in (hidden, width))
        self.split_weight = nn.Parameter(torch.randn(self.nodes, width) * 0.3 / math.sqrt(width))
        self.split_bias = nn.Parameter(torch.zeros(self.nodes))

    def forward(self, maps: Tensor) -> Tensor:
        """The nodes' feature maps, (B, nodes * channels, h, w), from their parents'."""
        stages = []
        for conv, norm, pool in zip(self.convs, self.norms, self.pools, strict=True):
            maps = conv(maps)
            maps = F.relu(norm(F.max_pool2d(maps, 2) if pool else maps))
            stages.append(maps)
        return stages[1] if self.pools[1] else stages[0] + stages[1]

    def logits(self, maps: Tensor) -> Tensor:
        """(B, nodes, h, w) logits of going left."""
        maps = F.avg_pool2d(maps, 2) if self.pools[1] else maps
        by_node = maps.permute(0, 2, 3, 1).unflatten(3, self.split_weight.shape)
        return ((by_node * self.split_weight).sum(4) + self.split_bias).permute(0, 3, 1, 2)


class ForestNetwork(DepthNetwork):
    """Trained by gradient steps on all the nodes with the leaves fixed, alternating with re-estimating the leaves."""

    settings: ForestSettings
    evidence: Tensor

    def __init__(self, settings: ForestSettings) -> None:
        super().__init__()
        self.settings = settings
        self.scaling = ImageNetScaling()
        self.levels = nn.ModuleList(Level(settings, level) for level in range(settings.tree_height))
        # The deepest nodes see the most, so at the start they are the ones that tell near from far.
        height = settings.tree_height
        span = math.log(settings.far_m / settings.near_m)
        ranks = torch.tensor([int(f"{leaf:0{height}b}"[::-1], 2) for leaf in range(2**height)])
        shares = (ranks + torch.rand(settings.trees, 2**height)) / 2**height
        self.leaves = Leaves(math.log(settings.near_m) + span * (0.05 + 0.8 * shares), span / 10)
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
        return self.leaves.negative_log_likelihood(probabilities, log_depth, valid)

    def after_step(self, step: int, mean_over_processes: Callable[[Tensor], Tensor]) -> None:
        self.evidence.copy_(mean_over_processes(self.evidence))
        if step % _STEPS_PER_ROUND == 0:
            self.leaves.reestimate(self.evidence)
            self.evidence.zero_()
