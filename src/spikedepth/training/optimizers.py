"""The optimisers for a recipe."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from spikedepth.inference.torch_engine import fast_dtype
from spikedepth.training.recipes import Recipe

_THINNEST_MATRIX = 8


def _orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns) with every singular value brought near 1, by Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = (x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(fast_dtype(x.device))
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.mT if tall else x


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024), with steps of AdamW's size.

    PyTorch's own takes 2-D weights only. This one takes convolutions, each of a grouped one's `blocks` apart.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            alike = defaultdict(list)
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.07)
                update = weight.grad.lerp(momentum, 0.93).reshape(group["blocks"], len(weight) // group["blocks"], -1)
                alike[update.shape].append((weight, update))
            for shape, pairs in alike.items():
                updates = _orthogonalised(torch.cat([update for _, update in pairs])).split(group["blocks"])
                for (weight, _), update in zip(pairs, updates, strict=True):
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.add_(update.reshape(weight.shape), alpha=-0.2 * group["lr"] * math.sqrt(max(shape[1:])))


def optimizers_for(network: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each parameter group has a `share`: its learning rate over the schedule's."""
    by_kind: dict[tuple[bool, float, float, int], list[Tensor]] = defaultdict(list)
    for path, module in network.named_modules():
        for name, weight in module.named_parameters(recurse=False):
            share = recipe.backbone_rate if path.startswith("backbone") else 1.0
            matrix = name in ("weight", "up", "down") and weight.ndim > 1
            muon = recipe.optimizer == "muon" and matrix and min(len(weight), weight[0].numel()) >= _THINNEST_MATRIX
            by_kind[muon, share, recipe.weight_decay * matrix, getattr(module, "groups", 1)].append(weight)
    groups: dict[bool, list[dict[str, Any]]] = {False: [], True: []}
    for (muon, share, decay, blocks), weights in by_kind.items():
        groups[muon].append({"params": weights, "share": share, "weight_decay": decay, "blocks": blocks})
    adam = torch.optim.AdamW(groups[False], fused=True)
    return [adam, Muon(groups[True], {"lr": 0.0})] if groups[True] else [adam]
