"""Options that several verbs share. Nothing heavy is imported, so that --help is quick."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

if TYPE_CHECKING:
    from spikedepth.formats.calibration import Lens
    from spikedepth.ownership import Claim
    from spikedepth.readers.sensors import Sensors

_CAMERA = "Camera"
_FILE = "Recording layout"
MEASURED = "Measured depth"
_RUNNING = "Running"
MODEL_HELP = "base, tiny, nrf, a checkpoint, a folder, a hub id, the Spike-T authors' .pth.tar, or tfstp+MODEL."

Model = Annotated[str, Option("--model", "-m", help=MODEL_HELP)]
Backbone = Annotated[
    Path | None,
    Option(help="A folder with DINOv2's model.safetensors, in place of the download.", rich_help_panel=_RUNNING),
]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.", rich_help_panel=_RUNNING)]
Precision = Annotated[
    Literal["auto", "float32"], Option(help="float32 turns 8- and 16-bit arithmetic off.", rich_help_panel=_RUNNING)
]

Focal = Annotated[float | None, Option(metavar="PX", help="Focal length in pixels.", rich_help_panel=_CAMERA)]
Fov = Annotated[float | None, Option(metavar="DEG", help="Horizontal field of view.", rich_help_panel=_CAMERA)]
FocalMm = Annotated[
    float | None, Option(metavar="MM", help="Focal length, with --pixel-pitch.", rich_help_panel=_CAMERA)
]
PixelPitch = Annotated[float | None, Option(metavar="UM", help="Pixel size in micrometres.", rich_help_panel=_CAMERA)]
Calibration = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="From OpenCV, ROS, Kalibr, KITTI, RealSense, Open3D, MATLAB or COLMAP.",
        rich_help_panel=_CAMERA,
    ),
]
Rectified = Annotated[
    bool | None,
    Option(
        "--rectified/--raw",
        help="Whether the input is already undistorted: a calibration's P, or its K and D.",
        rich_help_panel=_CAMERA,
    ),
]
Rotate = Annotated[
    int | None,
    Option(metavar="90|180|270", help="The clockwise turn that makes the input upright.", rich_help_panel=_CAMERA),
]
Mask = Annotated[
    Path | None,
    Option(metavar="FILE", help="A picture that is black where the input is to be ignored.", rich_help_panel=_CAMERA),
]
Rate = Annotated[
    float | None,
    Option(metavar="HZ", help="Frames a second.", show_default="20000; 30 for --sequence", rich_help_panel=_CAMERA),
]

Right = Annotated[
    Path | None,
    Option(metavar="PATH", help="The right camera's file, or its folder of files.", rich_help_panel=MEASURED),
]
Baseline = Annotated[
    float | None, Option(metavar="M", help="Metres between the cameras of a rectified pair.", rich_help_panel=MEASURED)
]
RightCalibration = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="The right camera's lens and pose.",
        show_default="--calibration",
        rich_help_panel=MEASURED,
    ),
]
Poses = Annotated[
    Path | None,
    Option(metavar="FILE", help="Lines of t tx ty tz qx qy qz qw, camera to world.", rich_help_panel=MEASURED),
]
Measured = Annotated[
    Path | None,
    Option(
        metavar="PATH",
        help="A depth image, lines of x y metres, a cloud, or a folder of them.",
        rich_help_panel=MEASURED,
    ),
]
MeasuredCalibration = Annotated[
    Path | None, Option(metavar="FILE", help="The range sensor's lens and pose.", rich_help_panel=MEASURED)
]
TimeOffset = Annotated[
    float,
    Option(
        metavar="SECONDS", help="The clock of --poses and --measured at the input's time 0.", rich_help_panel=MEASURED
    ),
]

FrameSize = Annotated[
    str | None, Option("--size", metavar="HxW", help="Frame size.", show_default="250x400", rich_help_panel=_FILE)
]
StoredWidth = Annotated[
    int | None, Option(min=1, help="Bits per stored row of a .dat, such as 416.", rich_help_panel=_FILE)
]
Flip = Annotated[
    bool | None, Option(help="Whether a .dat stores the bottom row first.", show_default="flip", rich_help_panel=_FILE)
]
BitOrder = Annotated[
    Literal["little", "big", "unpacked"] | None,
    Option(
        help="A .dat's first pixel is a byte's lowest bit, its highest, or the whole byte.",
        show_default="little",
        rich_help_panel=_FILE,
    ),
]
Key = Annotated[str | None, Option(help="The array to read from an .npz or .h5.", rich_help_panel=_FILE)]
TimeAxis = Annotated[
    Literal["first", "last"] | None, Option(help="Which axis of an array is time.", rich_help_panel=_FILE)
]

Protocol = Annotated[
    str | None, Option(help="nyu, kitti, make3d, make3d-c2 or dense: crop, depth range, scale and lens.")
]
Layout = Annotated[
    str | None, Option(help="pairs, recording, tum, dense, spike-stereo, nyu or make3d.", show_default="detected")
]
DepthScale = Annotated[
    float | None, Option(metavar="UNITS_PER_METRE", help="For depth files that record no scale. Floats default to 1.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what another command wrote. Never an input.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def parse_size(text: str | None) -> tuple[int, int] | None:
    from spikedepth.spikes.packing import MAX_SIDE

    if text is None:
        return None
    match = re.fullmatch(r"(\d+)[xX](\d+)", text)
    if not match or not all(0 < int(side) <= MAX_SIDE for side in match.groups()):
        raise typer.BadParameter(
            f"{text!r} is not HEIGHTxWIDTH with sides up to {MAX_SIDE}, such as 250x400.", param_hint="--size"
        )
    return int(match[1]), int(match[2])


def lens(context: typer.Context) -> Lens:
    """The camera options of the verb that is running."""
    from spikedepth.formats.calibration import Lens

    given = context.params
    return Lens(
        focal_px=given["focal"],
        fov_deg=given["fov"],
        focal_mm=given["focal_mm"],
        pixel_pitch_um=given["pixel_pitch"],
        calibration=given["calibration"] and Path(given["calibration"]),
        rotate=given.get("rotate"),
        mask=Path(given["mask"]) if given.get("mask") else None,
        rectified=given.get("rectified"),
    )


def sensors(context: typer.Context) -> Sensors:
    """The options for measured depth of the verb that is running."""
    from spikedepth.readers.sensors import Sensors

    given = context.params
    names = ("right", "right_calibration", "poses", "measured", "measured_calibration")
    return Sensors(
        baseline_m=given["baseline"],
        depth_scale=given["depth_scale"],
        time_offset_s=given["time_offset"],
        **{name: Path(given[name]) for name in names if given.get(name)},
    )


def recording_options(context: typer.Context) -> dict[str, Any]:
    """The layout options of the verb that is running, as arguments for `open_recording`."""
    given = context.params
    named = {name: given[name] for name in ("stored_width", "flip", "bit_order", "key", "time_axis")}
    return named | {"size": parse_size(given["size"]), "rate_hz": given["rate"]}


def claim(context: typer.Context, target: Path, inputs: Iterable[Path | None], is_folder: bool = False) -> Claim:
    """The running verb's claim on what it will write. Any file that an argument names counts among its inputs."""
    from spikedepth.ownership import Claim

    command: dict[str, Any] = {"verb": context.command.name}
    named: list[Path] = []
    for name, value in context.params.items():
        if name in ("output", "report", "overwrite", "as_json"):
            continue
        values = value if isinstance(value, list | tuple) else [value]
        paths = {
            item: Path(item).resolve() for item in values if isinstance(item, str | Path) and os.path.lexists(item)
        }
        command[name] = [paths.get(item, item) for item in values]
        named += paths.values()
    return Claim(target, command, [*named, *inputs], context.params["overwrite"], is_folder=is_folder)
