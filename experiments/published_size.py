"""Spike-T at its published width, depth and crop, trained by `spikedepth train` on generated DENSE-spike folders."""

import subprocess
import sys
from pathlib import Path

import typer
from drives import FOLDER, METRICS, Output, Steps, write_splits
from matplotlib.figure import Figure
from study import Study
from tables import CONSTANT, write_table
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

_DENSE_SIZE = (260, 346)
# A step costs far more than a render, so many short drives teach more than a few long ones.
_DRIVES = {"train": (300, 2), "validation": (8, 2), "test": (30, 4)}
_CHANGES = ("batch_size=2", "optimizer=muon", "learning_rate=0.001", "validations=8")
_AVERAGED_STEPS = 20


def _draw_curves(run: Path, constant: float, path: Path) -> None:
    curves = EventAccumulator(str(run / "tensorboard"), {"scalars": 0}).Reload()
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    training, validation = figure.subplots(1, 2)
    losses = [event.value for event in curves.Scalars("training/loss")]
    ends = range(_AVERAGED_STEPS, len(losses) + 1, _AVERAGED_STEPS)
    training.plot(ends, [sum(losses[end - _AVERAGED_STEPS : end]) / _AVERAGED_STEPS for end in ends])
    training.set(xlabel="step", ylabel=f"training loss, mean of {_AVERAGED_STEPS} steps", ylim=(0, None))
    scores = curves.Scalars("spikes/abs_rel")
    validation.plot([event.step for event in scores], [event.value for event in scores], marker="o", label="Spike-T")
    validation.axhline(constant, color="grey", linestyle="--", label="constant")
    validation.set(xlabel="step", ylabel="validation Abs Rel", yscale="log")
    validation.legend()
    figure.savefig(path)


def main(output: Output = FOLDER, steps: Steps = 400) -> None:
    folder = output / "published-size"
    study = Study(write_splits(folder / "data", _DRIVES, _DENSE_SIZE), "dense", folder)
    run = folder / "spike-t"
    command = ["train", study.data, "-o", run, "--recipe", "spike-t", "--protocol", "dense", "--steps", steps]
    command += [f"--set={change}" for change in _CHANGES]
    subprocess.run([sys.executable, "-m", "spikedepth", *map(str, command)], check=True)
    rows = {"Spike-T": [study.scores(run)], CONSTANT: [study.constant_scores()]}
    write_table(folder / "published-size.md", rows, METRICS, f"Simulated drives at 260x346, after {steps} steps.")
    _draw_curves(run, study.constant_scores("validation")["abs_rel"], folder / "published-size.png")


if __name__ == "__main__":
    typer.run(main)
