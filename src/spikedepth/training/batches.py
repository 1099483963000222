"""Training batches. Each depends only on the seed and its step, so a run resumes exactly and can be shared out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError
from spikedepth.networks.network import Batch
from spikedepth.spikes.layout import SENSOR_SIZE
from spikedepth.training.crops import cropped, runs_of
from spikedepth.training.recipes import Recipe
from spikedepth.training.resized_views import random_zoom, resized_view
from spikedepth.training.sources import Source

_ASPECTS = {4 / 3: 0.46, 1.6: 0.14, 16 / 9: 0.1, 1.0: 0.06, 0.75: 0.04, 2.3: 0.08, 3.3: 0.12}
_SPIKE_ASPECTS = {1.6: 0.78, 4 / 3: 0.1, 1.0: 0.1, 2.4: 0.02}
_WIDE = 2.0
_WIDE_PREFERENCE = 3.0
_ATTEMPTS = 50


@dataclass(frozen=True)
class _Plan:
    """What the examples of one batch have in common."""

    spikes: bool
    size: Size


class Batches(torch.utils.data.Dataset[Batch]):
    """`batches[step]` is this process's part of that step's batch. The first source is the main data."""

    def __init__(
        self, recipe: Recipe, sources: Sequence[Source], steps: int, rank: int = 0, processes: int = 1
    ) -> None:
        if recipe.batch_size % processes:
            raise SpikeDepthError(
                f"The batch size, {recipe.batch_size}, must be a multiple of the {processes} processes."
            )
        self.recipe = recipe
        self.settings = settings = recipe.settings
        self.steps = steps
        self.rank = rank
        self._slots = range(rank, recipe.batch_size, processes)
        self._sources = sources
        length = recipe.unroll if settings.recurrent else 1
        self._runs = [runs_of(source.samples, length, source.name) for source in sources]
        samples = [sample for source in sources for sample in source.samples]
        if settings.takes_events and not all(sample.has_events for sample in samples):
            raise SpikeDepthError("This model learns from events, which are read from the DENSE layout's events/data.")
        photographs = all(sample.has_image for sample in samples)
        if settings.takes_images and not (photographs or settings.takes_spikes):
            raise SpikeDepthError("This model learns from photographs, and the data has spikes only.")
        self.mixes_inputs = photographs and settings.takes_images and settings.takes_spikes
        self._spike_share = recipe.spike_share if self.mixes_inputs else float(settings.takes_spikes)
        self._frame = samples[0].load().as_pinhole().camera.size
        self._recorded = any(sample.has_spikes for sample in sources[0].samples)

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, step: int) -> Batch:
        plan = self._plan(step)
        examples = [
            self._example(plan, np.random.default_rng([self.recipe.seed, step, 1 + slot])) for slot in self._slots
        ]
        tensors = {name: torch.from_numpy(np.stack([example[name] for example in examples])) for name in examples[0]}
        return Batch(spikes=plan.spikes, published_loss=self.recipe.loss == "published", **tensors)

    def _plan(self, step: int) -> _Plan:
        rng = np.random.default_rng([self.recipe.seed, step, 0])
        recipe = self.recipe
        spikes = rng.random() < self._spike_share
        shape = SENSOR_SIZE if spikes and not self._recorded else self._frame
        if not self.settings.any_size:
            return _Plan(spikes, (min(recipe.crop, shape[0]), min(recipe.crop, shape[1])))
        share = float(np.interp(step, [0, self.steps], recipe.cells))
        if recipe.vary_shape:
            aspects = _SPIKE_ASPECTS if spikes else _ASPECTS
            shape = (1000, round(1000 * rng.choice(list(aspects), p=list(aspects.values()))))
            # A few sizes only: each new one costs the convolution library a set-up.
            share = round(share * rng.uniform(0.8, 1.2) * 8) / 8
        cells = self.settings.cells(spikes) * (1 if spikes else recipe.image_area)
        return _Plan(spikes, self.settings.fitted(shape, cells * share))

    def _example(self, plan: _Plan, rng: np.random.Generator) -> dict[str, np.ndarray]:
        preference = _WIDE_PREFERENCE if plan.size[1] > _WIDE * plan.size[0] else 1
        shares = np.array([source.share * (preference if source.wide_views else 1) for source in self._sources])
        for _ in range(_ATTEMPTS):
            index = int(rng.choice(len(shares), p=shares / shares.sum()))
            arrays = self._drawn(index, plan, rng)
            if not np.isnan(arrays["depth"]).all():
                flip = rng.random() < 0.5
                return {name: array[..., ::-1] if flip and array.ndim else array for name, array in arrays.items()}
        raise SpikeDepthError(f"None of {_ATTEMPTS} labels in a row had a valid pixel. Check the depth files.")

    def _drawn(self, index: int, plan: _Plan, rng: np.random.Generator) -> dict[str, np.ndarray]:
        source = self._sources[index]
        runs = self._runs[index]
        run = [sample.load().as_pinhole() for sample in runs[int(rng.integers(len(runs)))]]
        tone = max(source.least_tone, self.recipe.tone)
        if self.settings.any_size:
            zoom = random_zoom(min(source.most_zoom, self.recipe.zoom), rng)
            arrays = resized_view(self.settings, run[0], plan.size, plan.spikes, zoom, tone, rng)
        else:
            zoom = 1.0
            arrays = cropped(self.settings, run, plan.size, tone, rng)
        return arrays | {
            "scale_weight": np.array(source.labels.scale_weight_at(zoom), np.float32),
            "shape_only": np.array(source.labels.shape_only),
            "sharp": np.array(source.labels.sharp),
        }
