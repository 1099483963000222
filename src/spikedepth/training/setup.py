"""From paths and names to a trainer that is ready to run."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from spikedepth.datasets.opening import open_dataset
from spikedepth.datasets.samples import Reading, hold_out
from spikedepth.errors import SpikeDepthError
from spikedepth.evaluation.protocols import protocol_named
from spikedepth.formats.calibration import Lens
from spikedepth.inference.loading import load_model
from spikedepth.networks.card import DEFAULT_MODEL, find_checkpoint
from spikedepth.networks.checkpoints import load_network, network_to_train
from spikedepth.networks.pretrained import sha256
from spikedepth.training.loop import Trainer, TrainingData
from spikedepth.training.recipes import FINE_TUNING, Recipe, adjusted, recipe_named


@dataclass(frozen=True)
class TrainingJob:
    """The arguments of `spikedepth train`."""

    data: Path
    folder: Path
    start: str | None = None
    recipe: str | None = None
    changes: list[str] = field(default_factory=list)
    extra: Path | None = None
    protocol: str | None = None
    lens: Lens = field(default_factory=Lens)
    depth_scale: float | None = None
    backbone: Path | None = None
    teacher: str | None = None

    def _data(self, recipe: Recipe) -> TrainingData:
        protocol = protocol_named(self.protocol)
        how = protocol.reading(self.lens, self.depth_scale, recipe.settings.usual_window)
        training, validation = (open_dataset(self.data, how, "train"), open_dataset(self.data, how, "validation"))
        if not validation:
            training, validation = hold_out(training, recipe.validation_share)
        order = np.random.default_rng(recipe.seed).permutation(len(training))
        training = [training[index] for index in sorted(order[: math.ceil(recipe.data_share * len(training))])]
        extra = open_dataset(self.extra, Reading(window=how.window), "train") if self.extra else []
        teacher = load_model(self.teacher, backbone=self.backbone) if self.teacher else None
        return TrainingData(training, validation, protocol, extra, teacher)

    def trainer(self) -> Trainer:
        if self.recipe and not self.start:
            recipe = adjusted(recipe_named(self.recipe), self.changes)
            data = self._data(recipe)
            return Trainer(network_to_train(recipe.settings, recipe.seed, self.backbone), recipe, data, self.folder)
        path = find_checkpoint(self.start or DEFAULT_MODEL)
        network = load_network(path, self.backbone)
        recipe = recipe_named(self.recipe) if self.recipe else FINE_TUNING
        recipe = adjusted(recipe.model_copy(update={"settings": network.settings}), self.changes)
        if recipe.settings != network.settings:
            raise SpikeDepthError(
                "A trained model's network settings cannot be changed. Train from scratch with --recipe alone."
            )
        return Trainer(network, recipe, self._data(recipe), self.folder, start=sha256(path))
