from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from spikedepth.cli import options
from spikedepth.cli.terminal import out, run_steps


def demo(
    context: typer.Context,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR")] = Path("demo"),
    model: options.Model = "base",
    seed: Annotated[int, Option(min=0, help="Chooses the street. No model was trained on this one.")] = 5021,
    windows: Annotated[int, Option(min=1, help="The length of the drive.")] = 90,
    overwrite: options.Overwrite = False,
    backbone: options.Backbone = None,
) -> None:
    """Simulate a drive down a street, predict its depth, and compare that with the truth."""
    from spikedepth.inference.loading import load_model
    from spikedepth.jobs.demo import CAP_M, PICTURE, RECORDING, VIDEO, Demo
    from spikedepth.jobs.simulation import staged_recording

    claim = options.claim(context, output / RECORDING, [])
    claim.check([output / VIDEO, output / PICTURE])
    with staged_recording(claim) as recording:
        run = Demo(recording.parent, load_model(model, backbone=backbone), seed, windows)
        run_steps(run.simulate(), windows, "simulating")
        run_steps(run.predict(), windows, "predicting")
    scores = run.scores
    out.print(f"Simulated street, {windows} windows, truth up to {CAP_M} m, no scale alignment:")
    out.print(f"Abs Rel {scores['abs_rel']:.3f}, RMSE {scores['rmse']:.2f} m, delta1 {scores['delta1']:.3f}")
    out.print(f"Wrote {output / VIDEO}, {output / PICTURE} and the recording {output / RECORDING}")
