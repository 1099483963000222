"""Examples for the published networks: crops that are never rescaled, of one frame or of a run of them."""

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from spikedepth.camera import Size
from spikedepth.datasets.augmentation import random_spikes, vary_photograph
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import View
from spikedepth.depth import FAR_M
from spikedepth.errors import SpikeDepthError
from spikedepth.networks.inputs import event_input, image_input
from spikedepth.networks.settings import ModelSettings
from spikedepth.resampling import resize_nearest
from spikedepth.spikes.layout import SENSOR_SIZE


def runs_of(samples: Sequence[Sample], length: int, name: str) -> list[Sequence[Sample]]:
    """Every run of `length` consecutive samples. None takes in a held-out sample."""
    if length == 1:
        return [[sample] for sample in samples]
    names = {sample.name for sample in samples}
    runs = [
        list(takewhile(lambda later: later.name in names, sample.sequence[sample.position :][:length]))
        for sample in samples
    ]
    longest = max(1, *map(len, runs))
    if longest < length:
        raise SpikeDepthError(
            f"A recurrent network learns from runs of {length} consecutive frames, and the longest in the {name} "
            f"data has {longest}. Give sequences, such as the DENSE layout's, or set unroll={longest}."
        )
    return [run for run in runs if len(run) == length]


def _frame(
    settings: ModelSettings, example: Example, tone: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The network's input and its label."""
    if settings.takes_events:
        assert example.events is not None
        image = example.image if settings.takes_images else None
        return event_input(example.events(), example.camera.size, image), example.depth
    if not settings.takes_spikes:
        assert example.image is not None
        return image_input(example.image, example.camera.size), example.depth
    spikes = example.spikes
    depth = example.depth
    if spikes is None:
        assert example.image is not None
        view = View.largest(example.camera.size, SENSOR_SIZE)
        image = vary_photograph(view.image(example.image, SENSOR_SIZE), rng, tone)
        depth = depth[view.pixels(depth.shape)]
        camera = view.camera(example.camera, SENSOR_SIZE)
        spikes, _ = random_spikes(image, depth.clip(max=FAR_M), camera, settings.usual_window, rng)
    settings.check_window(len(spikes))
    return spikes.unpack(), depth


def cropped(
    settings: ModelSettings, run: Sequence[Example], size: Size, tone: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """`inputs` (frames, C, *size) and `depth` (frames, *size), all from one random place."""
    inputs, labels = zip(*(_frame(settings, example, tone, rng) for example in run), strict=True)
    frame = inputs[0].shape[1:]
    if frame[0] < size[0] or frame[1] < size[1]:
        raise SpikeDepthError(f"A frame of {frame} is smaller than the crop, {size}. Set a smaller crop.")
    top, left = (rng.integers(side - kept + 1) for side, kept in zip(frame, size, strict=True))
    crop = slice(top, top + size[0]), slice(left, left + size[1])
    return {
        "inputs": np.stack([given[:, *crop] for given in inputs]),
        "depth": np.stack([resize_nearest(label, frame)[crop] for label in labels]),
        "zoom": np.array(run[0].camera.zoom, np.float32),
    }
