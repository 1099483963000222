"""Spike-T's window T and number of slices n."""

import typer
from drives import DRAWN, FOLDER, METRICS, SEEDS, STEPS, Data, DriveStudy, Output, Steps
from tables import CONSTANT, write_bars, write_table

VARIANTS = {
    "T = 128, n = 4": {},
    "T = 64": {"window": 64},
    "T = 32": {"window": 32},
    "n = 2": {"slices": 2},
    "n = 8": {"slices": 8},
}


def main(data: Data = None, output: Output = FOLDER, seeds: int = SEEDS, steps: Steps = STEPS) -> None:
    study = DriveStudy.open(data, output, steps)
    rows = {
        name: [study.scores(study.model("spike-t", seed, **settings)) for seed in range(seeds)]
        for name, settings in VARIANTS.items()
    } | {CONSTANT: [study.constant_scores()]}
    write_table(study.folder / "window-and-slices.md", rows, METRICS, study.caption)
    write_bars(study.folder / "window-and-slices.png", rows, DRAWN, study.caption)


if __name__ == "__main__":
    typer.run(main)
