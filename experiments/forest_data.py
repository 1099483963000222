"""The forest's error as its training set shrinks, with and without bilateral weighting, and by depth band."""

from pathlib import Path
from typing import Annotated

import typer
from drives import FOLDER, SEEDS, Output
from matplotlib.figure import Figure
from study import Study
from tables import CONSTANT, draw_curve, mean_and_spread, write_table

PERCENTS = (100, 50, 25, 10)
RADII = {"bilateral": 1, "no bilateral": 0}
BANDS = ("0-1 m", "1-2 m", "2-3 m", "3-5 m", "5-10 m")
REDUCED = ("steps=700", "channels=32", "tree_height=3", "image_cells=192", "image_area=1", "validations=1")


def main(
    nyu: Annotated[Path, typer.Argument(help="The official .mat files' folder, or train/ and test/ pairs.")],
    reduced: Annotated[bool, typer.Option(help="A smaller forest and schedule than the shipped one's.")] = True,
    output: Output = FOLDER,
    seeds: int = SEEDS,
) -> None:
    study = Study(nyu, "nyu", output / ("forest-reduced" if reduced else "forest"))
    rows = {CONSTANT: [study.constant_scores()]}
    for percent in PERCENTS:
        for weighting, radius in RADII.items():
            changes = [f"data_share={percent / 100}", f"bilateral_radius={radius}", *REDUCED * reduced]
            runs = [study.trained(f"nrf-{percent}-radius{radius}", "nrf", changes, seed) for seed in range(seeds)]
            rows[f"{percent}%, {weighting}"] = [study.scores(run) for run in runs]
    caption = f"NYU v2 test, {'a reduced' if reduced else 'the shipped'} forest size. The bands give Abs Rel."
    columns = {"Abs Rel": "abs_rel", "RMSE, m": "rmse"} | {band: band for band in BANDS}
    write_table(study.folder / "forest-data.md", rows, columns, caption)

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    by_share, by_band = figure.subplots(1, 2)
    for weighting in RADII:
        points = [mean_and_spread(rows[f"{percent}%, {weighting}"], "abs_rel") for percent in PERCENTS]
        draw_curve(by_share, PERCENTS, points, weighting)
        for name in (f"{percent}%, {weighting}" for percent in (PERCENTS[0], PERCENTS[-1])):
            draw_curve(by_band, BANDS, [mean_and_spread(rows[name], band) for band in BANDS], name)
    by_share.axhline(rows[CONSTANT][0]["abs_rel"], color="grey", linestyle="--", label="constant")
    by_share.set(xlabel="training frames used, %", ylabel="Abs Rel")
    by_band.set(xlabel="true depth", ylabel="Abs Rel", ylim=(0, None))
    by_share.legend()
    by_band.legend()
    figure.savefig(study.folder / "forest-data.png")


if __name__ == "__main__":
    typer.run(main)
