"""Depth metrics for one frame, over truth and prediction in metres at the pixels that count."""

import math
from itertools import pairwise

import cv2
import numpy as np

Scores = dict[str, float]
BAND_EDGES_M = (0, 1, 2, 3, 5, 10, 20, 30, 50, 80, math.inf)
SPIKE_T_CUT_OFFS_M = (10, 20, 30, 80, 250, 500)
EDGE_STEP = 0.077
"""The least difference in log depth between a pixel's two neighbours that makes it an edge."""
_EDGE_TOLERANCE = np.ones((5, 5), np.uint8)


def usual_metrics(truth: np.ndarray, prediction: np.ndarray) -> Scores:
    """The metrics of Eigen et al. `si_log` is the variance of the log error, with no root and no factor of 100."""
    error = prediction - truth
    log_error = np.log(prediction / truth)
    squared = np.square(error)
    log_size = np.abs(log_error)
    ratio = np.maximum(truth / prediction, prediction / truth)
    return {
        "abs_rel": float(np.mean(np.abs(error) / truth)),
        "sq_rel": float(np.mean(squared / truth)),
        "mae": float(np.abs(error).mean()),
        "rmse": math.sqrt(squared.mean()),
        "rmse_log": math.sqrt(np.square(log_error).mean()),
        "si_log": float(log_error.var()),
        "log10": float(log_size.mean()) / math.log(10),
        **{f"delta{power}": float(np.mean(ratio < 1.25**power)) for power in (1, 2, 3)},
    }


def spike_t_metrics(truth: np.ndarray, prediction: np.ndarray) -> Scores:
    """What the Spike-T authors' scorer computes. Its Sq Rel and SI log are not the usual ones, hence the prefix."""
    truth, prediction = truth.astype(np.float64), prediction.astype(np.float64)
    error = truth - prediction
    log_error = np.log(truth + 1e-5) - np.log(prediction + 1e-5)
    ratio = np.maximum(truth / (prediction + 1e-5), prediction / (truth + 1e-5))
    scores = {
        "abs_rel": np.mean(np.abs(error) / (truth + 1e-6)),
        "sq_rel": np.mean(error**2 / (truth**2 + 1e-6)),
        "mae": np.abs(error).mean(),
        "rmse": np.sqrt(np.mean(error**2)),
        "rms_log": np.sqrt(np.mean(log_error**2)),
        "si_log": np.mean(log_error**2) - np.abs(log_error).mean() ** 2,
        "median_diff": abs(np.median(truth) - np.median(prediction)),
        **{f"delta{power}": np.mean(ratio <= 1.25**power) for power in (1, 2, 3)},
    }
    return {f"spike_t_{name}": float(value) for name, value in scores.items()}


def spike_t_metrics_by_cut_off(truth: np.ndarray, prediction: np.ndarray) -> Scores:
    """`spike_t_metrics` on all pixels, then on those nearer than each cut-off that has any."""
    scores = spike_t_metrics(truth, prediction)
    for limit in SPIKE_T_CUT_OFFS_M:
        if (near := truth < limit).any():
            scores |= {
                f"{name}_under_{limit}m": v for name, v in spike_t_metrics(truth[near], prediction[near]).items()
            }
    return scores


def abs_rel_by_band(truth: np.ndarray, prediction: np.ndarray) -> Scores:
    """Abs Rel in each band of true distance that has pixels, under keys such as "5-10"."""
    relative = np.abs(prediction - truth) / truth
    scores = {}
    for near, far in pairwise(BAND_EDGES_M):
        if (band := (truth >= near) & (truth < far)).any():
            scores[f"{near}-{far}"] = float(relative[band].mean())
    return scores


def interval_metrics(truth: np.ndarray, prediction: np.ndarray, low: np.ndarray, high: np.ndarray) -> Scores:
    """The share of pixels inside the interval, and Abs Rel without the frame's widest fifth of relative intervals."""
    width = (high - low) / prediction
    kept = np.argpartition(width, count := math.ceil(0.8 * len(width)) - 1)[: count + 1]
    return {
        "interval_coverage": float(np.mean((low <= truth) & (truth <= high))),
        "abs_rel_confident": float(np.mean(np.abs(prediction[kept] - truth[kept]) / truth[kept])),
    }


def _edges(depth: np.ndarray, known: np.ndarray) -> np.ndarray:
    logs = np.where(known, np.log(depth), np.nan)
    edges = np.zeros(depth.shape, bool)
    edges[1:-1] = np.abs(logs[2:] - logs[:-2]) > EDGE_STEP
    edges[:, 1:-1] |= np.abs(logs[:, 2:] - logs[:, :-2]) > EDGE_STEP
    return edges & known


def _share_near(edges: np.ndarray, others: np.ndarray) -> float:
    return float(cv2.dilate(others.astype(np.uint8), _EDGE_TOLERANCE)[edges].mean()) if edges.any() else 0.0


def edge_metrics(truth: np.ndarray, prediction: np.ndarray) -> Scores:
    """`edge_f1` of two (H, W) maps. There is none for truth that has no edge, or is too sparse to show one."""
    known = ~np.isnan(truth)
    true_edges = _edges(truth, known)
    if not true_edges.any() or (known[1:] & known[:-1]).sum() < 0.5 * known.sum():
        return {}
    found = _edges(prediction, known)
    precision = _share_near(found, true_edges)
    recall = _share_near(true_edges, found)
    return {"edge_f1": 2 * precision * recall / (precision + recall or 1)}
