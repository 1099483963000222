"""One self-contained ONNX file from raw input to metres."""

import logging
import math
import os
import warnings
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from spikedepth.atomic import atomic_path
from spikedepth.camera import Camera, Size
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.images import grey
from spikedepth.inference.estimator import greatest_depth
from spikedepth.inference.model import Model
from spikedepth.inference.torch_engine import TorchEngine
from spikedepth.networks import raw_input
from spikedepth.networks.inputs import check_window, input_size
from spikedepth.networks.layers import DepthNetwork
from spikedepth.simulation.motion import simulate_window
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot

TOLERANCE = 1e-3
OUTPUT_NAMES = ("depth", "low", "high")


class _RawToMetres(nn.Module):
    def __init__(self, network: DepthNetwork, size: Size, spikes: bool) -> None:
        super().__init__()
        self.network, self.size, self.spikes = network, size, spikes

    def forward(self, raw: Tensor, focal_px: Tensor | None = None) -> tuple[Tensor, ...]:
        settings = self.network.settings
        if self.spikes:
            inputs = raw_input.spike_input(settings, raw[None].float())
        else:
            inputs = raw_input.resized(raw.permute(2, 0, 1)[None] / 255, input_size(settings, self.size, spikes=False))
        depth = self.network.read_out(self.network.features(inputs))
        if focal_px is not None:
            depth = depth * (focal_px / math.sqrt(math.prod(self.size)))
        return raw_input.resized(depth.clamp(max=greatest_depth(settings)), self.size)[0].unbind()


def _run_onnx(path: Path, feed: dict[str, np.ndarray]) -> list[np.ndarray]:
    # ONNX Runtime reads this when it is imported; without it, it reports usage over the network.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, feed)


def export_onnx(
    network: DepthNetwork, path: Path, size: Size, kind: Literal["image", "spikes"], window: int | None = None
) -> float:
    """Write the file, and return its largest relative difference from the float32 model on a rendered street.

    Its inputs are `spikes` (T, H, W) or `image` (H, W, 3), both uint8, and `focal_px` if the model uses one.
    """
    if network.settings.recurrent:
        raise SpikeDepthError(
            "A recurrent model cannot be exported: its file would forget each window before the next."
        )
    settings, source = (network.settings, Model("source", "", network.settings, TorchEngine(network, "float32")))
    input_size(settings, size, kind == "spikes")
    focal_px = Camera.from_fov(size, 75).focal_px
    raw = render(random_shot(0, size, "street", focal_px)).image
    if kind == "spikes":
        check_window(settings, window := window or source.window)
        raw = simulate_window(grey(raw), np.full((2, 1, 1), 2.0), frames=window).unpack()
    result = (source.predict_spikes if kind == "spikes" else source.predict_image)(raw, focal_px)
    expected = list(result.planes().values())
    feed = {str(kind): raw} | ({"focal_px": np.array(focal_px, np.float32)} if settings.uses_focal else {})

    exporter_log = logging.getLogger("torch.onnx")
    level = exporter_log.level
    exporter_log.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _RawToMetres(network, size, kind == "spikes").eval(),
                tuple(map(torch.from_numpy, feed.values())),
                input_names=list(feed),
                output_names=OUTPUT_NAMES[: len(expected)],
                opset_version=18,
                verbose=False,
            )
    finally:
        exporter_log.setLevel(level)
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the exporting machine's paths
    program.model.metadata_props.update(unit="metres along the optical axis", settings=settings.model_dump_json())
    with atomic_path(path) as partial:
        program.save(partial, external_data=False)
        difference = float(np.abs(np.stack(_run_onnx(partial, feed)) / np.stack(expected) - 1).max())
        if not difference <= TOLERANCE:
            raise SpikeDepthError(
                f"The exported model differs from its source by {difference:.2%}, so it was not kept."
            )
    return difference
