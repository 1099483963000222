from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from spikedepth.cli import options
from spikedepth.cli.terminal import err, out, print_table, process_share, progress_bar, tracked
from spikedepth.extras import require

if TYPE_CHECKING:
    from spikedepth.training.loop import Trainer


def _print_result(trainer: Trainer) -> None:
    from spikedepth.training.sources import FUSED

    history = trainer.history
    shown = ("abs_rel", "rmse", "delta1")
    moments = ({"before": 0} if 0 in history.scores else {}) | {"after": history.best_step}
    rows = [
        [moment, kind, *(f"{scores[name]:.3f}" for name in shown)]
        for moment, step in moments.items()
        for kind, scores in history.scores[step].items()
    ]
    labels = trainer.data.sources[0].labels
    labelled = "" if labels.scale_weight == 1 else ", model-labelled"
    against = ", against their own measurements and not true depth" if labels is FUSED else ""
    out.print(f"Scores on {len(trainer.data.validation)} held-out{labelled} frames{against}:")
    print_table(["", "input", *shown], rows)
    kept = (
        f"step {history.best_step} of {trainer.steps}"
        if history.best_step
        else "the starting model, as no step beat it"
    )
    out.print(f"Kept {kept}. Use it with --model {trainer.folder}")


def train(
    context: typer.Context,
    data: Annotated[
        Path,
        Argument(
            help="Labelled frames: rgb/ or spikes/ beside depth/, or a known data set. "
            "With --baseline, --poses or --measured, unlabelled frames, a recording or a video."
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Becomes the model. Repeat a command to resume it.")
    ],
    start: Annotated[
        str | None,
        Option("--from", metavar="MODEL", help="The model to fine-tune.", show_default="base, without --recipe"),
    ] = None,
    recipe: Annotated[
        str | None,
        Option(
            help="Train from scratch: base, tiny, nrf, spike-t, spike-t-published, unet, e2depth, ramnet, "
            "ramnet-image or ramnet-events."
        ),
    ] = None,
    extra: Annotated[
        Path | None, Option(metavar="DIR", help="More data to mix into every batch, such as generated scenes.")
    ] = None,
    teacher: Annotated[
        str | None,
        Option(
            metavar="MODEL", help="Also learn from this model's labels: for --unlabelled, or else for blends of DATA."
        ),
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(metavar="DIR", help="Pictures for the teacher to label. It may be DATA itself.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Training steps.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change the recipe or the network.")
    ] = None,
    protocol: options.Protocol = None,
    layout: options.Layout = None,
    depth_scale: options.DepthScale = None,
    baseline: options.Baseline = None,
    right: options.Right = None,
    right_calibration: options.RightCalibration = None,
    poses: options.Poses = None,
    measured: options.Measured = None,
    measured_calibration: options.MeasuredCalibration = None,
    time_offset: options.TimeOffset = 0.0,
    focal: options.Focal = None,
    fov: options.Fov = None,
    focal_mm: options.FocalMm = None,
    pixel_pitch: options.PixelPitch = None,
    calibration: options.Calibration = None,
    rectified: options.Rectified = None,
    rotate: options.Rotate = None,
    mask: options.Mask = None,
    rate: options.Rate = None,
    size: options.FrameSize = None,
    stored_width: options.StoredWidth = None,
    flip: options.Flip = None,
    bit_order: options.BitOrder = None,
    key: options.Key = None,
    time_axis: options.TimeAxis = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to train.")] = "auto",
    backbone: options.Backbone = None,
) -> None:
    """Fine-tune a model on labelled frames or on measurements, or train one from scratch."""
    require("train", "Training")
    from spikedepth.training.setup import TrainingJob

    changes = [*(changes or []), *([f"steps={steps}"] if steps else [])]
    sensors = options.sensors(context)
    recording = options.recording_options(context)
    if not sensors and any(value is not None for value in recording.values()):
        raise typer.BadParameter("--rate and a recording's layout go with --baseline, --poses or --measured.")
    job = TrainingJob(
        data,
        output,
        start,
        recipe,
        changes,
        extra,
        protocol,
        options.lens(context),
        depth_scale,
        backbone,
        teacher,
        unlabelled,
        device,
        layout,
        sensors,
        recording,
    )
    trainer = job.trainer(lambda frames, count: tracked(frames, count, "labelling"))
    first = process_share()[0] == 0
    if first and trainer.recipe.settings.uses_focal and trainer.data.training[0].load().camera.source == "assumed":
        err.print("A 60 degree field of view is assumed. Give --focal here and to predict, or to neither.")
    with progress_bar() as bar:
        task = bar.add_task("training", total=trainer.steps, completed=trainer.step)

        def show(loss: float | None) -> None:
            if loss is not None:
                bar.update(task, completed=trainer.step, description=f"loss {loss:.3f}")
            elif first:
                scores = ", ".join(
                    f"{kind} {s['abs_rel']:.3f}" for kind, s in trainer.history.scores[trainer.step].items()
                )
                err.print(f"Step {trainer.step} of {trainer.steps}: validation Abs Rel {scores}")

        trainer.run(show)
    if first:
        _print_result(trainer)
