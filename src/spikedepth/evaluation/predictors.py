"""Showing a labelled sample to a model, as a photograph, as spikes or as events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import Conditions, View, as_spikes
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError, option
from spikedepth.evaluation.protocols import EvaluationProtocol, spike_t_view
from spikedepth.frames import InputKind
from spikedepth.geometry.pinhole_view import fill_from_nearest
from spikedepth.inference.model import Model
from spikedepth.spikes.dat import SENSOR_SIZE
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
    def of(cls, result: DepthMap, view: View, shown: Example) -> "Prediction":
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


def _predict(
    kind: InputKind,
    protocol: EvaluationProtocol,
    conditions: Conditions,
    model: Model,
    sample: Sample,
    example: Example,
) -> Prediction:
    view = View()
    if kind == "events":
        if example.events is None:
            raise SpikeDepthError(f"{sample.name} has no events. They are read from the DENSE layout.")
        image = example.image if model.settings.takes_images else None
        return Prediction.of(model.predict_events(example.events(), example.camera.size, image), view, example)
    if kind == "image":
        if example.image is None:
            raise SpikeDepthError(f"{sample.name} has no photograph. Use {option('its spikes', '--input spikes')}.")
        result = model.predict_image(example.image, example.camera)
        return Prediction.of(result, view, replace(example, spikes=None))
    if example.spikes is None:
        simulated, view = as_spikes(example, sample.name, replace(conditions, frames=model.window))
        example = replace(simulated, camera=_camera_of(view, example, SENSOR_SIZE))
    elif protocol.spike_t_scorer:
        view = spike_t_view(example.spikes.size)
        spikes = pack(example.spikes.unpack()[:, *view.pixels(example.spikes.size)])
        example = Example(example.depth, _camera_of(view, example, spikes.size), spikes=spikes)
    assert example.spikes is not None
    result = model.predict_spikes(example.spikes.middle(model.window), example.camera)
    return Prediction.of(result, view, example)


def model_predictor(model: Model, kind: InputKind, protocol: EvaluationProtocol, conditions: Conditions) -> Predictor:
    """Spikes are the sample's own if it has them, else simulated. A recurrent model has seen the sequence so far."""
    predict = partial(_predict, kind, protocol, conditions)
    if not model.settings.recurrent:
        return partial(predict, model)
    running = model
    last: Sample | None = None

    def predict_in_sequence(sample: Sample, example: Example) -> Prediction:
        nonlocal running, last
        if last is not None and last.sequence is sample.sequence and last.position < sample.position:
            seen = last.position + 1
        else:
            running = model.remembering()
            seen = 0
        for earlier in sample.sequence[seen : sample.position]:
            predict(running, earlier, earlier.load())
        last = sample
        return predict(running, sample, example)

    return predict_in_sequence
