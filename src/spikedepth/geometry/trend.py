"""The broad part of a network's error, by Gaussian-process regression over position and log depth.

Places are (x, y, log depth), with x and y in units of the picture's side. Two pixels either side of an edge are far
apart in that space, so a correction follows surfaces. The constants were fitted on NYU's training frames and the
validation cameras.
"""

from dataclasses import dataclass

import numpy as np

from spikedepth.jit import compiled, subroutine

MOST_ANCHORS = 128
_SCALE_VARIANCE = 0.1
_SLOPE_VARIANCES = np.array([0.06, 0.06, 0.1]) ** 2
_BROAD_VARIANCE = 0.075**2
_BROAD_LENGTH = 0.42
_NARROW_VARIANCE = 0.035**2
_NARROW_LENGTH = 0.135
_OUTLIER_SIGMAS = 6.0
_FEWEST_TO_JUDGE = 4
_QUANTILE = 0.92  # a little over 90%, as outliers that were left out take the worst true errors with them
_USUAL_ERROR = 0.9  # what 90% of leave-one-out errors stay under, in units of `_spread`, before any is seen
_USUAL_ERROR_WEIGHT = 6  # in anchors


@subroutine
def _covariance(squared_distance: np.float32) -> np.float32:
    broad = np.float32(1) + squared_distance * np.float32(_BROAD_LENGTH**-2)
    narrow = np.float32(1) + squared_distance * np.float32(_NARROW_LENGTH**-2)
    narrow *= narrow
    return (np.float32(_BROAD_VARIANCE) * narrow + np.float32(_NARROW_VARIANCE) * broad) / (broad * narrow)


@compiled
def _add_anchors(places: np.ndarray, anchors: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """To `out`: each place's weighted sum of covariances with the anchors, and its squared distance to the nearest."""
    for start in range(0, places.shape[1], 1024):
        x = places[0, start : start + 1024]
        y = places[1, start : start + 1024]
        z = places[2, start : start + 1024]
        total = out[0, start : start + 1024]
        nearest = out[1, start : start + 1024]
        for anchor in range(len(weights)):
            anchor_x = anchors[anchor, 0]
            anchor_y = anchors[anchor, 1]
            anchor_z = anchors[anchor, 2]
            weight = weights[anchor]
            for i in range(len(x)):
                squared = (x[i] - anchor_x) ** 2 + (y[i] - anchor_y) ** 2 + (z[i] - anchor_z) ** 2
                total[i] += weight * _covariance(squared)
                nearest[i] = min(nearest[i], squared)


def _spread(squared_distance: np.ndarray) -> np.ndarray:
    """How the error grows with the distance from the nearest anchor, from about 0.03 beside it to 0.25."""
    distance = np.sqrt(squared_distance)
    return 0.03 + 0.25 * distance / (distance + 0.35)


@dataclass(frozen=True)
class Trend:
    correction: np.ndarray
    """(N,) float32, to add to each place's log depth."""
    error: np.ndarray
    """(N,) float32: what the error that is left should stay under, nine times in ten."""
    kept: np.ndarray
    """(M,) bool: the anchors that are not outliers."""


def fit_trend(anchors: np.ndarray, values: np.ndarray, variances: np.ndarray, places: np.ndarray) -> Trend:
    """From (M, 3) `anchors`, whose `values` are centred near 0 and have noise of `variances`, to (3, N) `places`."""
    squared = np.square(anchors[:, None] - anchors).sum(axis=2)
    covariance = _SCALE_VARIANCE + anchors * _SLOPE_VARIANCES @ anchors.T + _covariance.py_func(squared)  # type: ignore[attr-defined]
    precision = np.linalg.inv(covariance + np.diag(variances))
    kept = np.ones(len(values), bool)
    while True:
        weights = precision @ values
        diagonal = np.where(kept, np.diag(precision), 1)
        # How far each anchor is from what all the others predict for it, in standard deviations.
        surprise = np.abs(weights) / np.sqrt(diagonal)
        worst = surprise.argmax()
        usual = max(1.0, 1.48 * float(np.median(surprise[kept])))
        if kept.sum() < _FEWEST_TO_JUDGE or surprise[worst] < _OUTLIER_SIGMAS * usual:
            break
        kept[worst] = False
        precision -= np.outer(precision[worst], precision[worst] / precision[worst, worst])

    out = np.zeros((2, places.shape[1]), np.float32)
    out[1] = 1e3
    _add_anchors(places, anchors[kept].astype(np.float32), weights[kept].astype(np.float32), out)
    slopes = (weights @ anchors * _SLOPE_VARIANCES).astype(np.float32)
    within = places[2].clip(anchors[kept, 2].min(), anchors[kept, 2].max())  # a slope is not carried beyond the data
    correction = out[0] + slopes[0] * places[0] + slopes[1] * places[1] + slopes[2] * within
    correction += np.float32(_SCALE_VARIANCE * weights.sum())

    np.fill_diagonal(squared, 1e3)
    own_noise = (variances * diagonal).clip(max=1)
    left_out = (np.abs(weights) / diagonal * np.sqrt(1 - own_noise))[kept] / _spread(squared[kept][:, kept].min(axis=1))
    seen = len(left_out) - 1
    factor = (seen * np.quantile(left_out, _QUANTILE) + _USUAL_ERROR_WEIGHT * _USUAL_ERROR) / (
        seen + _USUAL_ERROR_WEIGHT
    )
    return Trend(correction, np.float32(factor) * _spread(out[1]), kept)
