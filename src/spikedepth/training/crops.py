"""Examples for the published networks: crops that are never rescaled, of one frame or of a run of them."""

from collections.abc import Sequence

import numpy as np

from spikedepth.camera import Size
from spikedepth.datasets.augmentation import random_spikes, vary_photograph
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import View
from spikedepth.errors import SpikeDepthError
from spikedepth.networks.inputs import check_window, event_input, image_input
from spikedepth.networks.settings import NativeSettings
from spikedepth.resampling import resize_nearest
from spikedepth.spikes.dat import SENSOR_SIZE


def runs_of(samples: Sequence[Sample], length: int) -> list[Sequence[Sample]]:
    """Every run of `length` consecutive samples, or of the most that there are. None takes in a held-out sample."""
    names = {sample.name for sample in samples}
    for tried in range(length, 1, -1):
        runs = (sample.sequence[sample.position : sample.position + tried] for sample in samples)
        if whole := [run for run in runs if len(run) == tried and all(sample.name in names for sample in run)]:
            return whole
    return [[sample] for sample in samples]


def _frame(
    settings: NativeSettings, example: Example, tone: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The network's input and its label."""
    if settings.takes_events:
        assert example.events is not None
        image = example.image if settings.takes_images else None
        return event_input(example.events(), example.camera.size, image), example.depth
    if not settings.takes_spikes:
        assert example.image is not None
        return image_input(example.image, example.camera.size), example.depth
    spikes, depth = example.spikes, example.depth
    if spikes is None:
        assert example.image is not None
        view = View.largest(example.camera.size, SENSOR_SIZE)
        image = vary_photograph(view.image(example.image, SENSOR_SIZE), rng, tone)
        depth = depth[view.pixels(depth.shape)]
        spikes, _ = random_spikes(image, depth, view.camera(example.camera, SENSOR_SIZE), settings.window, rng)
    check_window(settings, len(spikes))
    return spikes.unpack(), depth


def cropped(
    settings: NativeSettings, run: Sequence[Example], size: Size, tone: float, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """`inputs` (frames, C, *size) and `depth` (frames, *size), all from one random place."""
    inputs, labels = zip(*(_frame(settings, example, tone, rng) for example in run), strict=True)
    frame = inputs[0].shape[1:]
    if frame[0] < size[0] or frame[1] < size[1]:
        raise SpikeDepthError(f"A frame of {frame} is smaller than the crop, {size}. Use --set crop=SIDE.")
    top, left = (rng.integers(side - kept + 1) for side, kept in zip(frame, size, strict=True))
    crop = slice(top, top + size[0]), slice(left, left + size[1])
    return {
        "inputs": np.stack([given[:, *crop] for given in inputs]),
        "depth": np.stack([resize_nearest(label, frame)[crop] for label in labels]),
    }
