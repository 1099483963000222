"""The report's table of scores, each with its unit and the direction that is better."""

import re
from collections.abc import Callable, Sequence
from html import escape

from spikedepth.evaluation.results import Result, comparison_rows
from spikedepth.networks.settings import INTERVAL

_LOWER = "lower"
_HIGHER = "higher"
_NEARER = f"nearer {INTERVAL:g}"
_SHORTFALL: dict[str, Callable[[float], float]] = {
    _LOWER: lambda value: value,
    _HIGHER: lambda value: -value,
    _NEARER: lambda value: abs(value - INTERVAL),
}
SCORES = {
    "abs_rel": ("Abs Rel", "share of true depth", _LOWER),
    "sq_rel": ("Sq Rel", "m", _LOWER),
    "mae": ("Mean absolute error", "m", _LOWER),
    "rmse": ("RMSE", "m", _LOWER),
    "rmse_log": ("RMSE of log depth", "none", _LOWER),
    "si_log": ("SI log (variance of the log error)", "none", _LOWER),
    "log10": ("Mean log10 error", "none", _LOWER),
    "delta1": ("δ1: within a factor of 1.25", "share of pixels", _HIGHER),
    "delta2": ("δ2: within a factor of 1.25²", "share of pixels", _HIGHER),
    "delta3": ("δ3: within a factor of 1.25³", "share of pixels", _HIGHER),
    "edge_f1": ("Edge F1", "0 to 1", _HIGHER),
    "interval_coverage": ("Truth inside the 90% interval", "share of pixels", _NEARER),
    "abs_rel_confident": ("Abs Rel of the surest 80% of pixels", "share of true depth", _LOWER),
    # The Spike-T authors' scorer has these besides, or defines them otherwise.
    "spike_t_sq_rel": ("Sq Rel", "none", _LOWER),
    "spike_t_si_log": ("SI log", "none", _LOWER),
    "spike_t_rms_log": ("RMSE of log depth", "none", _LOWER),
    "spike_t_median_diff": ("Difference of the medians", "m", _LOWER),
}
"""Each score's name in words, its unit, and which way is better."""


def describe_score(row: str) -> tuple[str, str, str]:
    """The entry of `SCORES` for a row of `comparison_rows`, which may be for a range of distances."""
    name, _, band = row.partition(" ")
    name, _, cut_off = name.partition("_under_")
    words, unit, better = SCORES.get(name) or SCORES[name.removeprefix("spike_t_")]
    if band:
        words += " " + re.sub(r"at (\S+)-inf", r"beyond \1", band).replace("-", " to ")
    if cut_off:
        words += f" under {cut_off.removesuffix('m')} m"
    return words + ", by Spike-T's scorer" * name.startswith("spike_t_"), unit, better


def _row(cells: Sequence[str], best: Sequence[str] = (), tag: str = "td") -> str:
    marked = (f'<{tag} class="best">' if cell in best else f"<{tag}>" for cell in cells)
    return f"<tr>{''.join(f'{start}{escape(cell)}</{tag}>' for start, cell in zip(marked, cells, strict=True))}</tr>"


def score_table(results: list[Result]) -> str:
    """A column for each result. Where there are several, the best of each row is bold."""
    (_, *inputs), *scores = comparison_rows(results)
    rows = [_row(["Score", "Unit", "Better", *(result.name for result in results)], tag="th")]
    rows.append(_row(["Input", "", "", *inputs]))
    for name, *cells in scores:
        words, unit, better = describe_score(name)
        given = sorted((cell for cell in cells if cell != "-"), key=lambda cell: _SHORTFALL[better](float(cell)))
        rows.append(_row([words, unit, better, *cells], given[:1] if len(set(given)) > 1 else []))
    note = "Each score is taken for each frame, and averaged." + " The best of a row is bold." * (len(results) > 1)
    return f'<table>{"".join(rows)}</table><p class="note">{note}</p>'
