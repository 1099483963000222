"""An evaluation as one HTML page with its pictures inside."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from spikedepth.datasets.samples import Example, Sample
from spikedepth.evaluation.alignment import aligned
from spikedepth.evaluation.report_scores import score_table
from spikedepth.evaluation.results import Result
from spikedepth.evaluation.scoring import compare
from spikedepth.formats.images import resize_image
from spikedepth.formats.preview import ERROR_SCALE, ColourScale
from spikedepth.networks.settings import INTERVAL
from spikedepth.resampling import resize_nearest
from spikedepth.spikes.picture import window_picture

_FRAMES_IN_A_GROUP = 2
_PICTURE_WIDTH = 480
_STYLE = """
body { font: 16px/1.4 system-ui, sans-serif; color: #1a1a1a; background: #fff; margin: 2em auto; padding: 0 1em;
       max-width: 1400px; overflow-wrap: anywhere }
img { display: block; width: 100% }
table { border-collapse: collapse }
td, th { padding: 3px 1.5em 3px 0; text-align: left; border-bottom: 1px solid #ddd; font-variant-numeric: tabular-nums }
.best { font-weight: bold }
.note { color: #555 }
.frame { display: grid; gap: 8px 10px; margin-bottom: 2em }
figure { margin: 0 }
figcaption { font-size: 15px; margin-bottom: 2px }
.scales { align-self: center; padding: 0 1.6em; font-size: 15px }
.bar { height: 18px; margin: 2px 0 2.6em; position: relative }
.bar span { position: absolute; top: 18px; padding-top: 4px; transform: translateX(-50%); white-space: nowrap;
            background: linear-gradient(#000, #000) top / 1px 5px no-repeat }
"""


def _embedded(picture: Image.Image | Figure, description: str, file_format: str = "png") -> str:
    file = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(file, format=file_format, dpi=140)
    else:
        picture.save(file, file_format, quality=88)
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/{file_format};base64,{data}">'


def _charts(results: Sequence[Result]) -> str:
    with_interval = any("interval_coverage" in result.scores for result in results)
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    by_distance, *others = figure.subplots(1, 1 + with_interval, squeeze=False)[0]
    bands = {band for result in results for band in result.bands}
    ordered = sorted(bands, key=lambda band: float(band.partition("-")[0]))
    labels = [band.replace("-inf", "+").replace("-", " to ") for band in ordered]
    for result in results:
        by_distance.plot(labels, [result.bands.get(band, np.nan) for band in ordered], "o-")
    for text in by_distance.legend(by_distance.lines, [result.name for result in results]).get_texts():
        text.set_parse_math(False)
    by_distance.set(title="Error by distance (lower is better)", xlabel="true depth (m)", ylabel="Abs Rel")
    by_distance.set_ylim(0, 1.1 * by_distance.dataLim.ymax or 1)
    for coverage in others:
        for result in results:
            shares = sorted(f.scores["interval_coverage"] for f in result.frames if "interval_coverage" in f.scores)
            coverage.plot(np.linspace(0, 100, len(shares)), 100 * np.array(shares), ".-")
        coverage.axhline(100 * INTERVAL, color="grey", linestyle="--")
        coverage.set(
            title="Interval coverage (nearer the dashed 90% is better)",
            xlabel="frames, lowest coverage first (%)",
            ylabel="pixels inside the interval (%)",
            ylim=(0, 102),
        )
    return _embedded(figure, "Charts of error by distance and of interval coverage")


def _colour_bar(title: str, scale: ColourScale) -> str:
    """Drawn by the browser, so that its numbers stay sharp at any size."""
    stops = ",".join(f"#{colour.tobytes().hex()}" for colour in scale.colours(np.geomspace(scale.low, scale.high, 24)))
    values = np.array([float(f"{value:.2g}") for value in np.geomspace(scale.low, scale.high, 5)])
    marks = zip(values, 100 * scale.position(values), strict=True)
    ticks = "".join(f'<span style="left:{place:.1f}%">{value:g}</span>' for value, place in marks)
    return f'{title} ({scale.unit})<div class="bar" style="background:linear-gradient(90deg,{stops})">{ticks}</div>'


def _figure(caption: str, content: np.ndarray, scale: ColourScale | None = None) -> str:
    size = max(1, round(_PICTURE_WIDTH * content.shape[0] / content.shape[1])), _PICTURE_WIDTH
    pixels = scale.colours(resize_nearest(content, size)) if scale else resize_image(content, size)
    image = _embedded(Image.fromarray(pixels), caption, "png" if scale else "jpeg")
    return f"<figure><figcaption>{escape(caption)}</figcaption>{image}</figure>"


def _predicted(result: Result, sample: Sample, example: Example) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What a predictor was shown, its depth and the truth that counts, each in its place in the labelled frame."""
    prediction = result.predictor(sample, example)
    counted, planes = compare(prediction, example.depth, result.protocol)
    shown = prediction.shown
    seen = window_picture(shown.spikes) if shown.spikes is not None else shown.image
    predicted = aligned(planes, counted, result.alignment, prediction.relative)[0]
    if (valid := shown.view().valid) is not None:
        predicted = np.where(resize_nearest(valid, predicted.shape), predicted, np.nan)
    view = prediction.view.pixels(example.depth.shape)
    picture = np.zeros((*example.depth.shape, 3), np.uint8)
    if seen is not None:
        picture[view] = resize_image(seen, counted.shape)
    depth, truth = np.full((2, *example.depth.shape), np.nan, np.float32)
    depth[view] = predicted.clip(result.protocol.near_m, result.protocol.far_m)
    truth[view] = counted
    return picture, depth, truth


def _frame(sample: Sample, results: Sequence[Result], abs_rels: Sequence[float]) -> str:
    """The input, then a column for the truth and for each predictor, with errors below. All share their scales."""
    example = sample.load()
    pictures, depths, truths = zip(*(_predicted(result, sample, example) for result in results), strict=True)
    truth = np.fmax.reduce(truths)
    near, far = np.nanquantile(truth, [0.01, 0.99]) * [0.8, 1.25]
    scale = ColourScale(float(f"{near:.2g}"), float(f"{far:.2g}"))
    top = [_figure("Truth", truth, scale)]
    bottom = [_figure(f"Input: {results[0].given}", pictures[0])]
    for result, depth, counted, abs_rel in zip(results, depths, truths, abs_rels, strict=True):
        top.append(_figure(f"{result.name}: depth", depth, scale))
        error = 100 * np.abs(depth - counted) / counted
        bottom.append(_figure(f"{result.name}: error, Abs Rel {abs_rel:.3f}", error, ERROR_SCALE))
    top.append(f'<div class="scales">{_colour_bar("Depth", scale)}</div>')
    bottom.append(f'<div class="scales">{_colour_bar("Error, as a share of true depth", ERROR_SCALE)}</div>')
    columns = f"grid-template-columns:repeat({len(top) - 1},minmax(0,1fr)) 260px"
    return f'<h3>Frame {escape(sample.name)}</h3><div class="frame" style="{columns}">{"".join(top + bottom)}</div>'


def _frames(results: Sequence[Result], samples: Sequence[Sample]) -> list[str]:
    """The same frames for every predictor, each shown once."""
    scores = [{frame.name: frame.scores["abs_rel"] for frame in result.frames} for result in results]
    by_name = {sample.name: sample for sample in samples if all(sample.name in score for score in scores)}
    abs_rels = {name: [score[name] for score in scores] for name in by_name}
    ranked = sorted(abs_rels, key=lambda name: np.mean(abs_rels[name]))
    groups = {
        "Typical frames": ranked[max(0, (len(ranked) - _FRAMES_IN_A_GROUP) // 2) :],
        "Best frames": ranked,
        "Worst frames": ranked[::-1],
    }
    if len(results) > 1:
        groups["Frames on which they differ most"] = sorted(ranked, key=lambda name: -np.ptp(abs_rels[name]))
    parts = []
    shown: list[str] = []
    for title, candidates in groups.items():
        if names := [name for name in candidates[:_FRAMES_IN_A_GROUP] if name not in shown]:
            parts += [f"<h2>{title}</h2>", *(_frame(by_name[name], results, abs_rels[name]) for name in names)]
            shown += names
    return parts


def write_report(path: Path, data: str, results: list[Result], samples: Sequence[Sample]) -> None:
    """The scores on `data`, error by distance, interval coverage, and the predictors side by side on some frames."""
    title = escape(f"Depth evaluation on {data}")
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        f"<p>{escape(results[0].terms_in_words())}</p>",
        "<h2>Scores</h2>",
        score_table(results),
        _charts(results),
        '<p class="note">Below, frames are ranked by their Abs Rel, averaged over the columns. '
        "The colour scales are logarithmic, and dark grey marks pixels that have no value or are not scored.</p>",
        *_frames(results, samples),
    ]
    path.write_text("\n".join(parts), "utf-8", "replace")
