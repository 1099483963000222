"""From the firing rates of a window's slices to one sharp, clean picture of its middle."""

import torch
from torch import Tensor, nn

from spikedepth.networks.layers import conv
from spikedepth.networks.losses import masked_mean
from spikedepth.spikes.kernels import SLICE_EDGES, SLICES


def tone_map(rates: Tensor) -> Tensor:
    """Rates on a photograph's scale, about 0 to 1, whatever the overall brightness."""
    return 1.2 - 1.2 * torch.exp(rates * (-0.52 / (rates.mean((1, 2, 3), keepdim=True) + 1e-6)))


class SpikeFrontEnd(nn.Module):
    """The whole window gives a clean picture where the scene is still; the slices correct it where it moved."""

    shares: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        shares = torch.tensor(SLICE_EDGES).diff() / SLICE_EDGES[-1]
        # Row 0 is the whole window. The others are each slice's departure from it, which is small, so it is amplified.
        rows = torch.cat([shares[None], 3 * (torch.eye(SLICES) - shares)])
        self.register_buffer("shares", rows[..., None, None], persistent=False)
        self.correction = nn.Sequential(
            nn.Conv2d(SLICES + 1, width, 4, 2, 1),
            nn.ReLU(),
            conv(width, width),
            nn.ReLU(),
            conv(width, 4),
            nn.PixelShuffle(2),
        )

    def forward(self, rates: Tensor) -> Tensor:
        """(B, 1, H, W) from (B, slices, H, W)."""
        views = nn.functional.conv2d(tone_map(rates) - 0.5, self.shares)
        return 0.5 + views[:, :1] + 0.25 * self.correction(2 * views)


def picture_loss(picture: Tensor, clean: Tensor) -> Tensor:
    """The front end learns from the clean picture: learning from depth needs a pass back through the backbone."""
    return 5 * masked_mean((picture.float() - tone_map(clean.nan_to_num(1))).abs(), ~clean.isnan()).mean()
