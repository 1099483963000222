import logging
import warnings
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from spikedepth.cli import options
from spikedepth.cli.terminal import out
from spikedepth.extras import require


def export(
    context: typer.Context,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx")],
    model: options.Model = "base",
    kind: Annotated[
        Literal["spikes", "packed", "image"] | None,
        Option("--input", help="packed is a .dat's own bytes.", show_default="spikes, if the model takes them"),
    ] = None,
    size: options.FrameSize = None,
    window: Annotated[int | None, Option(min=1, help="Spike frames per window.", show_default="128")] = None,
    overwrite: options.Overwrite = False,
    backbone: options.Backbone = None,
) -> None:
    """Write one ONNX file from raw input to metres, checked against the model."""
    require("export", "Exporting")
    from spikedepth.inference.export import export_onnx
    from spikedepth.inference.loading import inference_network
    from spikedepth.networks.card import find_checkpoint
    from spikedepth.spikes.layout import SENSOR_SIZE

    height, width = options.parse_size(size) or SENSOR_SIZE
    checkpoint = find_checkpoint(model)
    with options.claim(context, output, [checkpoint, *(backbone.glob("*") if backbone else [])]).staged() as path:
        network = inference_network(checkpoint, backbone)
        kind = kind or ("spikes" if network.settings.takes_spikes else "image")
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # the exporter's remarks are not for our users
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            difference = export_onnx(network, path, (height, width), kind, window)
    out.print(f"{output}: {kind} of {height}x{width} to metres; at most {difference:.4%} from the float32 model")
