"""From paths and names to a trainer that is ready to run."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from spikedepth import ownership
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions, Sample, hold_out
from spikedepth.errors import SpikeDepthError, option
from spikedepth.evaluation.protocols import protocol_named
from spikedepth.formats.calibration import Lens
from spikedepth.formats.depth_files import DEPTH_SUFFIXES
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import IMAGE_SUFFIXES
from spikedepth.inference.loading import inference_network, load_model
from spikedepth.inference.onnx_engine import OnnxEngine
from spikedepth.networks.card import AUTHORS_SUFFIXES, DEFAULT_MODEL, STATE_NAME, find_checkpoint, read_card
from spikedepth.networks.checkpoints import build_network, load_network, network_to_train
from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.pretrained import WEIGHTS_NAME, sha256
from spikedepth.readers import input_suffixes
from spikedepth.readers.measuring import sensor_files
from spikedepth.readers.sensors import Sensors
from spikedepth.readers.source import Selection
from spikedepth.simulation.shots import STILLS_NOTE
from spikedepth.spikes.recording import RECORDING_SUFFIXES
from spikedepth.training.blends import Blends, labeller
from spikedepth.training.loop import Trainer, TrainingData
from spikedepth.training.measuring import measured_frames
from spikedepth.training.recipes import Recipe, adjusted, fine_tuning_recipe, recipe_named
from spikedepth.training.sources import EXACT, FUSED, MEASURED, Labels, Source
from spikedepth.training.teaching import Teacher, Track, untracked

_TEACHER = option("teacher", "--teacher")
_UNLABELLED = option("unlabelled", "--unlabelled")
_DATA_SUFFIXES = {*IMAGE_SUFFIXES, *DEPTH_SUFFIXES, *RECORDING_SUFFIXES, ".json", ".yaml", ".yml", ".txt", ".mat"}
_GENERATED_ZOOM = 1.3  # generated scenes bring their own lenses
_UNLABELLED_ZOOM = 2.8
_BLEND_SHARE = 0.5


def _labels_in(folder: Path) -> Labels:
    return EXACT if (folder / STILLS_NOTE).is_file() else MEASURED


def _extended(network: DepthNetwork, recipe: Recipe, backbone: Path | None) -> DepthNetwork:
    """A trained network with the untrained parts that the recipe's settings add to it."""
    old, new = network.settings, recipe.settings
    if new == old:
        return network
    absent = {name for name in old.format_1_values if not getattr(old, name)}
    if changed := set(ownership.differences(old.model_dump(), new.model_dump())) - absent:
        raise SpikeDepthError(
            f"A trained model's network settings cannot be changed ({', '.join(sorted(changed))}). "
            f"Train from scratch with {option('recipe', '--recipe')} alone."
        )
    extended = build_network(new, backbone, recipe.seed)
    extended.load_state_dict(network.state_dict(), strict=False)
    return extended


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
    unlabelled: Path | None = None
    """Pictures for the teacher to label. If this is `data` too, there are no other labels."""
    device: str = "auto"
    layout: str | None = None
    sensors: Sensors = field(default_factory=Sensors)
    """If there are any, what they measure stands in for labels."""
    recording: dict[str, Any] = field(default_factory=dict)
    """With those, options for `open_recording`."""

    def _measured(self, recipe: Recipe, start: Path | None, track: Track) -> tuple[list[Sample], list[Sample]]:
        """Frames with corrected depth to learn from, and others with their measurements alone to validate on."""
        model = load_model(start or DEFAULT_MODEL, device=self.device, backbone=self.backbone)
        chosen = Selection(self.lens, self.recording, recipe.settings.usual_window, sensors=self.sensors)
        frames = measured_frames(model, self.data, chosen, track)
        training, _ = hold_out([frame.taught for frame in frames], recipe.validation_share)
        _, validation = hold_out([frame.measured for frame in frames], recipe.validation_share)
        return training, validation

    def _teacher(self, start: Path | None) -> Teacher | None:
        if not self.teacher:
            if self.unlabelled:
                raise SpikeDepthError(f"{_UNLABELLED} needs a {_TEACHER} to label its pictures.")
            return None
        load = partial(load_model, device=self.device, backbone=self.backbone)
        return Teacher(load(self.teacher), load(start) if start and self.unlabelled else None)

    def _sources(
        self, recipe: Recipe, main: Source, teacher: Teacher | None, window: int, track: Track
    ) -> list[Source]:
        others = []
        if self.extra:
            samples = open_samples(self.extra, DatasetOptions(window=window), "train")
            labels = _labels_in(self.extra)
            zoom = _GENERATED_ZOOM if labels is EXACT else math.inf
            others.append(Source("extra", samples, recipe.extra_share, labels, zoom, least_tone=1, wide_views=True))
        if teacher and self.unlabelled and self.unlabelled != self.data:
            samples = teacher.label(self.unlabelled, Lens(), track)
            others.append(Source("unlabelled", samples, recipe.unlabelled_share, teacher.labels, _UNLABELLED_ZOOM))
        left = 1 - sum(source.share for source in others)
        if left < 0:
            raise SpikeDepthError("extra_share and unlabelled_share add up to more than 1.")
        return [replace(main, share=left), *others]

    def _blends(self, recipe: Recipe, teacher: Teacher | None) -> Blends | None:
        share = recipe.teacher_share
        if share is None:
            share = 0 if self.unlabelled else _BLEND_SHARE
        if not (self.teacher and teacher and share):
            return None
        model = teacher.model
        is_network = model.settings.any_size and not isinstance(model.engine, OnnxEngine)
        source = inference_network(find_checkpoint(self.teacher), self.backbone) if is_network else model
        return Blends(labeller(source), teacher.own_labels, share)

    def _check_full_frame_teaching(self, recipe: Recipe, teacher: Teacher) -> None:
        name = recipe.settings.architecture
        if not self.unlabelled or recipe.teacher_share:
            raise SpikeDepthError(
                f"{name} cannot learn from blends. Give the teacher pictures to label with {_UNLABELLED}, "
                "and leave out teacher_share."
            )
        if teacher.labels.shape_only:
            raise SpikeDepthError(f"{name} needs a teacher that uses the focal length, such as base.")

    def _files(self) -> dict[str, Any]:
        """What changes when any picture, label or camera file does."""
        runs = {state.parent for state in self.data.rglob(STATE_NAME)} | {self.folder}
        return {
            f"{role}: {path.relative_to(root)}": ownership.fingerprint(path)
            for role, root in (("data", self.data), ("extra", self.extra), ("unlabelled", self.unlabelled))
            if root
            for path in ([root] if root.is_file() else files_under(root, _DATA_SUFFIXES | input_suffixes()))
            if runs.isdisjoint(path.parents)
        }

    def _data(self, recipe: Recipe, start: Path | None, track: Track) -> TrainingData:
        protocol = protocol_named(self.protocol)
        how = protocol.dataset_options(self.lens, self.depth_scale, recipe.settings.usual_window)
        teacher = self._teacher(start)
        if teacher and not recipe.settings.any_size:
            self._check_full_frame_teaching(recipe, teacher)
        training: Sequence[Sample]
        validation: Sequence[Sample] = []
        if self.sensors:
            training, validation = self._measured(recipe, start, track)
            labels = FUSED
        elif teacher and self.unlabelled == self.data:
            training = teacher.label(self.data, self.lens, track)
            labels = teacher.labels
        else:
            training = open_samples(self.data, how, "train", self.layout)
            validation = open_samples(self.data, how, "validation", self.layout)
            labels = _labels_in(self.data)
        has_split = bool(validation) and not self.sensors
        if not validation:
            training, validation = hold_out(training, recipe.validation_share)
        order = np.random.default_rng(recipe.seed).permutation(len(training))
        training = [training[index] for index in sorted(order[: math.ceil(recipe.data_share * len(training))])]
        sources = self._sources(recipe, Source("training", training, 1, labels), teacher, how.window, track)
        first = training[0].load()
        record = {
            "start": start and sha256(start),
            "teacher": teacher and teacher.model.sha256,
            "protocol": protocol.name,
            "camera": first.camera.as_json(),
            "depth scale": self.depth_scale,
            "files": self._files(),
            "lens": ownership.fingerprints(self.lens.files()),
        }
        if self.sensors:
            record["sensors"] = {name: str(value) for name, value in (vars(self.sensors) | self.recording).items()}
            record["sensor files"] = ownership.fingerprints(sensor_files(self.data, self.sensors))
        seen = {sample.fingerprint for source in sources for sample in source.samples if sample.fingerprint}
        if start and start.suffix not in AUTHORS_SUFFIXES:
            seen.update(read_card(start).training.get("training_frames", ()))
        return TrainingData(
            sources, validation, protocol, record, has_split, sorted(seen), self._blends(recipe, teacher)
        )

    def _refuse_ignored(self, trainer: Trainer) -> None:
        settings = trainer.recipe.settings
        modules = dict(trainer.network.named_modules())
        names = {source.name for source in trainer.data.sources}
        needs = {
            "vary_shape cells image_area zoom": (settings.any_size, "a network that resizes its input"),
            "loss crop": (not settings.any_size, "Spike-T or one of its baselines"),
            "unroll": (settings.recurrent, "a recurrent network"),
            "backbone_rate": ("backbone" in modules, "a pretrained backbone"),
            "freeze_norms": (any(isinstance(m, nn.BatchNorm2d) for m in modules.values()), "a network with BatchNorm"),
            "spike_share": (trainer.batches.mixes_inputs, "photographs, and a model that takes spikes too"),
            "validation_share": (not trainer.data.has_split, "data with no validation split"),
            "extra_share": ("extra" in names, option("extra", "--extra")),
            "unlabelled_share": ("unlabelled" in names, f"{_UNLABELLED} beside labelled data"),
            "teacher_share": (bool(self.teacher), _TEACHER),
        }
        given = {change.partition("=")[0] for change in self.changes}
        for fields, (met, need) in needs.items():
            if not met and (ignored := given.intersection(fields.split())):
                raise SpikeDepthError(f"{', '.join(sorted(ignored))} would be ignored: it needs {need}.")

    def trainer(self, track: Track = untracked) -> Trainer:
        """`track` wraps any pictures that are labelled here, for a progress bar."""
        start = None
        if self.recipe and not self.start:
            recipe = adjusted(recipe_named(self.recipe), self.changes)
            network = network_to_train(recipe.settings, recipe.seed, self.backbone)
        else:
            start = find_checkpoint(self.start or DEFAULT_MODEL)
            ownership.Inputs([start]).protect([self.folder / WEIGHTS_NAME])
            network = load_network(start, self.backbone)
            recipe = (
                recipe_named(self.recipe) if self.recipe else fine_tuning_recipe(network.settings, bool(self.sensors))
            )
            recipe = adjusted(recipe.model_copy(update={"settings": network.settings}), self.changes)
            network = _extended(network, recipe, self.backbone)
        trainer = Trainer(network, recipe, self._data(recipe, start, track), self.folder, self.device)
        self._refuse_ignored(trainer)
        return trainer
