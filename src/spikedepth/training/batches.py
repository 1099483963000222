"""Training batches. Each depends only on the seed and its step, so a run resumes exactly and can be shared out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spikedepth.camera import Size
from spikedepth.datasets.augmentation import log_uniform, random_spikes, vary_photograph
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import View, resize_label
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.images import resize_image
from spikedepth.inference.model import Model
from spikedepth.networks.inputs import check_window, image_input, input_size
from spikedepth.networks.settings import NativeSettings
from spikedepth.resampling import resize
from spikedepth.spikes.dat import SENSOR_SIZE
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import WINDOW
from spikedepth.training.crops import cropped, runs_of
from spikedepth.training.recipes import Recipe

Batch = dict[str, Tensor]
"""`inputs`; `depth` (B, 1, h, w) as the network should give it, NaN in holes; for firing rates, the clean `picture`.

For the published networks, the second axis of both `inputs` and `depth` runs over consecutive frames.
"""

_ASPECTS = {4 / 3: 0.5, 1.6: 0.1, 16 / 9: 0.1, 1.0: 0.04, 0.75: 0.04, 2.4: 0.04, 3.3: 0.18}
_SPIKE_ASPECTS = {1.6: 0.78, 4 / 3: 0.1, 1.0: 0.1, 2.4: 0.02}
_WIDE = 2.0
_ATTEMPTS = 50


@dataclass(frozen=True)
class _Plan:
    """What the examples of one batch have in common."""

    spikes: bool
    size: Size


def _taught(teacher: Model, example: Example, other: Example, rng: np.random.Generator) -> Example:
    """A picture that is in no data set, blended from two that are, with the teacher's depth for it."""
    assert example.image is not None and other.image is not None
    height, width = example.camera.size
    # The share of the second picture drifts across the frame, so that each is clear somewhere.
    share = resize(rng.uniform(-0.6, 1.2, (2, 3)), (height, width)).clip(0, 1)[..., None]
    image = (example.image * (1 - share) + resize_image(other.image, (height, width)) * share).astype(np.uint8)
    return Example(teacher.predict_image(image, example.camera).depth, example.camera, image)


class Batches(torch.utils.data.Dataset[Batch]):
    """`batches[step]` is this process's part of that step's batch."""

    def __init__(
        self,
        recipe: Recipe,
        data: Sequence[Sample],
        extra: Sequence[Sample],
        steps: int,
        rank: int = 0,
        processes: int = 1,
        teacher: Model | None = None,
    ) -> None:
        if recipe.batch_size % processes:
            raise SpikeDepthError(
                f"The batch size, {recipe.batch_size}, must be a multiple of the {processes} processes."
            )
        self.recipe, self.settings, self.steps = recipe, recipe.settings, steps
        self._slots = range(rank, recipe.batch_size, processes)
        self._data = runs_of(data, recipe.unroll if self.settings.recurrent else 1)
        self._extra = runs_of(extra, len(self._data[0]))
        if extra and len(self._extra[0]) < len(self._data[0]):
            raise SpikeDepthError("The extra data has shorter sequences than the main data. Use --set unroll=1.")
        if self.settings.takes_events and not all(sample.has_events for sample in (*data, *extra)):
            raise SpikeDepthError("This model learns from events, which are read from the DENSE layout's events/data.")
        self._frame = data[0].load().camera.size
        photographs = all(sample.has_image for sample in (*data, *extra))
        if self.settings.takes_images and not (photographs or self.settings.takes_spikes):
            raise SpikeDepthError("This model learns from photographs, and the data has spikes only.")
        both = photographs and self.settings.takes_images and self.settings.takes_spikes
        self._spike_share = recipe.spike_share if both else float(self.settings.takes_spikes)
        if teacher and not (photographs and teacher.settings.gives_metres and not self.settings.recurrent):
            raise SpikeDepthError("A teacher must give metres, for photographs, to a model that is not recurrent.")
        self._teacher = teacher
        self._recorded = any(sample.has_spikes for sample in data)

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Batch:
        plan = self._plan(step)
        examples = [
            self._example(plan, np.random.default_rng([self.recipe.seed, step, 1 + slot])) for slot in self._slots
        ]
        return {name: torch.from_numpy(np.stack([example[name] for example in examples])) for name in examples[0]}

    def _plan(self, step: int) -> _Plan:
        rng, recipe = np.random.default_rng([self.recipe.seed, step, 0]), self.recipe
        spikes = rng.random() < self._spike_share
        shape = SENSOR_SIZE if spikes and not self._recorded else self._frame
        if isinstance(self.settings, NativeSettings):
            return _Plan(spikes, (min(recipe.crop, shape[0]), min(recipe.crop, shape[1])))
        share = float(np.interp(step, [0, self.steps], recipe.cells))
        if recipe.vary_shape:
            aspects = _SPIKE_ASPECTS if spikes else _ASPECTS
            shape = (1000, round(1000 * rng.choice(list(aspects), p=list(aspects.values()))))
            # A few sizes only: each new one costs the convolution library a set-up.
            share = round(share * rng.uniform(0.8, 1.2) * 8) / 8
        cells = math.prod(input_size(self.settings, shape, spikes)) / self.settings.cell**2
        cells *= 1 if spikes else recipe.image_area
        return _Plan(spikes, self.settings.fitted(shape, cells * share))

    def _example(self, plan: _Plan, rng: np.random.Generator) -> dict[str, np.ndarray]:
        # A very wide strip of an ordinary photograph shows little, so such batches lean on the extra data.
        extra_share = self.recipe.extra_share ** (0.3 if plan.size[1] > _WIDE * plan.size[0] else 1)
        for _ in range(_ATTEMPTS):
            from_extra = bool(self._extra) and rng.random() < extra_share
            runs = self._extra if from_extra else self._data
            run = [sample.load() for sample in runs[int(rng.integers(len(runs)))]]
            if self._teacher and not from_extra and rng.random() < self.recipe.teacher_share:
                run = [_taught(self._teacher, run[0], runs[int(rng.integers(len(runs)))][0].load(), rng)]
            tone = max(1.0, self.recipe.tone) if from_extra else self.recipe.tone
            if isinstance(self.settings, NativeSettings):
                arrays = cropped(self.settings, run, plan.size, tone, rng)
            else:
                arrays = self._view(run[0], plan, tone, rng)
            if not np.isnan(arrays["depth"]).all():
                flip = rng.random() < 0.5
                return {name: array[..., ::-1] if flip else array for name, array in arrays.items()}
        raise SpikeDepthError(f"None of {_ATTEMPTS} labels in a row had a valid pixel. Check the depth files.")

    def _view(self, example: Example, plan: _Plan, tone: float, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """A random zoomed view, with its depth as the canonical camera would have it."""
        zoom = log_uniform(rng, 1, self.recipe.zoom if rng.random() < 0.55 else self.recipe.zoom**0.15)
        view = View.largest(example.camera.size, plan.size, zoom, rng.beta(2, 2), rng.random())
        depth, camera = (example.depth[view.pixels(example.depth.shape)], view.camera(example.camera, plan.size))
        label = resize_label(depth, self.settings.output_size(plan.size))
        arrays = {"depth": label[None] / np.float32(camera.zoom if self.settings.uses_focal else zoom)}
        if plan.spikes and example.spikes is not None:
            check_window(self.settings, len(example.spikes))
            rates = resize(slice_rates(example.spikes)[:, *view.pixels(example.spikes.size)], plan.size)
            return arrays | {"inputs": rates, "picture": np.full_like(rates[:1], np.nan)}
        assert example.image is not None
        if not plan.spikes:
            return arrays | {
                "inputs": image_input(vary_photograph(view.image(example.image, plan.size), rng, tone), plan.size)
            }
        scale = SENSOR_SIZE[0] / input_size(self.settings, SENSOR_SIZE, spikes=True)[0] * rng.uniform(0.85, 1.15)
        sensor = round(plan.size[0] * scale), round(plan.size[1] * scale)
        frames = WINDOW if rng.random() < 0.8 else round(log_uniform(rng, 32, 300))
        image = vary_photograph(view.image(example.image, sensor), rng, tone)
        spikes, picture = random_spikes(image, depth, camera.resized(sensor), frames, rng)
        return arrays | {"inputs": resize(slice_rates(spikes), plan.size), "picture": resize(picture[None], plan.size)}
