"""`tiny`: a small convolutional network that needs no download."""

import math

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.layers import ResidualBlock, conv
from spikedepth.networks.losses import pinball_loss
from spikedepth.networks.picture_network import PictureNetwork
from spikedepth.networks.pretrained import hub_weights
from spikedepth.networks.settings import INTERVAL, TinySettings

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"


class ResNetStages(nn.Module):
    """ResNet-18 without its last stage, under the usual names so that ImageNet weights load."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = conv(3, 64, 7, 2, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(ResidualBlock(64, True), ResidualBlock(64, True))
        self.layer2 = nn.Sequential(ResidualBlock(128, True, 64, 2), ResidualBlock(128, True))
        self.layer3 = nn.Sequential(ResidualBlock(256, True, 128, 2), ResidualBlock(256, True))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(B, 256, H / 16, W / 16), (B, 128, H / 8, W / 8) and (B, 64, H / 4, W / 4) from (B, 3, H, W)."""
        fine = self.layer1(F.max_pool2d(F.relu(self.bn1(self.conv1(pictures))), 3, 2, 1))
        middle = self.layer2(fine)
        return self.layer3(middle), middle, fine


class TinyNetwork(PictureNetwork):
    settings: TinySettings

    def __init__(self, settings: TinySettings) -> None:
        super().__init__(
            settings, front_end_width=16, encoder_widths=(256, 128, 64), decoder_widths=(128, 48, 16), blocks=3
        )
        self.backbone = ResNetStages()
        self.head = conv(self.width, 3, 1)

    def load_pretrained(self) -> None:
        weights = load_file(hub_weights(IMAGENET_WEIGHTS, "Training tiny from scratch needs it; tuning tiny does not."))
        self.backbone.load_state_dict({name: weights[name] for name in self.backbone.state_dict()})

    def encode(self, picture: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return self.backbone(picture)

    def rough_log_depth(self, decoded: Tensor) -> Tensor:
        return self.head(decoded)[:, :1]

    def log_quantiles(self, decoded: Tensor) -> Tensor:
        median, below, above = self.head(decoded).split(1, 1)
        median = median + math.log(self.settings.near_m * self.settings.far_m) / 2
        low = median.detach() - F.softplus(below - 1)
        high = median.detach() + F.softplus(above - 1)
        return torch.cat([median, low, high], 1)

    def read_out(self, features: Tensor) -> Tensor:
        return super().read_out(features).clamp(self.settings.near_m, self.settings.far_m)

    def distribution(self, decoded: Tensor) -> tuple[Tensor, Tensor]:
        quantiles = self.log_quantiles(decoded)
        return quantiles[:, :1], quantiles[:, 1:]

    def distribution_loss(self, parameters: Tensor, log_depth: Tensor, valid: Tensor) -> Tensor:
        low, high = (parameters - log_depth).split(1, 1)
        tail = (1 - INTERVAL) / 2
        return pinball_loss(low, valid, tail) + pinball_loss(high, valid, 1 - tail)
