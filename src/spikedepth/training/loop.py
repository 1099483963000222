"""The one training loop."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.utils import reduce
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from spikedepth import ownership
from spikedepth.datasets.samples import Sample
from spikedepth.errors import SpikeDepthError
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.protocols import EvaluationProtocol
from spikedepth.inference.torch_engine import fast_dtype
from spikedepth.networks.checkpoints import save_network
from spikedepth.networks.layers import IntervalStretch
from spikedepth.networks.network import Batch, DepthNetwork
from spikedepth.networks.pretrained import WEIGHTS_NAME
from spikedepth.training.batches import Batches
from spikedepth.training.blends import Blends
from spikedepth.training.feeding import feed
from spikedepth.training.int8_calibration import input_peaks
from spikedepth.training.optimizers import optimizers_for
from spikedepth.training.recipes import Recipe
from spikedepth.training.sources import Source
from spikedepth.training.state import RunState
from spikedepth.training.validation import validate

_SAVE_EVERY_S = 60.0
_HALVING_EPOCHS = 100
_CALIBRATION_BATCHES = 4


@dataclass(frozen=True)
class TrainingData:
    sources: Sequence[Source]
    """The first is the main data."""
    validation: Sequence[Sample]
    protocol: EvaluationProtocol
    record: dict[str, Any]
    """All that decides the result apart from the recipe, with the hashes of any `start` model and `teacher`."""
    has_split: bool
    """Whether the validation frames are the data set's own, and not held out by us."""
    fingerprints: list[str]
    """Of every frame that the model will have learnt from, so that `evaluate` can leave them out."""
    blends: Blends | None = None

    @property
    def training(self) -> Sequence[Sample]:
        return self.sources[0].samples


@dataclass
class History:
    """Validation scores by step and kind of input. Step 0 is there when training began from a trained model."""

    scores: dict[int, dict[str, Scores]] = field(default_factory=dict)
    best_step: int = 0
    best_value: float = math.inf


class _Loss(nn.Module):
    """A network's loss as a module's forward pass, which is what data-parallel training wraps."""

    def __init__(self, network: DepthNetwork, dtype: torch.dtype) -> None:
        super().__init__()
        self.network = network
        self.dtype = dtype

    def forward(self, batch: Batch) -> Tensor:
        """A scalar, from a batch on any device."""
        device = next(self.network.parameters()).device
        autocast = partial(torch.autocast, device.type, self.dtype, self.dtype != torch.float32)
        return self.network.loss(batch.to(device), autocast)


def _accelerator(network: DepthNetwork, device: str) -> Accelerator:
    if device not in ("auto", "cpu", "cuda"):
        raise SpikeDepthError(f"Training takes the device 'auto', 'cpu' or 'cuda', not {device!r}.")
    if device == "cuda" and not torch.cuda.is_available():
        raise SpikeDepthError("PyTorch finds no CUDA device here. Use the device 'cpu'.")
    # Without BatchNorm no buffer needs sharing, and a frozen backbone is a great many of them.
    share_buffers = any(isinstance(module, nn.BatchNorm2d) for module in network.modules())
    parallel = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=share_buffers)
    # Precision is chosen stage by stage in the loss, whatever accelerate's own configuration says.
    return Accelerator(
        cpu=device == "cpu" or not torch.cuda.is_available(), mixed_precision="no", kwargs_handlers=[parallel]
    )


class Trainer:
    """Trains `network` into `folder`, going on from where an earlier run of the same job stopped."""

    def __init__(
        self, network: DepthNetwork, recipe: Recipe, data: TrainingData, folder: Path, device: str = "auto"
    ) -> None:
        self.network = network
        self.recipe = recipe
        self.data = data
        self.folder = folder
        self.accelerator = _accelerator(network, device)
        self.epoch_steps = math.ceil(len(data.training) / recipe.batch_size)
        self.steps = recipe.epochs * self.epoch_steps if recipe.epochs else recipe.steps
        rank, processes = self.accelerator.process_index, self.accelerator.num_processes
        self.batches = Batches(recipe, data.sources, math.ceil(self.steps / (1 + recipe.echoes)), rank, processes)
        dtype = fast_dtype(self.accelerator.device)
        # float16 would need loss scaling, so GPUs without bfloat16 train in float32.
        self._loss = _Loss(network, torch.float32 if dtype == torch.float16 else dtype)
        self._parallel_loss = self.accelerator.prepare(self._loss)
        self.optimizers = optimizers_for(network, recipe)
        self._state = RunState(folder, {"recipe": recipe.model_dump()} | data.record, network, self.optimizers)
        progress = self._state.restore() or {"step": 0, "history": {}}
        self.step: int = progress["step"]
        self.history = History(**progress["history"])
        if self.history.scores and not (folder / WEIGHTS_NAME).exists():
            raise SpikeDepthError(f"The run in {folder} has lost its {WEIGHTS_NAME}. Choose another output folder.")
        self.accelerator.wait_for_everyone()

    def _learning_rate(self) -> float:
        if self.recipe.schedule == "halving":
            return self.recipe.learning_rate * 0.5 ** (self.step // self.epoch_steps // _HALVING_EPOCHS)
        warm_up = min(100, 1 + self.steps // 10)
        return self.recipe.learning_rate * min((self.step + 1) / warm_up, 1 - self.step / self.steps)

    def _save_state(self) -> None:
        if self.accelerator.is_main_process:
            self._state.save({"step": self.step, "history": vars(self.history)})

    def _training_mode(self) -> None:
        self.network.train()
        for module in self.network.modules():
            if self.recipe.freeze_norms and isinstance(module, nn.BatchNorm2d):
                module.eval()

    def _train_step(self, batch: Batch) -> float:
        with torch.random.fork_rng([self.accelerator.device] if self.accelerator.device.type == "cuda" else []):
            torch.manual_seed(hash((self.recipe.seed, self.step, self.accelerator.process_index)))
            loss = self._parallel_loss(batch)
        self.accelerator.backward(loss)
        if self.recipe.gradient_clip:
            self.accelerator.clip_grad_norm_(self.network.parameters(), self.recipe.gradient_clip)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["share"] * self._learning_rate()
            optimizer.step()
            optimizer.zero_grad()
        # Read last, since reading waits for the GPU. Spoilt weights are never saved.
        if not math.isfinite(value := loss.item()):
            raise SpikeDepthError(f"The loss is {value} at step {self.step}. Try a lower learning_rate.")
        self.step += 1
        self.network.after_step(self.step, reduce)
        return value

    @torch.no_grad()
    def _validation_loss(self) -> float:
        steps = math.ceil(len(self.data.validation) / self.recipe.batch_size)
        batches = Batches(self.recipe, [replace(self.data.sources[0], samples=self.data.validation, share=1)], steps)
        return float(np.mean([self._loss(batches[step]).item() for step in range(steps)]))

    def _validate(self) -> dict[str, Scores]:
        """Score the network, and keep it if it is the best so far."""
        self.network.eval()
        result = validate(self.network, self.data.validation, self.data.protocol)
        if self.recipe.best_by == "abs_rel":
            value = float(np.mean([scores["abs_rel"] for scores in result.scores.values()]))
        else:
            value = self._validation_loss() if self.recipe.best_by == "loss" else -self.step
        self._training_mode()
        self.history.scores[self.step] = result.scores
        if value < self.history.best_value:
            self.history.best_step, self.history.best_value = self.step, value
            if self.accelerator.is_main_process:
                # A teacher's labels agree with its student far better than the truth does.
                measured = self.data.sources[0].labels.is_measured
                self._save_best(result.scores, result.stretch if self.step and measured else 1.0)
        return result.scores

    def _save_best(self, scores: dict[str, Scores], stretch: float) -> None:
        best = copy.deepcopy(self.network)
        for module in best.modules():
            if isinstance(module, IntervalStretch):
                module.factor *= stretch
        frames = {source.name: len(source.samples) for source in self.data.sources}
        record: dict[str, Any] = {
            "recipe": self.recipe.model_dump(exclude={"settings"}),
            "start": self.data.record["start"],
            "teacher": self.data.record["teacher"],
            "step": self.step,
            "frames": frames | {"validation": len(self.data.validation)},
            "validation": scores,
            "training_frames": self.data.fingerprints,
        }
        loss = _Loss(best.eval(), self._loss.dtype)
        peaks = input_peaks(best, lambda: [loss(self.batches[step]) for step in range(_CALIBRATION_BATCHES)])
        save_network(best, self.folder / WEIGHTS_NAME, record, self.recipe.store_half, peaks)

    def run(self, on_step: Callable[[float | None], None] = lambda loss: None) -> History:
        """Train to the end. `on_step` gets the loss after each step, and None after each validation."""
        with ExitStack() as stack:
            curves = None
            if self.accelerator.is_main_process:
                stack.enter_context(ownership.locked(self.folder))
                self._save_state()
                curves = stack.enter_context(SummaryWriter(self.folder / "tensorboard", purge_step=self.step + 1))
            self._run(curves, on_step)
        self.accelerator.wait_for_everyone()
        return self.history

    def _run(self, curves: SummaryWriter | None, on_step: Callable[[float | None], None]) -> None:
        checks = {math.ceil(self.steps * k / self.recipe.validations) for k in range(1, self.recipe.validations + 1)}

        def record(values: dict[str, float]) -> None:
            if curves:
                for name, value in values.items():
                    curves.add_scalar(name, value, self.step)

        def check() -> None:
            record({f"{kind}/{name}": v for kind, scores in self._validate().items() for name, v in scores.items()})
            self._save_state()
            on_step(None)

        if self.data.record["start"] and not self.history.scores:
            check()
        self._training_mode()
        saved = time.monotonic()
        for batch in feed(self.batches, range(self.step, self.steps), self.accelerator.device, self.data.blends):
            loss = self._train_step(batch)
            record({"training/loss": loss})
            on_step(loss)
            if self.step in checks:
                check()
            elif time.monotonic() - saved > _SAVE_EVERY_S:
                self._save_state()
                saved = time.monotonic()
