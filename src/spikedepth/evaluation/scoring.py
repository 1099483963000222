"""Scoring any predictor on labelled samples: per frame at the truth's resolution, then averaged."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from spikedepth.datasets.samples import Sample
from spikedepth.errors import SpikeDepthError, option
from spikedepth.evaluation import metrics
from spikedepth.evaluation.alignment import Alignment, aligned
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.predictors import Prediction, Predictor, counted_truth
from spikedepth.evaluation.protocols import EvaluationProtocol
from spikedepth.inference.pipeline import in_order
from spikedepth.resampling import resize, resize_nearest


@dataclass(frozen=True)
class FrameScores:
    name: str
    scores: Scores
    bands: Scores
    focal_source: str


def compare(prediction: Prediction, truth: np.ndarray, protocol: EvaluationProtocol) -> tuple[np.ndarray, np.ndarray]:
    """The truth in the predicted view, NaN wherever it does not count, and the predicted planes at that size."""
    counted = counted_truth(truth, prediction.view, protocol)
    same_size = prediction.planes.shape[1:] == counted.shape
    return counted, prediction.planes if same_size else resize(prediction.planes, counted.shape)


def _edge_scores(
    prediction: Prediction, counted: np.ndarray, protocol: EvaluationProtocol, alignment: Alignment
) -> Scores:
    """At the prediction's own size, which is the input's: resizing it would blur its edges."""
    truth = resize_nearest(counted, prediction.planes.shape[1:])
    if np.isnan(truth).all():
        return {}
    depth = aligned(prediction.planes[:1], truth, alignment, prediction.relative)[0]
    return metrics.edge_metrics(truth, depth.clip(protocol.near_m, protocol.far_m))


def score_frame(
    sample: Sample, predictor: Predictor, protocol: EvaluationProtocol, alignment: Alignment
) -> FrameScores | None:
    """One frame's scores, or None if none of its pixels count."""
    example = sample.load()
    prediction = predictor(sample, example)
    counted, planes = compare(prediction, example.depth, protocol)
    valid = ~np.isnan(counted)
    if not valid.any():
        return None
    truth = counted[valid]
    planes = np.stack([plane[valid] for plane in planes])
    if np.isnan(planes).any():
        raise SpikeDepthError(
            f"The prediction for {sample.name} has holes where there is truth, so it cannot be scored."
        )
    planes = aligned(planes, truth, alignment, prediction.relative)
    depth = planes[0].clip(protocol.near_m, protocol.far_m)
    scores = metrics.usual_metrics(truth, depth) | _edge_scores(prediction, counted, protocol, alignment)
    if protocol.spike_t_scorer:
        scores |= metrics.spike_t_metrics_by_cut_off(truth, depth)
    if len(planes) == 3:
        scores |= metrics.interval_metrics(truth, depth, planes[1], planes[2])
    return FrameScores(sample.name, scores, metrics.abs_rel_by_band(truth, depth), example.camera.source)


def score_frames(
    samples: Iterable[Sample],
    predictor: Predictor,
    protocol: EvaluationProtocol,
    alignment: Alignment = "none",
    workers: int = 1,
) -> Iterator[FrameScores | None]:
    return in_order(lambda batch: [score_frame(s, predictor, protocol, alignment) for s in batch], samples, workers)


def average(frames: Iterable[Scores]) -> Scores:
    """Each score's mean over the frames that have it."""
    values = defaultdict(list)
    for scores in frames:
        for name, value in scores.items():
            values[name].append(value)
    if not values:
        raise SpikeDepthError(
            "There is nothing to score: no label has a valid pixel inside the protocol's crop and depth range. "
            f"Check {option('the depth scale and the protocol', '--depth-scale, --max-depth and --protocol')}."
        )
    return {name: float(np.mean(series)) for name, series in values.items()}
