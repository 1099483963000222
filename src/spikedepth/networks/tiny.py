"""`tiny`: a small convolutional network that needs no download."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.networks.forest import IntervalStretch
from spikedepth.networks.front_end import PictureNetwork
from spikedepth.networks.layers import Decoder, ResidualBlock, conv
from spikedepth.networks.settings import TinySettings

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"


class ResNetStages(nn.Module):
    """ResNet-18 without its last stage, under the usual names so that ImageNet weights load."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = conv(3, 64, 7, 2, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(ResidualBlock(64, True), ResidualBlock(64, True))
        self.layer2 = nn.Sequential(ResidualBlock(128, True, 64, 2), ResidualBlock(128, True))
        self.layer3 = nn.Sequential(ResidualBlock(256, True, 128, 2), ResidualBlock(256, True))

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        fine = self.layer1(F.max_pool2d(F.relu(self.bn1(self.conv1(pictures))), 3, 2, 1))
        middle = self.layer2(fine)
        return self.layer3(middle), middle, fine


class TinyNetwork(PictureNetwork):
    settings: TinySettings

    def __init__(self, settings: TinySettings) -> None:
        super().__init__(settings, front_end_width=16)
        self.backbone = ResNetStages()
        self.decoder = Decoder((256, 128, 64), (128, 48, 16), blocks=3)
        self.head, self.stretch = conv(16, 3, 1), IntervalStretch()

    def picture_features(self, picture: Tensor) -> Tensor:
        return self.decoder(*self.backbone(self.scaling(picture).contiguous(memory_format=torch.channels_last)))

    def log_quantiles(self, features: Tensor) -> Tensor:
        """Log depth, low and high, (B, 3, h, w)."""
        near, far = math.log(self.settings.near_m), math.log(self.settings.far_m)
        median, below, above = self.head(features).split(1, 1)
        median = median + (near + far) / 2
        return torch.cat([median, median.detach() - F.softplus(below - 1), median.detach() + F.softplus(above - 1)], 1)

    def read_out(self, features: Tensor) -> Tensor:
        return self.stretch(self.log_quantiles(features)).clamp(self.settings.near_m, self.settings.far_m)
