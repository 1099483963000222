"""From PyTorch to a graph without weights. `make graphs` runs this, and so does a model whose graph does not ship."""

import tempfile
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from spikedepth.camera import Size
from spikedepth.frames import InputKind
from spikedepth.inference.graphs import Graph
from spikedepth.inference.openvino_import import openvino
from spikedepth.inference.plan_recording import Planner, Recorder
from spikedepth.inference.torch_engine import for_inference
from spikedepth.inference.weight_plans import Plan, follow
from spikedepth.networks.checkpoints import build_network
from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.settings import ModelSettings
from spikedepth.spikes.packing import pack

_ANY_SIZE = {2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}


class _Stage(nn.Module):
    def __init__(self, network: DepthNetwork, name: str, spikes: bool) -> None:
        super().__init__()
        self.network = network
        self.name = name
        self.spikes = spikes

    def forward(self, values: Tensor, zoom: Tensor) -> Tensor:
        """(B, C, h, w) in and out, as for the network's method of this name. `zoom` is (B,)."""
        if self.name == "features":
            return self.network.features(values, zoom, self.spikes)
        return self.network.read_out(values)


class _WeightsAsInputs(nn.Module):
    def __init__(self, stage: _Stage, names: list[str]) -> None:
        super().__init__()
        self.stage = stage
        self.names = [f"network.{name}" for name in names]

    def forward(self, values: Tensor, zoom: Tensor, weights: list[Tensor]) -> Tensor:
        """As the stage's own, with `weights` in place of the named tensors."""
        return torch.func.functional_call(self.stage, dict(zip(self.names, weights, strict=True)), (values, zoom))


def _serialised(model: Any) -> tuple[bytes, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        xml = Path(folder) / "stage.xml"
        openvino().save_model(model, xml, compress_to_fp16=False)
        return xml.read_bytes(), xml.with_suffix(".bin").read_bytes()


def _export(stage: _Stage, values: Tensor, weights: dict[str, Tensor]) -> Any:
    """An `openvino.Model` whose inputs are `values`, `zoom` and the weights that it uses."""
    any_size = stage.network.settings.any_size
    program = torch.export.export(
        _WeightsAsInputs(stage, list(weights)).eval(),
        (values, torch.ones(1), list(weights.values())),
        dynamic_shapes=(_ANY_SIZE, None, [None] * len(weights)) if any_size else None,
    )
    shapes = [[*values.shape[:2], -1, -1] if any_size else values.shape, [1], *(w.shape for w in weights.values())]
    model = openvino().convert_model(program, input=[openvino().PartialShape(list(shape)) for shape in shapes])
    for name, parameter in zip(["values", "zoom", *weights], model.get_parameters(), strict=True):
        parameter.set_friendly_name(name)
        parameter.output(0).set_names({name})
        if name in weights and not parameter.output(0).get_target_inputs():
            model.remove_parameter(parameter)
    return model


def _planned_network(settings: ModelSettings, backbone: Path | None) -> tuple[DepthNetwork, dict[str, Plan]]:
    """A network with random weights, ready for inference, and the plan of each tensor that its files decide."""
    with Recorder() as recorder:
        network = build_network(settings, backbone)
        # New tensors, as loading gives: what was computed from the initial ones does not depend on a checkpoint.
        network.load_state_dict({name: tensor.clone() for name, tensor in network.state_dict().items()}, assign=True)
        stored = network.state_dict(keep_vars=True)
        for parameter in network.parameters():
            parameter.normal_(0, 0.1, generator=torch.Generator())  # a weight of zeros would hide a wrong plan
        for_inference(network)
    backbone_file = settings.backbone_file(backbone)
    pretrained = load_file(backbone_file) if backbone_file else {}
    planner = Planner(recorder, stored, pretrained)
    files = {"checkpoint": lambda name: stored[name].numpy(), "backbone": lambda name: pretrained[name].numpy()}
    plans = {}
    for name, tensor in chain(network.named_parameters(), network.named_buffers()):
        if tensor.is_floating_point() and planner.from_files(tensor):
            plans[name] = planner.plan(tensor)
            if not np.allclose(follow(plans[name], files), tensor.numpy(), atol=1e-5):
                raise NotImplementedError(f"{name} is computed in a way that NumPy cannot follow.")
    return network, plans


def _example(settings: ModelSettings, kind: InputKind, size: Size | None) -> Tensor:
    size = size or (5 * settings.cell, 7 * settings.cell)
    if kind == "image":
        return torch.ones(1, 3, *size)
    return torch.tensor(settings.spike_input(pack(np.ones((settings.usual_window, *size), bool)), size))[None]


@torch.no_grad()
def convert(settings: ModelSettings, kind: InputKind, size: Size | None = None, backbone: Path | None = None) -> Graph:
    """The graph for one kind of input, at `size`, which settings with `any_size` do not need."""
    network, plans = _planned_network(settings, backbone)
    tensors = dict(chain(network.named_parameters(), network.named_buffers()))
    weights = {name: tensors[name].detach().contiguous() for name in plans}
    features, read_out = (_Stage(network, name, kind == "spikes") for name in ("features", "read_out"))
    values = _example(settings, kind, size)
    models = {
        "features": _export(features, values, weights),
        "read_out": _export(read_out, features(values, torch.ones(1)).contiguous(), weights),
    }
    used = {parameter.get_friendly_name() for model in models.values() for parameter in model.get_parameters()}
    return Graph(
        {stage: _serialised(model) for stage, model in models.items()},
        {name: plan for name, plan in plans.items() if name in used},
        {name: list(tensor.shape) for name, tensor in network.state_dict().items()},
    )
