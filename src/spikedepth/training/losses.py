"""Loss terms. A residual is prediction minus truth, (B, 1, H, W), and counts only where `valid`."""

import torch
from torch import Tensor
from torch.nn import functional as F


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """Each example's mean over its valid entries, (B, 1, 1, 1); zero where it has none."""
    return torch.where(valid, values, 0).sum((1, 2, 3), keepdim=True) / valid.expand_as(values).sum(
        (1, 2, 3), keepdim=True
    ).clamp(min=1)


def log_depth_loss(residual: Tensor, valid: Tensor) -> Tensor:
    """Error in log depth: absolute, which fixes the scale; about each picture's mean; and of slopes at four scales."""
    centred = residual - masked_mean(residual, valid)
    loss = 0.7 * masked_mean(residual.abs(), valid) + 0.8 * masked_mean(centred.abs(), valid)
    for gap in (1, 2, 4, 8):
        for axis in (2, 3):
            if (length := residual.shape[axis] - gap) > 0:
                slope = residual.narrow(axis, gap, length) - residual.narrow(axis, 0, length)
                loss = loss + 0.2 * masked_mean(
                    slope.abs(), valid.narrow(axis, gap, length) & valid.narrow(axis, 0, length)
                )
    return loss.mean()


def pinball_loss(residual: Tensor, valid: Tensor, level: float) -> Tensor:
    """Least when the prediction is the `level` quantile of the truth."""
    return masked_mean(torch.maximum((1 - level) * residual, -level * residual), valid).mean()


def spike_t_loss(residual: Tensor, valid: Tensor, scale_freedom: float, batch_factor: int) -> Tensor:
    """The Spike-T loss on encoded depth, pooled over the batch.

    As published, `scale_freedom` is 1, so that a global factor costs nothing, and the slope term grows with the
    number of examples on a device, `batch_factor`.
    """
    residual, holes = torch.where(valid, residual, 0), (~valid).float()
    count = valid.sum().clamp(min=1)
    loss = residual.square().sum() / count - scale_freedom * (residual.sum() / count).square()
    across = residual.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8
    sobel = torch.stack([across, across.T])[:, None]
    for scale in (1, 2, 4, 8):
        slopes = F.conv2d(F.pad(F.avg_pool2d(residual, scale), [1] * 4, "replicate"), sobel)
        whole = (F.max_pool2d(F.max_pool2d(holes, scale), 3, 1, 1) == 0).expand_as(slopes)
        loss = loss + 0.25 * 2 * batch_factor * (slopes.abs() * whole).sum() / whole.sum().clamp(min=1) / 4
    return loss
