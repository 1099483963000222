"""The one training loop."""

import copy
import io
import json
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import send_to_device
from torch.utils.tensorboard import SummaryWriter

from spikedepth.atomic import atomic_path
from spikedepth.datasets.samples import Sample
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.protocols import Protocol
from spikedepth.inference.model import Model
from spikedepth.inference.torch_engine import fast_dtype
from spikedepth.networks.checkpoints import save_network
from spikedepth.networks.forest import IntervalStretch
from spikedepth.networks.layers import DepthNetwork
from spikedepth.networks.pretrained import WEIGHTS_NAME
from spikedepth.training.batches import Batches
from spikedepth.training.objectives import objective_for
from spikedepth.training.optimizers import optimizers_for
from spikedepth.training.recipes import Recipe
from spikedepth.training.validation import validate

STATE_NAME = "resume.pt"
_SAVE_EVERY_S = 60.0
_HALVING_EPOCHS = 100


@dataclass(frozen=True)
class TrainingData:
    training: Sequence[Sample]
    validation: Sequence[Sample]
    protocol: Protocol
    extra: Sequence[Sample] = ()
    """A second source, such as generated scenes, that is mixed into every batch."""
    teacher: Model | None = None


@dataclass
class History:
    """Validation scores by step and kind of input. Step 0 is there when training began from a trained model."""

    scores: dict[int, dict[str, Scores]] = field(default_factory=dict)
    best_step: int = 0
    best_value: float = math.inf


class Trainer:
    """Trains `network` into `folder`, going on from where an earlier run of the same job stopped."""

    def __init__(
        self, network: DepthNetwork, recipe: Recipe, data: TrainingData, folder: Path, start: str | None = None
    ) -> None:
        """`start` identifies the trained model that `network` is, if it is one."""
        dtype = fast_dtype(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        self.accelerator = Accelerator(
            cpu=not torch.cuda.is_available(),
            kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
        )
        self.network, self.recipe, self.data, self.folder, self.start = network, recipe, data, folder, start
        self.epoch_steps = math.ceil(len(data.training) / recipe.batch_size)
        self.steps = recipe.epochs * self.epoch_steps if recipe.epochs else recipe.steps
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        self.batches = Batches(recipe, data.training, data.extra, self.steps, rank, processes, data.teacher)
        # float16 would need loss scaling, so GPUs without bfloat16 train in float32.
        self.objective = objective_for(network, recipe, torch.float32 if dtype == torch.float16 else dtype)
        self.wrapped = self.accelerator.prepare(self.objective)
        self.optimizers = optimizers_for(network, recipe)
        self.step, self.history = 0, History()
        self._resume()

    def _learning_rate(self) -> float:
        if self.recipe.schedule == "halving":
            return self.recipe.learning_rate * 0.5 ** (self.step // self.epoch_steps // _HALVING_EPOCHS)
        warm_up = min(100, 1 + self.steps // 10)
        return self.recipe.learning_rate * min((self.step + 1) / warm_up, 1 - self.step / self.steps)

    def _job(self) -> str:
        """What must be unchanged for a run to be the same one."""
        names = [
            [sample.name for sample in part] for part in (self.data.training, self.data.validation, self.data.extra)
        ]
        first, teacher = self.data.training[0].load(), self.data.teacher and self.data.teacher.sha256
        units = [first.camera.focal_px, float(np.nansum(first.depth))]
        return json.dumps([self.recipe.model_dump(), self.start, teacher, self.data.protocol.name, names, units])

    def _resume(self) -> None:
        path = self.folder / STATE_NAME
        if not path.exists():
            if (self.folder / WEIGHTS_NAME).exists():
                raise SpikeDepthError(f"{self.folder} already holds a model. Choose another output folder.")
            self.accelerator.wait_for_everyone()
            self._save_state()
            return
        with reading(path, "a training state"):
            state = torch.load(path, map_location="cpu", weights_only=True)
        if state["job"] != self._job():
            raise SpikeDepthError(
                f"{self.folder} holds a run with other data or settings. Repeat that command to resume it, or "
                "choose another output folder."
            )
        self.objective.load_state_dict(state["objective"])
        for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        self.step, self.history = state["step"], History(**state["history"])
        self.accelerator.wait_for_everyone()

    def _save_state(self) -> None:
        if self.accelerator.is_main_process:
            state = {
                "job": self._job(),
                "step": self.step,
                "history": vars(self.history),
                "objective": self.objective.state_dict(),
                "optimizers": [optimizer.state_dict() for optimizer in self.optimizers],
            }
            torch.save(state, stored := io.BytesIO())  # PyTorch's own writer would hide a full disk's error
            with atomic_path(self.folder / STATE_NAME) as partial:
                partial.write_bytes(stored.getbuffer())

    def _training_mode(self) -> None:
        self.objective.train()
        for module in self.network.modules():
            if self.recipe.freeze_norms and isinstance(module, torch.nn.BatchNorm2d):
                module.eval()

    def _train_step(self, batch: dict[str, torch.Tensor]) -> float:
        with torch.random.fork_rng([self.accelerator.device] if self.accelerator.device.type == "cuda" else []):
            torch.manual_seed(hash((self.recipe.seed, self.step, self.accelerator.process_index)))
            loss = self.wrapped(send_to_device(batch, self.accelerator.device))
        if not loss.isfinite():
            raise SpikeDepthError(
                f"The loss is {loss.item()} at step {self.step}. Try --set learning_rate= with a lower value."
            )
        self.accelerator.backward(loss)
        if self.recipe.gradient_clip:
            self.accelerator.clip_grad_norm_(self.network.parameters(), self.recipe.gradient_clip)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["share"] * self._learning_rate()
            optimizer.step()
            optimizer.zero_grad()
        self.step += 1
        self.objective.after_step(self.step)
        return loss.item()

    @torch.no_grad()
    def _validation_loss(self) -> float:
        recipe, steps = self.recipe, math.ceil(len(self.data.validation) / self.recipe.batch_size)
        batches = Batches(recipe, self.data.validation, (), steps)
        return float(
            np.mean([self.objective(send_to_device(batches[k], self.accelerator.device)).item() for k in range(steps)])
        )

    def _validate(self) -> dict[str, Scores]:
        """Score the network, and keep it if it is the best so far."""
        self.objective.eval()
        result = validate(self.network, self.data.validation, self.data.protocol)
        value = float(np.mean([scores["abs_rel"] for scores in result.scores.values()]))
        value = self._validation_loss() if self.recipe.best_by == "loss" else value
        self._training_mode()
        self.history.scores[self.step] = result.scores
        if value < self.history.best_value:
            self.history.best_step, self.history.best_value = self.step, value
            if self.accelerator.is_main_process:
                self._save_best(result.scores, result.stretch if self.step else 1.0)
        return result.scores

    def _save_best(self, scores: dict[str, Scores], stretch: float) -> None:
        best = copy.deepcopy(self.network)
        for module in best.modules():
            if isinstance(module, IntervalStretch):
                module.factor *= stretch
        record: dict[str, Any] = {
            "recipe": self.recipe.model_dump(exclude={"settings"}),
            "start": self.start,
            "teacher": self.data.teacher and self.data.teacher.sha256,
            "step": self.step,
            "frames": {name: len(getattr(self.data, name)) for name in ("training", "validation", "extra")},
            "validation": scores,
        }
        save_network(best, self.folder / WEIGHTS_NAME, record, self.recipe.store_half)

    def run(self, on_step: Callable[[float | None], None] = lambda loss: None) -> History:
        """Train to the end. `on_step` gets the loss after each step, and None after each validation."""
        curves = (
            SummaryWriter(self.folder / "tensorboard", purge_step=self.step + 1)
            if self.accelerator.is_main_process
            else None
        )
        checks = {math.ceil(self.steps * k / self.recipe.validations) for k in range(1, self.recipe.validations + 1)}
        workers = 8 if self.accelerator.device.type == "cuda" and not self.data.teacher else 0
        loader = torch.utils.data.DataLoader(
            self.batches, None, sampler=range(self.step, self.steps), num_workers=workers, generator=torch.Generator()
        )

        def record(values: dict[str, float]) -> None:
            if curves:
                for name, value in values.items():
                    curves.add_scalar(name, value, self.step)

        def check() -> None:
            record({f"{kind}/{name}": v for kind, scores in self._validate().items() for name, v in scores.items()})
            self._save_state()
            on_step(None)

        try:
            if self.start and not self.history.scores:
                check()
            self._training_mode()
            saved = time.monotonic()
            for batch in loader:
                loss = self._train_step(batch)
                record({"training/loss": loss})
                on_step(loss)
                if self.step in checks:
                    check()
                elif time.monotonic() - saved > _SAVE_EVERY_S:
                    self._save_state()
                    saved = time.monotonic()
        finally:
            if curves:
                curves.close()
        self.accelerator.wait_for_everyone()
        return self.history
