"""An evaluation as one HTML page with its pictures inside."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from spikedepth.datasets.samples import Sample
from spikedepth.evaluation.alignment import aligned
from spikedepth.evaluation.results import Result, comparison_rows
from spikedepth.evaluation.scoring import compare
from spikedepth.formats.images import resize_image
from spikedepth.formats.preview import ColourScale, error_panels, side_by_side
from spikedepth.networks.settings import INTERVAL
from spikedepth.resampling import resize_nearest
from spikedepth.spikes.picture import window_picture

_SHOWN = 3
_STYLE = "body{font:15px sans-serif;margin:2em}img{max-width:100%}td,th{padding:1px 1em 1px 0;text-align:left}"


def _embedded(png: io.BytesIO) -> str:
    return f'<img alt="" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def _charts(results: Sequence[Result]) -> str:
    figure = Figure(figsize=(12, 4), layout="constrained")
    by_distance, coverage = figure.subplots(1, 2)
    bands = sorted(
        {band for result in results for band in result.bands}, key=lambda band: float(band.partition("-")[0])
    )
    for index, result in enumerate(results):
        by_distance.plot(bands, [result.bands.get(band, np.nan) for band in bands], "o-", color=f"C{index}")
        shares = sorted(f.scores["interval_coverage"] for f in result.frames if "interval_coverage" in f.scores)
        coverage.plot(np.linspace(0, 100, len(shares)), shares, ".-", color=f"C{index}")
    for text in by_distance.legend(by_distance.lines, [result.name for result in results]).get_texts():
        text.set_parse_math(False)
    by_distance.set(title="Error by distance", xlabel="true depth (m)", ylabel="Abs Rel", ylim=(0, None))
    coverage.axhline(INTERVAL, color="grey", linestyle="--")
    coverage.set(
        title="Interval coverage (dashed: the 90% claimed)",
        xlabel="frames, lowest first (%)",
        ylabel="share of pixels inside",
        ylim=(0, 1.02),
    )
    figure.savefig(png := io.BytesIO(), format="png")
    return _embedded(png)


def _frame_picture(result: Result, sample: Sample) -> str:
    example = sample.load()
    prediction = result.predictor(sample, example)
    truth, planes = compare(prediction, example.depth, result.protocol)
    shown = prediction.shown
    picture = window_picture(shown.spikes) if shown.spikes is not None else shown.image
    assert picture is not None
    depth = aligned(planes, truth, result.alignment, prediction.relative)[0]
    if (valid := shown.view().valid) is not None:
        depth = np.where(resize_nearest(valid, depth.shape), depth, np.nan)
    near, far = np.nanquantile(truth, [0.01, 0.99]) * [0.8, 1.25]
    scale = ColourScale(float(f"{near:.2g}"), float(f"{far:.2g}"))
    sheet = side_by_side(error_panels(resize_image(picture, truth.shape), depth, truth, scale))
    Image.fromarray(sheet).save(png := io.BytesIO(), "png")
    return _embedded(png)


def write_report(path: Path, results: list[Result], samples: Sequence[Sample]) -> None:
    """The scores, error by distance, interval coverage, and each predictor's best and worst frames."""
    by_name = {sample.name: sample for sample in samples}
    rows = [["", *(result.name for result in results)], *comparison_rows(results)]
    table = "".join(f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>" for row in rows)
    parts = [
        "<h1>Depth evaluation</h1>",
        f"<p>{escape(results[0].terms_in_words())}</p>",
        f"<table>{table}</table>",
        _charts(results),
    ]
    for result in results:
        ranked = sorted(result.frames, key=lambda frame: frame.scores["abs_rel"])
        for title, frames in (("best", ranked[:_SHOWN]), ("worst", ranked[::-1][:_SHOWN])):
            parts.append(f"<h2>{escape(result.name)}: {title} frames</h2>")
            for frame in frames:
                caption = f"<p>{escape(frame.name)}: Abs Rel {frame.scores['abs_rel']:.3f}</p>"
                parts.append(caption + _frame_picture(result, by_name[frame.name]))
    head = f'<!doctype html><meta charset="utf-8"><title>Depth evaluation</title><style>{_STYLE}</style>'
    path.write_text("\n".join([head, *parts]), "utf-8", "replace")
