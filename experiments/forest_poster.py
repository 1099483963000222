"""The Neural Regression Forest poster's table, on NYU Depth v2 and Make3D."""

from pathlib import Path
from typing import Annotated

import typer
from drives import FOLDER, Output
from study import Study
from tables import CONSTANT, Rows, write_bars, write_table

POSTER = {"nyu": {"abs_rel": 0.187, "rmse": 0.744}, "make3d": {"abs_rel": 0.26, "rmse": 12.40}}
COLUMNS = {"rel": "abs_rel", "rms, m": "rmse", "log10": "log10"}
_PUBLISHED = "The forest, the poster's figure"


def _write(folder: Path, name: str, rows: Rows, caption: str) -> None:
    write_table(folder / f"poster-{name}.md", rows, COLUMNS, caption)
    write_bars(folder / f"poster-{name}.png", rows, {"rel": "abs_rel", "rms, m": "rmse"}, caption)


def main(
    nyu: Annotated[
        Path | None, typer.Option(help="The official .mat files' folder, or train/ and test/ pairs.")
    ] = None,
    make3d: Annotated[Path | None, typer.Option(help="The folder with Train400Img, Test134 and their labels.")] = None,
    retrain: Annotated[bool, typer.Option(help="Also train a forest on --nyu alone, as the poster did.")] = False,
    output: Output = FOLDER,
) -> None:
    folder = output / "poster"
    if not (nyu or make3d):
        raise typer.BadParameter("Give --nyu, --make3d or both.")
    if nyu:
        study = Study(nyu, "nyu", folder)
        rows = {_PUBLISHED: [POSTER["nyu"]]}
        if retrain:
            rows["Our forest, on NYU alone"] = [study.scores(study.trained("nyu", "nrf", [], 0))]
        rows |= {f"{name}, as shipped": [study.scores(name)] for name in ("nrf", "base")}
        rows[CONSTANT] = [study.constant_scores()]
        _write(folder, "nyu", rows, "NYU v2 test. Our rows: Eigen crop, up to 10 m.")
    if make3d:
        studies = {"C1": Study(make3d, "make3d", folder), "C2": Study(make3d, "make3d-c2", folder)}
        learnt, tested = ({sample.name for sample in studies["C1"].samples(split)} for split in ("train", "test"))
        if learnt & tested:
            raise typer.BadParameter(f"{make3d} has no separate Train400Img and Test134.")
        run, rows = (
            studies["C2"].trained("make3d", "nrf", ["near_m=1", "far_m=90"], 0),
            {_PUBLISHED: [POSTER["make3d"]]},
        )
        for name, study in studies.items():
            rows |= {f"The forest, ours, {name}": [study.scores(run)], f"{CONSTANT}, {name}": [study.constant_scores()]}
        _write(folder, "make3d", rows, f"Make3D, {len(tested)} test images.")


if __name__ == "__main__":
    typer.run(main)
