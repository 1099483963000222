import math
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from spikedepth.cli import options
from spikedepth.cli.terminal import out, run_steps

_WORLD = "From a generated world"
_PICTURE = "From an image or video"
Triple = tuple[float, float, float]


def simulate(
    context: typer.Context,
    output: Annotated[Path, Option("--output", "-o", help="A .dat file, or a folder for --layout dense or stills.")],
    source: Annotated[Path | None, Argument(help="An image or video. Without one, a world is generated.")] = None,
    frames: Annotated[
        int | None,
        Option(
            min=1,
            help="Spike frames: in all for an image or a world, and per frame of a video.",
            show_default="128; 7680 for a world",
        ),
    ] = None,
    light: Annotated[float, Option(help="Mean spikes per pixel per frame; 0.03 is dim.")] = 0.2,
    noise: Annotated[bool, Option(help="Sensor noise.")] = True,
    hot_pixels: Annotated[
        float | None, Option(min=0, max=1, help="The share of pixels that are hot.", show_default="0.0002")
    ] = None,
    size: Annotated[str | None, Option(metavar="HxW", help="The sensor's size.", show_default="250x400")] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    overwrite: options.Overwrite = False,
    motion: Annotated[
        float,
        Option(min=0, metavar="PX", help="Shift per 128 frames, in a random direction.", rich_help_panel=_PICTURE),
    ] = 0,
    depth: Annotated[
        Path | None, Option(help="The image's depth map, for --travel and --turn.", rich_help_panel=_PICTURE)
    ] = None,
    depth_scale: options.DepthScale = None,
    travel: Annotated[
        Triple, Option(metavar="RIGHT DOWN FORWARD", help="Metres per 128 frames.", rich_help_panel=_PICTURE)
    ] = (0, 0, 0),
    turn: Annotated[
        Triple, Option(metavar="UP RIGHT ROLL", help="Degrees per 128 frames.", rich_help_panel=_PICTURE)
    ] = (0, 0, 0),
    scene: Annotated[
        str | None,
        Option(
            help="street, avenue, highway, park, yard, room, table or worktop.",
            show_default="random",
            rich_help_panel=_WORLD,
        ),
    ] = None,
    layout: Annotated[
        Literal["dat", "dense", "stills"],
        Option(help="A recording, a DENSE-spike sequence, or labelled stills of many worlds.", rich_help_panel=_WORLD),
    ] = "dat",
    count: Annotated[int, Option(min=1, help="How many samples, for dense and stills.", rich_help_panel=_WORLD)] = 30,
    speed: Annotated[
        float | None,
        Option(
            min=0, metavar="KM/H", help="The camera's speed.", show_default="suits the scene", rich_help_panel=_WORLD
        ),
    ] = None,
    baseline: Annotated[
        float | None,
        Option(min=1e-3, metavar="M", help="Add a second camera this far to the right.", rich_help_panel=_WORLD),
    ] = None,
    poses: Annotated[
        bool, Option("--poses", help="Also write the camera's poses, to NAME.poses.txt.", rich_help_panel=_WORLD)
    ] = False,
    focal: options.Focal = None,
    fov: options.Fov = None,
    focal_mm: options.FocalMm = None,
    pixel_pitch: options.PixelPitch = None,
    calibration: options.Calibration = None,
    rate: options.Rate = None,
) -> None:
    """Simulate a spike camera on an image, a video or a generated world."""
    from dataclasses import replace

    from spikedepth.datasets.recording import right_recording
    from spikedepth.jobs.simulation import Simulation, poses_file, staged_recording, staged_sequence, world_camera
    from spikedepth.ownership import locked
    from spikedepth.simulation.recordings import Exposure
    from spikedepth.simulation.sensor import NOISELESS, Noise
    from spikedepth.simulation.shots import STILL_SIZE, write_stills
    from spikedepth.spikes.layout import SENSOR_SIZE
    from spikedepth.spikes.recording import checked_rate

    if source and (scene or layout != "dat" or speed is not None):
        raise typer.BadParameter("--scene, --layout and --speed are for generated worlds: give no image or video.")
    if (depth is None and any((*travel, *turn))) or (source is None and (depth or motion)):
        raise typer.BadParameter("--travel and --turn need --depth; --depth and --motion need an image.")
    if (poses and (source or layout != "dat")) or (baseline and (source or layout == "dense")):
        raise typer.BadParameter("--poses is for a recording of a generated world, and --baseline for that or stills.")
    if layout == "dat" and output.suffix.lower() != ".dat":
        raise typer.BadParameter("The output must end in .dat.")
    sensor = Noise() if noise else NOISELESS
    exposure = Exposure(light, sensor if hot_pixels is None else replace(sensor, hot_pixel_share=hot_pixels), seed)
    lens = options.lens(context)
    frame_size = options.parse_size(size) or (STILL_SIZE if layout == "stills" else SENSOR_SIZE)
    rate_hz = checked_rate(rate)
    if layout == "stills":  # written in place, so that a long run can be resumed
        camera = world_camera(lens, frame_size)
        focal_px = None if camera.source == "assumed" else camera.focal_px
        with locked(output):
            run_steps(write_stills(output, count, frame_size, scene, seed, focal_px, baseline), count, "simulating")
    elif layout == "dense":
        with staged_sequence(options.claim(context, output, [], is_folder=True)) as folder:
            job = Simulation(folder, frame_size, lens, exposure, rate_hz)
            run_steps(job.dense_sequence(job.shot(scene, speed), count), count, "simulating")
    else:
        others = [right_recording(output)] * bool(baseline) + [poses_file(output)] * poses
        with staged_recording(options.claim(context, output, lens.files(source)), others) as recording:
            job = Simulation(recording, frame_size, lens, exposure, rate_hz)
            if source:
                turn_rad = [math.radians(angle) for angle in turn]
                run_steps(
                    job.from_file(source, frames, motion, depth, depth_scale, travel, turn_rad), None, "simulating"
                )
            else:
                windows = job.windows_for(frames)
                shot = job.shot(scene, speed)
                run_steps(job.drive(shot, windows), windows, "simulating")
                if baseline:
                    run_steps(job.right_drive(shot, windows, baseline), windows, "right camera")
                if poses:
                    job.write_poses(shot, windows)
    out.print(f"Wrote {output} (simulated)")
