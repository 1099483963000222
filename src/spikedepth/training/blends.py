"""Examples that are in no data set: two of a batch's pictures blended, with a teacher's depth for the blend.

A small network learns a few thousand pictures by heart. It never sees the same blend twice.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from spikedepth.inference.model import Model
from spikedepth.inference.torch_engine import fast_dtype
from spikedepth.networks import raw_input
from spikedepth.networks.front_end import tone_map
from spikedepth.networks.network import Batch, DepthNetwork
from spikedepth.networks.settings import SKY_SHARE
from spikedepth.training.sources import Labels

Labeller = Callable[[Tensor, Tensor], Tensor]
"""Gives (B, 1, h, w) metres for (B, 3, H, W) pictures in 0 to 1 and each camera's (B,) zoom."""


def _network_metres(network: DepthNetwork, pictures: Tensor, zoom: Tensor) -> Tensor:
    settings = network.settings
    device = pictures.device
    if next(network.parameters()).device != device:
        network.to(device)
    # The smaller of a teacher's two sizes, since the student's pictures are seldom larger.
    size = settings.fitted((pictures.shape[2], pictures.shape[3]), settings.cells(spikes=True))
    with torch.autocast(device.type, fast_dtype(device), fast_dtype(device) != torch.float32):
        features = network.features(raw_input.resized(pictures, size), zoom, spikes=False)
    depth = network.read_out(features.float())[:, :1]
    if not settings.uses_focal:
        return depth
    return torch.where(depth < SKY_SHARE * settings.far_m, depth * zoom[:, None, None, None], torch.inf)


def _model_metres(model: Model, pictures: Tensor, zoom: Tensor) -> Tensor:
    images = (255 * pictures.clamp(0, 1)).round().byte().permute(0, 2, 3, 1).cpu().numpy()
    focals = (zoom * (pictures.shape[2] * pictures.shape[3]) ** 0.5).tolist()
    depths = [model.predict_image(image, focal).depth for image, focal in zip(images, focals, strict=True)]
    return torch.from_numpy(np.stack(depths))[:, None].to(pictures.device)


def labeller(teacher: Model | DepthNetwork) -> Labeller:
    """A network labels all the pictures at once, on their device. Any other model takes them one by one."""
    return partial(_model_metres, teacher) if isinstance(teacher, Model) else partial(_network_metres, teacher)


def _unit_mean(maps: Tensor) -> Tensor:
    return maps / (maps.mean((1, 2, 3), keepdim=True) + 1e-6)


class Blends:
    def __init__(self, label: Labeller, labels: Labels, share: float) -> None:
        """`share` is of the examples in a batch."""
        self._label = label
        self._labels = labels
        self._share = share

    @torch.no_grad()
    def mixed_into(self, batch: Batch, rng: np.random.Generator) -> Batch:
        inputs = batch.inputs
        count = max(1, round(self._share * len(inputs)))
        order = torch.from_numpy(rng.permutation(len(inputs))).to(inputs.device)
        chosen = order[:count]
        partners = order.roll(1)[:count]
        # The partner's share drifts across the frame, so that each picture is clear somewhere.
        corners = torch.from_numpy(rng.uniform(-0.6, 1.2, (count, 1, 2, 3))).to(inputs)
        partner_share = F.interpolate(corners, inputs.shape[2:], mode="bilinear").clamp(0, 1)

        def blend(maps: Tensor) -> Tensor:
            # Windows differ twentyfold in light, and the networks are blind to it.
            level = _unit_mean if batch.spikes else torch.clone
            return level(maps[chosen]).lerp(level(maps[partners]), partner_share)

        changed = {"inputs": blend(inputs)}
        shown = changed["inputs"]
        if batch.picture is not None:
            changed["picture"] = clean = blend(batch.picture)
            shown = tone_map(torch.where(clean.isnan(), shown.mean(1, keepdim=True), clean)).expand(-1, 3, -1, -1)
        assert batch.label_unit is not None
        metres = F.interpolate(self._label(shown, batch.zoom[chosen]), batch.depth.shape[2:], mode="nearest-exact")
        changed["depth"] = metres / batch.label_unit[chosen, None, None, None]
        whole = {name: getattr(batch, name).index_copy(0, chosen, part) for name, part in changed.items()}
        return replace(
            batch,
            scale_weight=batch.scale_weight.index_fill(0, chosen, self._labels.scale_weight),
            shape_only=batch.shape_only.index_fill(0, chosen, self._labels.shape_only),
            sharp=batch.sharp.index_fill(0, chosen, self._labels.sharp),
            **whole,
        )
