"""Bringing each step its batch: prepared by worker processes, used again if the recipe says so, and blended."""

import sys
from collections.abc import Iterator

import cv2
import numpy as np
import torch

from spikedepth.inference.compiled import usable_cores
from spikedepth.networks.network import Batch
from spikedepth.training.batches import Batches
from spikedepth.training.blends import Blends

_MOST_WORKERS = 8
_ECHO_GAP = 16  # fresh batches between two uses of one


def _start_worker(index: int) -> None:
    cv2.setNumThreads(0)  # there is a worker to a core already


def _worker_count(device: torch.device) -> int:
    """Training on the CPU needs every core itself."""
    return min(_MOST_WORKERS, usable_cores()) if device.type == "cuda" else 0


def _fresh(batches: Batches, first: int, device: torch.device) -> Iterator[Batch]:
    workers = _worker_count(device)
    loader = torch.utils.data.DataLoader(
        batches,
        batch_size=None,
        sampler=range(first, len(batches)),
        num_workers=workers,
        # Under Python's default, a fork server, each worker would load the teacher again.
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        pin_memory=device.type == "cuda",
        worker_init_fn=_start_worker,
        generator=torch.Generator(),
    )
    return (batch.to(device) for batch in loader)


def _mirrored(batch: Batch) -> Batch:
    return batch.mapped(lambda tensor: tensor.flip(-1) if tensor.ndim > 1 else tensor)


def feed(batches: Batches, steps: range, device: torch.device, blends: Blends | None = None) -> Iterator[Batch]:
    """The batch of each of `steps`, on the device. It depends on the step alone, and not on where the run began."""
    recipe = batches.recipe
    memory = recipe.echoes * _ECHO_GAP
    index = max(0, steps.start // (1 + recipe.echoes) - memory)
    fresh = _fresh(batches, index, device)
    kept: dict[int, Batch] = {}
    for step in steps:
        newest, echo = divmod(step, 1 + recipe.echoes)
        while index <= newest:
            kept[index] = next(fresh)
            kept.pop(index - memory - 1, None)
            index += 1
        batch = kept[newest - echo * _ECHO_GAP if newest >= echo * _ECHO_GAP else newest]
        batch = _mirrored(batch) if echo % 2 else batch
        yield blends.mixed_into(batch, np.random.default_rng([recipe.seed, step, batches.rank, 1])) if blends else batch
