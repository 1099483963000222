from pathlib import Path
from typing import Annotated

from typer import Option

from spikedepth.cli import options
from spikedepth.cli.terminal import out, tracked


def demo(
    output: Annotated[Path, Option("--output", "-o", metavar="DIR")] = Path("demo"),
    model: options.Model = "base",
    seed: Annotated[int, Option(min=0, help="Chooses the street. No model was trained on this one.")] = 5021,
    windows: Annotated[int, Option(min=1, help="The length of the drive.")] = 90,
    backbone: options.Backbone = None,
) -> None:
    """Simulate a drive down a street, predict its depth, and compare that with the truth."""
    from spikedepth.inference.loading import load_model
    from spikedepth.jobs.demo import CAP_M, Demo

    run = Demo(output, load_model(model, backbone=backbone), seed, windows)
    for stage, steps in (("simulating", run.simulate()), ("predicting", run.predict())):
        for _ in tracked(steps, windows, stage):
            pass
    scores = run.scores
    out.print(f"Simulated street, {windows} windows, truth up to {CAP_M} m, no scale alignment:")
    out.print(f"Abs Rel {scores['abs_rel']:.3f}, RMSE {scores['rmse']:.2f} m, delta1 {scores['delta1']:.3f}")
    out.print(f"Wrote {run.video}, {run.picture} and the recording {run.recording}")
