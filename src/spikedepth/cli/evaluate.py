import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from spikedepth.cli import options
from spikedepth.cli.terminal import err, out, print_table, process_share, tracked

if TYPE_CHECKING:
    from spikedepth.evaluation.scoring import FrameScores

_SIMULATION = "Simulated spikes"


def _from_every_process(frames: list["FrameScores"]) -> list["FrameScores"]:
    if process_share()[1] > 1:
        import torch
        from accelerate import PartialState
        from accelerate.utils import gather_object

        PartialState(cpu=not torch.cuda.is_available())
        frames = gather_object(frames)
    return sorted(frames, key=lambda frame: frame.name)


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
    kind: Annotated[
        Literal["image", "spikes", "events"] | None,
        Option("--input", help="Spikes are simulated where the data has none."),
    ] = None,
    align: Annotated[
        Literal["none", "median", "scale-shift"], Option(help="Fit each prediction to its truth first.")
    ] = "none",
    as_json: options.Json = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also draw a report.")] = None,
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
    focal: options.Focal = None,
    fov: options.Fov = None,
    focal_mm: options.FocalMm = None,
    pixel_pitch: options.PixelPitch = None,
    calibration: options.Calibration = None,
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    backbone: options.Backbone = None,
) -> None:
    """Score models, or saved predictions, against true depth."""
    from spikedepth.datasets.opening import open_dataset
    from spikedepth.datasets.views import Conditions
    from spikedepth.evaluation.predictors import Predictor, default_input, model_predictor
    from spikedepth.evaluation.protocols import protocol_named
    from spikedepth.evaluation.results import Result, comparison_rows
    from spikedepth.evaluation.saved import saved_predictor
    from spikedepth.evaluation.scoring import score_frames
    from spikedepth.inference.loading import load_model

    rules, (rank, processes), results = protocol_named(protocol), process_share(), []
    conditions = Conditions(Conditions.light if light is None else light, motion, seed=seed)
    loaded = [
        load_model(name, device=device, precision=precision, backbone=backbone)
        for name in models or ([] if predictions else ["base"])
    ]
    window = max((model.window for model in loaded), default=conditions.frames)
    samples = open_dataset(data, rules.reading(options.lens(context), depth_scale, window), "test")

    def score(name: str, given: str, predictor: Predictor, workers: int) -> None:
        share = samples[rank::processes]
        scored = tracked(score_frames(share, predictor, rules, align, workers), len(share), name)
        frames = _from_every_process([frame for frame in scored if frame])
        results.append(Result(name, given, predictor, rules, align, frames))

    for model in loaded:
        chosen = kind or ("spikes" if motion or light is not None else default_input(model, samples))
        simulated = chosen == "spikes" and not all(sample.has_spikes for sample in samples)
        if (motion or light is not None) and not simulated:
            raise typer.BadParameter("--light and --motion apply only to spikes simulated from photographs.")
        given = f"simulated spikes, light {conditions.light:g}, motion {motion:g} px" if simulated else chosen
        score(model.name, given, model_predictor(model, chosen, rules, conditions), model.engine.workers)
    for folder in predictions or []:
        score(str(folder), "saved", saved_predictor(folder, prediction_scale), 2)
    if rank:
        return
    if as_json:
        print(
            json.dumps(
                results[0].as_json() if len(results) == 1 else [result.as_json() for result in results], indent=2
            )
        )
    else:
        print_table(["", *(result.name for result in results)], comparison_rows(results))
        out.print(results[0].terms_in_words())
    if skipped := len(samples) - len(results[0].frames):
        err.print(
            f"{skipped} of {len(samples)} frames have no valid label in the protocol's crop and range and are left out."
        )
    if report:
        from spikedepth.evaluation.report import write_report

        write_report(report, results, samples)
        err.print(f"Wrote {report}")
