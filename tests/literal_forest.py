"""The forest as the poster words it: one window at a time, one node at a time. Benchmarks time it too."""

import torch
from torch.nn import functional as F


def _margin(network):
    """How many pixels a window reaches beyond its own cell."""
    margin, step = 0, 1
    for level in network.levels:
        for dilation, pool in zip(level.dilations, level.pools, strict=True):
            margin, step = margin + dilation * step, step * (1 + pool)
    return margin


def _node_cnn(level, node, maps, inside):
    """One node's unpadded convolutions. `inside` marks the part of the window that lies on the picture."""
    stages = []
    for conv, norm, pool, dilation in zip(level.convs, level.norms, level.pools, level.dilations, strict=True):
        own = slice(node * (width := conv.out_channels // level.nodes), (node + 1) * width)
        maps, inside = (
            F.conv2d(maps, conv.weight[own], dilation=dilation),
            inside[..., dilation:-dilation, dilation:-dilation],
        )
        if pool:
            maps, inside = F.max_pool2d(maps, 2), F.max_pool2d(inside, 2)
        maps = F.batch_norm(maps, norm.running_mean[own], norm.running_var[own], norm.weight[own], norm.bias[own])
        stages.append(maps := F.relu(maps) * inside)
    return (maps if pool else maps + stages[0][..., dilation:-dilation, dilation:-dilation]), inside


def _leaves(network, depth, node, maps, inside):
    """The probability of each leaf under a node, given that the window has reached it."""
    if depth == len(network.levels):
        return torch.ones(1)
    level = network.levels[depth]
    maps, inside = _node_cnn(level, node, maps, inside)
    side = maps.shape[-1]
    centre = slice(side // 2 - 1, side // 2 + 1) if level.pools[1] else slice(side // 2, side // 2 + 1)
    left = torch.sigmoid(maps[0, :, centre, centre].mean((1, 2)) @ level.split_weight[node] + level.split_bias[node])
    children = [_leaves(network, depth + 1, 2 * node + side, maps, inside) for side in (0, 1)]
    return torch.cat([left * children[0], (1 - left) * children[1]])


@torch.no_grad()
def literal_reach(network, picture):
    """(trees, leaves, h, w) leaf probabilities for a (1, 3, H, W) picture, before bilateral weighting."""
    cell, margin = network.settings.cell, _margin(network)
    pixels, inside = (F.pad(x, [margin] * 4) for x in (network.pixels(picture), torch.ones_like(picture[:, :1])))
    trees, rows, columns = network.settings.trees, picture.shape[2] // cell, picture.shape[3] // cell
    reach = torch.empty(trees, 2 ** len(network.levels), rows, columns)
    for row in range(rows):
        for column in range(columns):
            window = (
                ...,
                slice(row * cell, (row + 1) * cell + 2 * margin),
                slice(column * cell, (column + 1) * cell + 2 * margin),
            )
            for tree in range(trees):
                reach[tree, :, row, column] = _leaves(network, 0, tree, pixels[window], inside[window])
    return reach
