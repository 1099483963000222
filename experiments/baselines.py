"""Spike-T against its baselines: accuracy, parameters and speed, and videos of them side by side."""

import time
from pathlib import Path
from typing import Annotated

import typer
from comparison_videos import write_drive_video, write_recording_video
from drives import DRAWN, FOLDER, SEEDS, STEPS, Data, DriveStudy, Output, Steps, write_drive
from tables import CONSTANT, write_bars, write_table

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions, Sample
from spikedepth.datasets.views import Conditions
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.predictors import default_input, model_predictor
from spikedepth.evaluation.protocols import PROTOCOLS
from spikedepth.networks.card import find_checkpoint
from spikedepth.networks.checkpoints import load_network

TRAINED = {
    "Spike-T": "spike-t",
    "U-Net": "unet",
    "E2Depth": "e2depth",
    "Image baseline": "ramnet-image",
    "Event baseline": "ramnet-events",
    "RAM Net": "ramnet",
}
_SHOWN_DRIVE, _SHOWN_FRAMES, _TIMED_FRAMES = 1000, 60, 30


def cost(name: str, samples: list[Sample]) -> Scores:
    """Parameters that are trained, and the median time of one frame on the default path."""
    model, times = sd.load_model(name), []
    predict = model_predictor(model, default_input(model, samples), PROTOCOLS["dense"], Conditions())
    for sample in samples[:_TIMED_FRAMES]:
        example, start = sample.load(), time.perf_counter()
        predict(sample, example)
        times.append(time.perf_counter() - start)
    network = load_network(find_checkpoint(name.removeprefix("tfstp+")))
    return {"millions": sum(p.numel() for p in network.parameters()) / 1e6, "ms": 1e3 * sorted(times)[len(times) // 2]}


def main(
    data: Data = None,
    recording: Annotated[Path | None, typer.Option(help="A real recording, such as Outdoor-Spike's.")] = None,
    output: Output = FOLDER,
    seeds: int = SEEDS,
    steps: Steps = STEPS,
) -> None:
    study = DriveStudy.open(data, output, steps)
    has_events = study.samples("test")[0].has_events
    models = {
        title: [str(study.model(architecture, seed)) for seed in range(seeds)]
        for title, architecture in TRAINED.items()
        if has_events or architecture not in ("ramnet", "ramnet-events")
    }
    models["Two-stage"] = [f"tfstp+{run}" for run in models["Image baseline"]]
    models |= {f"{name}, pretrained": [name] for name in ("base", "tiny")}

    if data:
        shown = study.samples("test")[:_SHOWN_FRAMES]
    else:
        write_drive(study.folder / "shown", _SHOWN_DRIVE, _SHOWN_FRAMES + 1)
        shown = open_samples(study.folder / "shown", DatasetOptions(), "test")
    costs = {title: cost(runs[0], shown) for title, runs in models.items()}
    rows = {title: [study.scores(run) | costs[title] for run in runs] for title, runs in models.items()}
    rows[CONSTANT] = [study.constant_scores()]
    columns = DRAWN | {"Abs Rel under 80 m": "spike_t_abs_rel_under_80m", "Trained, M": "millions", "ms": "ms"}
    write_table(study.folder / "baselines.md", rows, columns, study.caption)
    write_bars(study.folder / "baselines.png", rows, DRAWN, study.caption)

    loaded = {title: sd.load_model(runs[0]) for title, runs in models.items()}
    write_drive_video(study.folder / "baselines-drive.mp4", loaded, shown)
    if recording:
        write_recording_video(study.folder / "baselines-recording.mp4", loaded, recording, reduced=data is None)


if __name__ == "__main__":
    typer.run(main)
