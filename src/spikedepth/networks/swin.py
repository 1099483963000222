"""The video Swin stages of Spike-T. Tokens are (B, slices, H, W, C)."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.layers import attend

WINDOW = (2, 7, 7)
_APART = -100.0
Triple = tuple[int, ...]


def _bias_rows() -> Tensor:
    """For each query and key in a whole window, their row in the bias table."""
    points = np.indices(WINDOW).reshape(3, -1)
    offsets = points[:, :, None] - points[:, None] + np.array(WINDOW)[:, None, None] - 1
    return torch.from_numpy(np.ravel_multi_index(tuple(offsets), [2 * side - 1 for side in WINDOW]))


def _to_windows(tokens: Tensor, grid: Triple, window: Triple) -> Tensor:
    """(B, *grid, C) to (B, windows, tokens in a window, C)."""
    split = [length for side, part in zip(grid, window, strict=True) for length in (side // part, part)]
    grouped = tokens.reshape(tokens.shape[0], *split, -1).permute(0, 1, 3, 5, 2, 4, 6, 7)
    return grouped.flatten(4, 6).flatten(1, 3)


def _from_windows(tokens: Tensor, grid: Triple, window: Triple) -> Tensor:
    counts = [side // part for side, part in zip(grid, window, strict=True)]
    grouped = tokens.reshape(tokens.shape[0], *counts, *window, -1).permute(0, 1, 4, 2, 5, 3, 6, 7)
    return grouped.reshape(tokens.shape[0], *grid, -1)


def _roll_mask(grid: Triple, window: Triple, shift: Triple, device: torch.device) -> Tensor:
    """(windows, N, N) penalties for pairs of tokens that only the roll brought together."""
    slices, rows, columns = (
        (torch.arange(side, device=device) >= side - by).float() for side, by in zip(grid, shift, strict=True)
    )
    wrapped = 4 * slices[:, None, None] + 2 * rows[:, None] + columns
    regions = _to_windows(wrapped[None, ..., None], grid, window)[0]
    return (regions != regions.transpose(1, 2)) * _APART


class SwinBlock(nn.Module):
    bias_rows: Tensor

    def __init__(self, width: int, heads: int, shifted: bool, drop_path: float) -> None:
        super().__init__()
        self.heads = heads
        self.shifted = shifted
        self.drop_path = drop_path
        self.norm1 = nn.LayerNorm(width)
        self.qkv = nn.Linear(width, 3 * width)
        self.mix = nn.Linear(width, width)
        self.norm2 = nn.LayerNorm(width)
        self.expand = nn.Linear(width, 4 * width)
        self.contract = nn.Linear(4 * width, width)
        self.bias_table = nn.Parameter(torch.empty(math.prod(2 * side - 1 for side in WINDOW), heads))
        nn.init.trunc_normal_(self.bias_table, std=0.02)
        self.register_buffer("bias_rows", _bias_rows(), persistent=False)

    def _attention(self, tokens: Tensor) -> Tensor:
        size = tuple(int(side) for side in tokens.shape[1:4])
        window = tuple(map(min, size, WINDOW, strict=True))
        shift = tuple(part // 2 * (self.shifted and side > part) for side, part in zip(size, WINDOW, strict=True))
        grid = tuple(side + -side % part for side, part in zip(size, window, strict=True))
        tokens = F.pad(tokens, [0, 0, 0, grid[2] - size[2], 0, grid[1] - size[1], 0, grid[0] - size[0]])
        # For a shrunken window the published network takes this corner, although it is not the true offsets.
        count = math.prod(window)
        bias = self.bias_table[self.bias_rows[:count, :count]].permute(2, 0, 1)[None]
        if any(shift):
            tokens = tokens.roll([-by for by in shift], [1, 2, 3])
            bias = (bias + _roll_mask(grid, window, shift, tokens.device)[:, None]).repeat(tokens.shape[0], 1, 1, 1)
        windows = _to_windows(tokens, grid, window)
        query, key, value = (
            self.qkv(windows.flatten(0, 1)).unflatten(2, (3 * self.heads, -1)).transpose(1, 2).chunk(3, 1)
        )
        mixed = self.mix(attend(query, key, value, bias.to(query.dtype)).transpose(1, 2).flatten(2))
        tokens = _from_windows(mixed.view_as(windows), grid, window)
        tokens = tokens.roll(shift, [1, 2, 3]) if any(shift) else tokens
        return tokens[:, : size[0], : size[1], : size[2]]

    def _drop_path(self, branch: Tensor) -> Tensor:
        return branch * F.dropout(branch.new_ones(len(branch), 1, 1, 1, 1), self.drop_path) if self.training else branch

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, slices, H, W, C) in and out."""
        tokens = tokens + self._drop_path(self._attention(self.norm1(tokens)))
        return tokens + self._drop_path(self.contract(F.gelu(self.expand(self.norm2(tokens)))))


class Merge(nn.Module):
    """Halves the height and width, which must be even, and doubles the channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduction = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, slices, H / 2, W / 2, 2C) from (B, slices, H, W, C)."""
        quarters = [tokens[:, :, row::2, column::2] for column in (0, 1) for row in (0, 1)]
        return self.reduction(self.norm(torch.cat(quarters, -1)))
