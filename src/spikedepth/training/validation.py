"""Scoring a network on held-out samples while it trains, and fitting its interval to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from accelerate import PartialState
from accelerate.utils import gather_object

from spikedepth.datasets.samples import Sample
from spikedepth.datasets.views import Conditions
from spikedepth.evaluation.metrics import Scores, usual_metrics
from spikedepth.evaluation.predictors import InputKind, model_predictor
from spikedepth.evaluation.protocols import EvaluationProtocol
from spikedepth.evaluation.scoring import average, compare
from spikedepth.inference.model import Model
from spikedepth.inference.torch_engine import TorchEngine
from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.settings import INTERVAL

_PIXELS_PER_FRAME = 20_000


@dataclass(frozen=True)
class Validation:
    scores: dict[str, Scores]
    """By kind of input."""
    stretch: float
    """The factor on the interval's present width, in log depth, that makes it hold 90% of the pixels."""


def validate(network: DepthNetwork, samples: Sequence[Sample], protocol: EvaluationProtocol) -> Validation:
    """Score on every kind of input that both the model and the samples allow, sharing the work between processes."""
    settings = network.settings
    state = PartialState()
    model = Model("in training", "", settings, TorchEngine(network))
    kinds: list[InputKind] = ["image"] if settings.takes_images and all(s.has_image for s in samples) else []
    kinds += ["spikes"] if settings.takes_spikes else []
    kinds = ["events"] if settings.takes_events else kinds
    results = []
    predictors = {kind: model_predictor(model, kind, protocol, Conditions()) for kind in kinds}
    for sample in samples[state.process_index :: state.num_processes]:
        example = sample.load()
        for kind, predictor in predictors.items():
            counted, planes = compare(predictor(sample, example), example.depth, protocol)
            pixels = np.flatnonzero(~np.isnan(counted + planes[0]))
            pixels = pixels[:: 1 + len(pixels) // _PIXELS_PER_FRAME]
            if not len(pixels):
                continue
            truth = counted.flat[pixels]
            depth, *ends = planes.reshape(len(planes), -1)[:, pixels]
            needed = np.ones(1)
            if ends:
                half_width = np.abs(np.log(np.where(truth < depth, *ends) / depth))
                needed = np.abs(np.log(truth / depth)) / (half_width + 1e-6)
            scores = usual_metrics(truth, depth.clip(protocol.near_m, protocol.far_m))
            results.append((sample.name, kind, scores, needed))
    results = sorted(gather_object(results), key=lambda result: result[:2])
    by_kind = {str(kind): average(scores for _, given, scores, _ in results if given == kind) for kind in kinds}
    return Validation(by_kind, float(np.quantile(np.concatenate([needed for *_, needed in results]), INTERVAL)))
