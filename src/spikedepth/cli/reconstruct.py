from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from spikedepth.cli import options
from spikedepth.cli.terminal import out, tracked


def reconstruct(
    context: typer.Context,
    source: Annotated[Path, Argument(help="A recording.")],
    output: Annotated[
        Path, Option("--output", "-o", help="A .png of the middle frame, or an .mp4 of the whole recording.")
    ],
    method: Annotated[Literal["tfp", "tfi", "tfstp"], Option()] = "tfp",
    window: Annotated[
        int | None, Option(min=3, help="Spike frames per picture.", show_default="41; 127 for tfstp")
    ] = None,
    stride: Annotated[int, Option(min=1, help="Spike frames between a video's pictures.")] = 32,
    overwrite: options.Overwrite = False,
    rate: options.Rate = None,
    size: options.FrameSize = None,
    stored_width: options.StoredWidth = None,
    flip: options.Flip = None,
    bit_order: options.BitOrder = None,
    key: options.Key = None,
    time_axis: options.TimeAxis = None,
) -> None:
    """Turn spikes into a picture or a video."""
    from spikedepth.formats.images import write_image
    from spikedepth.formats.video import video_writer
    from spikedepth.spikes.picture import exposed
    from spikedepth.spikes.reconstruction import METHODS
    from spikedepth.spikes.recording import open_recording

    if output.suffix.lower() not in (".png", ".mp4"):
        raise typer.BadParameter("The output must end in .png or .mp4.")
    recording = open_recording(source, **options.recording_options(context))
    rates_of, usual_window = METHODS[method]
    window = window or usual_window
    starts = recording.window_starts(window, stride)
    middle = rates_of(recording.middle(window))
    with options.claim(context, output, [source]).staged() as path:
        if output.suffix.lower() == ".png":
            write_image(path, exposed(middle, middle.mean()))
        else:
            with video_writer(path) as show:
                for start in tracked(starts, len(starts), source.name):
                    show(exposed(rates_of(recording.packed(start, start + window)), middle.mean()))
    out.print(f"Wrote {output}")
