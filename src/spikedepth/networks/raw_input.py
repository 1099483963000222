"""Preparing and resizing as tensor operations, for whatever starts from raw input in PyTorch or ONNX.

The CPU kernel is written for vector registers and cannot be traced. A test holds the two equal.
"""

from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from spikedepth.camera import Size
from spikedepth.networks.settings import ModelSettings
from spikedepth.resampling import LARGEST_BLEND
from spikedepth.spikes.kernels import slice_edges


def unpack(bits: Tensor, width: int) -> Tensor:
    """(..., ceil(W / 8)) packed bytes to (..., W) uint8."""
    return ((bits[..., None] >> torch.arange(8, dtype=torch.uint8, device=bits.device)) & 1).flatten(-2)[..., :width]


def slice_rates(spikes: Tensor) -> Tensor:
    """(B, slices, H, W) firing rates from (B, T, H, W) spikes, as `spikes.kernels.slice_rates` gives them."""
    frames = int(spikes.shape[1])
    edges = slice_edges(frames).tolist()
    elapsed = torch.arange(1, frames + 1, device=spikes.device, dtype=torch.float32)[:, None, None]
    counts = [torch.zeros_like(spikes[:, 0], dtype=torch.float32)]
    before = [counts[0] - 0.5]
    firsts = []
    for start, stop in pairwise(edges):
        fired = spikes[:, start:stop].float()
        times = elapsed[start:stop]
        counts.append(counts[-1] + fired.sum(1))
        before.append(torch.maximum(before[-1], (fired * times).amax(1) - 0.5))
        firsts.append(frames + 0.5 - (fired * (frames + 1 - times)).amax(1))
    after = [counts[0] + frames + 0.5]
    for first in reversed(firsts):
        after.insert(0, torch.minimum(after[0], first))
    count = counts[-1]
    first, last = after[0], before[-1]
    interval = torch.where(count > 1, (last - first) / (count - 1).clamp(min=1), frames * (1.5 - 0.5 * count))
    earliest, latest = (first - interval).clamp(max=-0.5), (last + interval).clamp(min=frames + 0.5)
    phases = []
    for edge, count, previous, following in zip(edges, counts, before, after, strict=True):
        previous = torch.where(previous > 0, previous, earliest)
        following = torch.where(following < frames, following, latest)
        phases.append(count + (edge - previous) / (following - previous))
    return torch.stack([(phases[k + 1] - phases[k]) / (edges[k + 1] - edges[k]) for k in range(len(firsts))], 1)


def resized(maps: Tensor, size: Size) -> Tensor:
    return F.interpolate(maps, size, mode="bilinear", antialias=size[0] < maps.shape[2] or size[1] < maps.shape[3])


def resized_depth(planes: Tensor, size: Size) -> Tensor:
    """As `resampling.resize_depth`, which strings no point between near and far."""
    rows, columns = (
        (2 * torch.arange(new, device=planes.device) + 1) * int(old) // (2 * new)
        for old, new in zip(planes.shape[2:], size, strict=True)
    )
    nearest = planes.index_select(2, rows).index_select(3, columns)
    return resized(planes, size).clamp(nearest / LARGEST_BLEND, nearest * LARGEST_BLEND)


def spike_input(settings: ModelSettings, spikes: Tensor) -> Tensor:
    """What the network takes, from (B, T, H, W) spikes."""
    if not settings.any_size:
        return spikes
    return resized(slice_rates(spikes), settings.input_size((int(spikes.shape[2]), int(spikes.shape[3])), spikes=True))
