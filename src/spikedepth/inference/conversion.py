"""Tracing a network's two stages into OpenVINO graphs. Only a cache miss imports this, and PyTorch with it."""

import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spikedepth.inference.openvino_import import openvino
from spikedepth.networks.layers import DepthNetwork


class _Stage(nn.Module):
    def __init__(self, network: DepthNetwork, method: str) -> None:
        super().__init__()
        self.network, self.method = network, method

    def forward(self, inputs: Tensor) -> Tensor:
        return getattr(self.network, self.method)(inputs)


@torch.no_grad()
def trace_stages(network: DepthNetwork, example: np.ndarray, any_size: bool) -> dict[str, Any]:
    """Graphs of `features` and `read_out` for inputs like the (C, H, W) `example`, or for any H and W."""
    graphs, inputs = {}, torch.from_numpy(example)[None]
    for method in ("features", "read_out"):
        stage = _Stage(network, method).eval()
        shape = [*inputs.shape[:2], -1, -1] if any_size else list(inputs.shape)
        with warnings.catch_warnings(action="ignore"):  # the tracer warns of every size that is fixed on purpose
            traced = torch.jit.trace(stage, inputs, check_trace=False)
            graphs[method] = openvino().convert_model(
                traced, example_input=inputs, input=[openvino().PartialShape(shape)]
            )
        inputs = stage(inputs) if method == "features" else inputs
    return graphs
