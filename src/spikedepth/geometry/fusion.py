"""Joining measurements from any source with a network's depth.

What is estimated is the network's error in log depth, from coarse to fine: its scale, then its broad trend, then local
detail. Each stage weighs a measurement by its own uncertainty and by how well it agrees with the stage before.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from spikedepth.camera import Size
from spikedepth.geometry.measurement import Measurement
from spikedepth.geometry.surfaces import local_range, sum_along_surfaces
from spikedepth.geometry.trend import MOST_ANCHORS, Trend, fit_trend

_SHAPE_SIGMA = 0.1  # of a network's log depth, once its scale is right
_SCALE_DOUBT = 0.2
_MOVING_BEYOND = 0.22
_WRONG_BEYOND = 1.5
_EDGE_SIGMA = 0.35  # of the step at an edge, which the network may have put a little aside
_TILE = 1 / 6  # of the picture's side
_LAYER = 0.35  # in log depth
_BIN = 0.02
_MOST_POOLED = 96  # from 100 on, OpenBLAS inverts on several threads, which then spin and slow the network
_PASSES = ((8.0, 0.05, 0.12), (2.0, 0.08, 0.3))
"""Each local pass's radius in cells, the error that it expects, and the error that halves a measurement's weight."""
_SIGMAS_90 = 1.645
_EDGE_ERROR = 0.3
_CLUTTER_ERROR = 0.55
_GAP_BIAS = 7.0  # a bias grows as it is carried into what was not measured
_LEAST_ERROR = 0.038  # matching leans towards whole pixels, which no averaging removes
_NOISE_SHARE = 0.2


@dataclass(frozen=True)
class Fused:
    """On the measurements' grid."""

    correction: np.ndarray
    """To add to the network's log depth."""
    error: np.ndarray
    """Half the width of the 90% interval, in log depth."""
    used: list[np.ndarray]
    """For each source, where its measurements were kept."""


@lru_cache(maxsize=4)
def _positions(size: Size) -> np.ndarray:
    """(2, h * w) float32 x and y from the middle, in units of the picture's side."""
    rows, columns = ((np.arange(side) - (side - 1) / 2) / math.sqrt(size[0] * size[1]) for side in size)
    return np.stack(np.meshgrid(columns, rows)).reshape(2, -1).astype(np.float32)


def likeliest_scale(ratios: np.ndarray, variances: np.ndarray) -> float:
    """The log ratio that most of the picture agrees on. Between rivals, as road and traffic, the network decides."""
    lowest = float(ratios.min())
    votes = np.bincount(((ratios - lowest) / _BIN + 0.5).astype(np.intp), 1 / (variances + _SHAPE_SIGMA**2))
    votes = cv2.GaussianBlur(votes[None], (31, 1), _SHAPE_SIGMA / _BIN, borderType=cv2.BORDER_CONSTANT)[0]
    scales = lowest + _BIN * np.arange(len(votes))
    return float(scales[(votes / (1 + np.square(scales / _SCALE_DOUBT))).argmax()])


def _agreement(residuals: np.ndarray, variances: np.ndarray | float) -> np.ndarray:
    """Cauchy's weight: 1 for a residual of 0, and a half at one standard deviation."""
    return variances / (variances + residuals * residuals)


def _pooled(
    places: np.ndarray, values: np.ndarray, variances: np.ndarray, footprints: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Many measurements as a few anchors: the robust mean of each layer of depth in each tile of the picture."""
    x, y, z = (
        (axis - axis.min()) * np.float32(1 / step) for axis, step in zip(places, (_TILE, _TILE, _LAYER), strict=True)
    )
    groups = (z.astype(np.intp) * int(y.max() + 1) + y.astype(np.intp)) * int(x.max() + 1) + x.astype(np.intp)
    precisions = 1 / (variances * footprints)
    residuals = values
    for tolerance in (3 * _SHAPE_SIGMA, _SHAPE_SIGMA):
        weights = precisions * _agreement(residuals, variances + tolerance**2)
        totals = np.bincount(groups, weights) + 1e-9
        means = np.bincount(groups, weights * values) / totals
        residuals = values - means.astype(np.float32)[groups]
    chosen = np.argsort(-totals, kind="stable")[: min(_MOST_POOLED, np.count_nonzero(totals > 1e-9))]
    anchors = np.stack([(np.bincount(groups, weights * axis) / totals)[chosen] for axis in places], axis=1)
    scatter = np.bincount(groups, weights * residuals * residuals) / totals
    return anchors, means[chosen], (1 / totals + scatter / 2 + 0.01**2)[chosen]


def _trend(
    log_depth: np.ndarray, cells: np.ndarray, values: np.ndarray, variances: np.ndarray, footprints: np.ndarray
) -> tuple[Trend, np.ndarray]:
    """The trend through the measurements at flat indices `cells`, and which of them it has not ruled out."""
    places = np.vstack([_positions(log_depth.shape), log_depth.reshape(1, -1)])
    places[2] -= places[2, cells].mean()
    if len(cells) <= MOST_ANCHORS:
        trend = fit_trend(places[:, cells].T.astype(np.float64), values, variances, places)
        return trend, trend.kept
    step = 1 + len(cells) // 6000
    pooled = _pooled(
        places[:, cells[::step]], values[::step], variances[::step], (footprints[::step] / step).clip(min=1)
    )
    return fit_trend(*pooled, places), np.ones(len(cells), bool)


def _plausible(measurement: Measurement, log_depth: np.ndarray) -> np.ndarray:
    """The log of measured over predicted depth. NaN where there is none, or it is taken for a thing that moves."""
    ratios = np.log(measurement.depth) - log_depth
    known = ~np.isnan(ratios)
    if measurement.may_move is not None and known.any():
        scale = likeliest_scale(ratios[known], np.square(measurement.sigma[known]))
        moving = np.abs(ratios - scale) > np.where(measurement.may_move, _MOVING_BEYOND, _WRONG_BEYOND)
        # Around a thing that moves, the flow is a blend of its own and the background's.
        ratios[moving | (cv2.blur(moving.astype(np.float32), (7, 7)) > 0.3)] = np.nan
    return ratios


def fuse(log_depth: np.ndarray, measurements: Sequence[Measurement]) -> Fused | None:
    """For the network's finite (h, w) float32 `log_depth`. None if no measurement is of use."""
    edges = local_range(log_depth)
    ratios = np.zeros_like(log_depth)
    variances = np.full_like(log_depth, np.inf)
    footprints = np.ones_like(log_depth)
    offered = [_plausible(measurement, log_depth) for measurement in measurements]
    for measurement, own in zip(measurements, offered, strict=True):
        variance = np.square(measurement.sigma)
        better = ~np.isnan(own) & (variance * measurement.footprint < variances * footprints)
        for merged, values in ((ratios, own), (variances, variance), (footprints, measurement.footprint)):
            np.copyto(merged, values, where=better)
    cells = np.flatnonzero(np.isfinite(variances))
    if not len(cells):
        return None

    values = ratios.take(cells)
    doubts = variances.take(cells) + np.square(_EDGE_SIGMA * edges.take(cells))
    scale = likeliest_scale(values, doubts)
    trend, kept = _trend(log_depth, cells, values - np.float32(scale), doubts, footprints.take(cells))
    correction = trend.correction.reshape(log_depth.shape) + np.float32(scale)
    error = trend.error.reshape(log_depth.shape)
    variances.flat[cells[~kept]] = np.inf
    if len(cells) > MOST_ANCHORS:
        correction, error = _local_detail(log_depth, ratios, variances, footprints, correction, error)
        edges = local_range(log_depth + correction)
    # Where there are many edges, as in leaves, any pixel may be on the wrong side of one.
    clutter = _CLUTTER_ERROR * cv2.blur(np.minimum(edges, 1), (9, 9))
    least = min(measurement.bias for measurement in measurements)
    bias = least * (1 + _GAP_BIAS * cv2.blur(np.isinf(variances).astype(np.float32), (9, 9))) if least else least
    error = np.sqrt(error * error + np.square(_EDGE_ERROR * edges) + clutter * clutter + bias * bias)
    tolerance = np.where(np.isfinite(variances), 2 * error + 3 * np.sqrt(variances), -1)
    return Fused(correction, error, [np.abs(own - correction) < tolerance for own in offered])


def _local_detail(
    log_depth: np.ndarray,
    ratios: np.ndarray,
    variances: np.ndarray,
    footprints: np.ndarray,
    correction: np.ndarray,
    error: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The correction and its error, once what the trend left over is spread along surfaces."""
    precisions = 1 / (variances * footprints)
    finite = np.minimum(variances, np.float32(1))
    variance = np.square(error * np.float32(1 / _SIGMAS_90))
    for radius, expected, tolerance in _PASSES:
        residuals = ratios - correction
        weights = precisions * _agreement(residuals, finite + tolerance**2)
        moments = np.stack([weights, weights * residuals, weights * (residuals * residuals), weights * finite])
        total, first, second, noise = sum_along_surfaces(moments, log_depth, radius)
        inverse = 1 / (total + np.float32(expected**-2))
        step = first * inverse
        correction = correction + step
        scatter = np.maximum(second * inverse - step * step, 0)
        share = total * inverse
        variance = variance * (1 - share) + share * (_NOISE_SHARE * (2 * scatter + noise * inverse))
    return correction, np.maximum(_SIGMAS_90 * np.sqrt(variance), np.float32(_LEAST_ERROR))
