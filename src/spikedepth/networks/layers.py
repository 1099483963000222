"""Layers that several architectures share."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=bias)


def doubled(maps: Tensor) -> Tensor:
    return F.interpolate(maps, scale_factor=2.0, mode="bilinear")


def attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None = None) -> Tensor:
    """Scaled dot-product attention over (..., tokens, head width)."""
    if query.device.type != "cpu" or torch.compiler.is_exporting():
        return F.scaled_dot_product_attention(query, key, value, bias)
    # PyTorch's fused CPU kernel does not use bfloat16 instructions; these two products do.
    logits = (query * query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
    return (logits if bias is None else logits + bias).softmax(-1) @ value


class ResidualBlock(nn.Module):
    def __init__(self, channels: int, batch_norm: bool = False, inputs: int | None = None, stride: int = 1) -> None:
        super().__init__()
        norm = nn.BatchNorm2d if batch_norm else nn.Identity
        self.conv1 = conv(inputs or channels, channels, 3, stride, not batch_norm)
        self.bn1 = norm(channels)
        self.conv2 = conv(channels, channels, bias=not batch_norm)
        self.bn2 = norm(channels)
        self.downsample = nn.Sequential()
        if inputs:
            self.downsample.extend([conv(inputs, channels, 1, stride, not batch_norm), norm(channels)])

    def forward(self, maps: Tensor) -> Tensor:
        """(B, channels, H / stride, W / stride) from (B, inputs, H, W)."""
        return F.relu(self.downsample(maps) + self.bn2(self.conv2(F.relu(self.bn1(self.conv1(maps))))))


class ImageNetScaling(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1), persistent=False)
        self.register_buffer("spread", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1), persistent=False)

    def forward(self, pictures: Tensor) -> Tensor:
        """(B, 3, H, W) as pretrained backbones expect, from grey or RGB in [0, 1]."""
        return (pictures - self.mean) / self.spread


def positions(maps: Tensor) -> Tensor:
    """(B, 2, H, W): the row, and the distance from the middle column, as shares of the frame."""
    ones = torch.ones_like(maps[:, :1], dtype=torch.float32)
    rows, columns = ((ones.cumsum(axis) - 0.5) / ones.sum(axis, keepdim=True) * 2 - 1 for axis in (2, 3))
    return torch.cat([rows, columns.abs()], 1)


class Decoder(nn.Module):
    """Joins three maps, each twice the size of the last, into features at the finest one's size."""

    def __init__(
        self, inputs: tuple[int, int, int], widths: tuple[int, int, int], blocks: int, focal_input: bool
    ) -> None:
        super().__init__()
        self.widths = widths
        self.laterals = nn.ModuleList(conv(given, width, 1) for given, width in zip(inputs, widths, strict=True))
        self.place = nn.Sequential(conv(5, 32, 1), nn.ReLU(), conv(32, widths[0], 1))
        self.scene = nn.Sequential(conv(widths[0], widths[0], 1), nn.ReLU(), conv(widths[0], sum(widths[::2]), 1))
        self.coarse = nn.Sequential(*(ResidualBlock(widths[0]) for _ in range(blocks)))
        self.narrow = nn.ModuleList(conv(widths[k], widths[k + 1], 1) for k in range(2))
        self.middle = ResidualBlock(widths[1])
        self.fine = conv(widths[2], widths[2])
        self.lens = None
        if focal_input:
            last = conv(32, widths[0], 1, bias=False)
            nn.init.zeros_(last.weight)
            self.lens = nn.Sequential(conv(3, 32, 1), nn.ReLU(), last)

    def forward(self, coarse: Tensor, middle: Tensor, fine: Tensor, zoom: Tensor) -> tuple[Tensor, Tensor]:
        """Features (B, widths[2], 4h, 4w) and a summary of the scene (B, widths[0], 1, 1).

        The maps are (B, inputs[k], h << k, w << k), and `zoom` is (B,).
        """
        maps = self.laterals[0](coarse)
        # The same object fills less of a wider frame, so the decoder is told the frame's shape.
        where = positions(maps)
        ones = torch.ones_like(maps[:, :1], dtype=torch.float32)
        rows = ones.sum(2, keepdim=True).log() * ones
        columns = ones.sum(3, keepdim=True).log() * ones
        down = where[:, :1] * (0.5 * (rows - columns)).exp()
        maps = maps + self.place(torch.cat([where, columns - rows, rows + columns - 5.5, down], 1))
        if self.lens:
            zoom = zoom[:, None, None, None]
            across = where[:, 1:] * (0.5 * (columns - rows)).exp()
            maps = maps + self.lens(2 * torch.cat([2 * zoom.log() * ones, down / zoom, across / zoom], 1))
        scene = maps.mean((2, 3), keepdim=True)
        context, level = self.scene(scene).split(self.widths[::2], 1)
        maps = self.coarse(maps + context)
        maps = self.middle(doubled(self.narrow[0](maps)) + self.laterals[1](middle))
        maps = doubled(self.narrow[1](maps))
        return maps + level + self.fine(F.relu(maps + self.laterals[2](fine))), scene


class IntervalStretch(nn.Module):
    """Widens an interval by a factor fitted on validation data."""

    factor: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("factor", torch.ones(()))

    def forward(self, logs: Tensor) -> Tensor:
        """Log depth, low and high, (B, 3, h, w) in and out."""
        return logs[:, :1] + self.factor * (logs - logs[:, :1])
