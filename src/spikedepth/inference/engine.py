"""What runs a network, whichever library does it."""

from collections.abc import Sequence
from typing import Literal, Protocol

import numpy as np

from spikedepth.spikes.packing import PackedFrames

Precision = Literal["auto", "float32"]


class Engine(Protocol):
    """Results are (1 or 3, h, w) float32: depth, then any interval, before rescaling by the focal length."""

    description: str
    workers: int
    """How many calls should be in flight at once for the best rate."""
    batch: int
    """How many windows each of those calls should be given."""

    def run_windows(self, windows: Sequence[PackedFrames], alone: bool) -> Sequence[np.ndarray]:
        """`alone` says that no other call is in flight, so that this one may take every core."""

    def run_image(self, image: np.ndarray, alone: bool) -> np.ndarray: ...


class EngineWithMemory(Engine, Protocol):
    """The engine of a recurrent network. Each call starts from an empty state."""

    def remembering(self) -> "EngineWithMemory":
        """A copy whose calls each go on from the last."""

    def run_prepared(self, prepared: np.ndarray) -> np.ndarray: ...
