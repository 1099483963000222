"""An experiment's table and figure. A row is a list of scores, one for each seed."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spikedepth.evaluation.metrics import Scores

Rows = Mapping[str, Sequence[Scores]]
CONSTANT = "Constant: the median depth map"


def mean_and_spread(seeds: Sequence[Scores], key: str) -> tuple[float, float]:
    """The spread is half the range over the seeds."""
    values = [scores[key] for scores in seeds]
    return float(np.mean(values)), float(np.ptp(values) / 2)


def _cell(seeds: Sequence[Scores], key: str) -> str:
    if key not in seeds[0]:
        return ""
    mean, spread = mean_and_spread(seeds, key)
    digits = 1 if key == "ms" or mean >= 10 else 3
    return f"{mean:.{digits}f}" + f" ± {spread:.{digits}f}" * (spread > 0)


def write_table(path: Path, rows: Rows, columns: Mapping[str, str], caption: str) -> None:
    """`columns` maps each heading to its score."""
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(_cell(seeds, key) for key in columns.values())] for name, seeds in rows.items()]
    text = "\n".join([caption, "", *(f"| {' | '.join(line)} |" for line in lines), ""])
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    print(text)


def write_bars(path: Path, rows: Rows, columns: Mapping[str, str], title: str) -> None:
    figure = Figure(figsize=(3 + 2.6 * len(columns), 1.2 + 0.3 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(columns), sharey=True, squeeze=False)[0]
    for axes, (heading, key) in zip(panels, columns.items(), strict=True):
        means, spreads = zip(*(mean_and_spread(seeds, key) for seeds in rows.values()), strict=True)
        axes.barh(list(rows), means, xerr=spreads, color=["grey" if name == CONSTANT else "C0" for name in rows])
        axes.set(xlabel=heading, ylim=(len(rows) - 0.4, -0.6))
    figure.suptitle(title)
    figure.savefig(path)


def draw_curve(axes: Axes, positions: Sequence[float | str], points: Sequence[tuple[float, float]], label: str) -> None:
    means, spreads = zip(*points, strict=True)
    axes.errorbar(positions, means, spreads, marker="o", capsize=3, label=label)
