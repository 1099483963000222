"""DINOv2 with low-rank adapters, read from the hub's own file.

It is spelt out here, rather than taken from transformers, so that query, key and value are one product and
the adapters' names in our checkpoints do not depend on that library's version. A test holds the two equal.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.layers import attend
from spikedepth.networks.settings import PATCH, DinoForestSettings

HEAD_WIDTH = 64
TAPS = 4
Weights = Mapping[str, Tensor]


class _Frozen(nn.Module):
    """Holds pretrained tensors, which are neither trained nor saved with the model."""

    weight: Tensor
    bias: Tensor

    def __init__(self, **tensors: Tensor) -> None:
        super().__init__()
        for name, tensor in tensors.items():
            self.register_buffer(name, tensor.float(), persistent=False)


class _Norm(_Frozen):
    def __init__(self, weights: Weights, name: str) -> None:
        super().__init__(weight=weights[f"{name}.weight"], bias=weights[f"{name}.bias"])
        self.width = len(self.weight)

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, tokens, C) in and out."""
        return F.layer_norm(tokens, [self.width], self.weight, self.bias, 1e-6)


class LoraLinear(_Frozen):
    """A frozen linear map plus a trained one of low rank, both scaled by the layer's gain."""

    gain: Tensor

    def __init__(self, weights: Weights, names: list[str], rank: int, gain: Tensor | None = None) -> None:
        weight, bias = (torch.cat([weights[f"{name}.{part}"] for name in names]) for part in ("weight", "bias"))
        gain = torch.ones_like(bias) if gain is None else gain
        super().__init__(weight=weight * gain[:, None], bias=bias * gain, gain=gain[:, None])
        self.adapted = rank > 0
        if self.adapted:
            self.down = nn.Parameter(torch.randn(rank, weight.shape[1]) / math.sqrt(3 * weight.shape[1]))
            self.up = nn.Parameter(torch.zeros(len(weight), rank))

    def merge(self) -> None:
        """Fold the adapter into the frozen weight, for inference."""
        if self.adapted:
            self.weight = self.weight + (self.gain * self.up @ self.down).detach()
            self.adapted = False

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, tokens, outputs) from (B, tokens, inputs)."""
        if not self.adapted:
            return F.linear(tokens, self.weight, self.bias)
        if torch.is_autocast_enabled(tokens.device.type):
            tokens = tokens.to(torch.get_autocast_dtype(tokens.device.type))  # once, not once per product
        return F.linear(tokens, self.weight, self.bias) + F.linear(F.linear(tokens, self.down), self.gain * self.up)


class _Block(nn.Module):
    def __init__(self, weights: Weights, name: str, rank: int) -> None:
        super().__init__()
        self.norm1 = _Norm(weights, f"{name}.norm1")
        self.norm2 = _Norm(weights, f"{name}.norm2")
        gains = weights[f"{name}.layer_scale1.lambda1"], weights[f"{name}.layer_scale2.lambda1"]
        self.qkv = LoraLinear(weights, [f"{name}.attention.attention.{p}" for p in ("query", "key", "value")], rank)
        self.mix = LoraLinear(weights, [f"{name}.attention.output.dense"], rank, gains[0])
        self.expand = LoraLinear(weights, [f"{name}.mlp.fc1"], rank)
        self.contract = LoraLinear(weights, [f"{name}.mlp.fc2"], rank, gains[1])
        self.heads = self.norm1.width // HEAD_WIDTH

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, tokens, C) in and out."""
        projected = self.qkv(self.norm1(tokens)).unflatten(2, (3 * self.heads, HEAD_WIDTH))
        query, key, value = projected.transpose(1, 2).chunk(3, 1)
        tokens = tokens + self.mix(attend(query, key, value).transpose(1, 2).flatten(2))
        return tokens + self.contract(F.gelu(self.expand(self.norm2(tokens))))


class Dinov2(_Frozen):
    class_token: Tensor
    position_grid: Tensor

    def __init__(self, settings: DinoForestSettings, weights: Weights) -> None:
        table = weights["embeddings.position_embeddings"]
        side = math.isqrt(table.shape[1] - 1)
        super().__init__(
            weight=weights["embeddings.patch_embeddings.projection.weight"],
            bias=weights["embeddings.patch_embeddings.projection.bias"],
            class_token=weights["embeddings.cls_token"] + table[:, :1],
            position_grid=table[:, 1:].unflatten(1, (side, side)).permute(0, 3, 1, 2),
        )
        count = settings.backbone_blocks
        self.blocks = nn.ModuleList(
            _Block(weights, f"encoder.layer.{k}", settings.adapter_rank * (k >= count - settings.adapted_blocks))
            for k in range(count)
        )
        self.norm = _Norm(weights, "layernorm")
        self.taps = [math.ceil(count * (k + 1) / TAPS) - 1 for k in range(TAPS)]

    def forward(self, pictures: Tensor) -> tuple[list[Tensor], Tensor]:
        """From (B, 3, H, W): (B, C, H / 14, W / 14) after each quarter of the blocks, and the class token (B, C)."""
        patches = F.conv2d(pictures, self.weight, self.bias, PATCH)
        grid = patches.shape[2], patches.shape[3]
        patches = patches + F.interpolate(self.position_grid, grid, mode="bicubic")
        tokens = torch.cat([self.class_token.expand(patches.shape[0], -1, -1), patches.flatten(2).transpose(1, 2)], 1)
        tapped = {}
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in self.taps:
                tapped[index] = self.norm(tokens)
        maps = [tapped[index][:, 1:].unflatten(1, grid).permute(0, 3, 1, 2) for index in self.taps]
        return maps, tapped[self.taps[-1]][:, 0]
