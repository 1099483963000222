"""The shallow CNNs at the split nodes of `nrf`. The nodes of one level, in all trees, are groups of one convolution."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.settings import ForestSettings

INPUT_CHANNELS = 5  # red, green, blue and the position in the frame


class Layer(NamedTuple):
    """A convolution, BatchNorm and ReLU. It adds its input if it is not a node's first and keeps the shape."""

    share: float
    """Its width, as a share of the settings' `channels`."""
    kernel: int = 3
    dilation: int = 1
    stride: int = 1
    pool: int = 1

    @property
    def padding(self) -> int:
        return self.dilation * ((self.kernel - 1) // 2)


# A node's layers at each level. Deeper levels repeat the last. Windows end up 8 pixels apart.
_LAYOUTS = {
    # Every level has twice the nodes of the one above, so width and context are cheapest near the root.
    "tapered": (
        (Layer(1 / 4, kernel=4, stride=2), Layer(1 / 2, stride=2), Layer(1 / 2), Layer(1, stride=2)),
        (Layer(1), Layer(1, dilation=2), Layer(1, dilation=4), Layer(1)),
        (Layer(1 / 2, dilation=5), Layer(1 / 2, dilation=2)),
        (Layer(1 / 4, kernel=1), Layer(1 / 4)),
    ),
    "uniform": (
        (Layer(1 / 2, pool=2), Layer(1, pool=2)),
        (Layer(1, pool=2), Layer(1, dilation=2)),
        (Layer(1, dilation=3), Layer(1, dilation=5)),
        (Layer(1), Layer(1, dilation=3)),
        (Layer(1, dilation=2), Layer(1)),
    ),
}


class Level(nn.Module):
    """Every split node at one depth: a few convolutions, then a dense layer to the split's logit."""

    def __init__(self, settings: ForestSettings, level: int, given: int) -> None:
        """`given` is the number of channels in a parent's feature map."""
        super().__init__()
        layout = _LAYOUTS[settings.node_layout]
        self.layers: tuple[Layer, ...] = layout[min(level, len(layout) - 1)]
        self.nodes = settings.trees * 2**level
        self.convs = nn.ModuleList()
        self.norms = nn.ModuleList()
        self.adds_input: list[bool] = []
        # Two siblings read the same parent, so the first convolution has a group per parent.
        groups = self.nodes // 2 if level else 1
        for index, layer in enumerate(self.layers):
            width = max(1, int(layer.share * settings.channels))
            shape = layer.kernel, layer.stride, layer.padding, layer.dilation
            self.convs.append(nn.Conv2d(groups * given, self.nodes * width, *shape, groups, bias=False))
            self.norms.append(nn.BatchNorm2d(self.nodes * width))
            self.adds_input.append(index > 0 and width == given and layer.stride == layer.pool == 1)
            groups = self.nodes
            given = width
        self.width = given
        spacing = math.prod(layer.stride * layer.pool for above in layout[: level + 1] for layer in above)
        self.cell_side = settings.cell // spacing
        """How many entries of the feature map lie along one window's own cell."""
        self.split_weight = nn.Parameter(torch.randn(self.nodes, self.width) * 0.3 / math.sqrt(self.width))
        self.split_bias = nn.Parameter(torch.zeros(self.nodes))

    def forward(self, maps: Tensor) -> Tensor:
        """The nodes' feature maps, (B, nodes * width, h, w), from their parents'."""
        for layer, conv, norm, adds in zip(self.layers, self.convs, self.norms, self.adds_input, strict=True):
            output = conv(maps)
            output = F.relu(norm(F.max_pool2d(output, layer.pool) if layer.pool > 1 else output))
            maps = maps + output if adds else output
        return maps

    def logits(self, maps: Tensor) -> Tensor:
        """(B, nodes, h, w) logits of going left."""
        maps = F.avg_pool2d(maps, self.cell_side) if self.cell_side > 1 else maps
        by_node = maps.permute(0, 2, 3, 1).unflatten(3, self.split_weight.shape)
        return ((by_node * self.split_weight).sum(4) + self.split_bias).permute(0, 3, 1, 2)


def tree_levels(settings: ForestSettings) -> nn.ModuleList:
    """From the roots down."""
    levels = [Level(settings, 0, INPUT_CHANNELS)]
    for level in range(1, settings.tree_height):
        levels.append(Level(settings, level, levels[-1].width))
    return nn.ModuleList(levels)
