"""The Spike Transformer (Zhang, Tang, Yu, Lu and Huang, ECCV 2022)."""

import torch
from torch import Tensor, nn

from spikedepth.networks.full_frame import FullFrameNetwork
from spikedepth.networks.layers import ResidualBlock, conv
from spikedepth.networks.settings import SpikeTSettings
from spikedepth.networks.swin import Merge, SwinBlock

_LAST_DROP_PATH = 0.2


class Branch(nn.Module):
    """Embeds frames, taken as channels, at half their size."""

    def __init__(self, frames: int, width: int) -> None:
        super().__init__()
        self.head = conv(frames, width)
        self.blocks = nn.Sequential(*(ResidualBlock(width, batch_norm=True) for _ in range(4)))
        self.shrink = conv(width, width, stride=2)

    def forward(self, frames: Tensor) -> Tensor:
        """(B, width, H / 2, W / 2) from (B, frames, H, W)."""
        return self.shrink(self.blocks(self.head(frames)))


class Stage(nn.Module):
    def __init__(self, width: int, heads: int, drops: list[float], slices: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(SwinBlock(width, heads, k % 2 == 1, drop) for k, drop in enumerate(drops)))
        self.norm = nn.LayerNorm(width)
        self.fusion = nn.ModuleList(conv(width, width // slices, 1) for _ in range(slices))

    def fused(self, tokens: Tensor) -> Tensor:
        """One (B, C, H, W) map from the slices' tokens."""
        maps = self.norm(tokens).permute(0, 1, 4, 2, 3)
        return torch.cat([narrow(maps[:, index]) for index, narrow in enumerate(self.fusion)], 1)


class SpikeTNetwork(FullFrameNetwork):
    settings: SpikeTSettings

    def __init__(self, settings: SpikeTSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.local_branch = Branch(settings.window // settings.slices, width // 2)
        self.global_branch = Branch(settings.window, width // 2)
        drops = torch.linspace(0, _LAST_DROP_PATH, sum(settings.depths)).split(settings.depths)
        self.stages = nn.ModuleList(Stage(width << k, 3 << k, drops[k].tolist(), settings.slices) for k in range(3))
        self.merges = nn.ModuleList(Merge(width << k) for k in range(2))
        self.add_decoder(width // 2)

    def step(self, inputs: Tensor, state: None) -> tuple[list[Tensor], None]:
        spikes = self.padded(inputs)
        whole = self.global_branch(spikes)
        # One slice at a time, because that is what the published BatchNorm sees in training.
        slices = [torch.cat([self.local_branch(part), whole], 1) for part in spikes.chunk(self.settings.slices, 1)]
        tokens = torch.stack([part.permute(0, 2, 3, 1) for part in slices], 1)
        fused = []
        for index, stage in enumerate(self.stages):
            assert isinstance(stage, Stage)
            tokens = stage.blocks(self.merges[index - 1](tokens) if index else tokens)
            fused.append(stage.fused(tokens))
        return [self.decode(fused, inputs)], None
