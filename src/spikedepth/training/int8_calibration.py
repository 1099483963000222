"""Measuring the inputs of the layers that may run in int8."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from spikedepth.networks.network import DepthNetwork


@torch.no_grad()
def input_peaks(network: DepthNetwork, run: Callable[[], object]) -> dict[str, list[float]]:
    """The largest size of each such layer's input channels, while `run` passes some examples through the network."""
    peaks: dict[str, Tensor] = {}

    def record(name: str, layer: nn.Module, inputs: tuple[Tensor]) -> None:
        peak = inputs[0].abs().amax((0, 1)).float()
        peaks[name] = torch.maximum(peak, peaks.get(name, peak))

    if layers := network.int8_layers():
        with ExitStack() as hooks:
            for name, layer in network.named_modules():
                if layer in layers:
                    hooks.enter_context(layer.register_forward_pre_hook(partial(record, f"{name}.weight")))
            run()
    return {name: [round(value, 2) for value in peak.tolist()] for name, peak in peaks.items()}
