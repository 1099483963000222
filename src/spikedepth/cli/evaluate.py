import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from spikedepth import extras
from spikedepth.cli import options
from spikedepth.cli.terminal import err, out, print_table, process_share, tracked

if TYPE_CHECKING:
    from spikedepth.evaluation.results import Result
    from spikedepth.evaluation.scoring import FrameScores

_SIMULATION = "Simulated spikes"


def _from_every_process(frames: list[FrameScores]) -> list[FrameScores]:
    if process_share()[1] > 1:
        import torch
        from accelerate import PartialState
        from accelerate.utils import gather_object

        PartialState(cpu=not torch.cuda.is_available())
        frames = gather_object(frames)
    return sorted(frames, key=lambda frame: frame.name)


def _print(results: list[Result], as_json: bool) -> None:
    from spikedepth.evaluation.results import comparison_rows

    if as_json:
        described = [result.as_json() for result in results]
        print(json.dumps(described if len(described) > 1 else described[0], indent=2))
    else:
        print_table(["", *(result.name for result in results)], comparison_rows(results))
        out.print(results[0].terms_in_words())


def evaluate(
    context: typer.Context,
    data: Annotated[Path, Argument(help="Labelled frames: rgb/ or spikes/ beside depth/, or a known data set.")],
    models: Annotated[
        list[str] | None, Option("--model", "-m", help=f"{options.MODEL_HELP} Repeat to compare.", show_default="base")
    ] = None,
    predictions: Annotated[
        list[Path] | None, Option(metavar="DIR", help="Score saved depth maps. Repeat to compare.")
    ] = None,
    protocol: options.Protocol = None,
    layout: options.Layout = None,
    split: Annotated[Literal["train", "validation", "test"], Option(help="Of data that has splits.")] = "test",
    max_depth: Annotated[
        float | None, Option(metavar="M", help="Score only truth nearer than this.", show_default="the protocol's")
    ] = None,
    include_training_frames: Annotated[
        bool, Option("--include-training-frames", help="Also score the frames that a model was trained on.")
    ] = False,
    kind: Annotated[
        Literal["image", "spikes", "events"] | None,
        Option("--input", help="Spikes are simulated where the data has none."),
    ] = None,
    align: Annotated[
        Literal["none", "median", "scale-shift"], Option(help="Fit each prediction to its truth first.")
    ] = "none",
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also draw a report.")] = None,
    overwrite: options.Overwrite = False,
    depth_scale: options.DepthScale = None,
    prediction_scale: Annotated[
        float | None, Option(min=1e-9, metavar="UNITS_PER_METRE", help="The same, for saved predictions.")
    ] = None,
    light: Annotated[
        float | None,
        Option(help="Mean spikes per frame; 0.03 is dim.", show_default="0.2", rich_help_panel=_SIMULATION),
    ] = None,
    motion: Annotated[
        float, Option(min=0, metavar="PX", help="Shift during a window.", rich_help_panel=_SIMULATION)
    ] = 0,
    seed: Annotated[int, Option(min=0, help="For the sensor's noise.", rich_help_panel=_SIMULATION)] = 0,
    baseline: options.Baseline = None,
    right: options.Right = None,
    right_calibration: options.RightCalibration = None,
    poses: options.Poses = None,
    time_offset: options.TimeOffset = 0.0,
    rate: Annotated[
        float, Option(min=1e-6, metavar="HZ", help="Frames a second, for --poses.", rich_help_panel=options.MEASURED)
    ] = 30,
    points: Annotated[
        int, Option(min=0, metavar="N", help="Give the model N random true points.", rich_help_panel=options.MEASURED)
    ] = 0,
    outliers: Annotated[
        int, Option(min=0, metavar="N", help="Double N of those points.", rich_help_panel=options.MEASURED)
    ] = 0,
    focal: options.Focal = None,
    fov: options.Fov = None,
    focal_mm: options.FocalMm = None,
    pixel_pitch: options.PixelPitch = None,
    calibration: options.Calibration = None,
    rectified: options.Rectified = None,
    rotate: options.Rotate = None,
    mask: options.Mask = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    backbone: options.Backbone = None,
) -> None:
    """Score models, or saved predictions, against true depth."""
    from spikedepth.datasets.opening import open_samples
    from spikedepth.datasets.views import Conditions
    from spikedepth.evaluation.measuring import Measuring
    from spikedepth.evaluation.predictors import Predictor, default_input, model_predictor
    from spikedepth.evaluation.protocols import protocol_named
    from spikedepth.evaluation.results import Result
    from spikedepth.evaluation.saved import saved_predictor
    from spikedepth.evaluation.scoring import score_frames
    from spikedepth.evaluation.training_frames import checkpoint_of, held_out, trained_on
    from spikedepth.inference.loading import load_model

    if report:
        extras.require("evaluate", "The HTML report")
    rules = protocol_named(protocol) if max_depth is None else protocol_named(protocol).capped(max_depth)
    rank, processes = process_share()
    conditions = Conditions(Conditions.light if light is None else light, motion, seed=seed)
    loaded = [
        load_model(name, device=device, precision=precision, backbone=backbone)
        for name in models or ([] if predictions else ["base"])
    ]
    window = max((model.window for model in loaded), default=conditions.frames)
    lens = options.lens(context)
    samples = open_samples(data, rules.dataset_options(lens, depth_scale, window), split, layout)
    sequence = samples
    sensors = options.sensors(context)
    checkpoints = [checkpoint_of(model) for model in loaded]
    claim = None
    if report and not rank:
        saved = (path for folder in predictions or [] for path in folder.rglob("*"))
        files = (path for sample in samples for path in (*sample.files, *lens.files(sample.files[0])))
        claim = options.claim(context, report, {*checkpoints, *saved, *files})
        claim.check([report])
    # Every column is scored on the same frames, so one model's training frames are left out for all.
    seen = trained_on(samples, checkpoints)
    if not include_training_frames:
        samples = held_out(samples, seen)
    results = []

    def score(name: str, given: str, predictor: Predictor, workers: int) -> None:
        share = samples[rank::processes]
        scored = tracked(score_frames(share, predictor, rules, align, workers), len(share), name)
        frames = _from_every_process([frame for frame in scored if frame])
        left_out = 0 if include_training_frames else len(seen)
        included = sum(frame.name in seen for frame in frames)
        results.append(Result(name, given, predictor, rules, align, frames, left_out, included))

    for model in loaded:
        chosen = kind or ("spikes" if motion or light is not None else default_input(model, samples))
        simulated = chosen == "spikes" and not all(sample.has_spikes for sample in samples)
        if (motion or light is not None) and not simulated:
            raise typer.BadParameter("--light and --motion apply only to spikes simulated from photographs.")
        given = f"simulated spikes, light {conditions.light:g}, motion {motion:g} px" if simulated else chosen
        measuring = Measuring(sequence, sensors, lens, points, outliers, rate)
        predictor = model_predictor(model, chosen, rules, conditions, measuring)
        score(model.name, f"{given}{measuring}", predictor, 1 if measuring.in_order else model.engine.workers)
    for folder in predictions or []:
        score(str(folder), "saved", saved_predictor(folder, prediction_scale), 2)
    if rank:
        return
    _print(results, as_json)
    if skipped := len(samples) - len(results[0].frames):
        err.print(
            f"{skipped} of {len(samples)} frames have no valid label in the protocol's crop and range and are left out."
        )
    if claim:
        from spikedepth.evaluation.report import write_report

        with claim.staged() as path:
            write_report(path, "/".join(data.resolve().parts[-2:]), results, samples)
        err.print(f"Wrote {report}")
