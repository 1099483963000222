"""Scoring any predictor on labelled samples: per frame at the truth's resolution, then averaged."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from spikedepth.camera import Size
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import Conditions, View, as_spikes
from spikedepth.errors import SpikeDepthError
from spikedepth.evaluation import metrics
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.protocols import Protocol
from spikedepth.inference.model import Model
from spikedepth.inference.pipeline import in_order
from spikedepth.resampling import resize
from spikedepth.spikes.packing import pack

InputKind = Literal["image", "spikes"]
SPIKE_T_CROP = 224


@dataclass(frozen=True)
class Prediction:
    """Depth, and any interval, as (1 or 3, h, w) metres for a `view` of the labelled frame."""

    planes: np.ndarray
    view: View
    shown: Example
    """What the predictor was given."""


Predictor = Callable[[Sample, Example], Prediction]


@dataclass(frozen=True)
class FrameScores:
    name: str
    scores: Scores
    bands: Scores
    focal_source: str


def default_input(model: Model, samples: Sequence[Sample]) -> InputKind:
    """Recorded spikes where there are some, else photographs where the model takes them."""
    recorded = model.settings.takes_spikes and any(sample.has_spikes for sample in samples)
    return "spikes" if recorded or not model.settings.takes_images else "image"


def _central(size: Size) -> View:
    height, width = (min(side, SPIKE_T_CROP) for side in size)
    return View(
        round((size[0] - height) / 2) / size[0],
        round((size[1] - width) / 2) / size[1],
        height / size[0],
        width / size[1],
    )


def model_predictor(model: Model, kind: InputKind, protocol: Protocol, conditions: Conditions) -> Predictor:
    """Predict from the photograph, or from spikes: the sample's own if it has them, else simulated ones."""

    def predict(sample: Sample, example: Example) -> Prediction:
        view = View()
        if kind == "image":
            if example.image is None:
                raise SpikeDepthError(f"{sample.name} has no photograph. Use --input spikes.")
            result = model.predict_image(example.image, example.camera, alone=False)
            example = replace(example, spikes=None)
        else:
            if example.spikes is None:
                example, view = as_spikes(example, sample.name, replace(conditions, frames=model.window))
            elif protocol.spike_t_scorer:
                view = _central(example.spikes.size)
                spikes = pack(example.spikes.unpack()[:, *view.pixels(example.spikes.size)])
                example = Example(example.depth, view.camera(example.camera, spikes.size), spikes=spikes)
            assert example.spikes is not None
            spare = max(0, len(example.spikes) - model.window) // 2
            result = model.predict_spikes(example.spikes[spare : spare + model.window], example.camera, alone=False)
        return Prediction(
            np.stack([p for p in (result.depth, result.low, result.high) if p is not None]), view, example
        )

    return predict


def compare(prediction: Prediction, truth: np.ndarray, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """The truth in the predicted view, NaN wherever it does not count, and the predicted planes at that size."""
    counted = np.full_like(truth, np.nan)
    if protocol.spike_t_scorer:
        crop = _central(truth.shape).pixels(truth.shape)
        counted[crop] = truth[crop].clip(protocol.near_m, protocol.far_m)
    else:
        crop = protocol.crop.pixels(truth.shape)
        inside = (truth[crop] > protocol.near_m) & (truth[crop] < (protocol.truth_limit_m or protocol.far_m))
        counted[crop] = np.where(inside, truth[crop], np.nan)
    counted = counted[prediction.view.pixels(truth.shape)]
    same_size = prediction.planes.shape[1:] == counted.shape
    return counted, prediction.planes if same_size else resize(prediction.planes, counted.shape)


def score_frame(sample: Sample, predictor: Predictor, protocol: Protocol, median_scaling: bool) -> FrameScores | None:
    """One frame's scores, or None if none of its pixels count."""
    example = sample.load()
    counted, planes = compare(predictor(sample, example), example.depth, protocol)
    valid = ~np.isnan(counted)
    if not valid.any():
        return None
    truth, planes = counted[valid], np.stack([plane[valid] for plane in planes])
    if np.isnan(planes).any():
        raise SpikeDepthError(
            f"The prediction for {sample.name} has holes where there is truth, so it cannot be scored."
        )
    if median_scaling:
        planes = planes * (np.median(truth) / np.median(planes[0]))
    depth = planes[0].clip(protocol.near_m, protocol.far_m)
    scores = metrics.usual_metrics(truth, depth)
    if protocol.spike_t_scorer:
        scores |= metrics.spike_t_metrics_by_cut_off(truth, depth)
    if len(planes) == 3:
        scores |= metrics.interval_metrics(truth, depth, planes[1], planes[2])
    return FrameScores(sample.name, scores, metrics.abs_rel_by_band(truth, depth), example.camera.source)


def score_frames(
    samples: Iterable[Sample], predictor: Predictor, protocol: Protocol, median_scaling: bool = False, workers: int = 1
) -> Iterator[FrameScores | None]:
    return in_order(
        lambda batch: [score_frame(s, predictor, protocol, median_scaling) for s in batch], samples, workers
    )


def average(frames: Iterable[Scores]) -> Scores:
    """Each score's mean over the frames that have it."""
    values = defaultdict(list)
    for scores in frames:
        for name, value in scores.items():
            values[name].append(value)
    if not values:
        raise SpikeDepthError(
            "There is nothing to score: no label has a valid pixel inside the protocol's crop and depth range. "
            "Check --depth-scale and --protocol."
        )
    return {name: float(np.mean(series)) for name, series in values.items()}
