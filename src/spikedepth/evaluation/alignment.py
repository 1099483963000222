"""Fitting a prediction to its truth before scoring, where the user asks for that."""

from typing import Literal

import numpy as np

from spikedepth.depth import FAR_M
from spikedepth.errors import SpikeDepthError, option

Alignment = Literal["none", "median", "scale-shift"]
ALIGNMENT_WORDS = {"none": "none", "median": "median scaling", "scale-shift": "scale and shift of inverse depth"}


def aligned(planes: np.ndarray, truth: np.ndarray, alignment: Alignment, relative: bool) -> np.ndarray:
    """Metres, from (1 or 3, ...) planes of metres or of `relative` inverse depth. `truth` is NaN in holes."""
    if relative and alignment != "scale-shift":
        fit = option('the alignment "scale-shift"', "--align scale-shift")
        raise SpikeDepthError(f"This model gives relative depth, not metres. It is scored only with {fit}.")
    if alignment == "none":
        return planes
    valid = ~np.isnan(truth)
    if alignment == "median":
        return planes * (np.median(truth[valid]) / np.median(planes[0][valid]))
    inverse = planes[:1] if relative else 1 / planes[:1]
    known = inverse[0][valid].astype(np.float64)
    (scale, shift), *_ = np.linalg.lstsq(np.column_stack([known, np.ones_like(known)]), 1 / truth[valid])
    return (1 / np.maximum(scale * inverse + shift, 1 / FAR_M)).astype(np.float32)
