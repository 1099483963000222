"""The forest as the poster words it: one window at a time, one node at a time. Benchmarks time it too."""

import torch
from torch.nn import functional as F


def _window(network):
    """Where a window starts and ends along either axis, in pixels from the start of its own cell."""
    start, end = 0, 1
    for level in reversed(network.levels):
        for layer in reversed(level.layers):
            start = start * layer.pool * layer.stride - layer.padding
            end = (end * layer.pool - 1) * layer.stride - layer.padding + layer.dilation * (layer.kernel - 1) + 1
    return start, end


def _node_cnn(level, node, maps, inside, start):
    """One node's unpadded convolutions. `inside` marks the part of the window that lies on the picture."""
    for layer, conv, norm, adds in zip(level.layers, level.convs, level.norms, level.adds_input, strict=True):
        own = slice(node * (width := conv.out_channels // level.nodes), (node + 1) * width)
        output = F.conv2d(maps, conv.weight[own], stride=layer.stride, dilation=layer.dilation)
        if layer.pool > 1:
            output = F.max_pool2d(output, layer.pool)
        step = layer.stride * layer.pool
        kept = slice(layer.padding, layer.padding + step * output.shape[-1], step)
        inside = inside[..., kept, kept]
        output = F.batch_norm(output, norm.running_mean[own], norm.running_var[own], norm.weight[own], norm.bias[own])
        maps = F.relu(output) * inside + (maps[..., kept, kept] if adds else 0)
        start = (start + layer.padding) // step
    return maps, inside, start


def _leaves(network, depth, node, maps, inside, start):
    """The probability of each leaf under a node, given that the window has reached it."""
    if depth == len(network.levels):
        return torch.ones(1)
    level = network.levels[depth]
    maps, inside, start = _node_cnn(level, node, maps, inside, start)
    cell = slice(-start, -start + level.cell_side)
    left = torch.sigmoid(maps[0, :, cell, cell].mean((1, 2)) @ level.split_weight[node] + level.split_bias[node])
    children = [_leaves(network, depth + 1, 2 * node + side, maps, inside, start) for side in (0, 1)]
    return torch.cat([left * children[0], (1 - left) * children[1]])


@torch.no_grad()
def literal_reach(network, picture):
    """(trees, leaves, h, w) leaf probabilities for a (1, 3, H, W) picture, before bilateral weighting."""
    cell, (start, end) = network.settings.cell, _window(network)
    pixels, inside = (F.pad(x, [-start, end] * 2) for x in (network.pixels(picture), torch.ones_like(picture[:, :1])))
    trees, rows, columns = network.settings.trees, picture.shape[2] // cell, picture.shape[3] // cell
    reach = torch.empty(trees, 2 ** len(network.levels), rows, columns)
    for row in range(rows):
        for column in range(columns):
            window = (..., *(slice(index * cell, index * cell + end - start) for index in (row, column)))
            for tree in range(trees):
                reach[tree, :, row, column] = _leaves(network, 0, tree, pixels[window], inside[window], start)
    return reach
