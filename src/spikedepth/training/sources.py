"""Where training examples come from, and what their labels are good for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spikedepth.datasets.samples import Sample


@dataclass(frozen=True)
class Labels:
    """What may be learnt from a kind of label. Any kind may be dense or sparse: holes never count."""

    sharp: bool
    """Whether its edges follow the picture's. A depth sensor's are displaced or in-painted."""
    scale_weight: float = 1.0
    shape_only: bool = False

    @property
    def is_measured(self) -> bool:
        """Whether its metres are the world's, and not a model's."""
        return self.scale_weight == 1

    def scale_weight_at(self, zoom: float) -> float:
        """A guess at the whole picture's scale is worth learning only for a part, which shows less to guess from."""
        return self.scale_weight * (min(1.0, math.log2(zoom)) if self.shape_only else 1.0)


MEASURED = Labels(sharp=False)
EXACT = Labels(sharp=True)
FUSED = Labels(sharp=False)
"""A model's own depth, corrected by stereo, motion or a range sensor. Matching windows blur its edges."""
SHAPE = Labels(sharp=True, scale_weight=0.0, shape_only=True)
"""From a teacher that ignores the lens."""
ANCHORED_SHAPE = Labels(sharp=True, scale_weight=0.5, shape_only=True)
"""The same, at the scale that a model of ours gives the whole picture."""


def taught_by(sharp: bool) -> Labels:
    """From a model of ours, whose metres are good but not measured."""
    return Labels(sharp, scale_weight=0.9)


@dataclass(frozen=True)
class Source:
    name: str
    samples: Sequence[Sample]
    share: float
    """Of the examples in a batch."""
    labels: Labels = MEASURED
    most_zoom: float = math.inf
    least_tone: float = 0.0
    """The least strength of photometric changes."""
    wide_views: bool = False
    """Whether to favour it for very wide frames, of which a strip of an ordinary photograph shows little."""
