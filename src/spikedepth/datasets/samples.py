"""A labelled frame, on disk and in memory, and how to hold some out."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from spikedepth.camera import Camera
from spikedepth.errors import SpikeDepthError, option
from spikedepth.events import Events
from spikedepth.formats.calibration import Lens
from spikedepth.geometry.pinhole_view import PinholeView, pinhole_view
from spikedepth.resampling import resize
from spikedepth.spikes.packing import WINDOW, PackedFrames

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
_LONGEST_RUN = 5
_HASHED_PIECES = 8
_PIECE_BYTES = 8192


@dataclass(frozen=True)
class Example:
    """A photograph, a spike window or both, with the depth of the same view at any resolution."""

    depth: np.ndarray
    """(h, w) float32 metres, NaN in holes."""
    camera: Camera
    """That of the image or the spikes."""
    image: np.ndarray | None = None
    """(H, W, 3) uint8."""
    spikes: PackedFrames | None = None
    events: Callable[[], Events] | None = None
    """Reads those since the previous frame."""

    def view(self) -> PinholeView:
        return pinhole_view(self.camera, self.spikes if self.image is None else self.image)

    def without_hidden_labels(self) -> Example:
        """With holes wherever no depth is predicted: under the mask, in black borders and beyond the lens."""
        valid = self.view().valid
        if valid is None:
            return self
        # Resized as a prediction is for scoring, so that its holes spread just as far.
        hidden = np.isnan(resize(np.where(valid, 0, np.nan), self.depth.shape))
        return replace(self, depth=np.where(hidden, np.nan, self.depth))

    def as_pinhole(self) -> Example:
        """What a network is shown: upright, undistorted and without borders, with the label of that view."""
        view = self.view()
        if view.is_identity:
            return self
        if self.events:
            raise SpikeDepthError("Events are trained on only from an upright camera with no distortion or mask.")
        image = None if self.image is None else view.image(self.image)
        spikes = None if self.spikes is None else view.spikes(self.spikes)
        return Example(view.label(self.depth), view.camera, image, spikes)


@dataclass(frozen=True)
class Sample:
    """An example that is still on disk."""

    name: str
    load: Callable[[], Example]
    has_image: bool = True
    has_spikes: bool = False
    has_events: bool = False
    sequence: Sequence[Sample] = field(default=(), repr=False, compare=False)
    """The consecutive frames that this is one of, at `position`."""
    position: int = 0
    files: tuple[Path, ...] = ()
    """Those that it is read from, the picture or the spikes first."""
    entry: int | None = None
    """Its place in a file that holds many."""
    time_s: float | None = None
    """Where the data has a clock."""

    @cached_property
    def fingerprint(self) -> str | None:
        """A short hash of the input, which outlasts moving, renaming and relabelling. None if it has no file."""
        if not self.files:
            return None
        length = self.files[0].stat().st_size
        digest = hashlib.blake2b(f"{length} {self.entry}".encode(), digest_size=6)
        with self.files[0].open("rb") as file:
            for piece in range(_HASHED_PIECES):
                file.seek(piece * length // _HASHED_PIECES)
                digest.update(file.read(_PIECE_BYTES))
        return digest.hexdigest()


@dataclass(frozen=True)
class DatasetOptions:
    """What a data set's files may leave unsaid: as the user gives it, and as is usual for that data set."""

    lens: Lens = field(default_factory=Lens)
    depth_scale: float | None = None
    usual_depth_scale: float | None = None
    usual_lens: Lens | None = None
    window: int = WINDOW
    spike_t_rules: bool = False
    """As the Spike-T authors' code: only NaN is a hole, and the first two samples of a sequence are not scored."""

    def __post_init__(self) -> None:
        if self.depth_scale is not None and not self.depth_scale > 0:
            name = option("depth_scale", "--depth-scale")
            raise SpikeDepthError(f"{name} is in units per metre and must be above 0, not {self.depth_scale:g}.")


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
