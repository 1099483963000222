"""Showing a labelled sample to a model, as a photograph, as spikes or as events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import Conditions, View, as_spikes
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError, option
from spikedepth.evaluation.measuring import Measuring
from spikedepth.evaluation.protocols import EvaluationProtocol, spike_t_view
from spikedepth.frames import Frame, InputKind
from spikedepth.geometry.pinhole_view import fill_from_nearest
from spikedepth.inference.estimator import Estimator
from spikedepth.inference.model import Model
from spikedepth.spikes.layout import SENSOR_SIZE
from spikedepth.spikes.packing import pack


@dataclass(frozen=True)
class Prediction:
    """Depth, and any interval, as (1 or 3, h, w) metres for a `view` of the labelled frame."""

    planes: np.ndarray
    view: View
    shown: Example
    """What the predictor was given."""
    relative: bool = False
    """The one plane is inverse depth of unknown scale and shift instead."""

    @classmethod
    def of(cls, result: DepthMap, view: View, shown: Example) -> Prediction:
        planes = np.stack(list(result.planes().values()))
        holes = np.isnan(planes[0])
        if holes.any() and not holes.all():
            # Labels have the same holes, but simulating spikes or resizing can move an edge by a pixel.
            planes = np.stack([fill_from_nearest(plane, ~holes) for plane in planes])
        return cls(planes, view, shown, result.relative is not None)


Predictor = Callable[[Sample, Example], Prediction]


def default_input(model: Model, samples: Sequence[Sample]) -> InputKind:
    """Events or recorded spikes where the model takes them and there are some, else photographs if it takes those."""
    settings = model.settings
    if settings.takes_events and (not settings.takes_images or any(sample.has_events for sample in samples)):
        return "events"
    recorded = settings.takes_spikes and any(sample.has_spikes for sample in samples)
    return "spikes" if recorded or model.reconstruction or not settings.takes_images else "image"


def _camera_of(view: View, example: Example, size: Size) -> Camera:
    """The camera of a `view` of the frame, drawn at `size`: with the frame's lens, and its borders as a mask."""
    whole = example.view()
    return replace(whole.input_camera, mask=whole.valid).cropped(*view.pixels(example.camera.size)).resized(size)


def _as_spikes(
    example: Example, name: str, protocol: EvaluationProtocol, conditions: Conditions
) -> tuple[Example, View]:
    """The sample's own spikes, in the part that the protocol scores, or else simulated ones."""
    if example.spikes is None:
        simulated, view = as_spikes(example, name, conditions)
        return replace(simulated, camera=_camera_of(view, example, SENSOR_SIZE)), view
    spikes = example.spikes.middle(conditions.frames)
    if not protocol.spike_t_scorer:
        return replace(example, spikes=spikes), View()
    view = spike_t_view(spikes.size)
    spikes = pack(spikes.unpack()[:, *view.pixels(spikes.size)])
    return Example(example.depth, _camera_of(view, example, spikes.size), spikes=spikes), view


def counted_truth(truth: np.ndarray, view: View, protocol: EvaluationProtocol) -> np.ndarray:
    """The truth in a `view` of its frame, NaN wherever it does not count."""
    counted = np.full_like(truth, np.nan)
    if protocol.spike_t_scorer:
        crop = spike_t_view(truth.shape).pixels(truth.shape)
        counted[crop] = truth[crop].clip(protocol.near_m, protocol.far_m)
    else:
        crop = protocol.crop.pixels(truth.shape)
        inside = (truth[crop] > protocol.near_m) & (truth[crop] < (protocol.truth_limit_m or protocol.far_m))
        counted[crop] = np.where(inside, truth[crop], np.nan)
    return counted[view.pixels(truth.shape)]


def model_predictor(
    model: Model,
    kind: InputKind,
    protocol: EvaluationProtocol,
    conditions: Conditions,
    measuring: Measuring | None = None,
) -> Predictor:
    """Shows each sample to a model as `kind` of input. A recurrent model has seen the sequence so far."""
    conditions = replace(conditions, frames=model.window)

    def shown(sample: Sample, example: Example) -> tuple[Frame, View, Example]:
        if kind == "events":
            if example.events is None:
                raise SpikeDepthError(f"{sample.name} has no events. They are read from the DENSE layout.")
            image = example.image if model.settings.takes_images else None
            return Frame(example.events(), 0.0, example.camera, image), View(), example
        if kind == "image":
            if example.image is None:
                raise SpikeDepthError(f"{sample.name} has no photograph. Use {option('its spikes', '--input spikes')}.")
            return Frame(example.image, 0.0, example.camera), View(), replace(example, spikes=None)
        example, view = _as_spikes(example, sample.name, protocol, conditions)
        assert example.spikes is not None
        return Frame(example.spikes, 0.0, example.camera), view, example

    def predict(estimator: Estimator, sample: Sample, example: Example) -> Prediction:
        frame, view, given = shown(sample, example)
        if measuring:
            truth = counted_truth(example.depth, view, protocol)
            frame = measuring.added(sample, example, frame, truth, lambda *other: shown(*other)[0])
        return Prediction.of(estimator.estimate(frame), view, given)

    if not model.settings.recurrent:
        return lambda sample, example: predict(model.estimator(), sample, example)
    estimator = model.estimator()
    last: Sample | None = None

    def predict_in_sequence(sample: Sample, example: Example) -> Prediction:
        nonlocal estimator, last
        if last is not None and last.sequence is sample.sequence and last.position < sample.position:
            seen = last.position + 1
        else:
            estimator = model.estimator()
            seen = 0
        for earlier in sample.sequence[seen : sample.position]:
            predict(estimator, earlier, earlier.load())
        last = sample
        return predict(estimator, sample, example)

    return predict_in_sequence
