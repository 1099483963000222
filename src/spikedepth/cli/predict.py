import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from spikedepth.cli import options
from spikedepth.cli.startup import import_numba_without_scipy
from spikedepth.cli.terminal import err, out, printable, process_share, progress_bar, report_error
from spikedepth.extras import require
from spikedepth.sinks import EXTRAS, FORMATS

_WRITING = "What to write"
_FRAMES = "Frames"


def _summary(meta: dict[str, Any]) -> str:
    from spikedepth.camera import ASSUMED_FOV_DEG
    from spikedepth.jobs.evidence import evidence_in_words

    notes = [f"{meta['frames']} depth map{'s' * (meta['frames'] != 1)}"]
    if not meta["metric"]:
        notes.append("relative depth, not metres")
    elif known := meta["known_distance"]:
        notes.append(
            f"scaled by {known['factor']:.3f} so that pixel ({known['x']}, {known['y']}) is at {known['metres']:g} m"
        )
    elif not meta["model_uses_focal"]:
        notes.append("metres hold only for the camera that this model was trained on")
    elif meta["focal_assumed"]:
        notes.append(f"{ASSUMED_FOV_DEG:g} degree field of view assumed (give --focal or --fov: metres scale with it)")
    else:
        notes.append(f"focal length {meta['focal_px']:.1f} px ({meta['focal_source']})")
    notes += evidence_in_words(meta["measured"], meta["frames"])
    if meta.get("rate_assumed"):
        notes.append(f"{meta['rate_hz']:g} Hz assumed")
    if meta["frames_without_picture"]:
        notes.append(f"{meta['frames_without_picture']} with no picture, saved as NaN")
    if meta["frames_skipped"]:
        notes.append(f"{meta['frames_skipped']} skipped to keep up")
    return "; ".join(notes)


@contextmanager
def _stopping_at_interrupt(live: bool) -> Iterator[Callable[[], bool]]:
    """Whether the user has asked a live run to end. A second Ctrl-C interrupts it, in case its source has stalled."""
    asked = threading.Event()
    usual = signal.getsignal(signal.SIGINT)

    def stop(*_: object) -> None:
        asked.set()
        signal.signal(signal.SIGINT, usual)

    if live:
        signal.signal(signal.SIGINT, stop)
    try:
        yield asked.is_set
    finally:
        if live:
            signal.signal(signal.SIGINT, usual)


def predict(
    context: typer.Context,
    inputs: Annotated[
        list[str],
        Argument(
            help="Recordings, images, videos, bags, events or folders; - reads a .dat or a video from a pipe. "
            "With --live, also webcam:0 or a stream's URL."
        ),
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Gets a folder for each input.")],
    model: options.Model = "base",
    overwrite: options.Overwrite = False,
    focal: options.Focal = None,
    fov: options.Fov = None,
    focal_mm: options.FocalMm = None,
    pixel_pitch: options.PixelPitch = None,
    calibration: options.Calibration = None,
    rectified: options.Rectified = None,
    rotate: options.Rotate = None,
    mask: options.Mask = None,
    known_distance: Annotated[
        tuple[int, int, float] | None,
        Option(
            metavar="X Y METRES",
            help="Scale the run so that this pixel of the first frame has this depth.",
            rich_help_panel="Camera",
        ),
    ] = None,
    rate: options.Rate = None,
    right: options.Right = None,
    baseline: options.Baseline = None,
    right_calibration: options.RightCalibration = None,
    poses: options.Poses = None,
    measured: options.Measured = None,
    measured_calibration: options.MeasuredCalibration = None,
    depth_scale: options.DepthScale = None,
    time_offset: options.TimeOffset = 0.0,
    file_format: Annotated[
        str, Option("--format", metavar="|".join(FORMATS), help="How depth is stored.", rich_help_panel=_WRITING)
    ] = "npy",
    png_scale: Annotated[
        float | None,
        Option(
            metavar="UNITS_PER_METRE",
            help="For --format png; 1000 gives millimetres.",
            show_default="the finest that fits the run",
            rich_help_panel=_WRITING,
        ),
    ] = None,
    cloud: Annotated[bool, Option("--cloud", help="Also write point clouds.", rich_help_panel=_WRITING)] = False,
    fused_cloud: Annotated[
        bool, Option("--fused-cloud", help="With --poses, one cloud of the whole run.", rich_help_panel=_WRITING)
    ] = False,
    view: Annotated[
        bool, Option("--view", help="Show the run in a Rerun window as it goes.", rich_help_panel=_WRITING)
    ] = False,
    save_view: Annotated[
        bool, Option("--save-view", help="Write that view to view.rrd, to open elsewhere.", rich_help_panel=_WRITING)
    ] = False,
    interval: Annotated[
        bool, Option("--interval", help="Also write the 90% interval, and show its width.", rich_help_panel=_WRITING)
    ] = False,
    preview: Annotated[bool, Option(help="Write the scene beside its depth.", rich_help_panel=_WRITING)] = True,
    colour_range: Annotated[
        tuple[float, float] | None,
        Option("--range", metavar="NEAR FAR", help="The preview's scale in metres.", rich_help_panel=_WRITING),
    ] = None,
    fps: Annotated[
        float, Option(min=0.01, max=1000, help="The preview's playback rate.", rich_help_panel=_WRITING)
    ] = 30,
    smooth: Annotated[
        float,
        Option(min=0, max=0.99, help="Smooth over time, as with --every-window; try 0.8.", rich_help_panel=_WRITING),
    ] = 0,
    every_window: Annotated[
        bool, Option("--every-window", help="Run the network alone on each, with no tracking.", rich_help_panel=_FRAMES)
    ] = False,
    live: Annotated[
        bool, Option("--live", help="Always take the newest; skip what there is no time for.", rich_help_panel=_FRAMES)
    ] = False,
    sequence: Annotated[
        bool, Option("--sequence", help="Take a folder's pictures as the frames of one video.", rich_help_panel=_FRAMES)
    ] = False,
    topic: Annotated[
        str | None, Option(help="A bag's topic of pictures, if it has several.", rich_help_panel=_FRAMES)
    ] = None,
    start: Annotated[int, Option(help="The first input frame.", rich_help_panel=_FRAMES)] = 0,
    stop: Annotated[int | None, Option(help="The input frame to stop before.", rich_help_panel=_FRAMES)] = None,
    window: Annotated[
        int | None, Option(min=1, help="Spike frames per depth map.", show_default="128", rich_help_panel=_FRAMES)
    ] = None,
    stride: Annotated[
        int | None,
        Option(min=1, help="Input frames between depth maps.", show_default="the window", rich_help_panel=_FRAMES),
    ] = None,
    packet: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Events per depth map.", show_default="1/30", rich_help_panel=_FRAMES),
    ] = None,
    size: options.FrameSize = None,
    stored_width: options.StoredWidth = None,
    flip: options.Flip = None,
    bit_order: options.BitOrder = None,
    key: options.Key = None,
    time_axis: options.TimeAxis = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    backbone: options.Backbone = None,
) -> None:
    """Turn recordings, images and videos into depth in metres."""
    from spikedepth.formats.folders import describe_skipped
    from spikedepth.formats.preview import ColourScale
    from spikedepth.inference.adjustments import KnownDistance
    from spikedepth.inference.loading import load_model
    from spikedepth.jobs.naming import find_inputs, output_names
    from spikedepth.jobs.prediction import PredictionJob
    from spikedepth.readers.live_video import named_input
    from spikedepth.readers.source import Selection
    from spikedepth.sinks.sink import Outputs

    if file_format not in FORMATS:
        raise typer.BadParameter(f"{file_format!r} is not one of {', '.join(FORMATS)}.", param_hint="--format")
    if png_scale is not None and not (file_format == "png" and 0 < png_scale < math.inf):
        raise typer.BadParameter("It must be above 0, and goes with --format png.", param_hint="--png-scale")
    if file_format == "mcap":
        require("ros", "Writing MCAP")
    if fused_cloud and poses is None:
        raise typer.BadParameter("It needs --poses, to know where each frame was taken.", param_hint="--fused-cloud")
    if view or save_view:
        require("view", "The viewer")
    extras = tuple(name for name in EXTRAS if context.params[name])
    outputs = Outputs(file_format, extras, interval, png_scale, fps, colour_range and ColourScale(*colour_range))
    known = known_distance and KnownDistance(*known_distance)
    lens = options.lens(context)
    layout = options.recording_options(context)
    sequence = sequence or (poses is not None and all(Path(text).is_dir() for text in inputs))
    paths, skipped = find_inputs([named_input(text) for text in inputs], lens, sequence)
    if len(paths) > 1 and any(path and path.is_file() for path in (right, poses, measured)):
        raise typer.BadParameter(
            "A file for --right, --poses or --measured goes with one input, and a folder with many."
        )
    jobs = [(path, output / name) for path, name in zip(paths, output_names(paths), strict=True)]
    rank, processes = process_share()
    share = slice(rank, None, processes)
    if skipped and rank == 0:
        err.print(describe_skipped(skipped))
    import_numba_without_scipy()
    loaded = load_model(model, device=device, precision=precision, backbone=backbone)
    selection = Selection(
        lens,
        layout,
        window or loaded.window,
        stride,
        start,
        stop,
        packet,
        loaded.settings.takes_events,
        topic=topic,
        sensors=options.sensors(context),
        live=live,
    )
    failed = False
    with progress_bar() as bar, _stopping_at_interrupt(live) as stopping:
        files = bar.add_task("inputs", total=len(jobs[share]), visible=len(jobs) > 1)
        frames = bar.add_task("preparing", total=None)

        def show(path: Path, done: int, count: int | None) -> None:
            bar.update(frames, description=printable(path.name), completed=done, total=count)

        job = PredictionJob(loaded, selection, outputs, smooth, known, overwrite, show, every_window, stopping)
        for outcome in job.run(jobs, share):
            bar.advance(files)
            meta = outcome.meta
            if outcome.error:
                report_error(outcome.error, outcome.path)
            else:
                out.print(f"{outcome.folder}: {_summary(meta) if meta else 'already finished'}")
            failed |= bool(outcome.error or (meta and meta["frames"] == meta["frames_without_picture"]))
            if stopping():
                break
    raise typer.Exit(int(failed))
