from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from spikedepth.cli import options
from spikedepth.cli.terminal import out


def export(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.onnx")],
    model: options.Model = "base",
    kind: Annotated[
        Literal["spikes", "image"] | None, Option("--input", show_default="spikes, if the model takes them")
    ] = None,
    size: options.FrameSize = None,
    window: Annotated[int | None, Option(min=1, help="Spike frames per window.", show_default="128")] = None,
    backbone: options.Backbone = None,
) -> None:
    """Write one ONNX file from raw input to metres, checked against the model."""
    from spikedepth.inference.export import export_onnx
    from spikedepth.inference.loading import inference_network
    from spikedepth.networks.card import find_checkpoint
    from spikedepth.spikes.dat import SENSOR_SIZE

    height, width = options.parse_size(size) or SENSOR_SIZE
    network = inference_network(find_checkpoint(model), backbone)
    kind = kind or ("spikes" if network.settings.takes_spikes else "image")
    difference = export_onnx(network, output, (height, width), kind, window)
    out.print(f"{output}: {kind} of {height}x{width} to metres; at most {difference:.4%} from the float32 model")
