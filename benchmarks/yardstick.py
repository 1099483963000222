"""The yardstick, and timing beside it. Ratios to it carry between machines far better than times do."""

import statistics
import time
from collections.abc import Callable
from functools import cache

import torch
from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation


def seconds(work: Callable[[], object], repeats: int = 3, warm_up: bool = True) -> float:
    """The median time of a call."""
    times = []
    for _ in range(repeats + warm_up):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm_up:])


@cache
def _network() -> torch.nn.Module:
    return DepthAnythingForDepthEstimation(DepthAnythingConfig()).eval()


@torch.inference_mode()
def yardstick_seconds() -> float:
    """Depth Anything V2 Small's network with random weights, eager float32, on 1x3x252x392."""
    picture = torch.rand(1, 3, 252, 392)
    return seconds(lambda: _network()(picture), repeats=7)
