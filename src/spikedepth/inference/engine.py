"""What runs a network on arrays, whichever library does it."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from spikedepth.frames import InputKind

Precision = Literal["auto", "float32"]
InputForm = Literal["prepared", "packed", "raw"]
State = Any
"""A recurrent network's memory, which only its engine looks into. None is the empty one."""


@dataclass(frozen=True)
class Inputs:
    """A batch of one kind and size."""

    kind: InputKind
    values: np.ndarray
    """By the engine's `form`:

    - prepared: (B, C, h, w), as the network takes it.
    - packed: the same, but for spikes, which are (B, T, H, ceil(W / 8)) bytes if `packed_width` is set.
    - raw: uint8 (B, T, H, W) spikes or (B, H, W, 3) pictures.
    """
    zoom: np.ndarray
    """(B,) float32 `Camera.zoom`."""
    packed_width: int | None = None


class Engine(Protocol):
    """Holds nothing of any input, so one engine serves many streams and threads."""

    description: str
    form: InputForm
    workers: int
    """How many calls should be in flight at once for the best rate."""
    batch: int
    """How many frames each of those calls should be given."""

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        """(B, 1 or 3, h, w) float32 depth and any interval, for the canonical camera, and the next call's state."""
