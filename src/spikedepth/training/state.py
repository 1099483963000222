"""A run's state on disk, from which it resumes exactly."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from spikedepth import ownership
from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.networks.card import STATE_NAME
from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.pretrained import WEIGHTS_NAME


class RunState:
    def __init__(
        self, folder: Path, job: dict[str, Any], network: DepthNetwork, optimizers: Sequence[torch.optim.Optimizer]
    ) -> None:
        """`job` is what must be unchanged for a run to be the same one."""
        self._folder = folder
        self._path = folder / STATE_NAME
        self._job = ownership.as_json(job)
        self._network = network
        self._optimizers = optimizers

    def _tensors(self) -> dict[str, Tensor]:
        # A buffer that no checkpoint holds may still change in training. Only the frozen backbone's cannot.
        buffers = {name: value for name, value in self._network.named_buffers() if not name.startswith("backbone.")}
        return buffers | self._network.state_dict()

    def save(self, progress: dict[str, Any]) -> None:
        state = {
            "job": self._job,
            "progress": progress,
            "tensors": self._tensors(),
            "optimizers": [optimizer.state_dict() for optimizer in self._optimizers],
        }
        stored = io.BytesIO()
        torch.save(state, stored)  # PyTorch's own writer would hide a full disk's error
        with atomic_path(self._path) as partial:
            partial.write_bytes(stored.getvalue())

    def restore(self) -> dict[str, Any] | None:
        """Load an earlier run of this job and return its progress, or None if there was none."""
        if not self._path.exists():
            if (self._folder / WEIGHTS_NAME).exists():
                raise SpikeDepthError(f"{self._folder} already holds a model. Choose another output folder.")
            return None
        with reading(self._path, "a training state"):
            state = torch.load(self._path, map_location="cpu", weights_only=True)
            job = state["job"]
        changed = ownership.differences(job, self._job) if isinstance(job, dict) else ["an earlier spikedepth's"]
        if changed:
            raise SpikeDepthError(
                f"{self._folder} holds a run with other data or settings ({'; '.join(changed[:3])}). Repeat that "
                "command to resume it, or choose another output folder."
            )
        for name, tensor in self._tensors().items():
            tensor.copy_(state["tensors"][name])
        for optimizer, saved in zip(self._optimizers, state["optimizers"], strict=True):
            optimizer.load_state_dict(saved)
        return dict(state["progress"])
