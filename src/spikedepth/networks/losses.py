"""Loss terms. A residual is prediction minus truth, (B, 1, H, W), and counts only where `valid`."""

import torch
from torch import Tensor
from torch.nn import functional as F

_OUTLIER = 0.25  # in log depth: beyond this, a model's label is more likely wrong than the prediction


def masked_mean(values: Tensor, valid: Tensor) -> Tensor:
    """Each example's mean over its valid entries, (B, 1, 1, 1); zero where it has none."""
    count = valid.expand_as(values).sum((1, 2, 3), keepdim=True).clamp(min=1)
    return torch.where(valid, values, 0).sum((1, 2, 3), keepdim=True) / count


def fitted_to(label: Tensor, prediction: Tensor, valid: Tensor) -> Tensor:
    """A model's log depth, stretched about its mean towards the prediction's contrast. Teachers tend to flatten."""
    mean = masked_mean(label, valid)
    own = masked_mean((label - mean).abs(), valid)
    wanted = masked_mean((prediction - masked_mean(prediction, valid)).abs(), valid)
    return mean + (label - mean) * (wanted / (own + 1e-6)).clamp(1, 1.4)


def log_depth_loss(
    residual: Tensor,
    valid: Tensor,
    scale_weight: Tensor,
    shape_only: Tensor | None = None,
    sharp: Tensor | None = None,
) -> Tensor:
    """Error in log depth: absolute, which fixes the scale; about each picture's mean; and of slopes at four scales.

    The other arguments are (B,), as in `Batch`.
    """
    offset = masked_mean(residual, valid)
    absolute = masked_mean(residual.abs(), valid)
    centred = (residual - offset).abs()
    if shape_only is not None:
        shape_only = shape_only[:, None, None, None]
        absolute = torch.where(shape_only, offset.abs(), absolute)
        centred = torch.where(shape_only, 1.5 * _OUTLIER * torch.log1p(centred / _OUTLIER), centred)
    slopes = torch.zeros_like(offset)
    for gap in (1, 2, 4, 8):
        for axis in (2, 3):
            if (length := residual.shape[axis] - gap) > 0:
                slope = residual.narrow(axis, gap, length) - residual.narrow(axis, 0, length)
                both = valid.narrow(axis, gap, length) & valid.narrow(axis, 0, length)
                slopes = slopes + masked_mean(slope.abs(), both)
    slope_weight = 0.2 if sharp is None else 0.2 + 0.1 * sharp
    shape = 0.8 * masked_mean(centred, valid).flatten() + slope_weight * slopes.flatten()
    return (0.7 * scale_weight * absolute.flatten() + shape).mean()


def pinball_loss(residual: Tensor, valid: Tensor, level: float) -> Tensor:
    """Least when the prediction is the `level` quantile of the truth."""
    return masked_mean(torch.maximum((1 - level) * residual, -level * residual), valid).mean()


def spike_t_loss(residual: Tensor, valid: Tensor, scale_freedom: float, batch_factor: int) -> Tensor:
    """The Spike-T loss on encoded depth, pooled over the batch.

    As published, `scale_freedom` is 1, so that a global factor costs nothing, and the slope term grows with the
    number of examples on a device, `batch_factor`.
    """
    residual = torch.where(valid, residual, 0)
    holes = (~valid).float()
    count = valid.sum().clamp(min=1)
    loss = residual.square().sum() / count - scale_freedom * (residual.sum() / count).square()
    across = residual.new_tensor([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8
    sobel = torch.stack([across, across.T])[:, None]
    for scale in (1, 2, 4, 8):
        slopes = F.conv2d(F.pad(F.avg_pool2d(residual, scale), [1] * 4, "replicate"), sobel)
        whole = (F.max_pool2d(F.max_pool2d(holes, scale), 3, 1, 1) == 0).expand_as(slopes)
        loss = loss + 0.25 * 2 * batch_factor * (slopes.abs() * whole).sum() / whole.sum().clamp(min=1) / 4
    return loss
