"""A labelled frame, and how to hold some out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from spikedepth.camera import Camera
from spikedepth.errors import SpikeDepthError
from spikedepth.events import Events
from spikedepth.formats.calibration import Lens
from spikedepth.spikes.packing import WINDOW, PackedFrames

Split = Literal["train", "validation", "test"]
_LONGEST_RUN = 5


@dataclass(frozen=True)
class Example:
    """A photograph, a spike window or both, with the depth of the same view at any resolution."""

    depth: np.ndarray  # (h, w) float32 metres, NaN in holes
    camera: Camera  # of the image or the spikes
    image: np.ndarray | None = None  # (H, W, 3) uint8
    spikes: PackedFrames | None = None
    events: Callable[[], Events] | None = None  # those since the previous frame, read on demand


@dataclass(frozen=True)
class Sample:
    """An example that is still on disk."""

    name: str
    load: Callable[[], Example]
    has_image: bool = True
    has_spikes: bool = False
    has_events: bool = False
    sequence: Sequence["Sample"] = field(default=(), repr=False, compare=False)
    """The consecutive frames that this is one of, at `position`."""
    position: int = 0


@dataclass(frozen=True)
class Reading:
    """What a data set's files may leave unsaid."""

    lens: Lens = field(default_factory=Lens)
    depth_scale: float | None = None
    usual_depth_scale: float | None = None
    usual_focal_px: float | None = None
    window: int = WINDOW
    spike_t_rules: bool = False
    """As the Spike-T authors' code: only NaN is a hole, and the first two samples of a sequence are not scored."""

    def __post_init__(self) -> None:
        if self.depth_scale is not None and not self.depth_scale > 0:
            raise SpikeDepthError(f"--depth-scale is in units per metre and must be above 0, not {self.depth_scale:g}.")


def hold_out(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """Split into training and validation. Neighbours tend to show the same scene, so whole runs are held out."""
    if len(samples) < 2:
        raise SpikeDepthError("Training needs at least two labelled frames: one to learn from and one to check on.")
    count = min(max(1, round(share * len(samples))), len(samples) - 1)
    runs = max(min(count, 2), count // _LONGEST_RUN)
    length = count // runs
    starts = [int((run + 0.5) * len(samples) / runs - length / 2) for run in range(runs)]
    held = {start + offset for start in starts for offset in range(length)}
    return [s for k, s in enumerate(samples) if k not in held], [samples[k] for k in sorted(held)]
