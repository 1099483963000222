"""One self-contained ONNX file from raw input to metres."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from spikedepth.atomic import atomic_path
from spikedepth.camera import Camera, Size
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.images import grey
from spikedepth.inference.engine import Engine
from spikedepth.inference.model import Model
from spikedepth.inference.onnx_engine import OnnxEngine
from spikedepth.inference.torch_engine import TorchEngine
from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.raw_input import unpack
from spikedepth.simulation.motion import simulate_window
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot
from spikedepth.spikes.packing import pack

TOLERANCE = 1e-3
OUTPUT_NAMES = ("depth", "low", "high")
ExportedInput = Literal["spikes", "packed", "image"]
_BITS_OF_BYTES = unpack(torch.arange(256, dtype=torch.uint8)[:, None], 8).float()


class _RawToMetres(nn.Module):
    def __init__(self, network: DepthNetwork, kind: ExportedInput, width: int) -> None:
        super().__init__()
        self.network = network
        self.kind = kind
        self.width = width

    def forward(self, raw: Tensor, focal_px: Tensor | None = None) -> tuple[Tensor, ...]:
        """(H, W) depth and any interval, from the input that `export_onnx` describes and a scalar."""
        if self.kind == "packed":
            # A table, since runtimes differ in which operations they have for bytes.
            raw = F.embedding(raw.flip(1).int(), _BITS_OF_BYTES).flatten(2)[..., : self.width]
        if self.kind != "image":
            output = self.network(spikes=raw[None].float(), focal_px=focal_px)
        else:
            output = self.network(images=raw.permute(2, 0, 1)[None] / 255, focal_px=focal_px)
        return tuple(plane[0] for plane in (output.depth, output.low, output.high) if plane is not None)


def export_onnx(network: DepthNetwork, path: Path, size: Size, kind: ExportedInput, window: int | None = None) -> float:
    """Write the file, and return its largest relative difference from the float32 model on a rendered street.

    Its inputs are `focal_px`, if the model uses one, and uint8 named by `kind`: `spikes` (T, H, W), `image` (H, W, 3),
    or `packed` (T, H, ceil(W / 8)), which is a .dat's bytes: bottom row first, and least significant bit first.
    """
    settings = network.settings
    if settings.recurrent:
        raise SpikeDepthError(
            "A recurrent model cannot be exported: its file would forget each window before the next."
        )
    settings.input_size(size, kind != "image")
    focal_px = Camera.from_fov(size, 75).focal_px
    raw = render(random_shot(0, size, "street", focal_px)).image
    if kind != "image":
        window = window or settings.usual_window
        settings.check_window(window)
        raw = simulate_window(grey(raw), np.full((2, 1, 1), 2.0), frames=window).unpack()

    def planes_from(engine: Engine) -> np.ndarray:
        model = Model("export", "", settings, engine)
        result = model.predict_image(raw, focal_px) if kind == "image" else model.predict_spikes(pack(raw), focal_px)
        return np.stack(list(result.planes().values()))

    expected = planes_from(TorchEngine(network, "float32"))
    feed = {str(kind): pack(raw).bits[:, ::-1].copy() if kind == "packed" else raw} | (
        {"focal_px": np.array(focal_px, np.float32)} if settings.uses_focal else {}
    )
    program = torch.onnx.export(
        _RawToMetres(network, kind, size[1]).eval(),
        tuple(map(torch.from_numpy, feed.values())),
        input_names=list(feed),
        output_names=OUTPUT_NAMES[: len(expected)],
        opset_version=18,
        verbose=False,
    )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with the exporting machine's paths
    program.model.metadata_props.update(unit="metres along the optical axis", settings=settings.model_dump_json())
    with atomic_path(path) as partial:
        program.save(partial, external_data=False)
        difference = float(np.abs(planes_from(OnnxEngine(partial)) / expected - 1).max())
        if not difference <= TOLERANCE:
            raise SpikeDepthError(
                f"The exported model differs from its source by {difference:.2%}, so it was not kept."
            )
    return difference
