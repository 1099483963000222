"""What each architecture minimises."""

import math

import torch
from accelerate.utils import reduce
from torch import Tensor, nn

from spikedepth.networks.base import BaseNetwork
from spikedepth.networks.forest import Leaves
from spikedepth.networks.front_end import toned
from spikedepth.networks.layers import DepthNetwork
from spikedepth.networks.native import NativeNetwork
from spikedepth.networks.nrf import ForestNetwork
from spikedepth.networks.settings import INTERVAL
from spikedepth.networks.tiny import TinyNetwork
from spikedepth.training.batches import Batch
from spikedepth.training.losses import log_depth_loss, masked_mean, pinball_loss, spike_t_loss
from spikedepth.training.recipes import Recipe


def _negative_log_likelihood(leaves: Leaves, reach: Tensor, log_depth: Tensor, valid: Tensor) -> Tensor:
    """Each tree's, averaged, so that every tree has to explain the labels by itself."""
    return masked_mean(-torch.log(leaves.joint(reach, log_depth).sum(2) + 1e-6), valid).mean()


def _picture_loss(picture: Tensor, batch: Batch) -> Tensor:
    """The front end learns from the clean picture: learning from depth needs a pass back through the backbone."""
    if "picture" not in batch:
        return picture.new_zeros(())
    known = ~batch["picture"].isnan()
    return 5 * masked_mean((picture.float() - toned(batch["picture"].nan_to_num(1))).abs(), known).mean()


class Objective(nn.Module):
    """Gives a batch's loss. It wraps the network, so that data-parallel training sees every parameter used."""

    def __init__(self, network: DepthNetwork, recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.recipe, self.dtype = network, recipe, dtype

    def fast(self, batch: Batch) -> torch.autocast:
        """Mixed precision, for the heavy stage only."""
        return torch.autocast(batch["inputs"].device.type, self.dtype, self.dtype != torch.float32)

    def forward(self, batch: Batch) -> Tensor:
        settings, depth = self.network.settings, batch["depth"]
        log_depth = depth.nan_to_num(settings.near_m).clamp(settings.near_m, settings.far_m).log()
        return self.loss(batch, log_depth, ~depth.isnan())

    def loss(self, batch: Batch, log_depth: Tensor, valid: Tensor) -> Tensor:
        raise NotImplementedError

    def after_step(self, step: int) -> None:
        """Any update that is not a gradient step."""


class BaseObjective(Objective):
    network: BaseNetwork

    def loss(self, batch: Batch, log_depth: Tensor, valid: Tensor) -> Tensor:
        network = self.network
        with self.fast(batch):
            picture = network.picture(batch["inputs"])
            features = network.picture_features(picture.detach())
        reach = network.reach(features.float())
        log_depth = log_depth.clamp(network.leaves.mean.min(), network.leaves.mean.max())
        return (
            log_depth_loss(network.leaves.expectation(reach) - log_depth, valid)
            + 0.15 * _negative_log_likelihood(network.leaves, reach, log_depth, valid)
            + _picture_loss(picture, batch)
        )


class TinyObjective(Objective):
    network: TinyNetwork

    def loss(self, batch: Batch, log_depth: Tensor, valid: Tensor) -> Tensor:
        with self.fast(batch):
            picture = self.network.picture(batch["inputs"])
            features = self.network.picture_features(picture.detach())
        median, low, high = (self.network.log_quantiles(features.float()) - log_depth).split(1, 1)
        tail = (1 - INTERVAL) / 2
        ends = pinball_loss(low, valid, tail) + pinball_loss(high, valid, 1 - tail)
        return log_depth_loss(median, valid) + ends + _picture_loss(picture, batch)


class ForestObjective(Objective):
    """Gradient steps on all the nodes with the leaves fixed, alternating with re-estimating the leaves."""

    network: ForestNetwork
    evidence: Tensor
    _STEPS_PER_ROUND = 25

    def __init__(self, network: ForestNetwork, recipe: Recipe, dtype: torch.dtype) -> None:
        super().__init__(network, recipe, dtype)
        self.register_buffer("evidence", torch.zeros(3, *network.leaves.mean.shape))

    def loss(self, batch: Batch, log_depth: Tensor, valid: Tensor) -> Tensor:
        with self.fast(batch):
            features = self.network.features(batch["inputs"])
        reach = self.network.reach(features.float())
        if self.training:
            self.evidence += reduce(self.network.leaves.evidence(reach.detach(), log_depth, valid), "sum")
        return _negative_log_likelihood(self.network.leaves, reach, log_depth, valid)

    def after_step(self, step: int) -> None:
        if step % self._STEPS_PER_ROUND == 0:
            self.network.leaves.reestimate(self.evidence)
            self.evidence.zero_()


class NativeObjective(Objective):
    """Spike-T's loss, which is also its baselines', averaged over every supervised moment of a run of frames."""

    network: NativeNetwork

    def loss(self, batch: Batch, log_depth: Tensor, valid: Tensor) -> Tensor:
        near, far = math.log(self.network.settings.near_m), math.log(self.network.settings.far_m)
        terms = (1.0, len(log_depth)) if self.recipe.loss == "published" else (0.5, 2)
        losses, state = [], None
        for frame, inputs in enumerate(batch["inputs"].unbind(1)):
            with self.fast(batch):
                supervised, state = self.network.step(inputs, state)
            for features in supervised:
                residual = self.network.encoded(features.float()) - (log_depth[:, frame, None] - near) / (far - near)
                losses.append(spike_t_loss(residual, valid[:, frame, None], *terms))
        return torch.stack(losses).mean()


def objective_for(network: DepthNetwork, recipe: Recipe, dtype: torch.dtype) -> Objective:
    kinds: dict[str, type[Objective]] = {"base": BaseObjective, "tiny": TinyObjective, "nrf": ForestObjective}
    return kinds.get(recipe.settings.architecture, NativeObjective)(network, recipe, dtype)
