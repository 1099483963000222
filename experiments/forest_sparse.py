"""The forest with and without bilateral weighting, as its labels thin out from a laser scanner's to a few points."""

import math
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from drives import FOLDER, Output
from forest_data import RADII, REDUCED
from study import Study
from tables import CONSTANT, write_table

from spikedepth.formats.depth_files import write_depth
from spikedepth.formats.images import write_image

_SCANNER_GRID = (55, 305)  # Make3D's
DENSITIES = {"A laser scanner's 55x305": math.prod(_SCANNER_GRID), "32 points": 32, "4 points": 4}


def thinned(depth: np.ndarray, points: int, rng: np.random.Generator) -> np.ndarray:
    """`depth` at some of a scanner's rays, and NaN elsewhere."""
    rows, columns = (
        np.linspace(0, side - 1, rays).astype(int) for side, rays in zip(depth.shape, _SCANNER_GRID, strict=True)
    )
    kept = rng.choice((rows[:, None] * depth.shape[1] + columns).ravel(), points, replace=False)
    sparse = np.full_like(depth, np.nan)
    sparse.flat[kept] = depth.flat[kept]
    return sparse


def _with_thinned_labels(dense: Study, points: int) -> Study:
    data = dense.folder / f"data-{points}"
    if not data.exists():
        unfinished = data.with_suffix(".partial")
        for index, sample in enumerate(dense.samples("train")):
            example = sample.load()
            write_image(unfinished / f"rgb/{index:04d}.jpg", example.image)
            label = thinned(example.depth, points, np.random.default_rng(index))
            write_depth(unfinished / f"depth/{index:04d}.png", label)
        unfinished.rename(data)
    return Study(data, dense.protocol, dense.folder)


def main(
    nyu: Annotated[Path, typer.Argument(help="The official .mat files' folder, or train/ and test/ pairs.")],
    output: Output = FOLDER,
    seeds: int = 3,
) -> None:
    dense = Study(nyu, "nyu", output / "forest-sparse")
    rows = {CONSTANT: [dense.constant_scores()]}
    for density, points in DENSITIES.items():
        sparse = _with_thinned_labels(dense, points)
        for weighting, radius in RADII.items():
            changes = [f"bilateral_radius={radius}", *REDUCED]
            runs = [sparse.trained(f"nrf-{points}-radius{radius}", "nrf", changes, seed) for seed in range(seeds)]
            rows[f"{density}, {weighting}"] = [dense.scores(run) for run in runs]
        with_it, without = (rows[f"{density}, {weighting}"] for weighting in RADII)
        rows[f"{density}, difference"] = [
            {key: first[key] - second[key] for key in first} for first, second in zip(with_it, without, strict=True)
        ]
    caption = "NYU v2 test, a reduced forest. A difference is with the weighting minus without it, seed by seed."
    write_table(dense.folder / "forest-sparse.md", rows, {"Abs Rel": "abs_rel", "RMSE, m": "rmse"}, caption)


if __name__ == "__main__":
    typer.run(main)
