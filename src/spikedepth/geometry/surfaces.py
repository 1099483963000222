"""Filters that follow the surfaces of a depth map, and stop at its edges."""

import cv2
import numpy as np

from spikedepth.jit import compiled

_EDGE_STEP = 0.06  # in log depth, between neighbours


def local_range(log_depth: np.ndarray) -> np.ndarray:
    """The greatest difference within each 3x3 square: small on a surface, and the step's height at an edge."""
    return cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


@compiled
def _sum_down_columns(values: np.ndarray, log_depth: np.ndarray, decay: float, out: np.ndarray) -> None:
    height, width = log_depth.shape
    carried = np.zeros((len(values), width), np.float32)
    kept = np.zeros(width, np.float32)
    for step in range(2 * height):
        upward = step >= height
        row = 2 * height - 1 - step if upward else step
        before = min(row + 1, height - 1) if upward else max(row - 1, 0)
        share = np.float32(0 if before == row else decay)
        for x in range(width):
            jump = (log_depth[row, x] - log_depth[before, x]) * np.float32(1 / _EDGE_STEP)
            kept[x] = share / (np.float32(1) + (jump * jump) * (jump * jump))
        for plane in range(len(values)):
            for x in range(width):
                arrived = carried[plane, x] * kept[x]
                carried[plane, x] = arrived + values[plane, row, x] + np.float32(1e-12)  # keeps clear of slow denormals
                out[plane, row, x] += arrived if upward else carried[plane, x]


def sum_along_surfaces(values: np.ndarray, log_depth: np.ndarray, radius: float) -> np.ndarray:
    """Each pixel's sum of (C, h, w) float32 `values`, weighted by 1 at itself and e times less every `radius`."""
    for guide in (log_depth, cv2.transpose(log_depth)):
        out = np.zeros_like(values)
        _sum_down_columns(values, guide, np.exp(-1 / radius), out)
        values = np.stack([cv2.transpose(plane) for plane in out])
    return values


@compiled
def _enlarge(cells: np.ndarray, depth: np.ndarray, columns: np.ndarray, shares: np.ndarray, out: np.ndarray) -> None:
    height, width = depth.shape
    near = np.empty((2, 2, 3, width), np.float32)
    loaded = -1
    for y in range(height):
        place = min(max((y + 0.5) * cells.shape[1] / height - 0.5, 0.0), cells.shape[1] - 1.0)
        top = int(place)
        down = np.float32(place - top)
        if top != loaded:
            loaded = top
            for below in range(2):
                for beside in range(2):
                    for plane in range(3):
                        source = cells[plane, min(top + below, cells.shape[1] - 1)]
                        for x in range(width):
                            near[below, beside, plane, x] = source[columns[beside, x]]
        for x in range(width):
            total = np.float32(1e-30)
            first = np.float32(0)
            second = np.float32(0)
            for below in range(2):
                for beside in range(2):
                    other = near[below, beside, 0, x]
                    jump = (depth[y, x] - other) / (min(depth[y, x], other) * np.float32(_EDGE_STEP))
                    weight = shares[beside, x] * ((down if below else np.float32(1) - down) + np.float32(0.01))
                    weight /= np.float32(1) + jump * jump
                    total += weight
                    first += weight * near[below, beside, 1, x]
                    second += weight * near[below, beside, 2, x]
            out[0, y, x] = first / total
            out[1, y, x] = second / total


def enlarge_along_surfaces(cell_depth: np.ndarray, values: list[np.ndarray], depth: np.ndarray) -> np.ndarray:
    """Two (h, w) planes of `values` as (2, H, W). A pixel of `depth` takes after the cells that are at its depth."""
    width = cell_depth.shape[1]
    places = ((np.arange(depth.shape[1]) + 0.5) * width / depth.shape[1] - 0.5).clip(0, width - 1)
    columns = np.stack([places, (places + 1).clip(max=width - 1)]).astype(np.uint32)
    shares = np.stack([1.01 - places % 1, 0.01 + places % 1]).astype(np.float32)
    out = np.empty((2, *depth.shape), np.float32)
    _enlarge(np.stack([cell_depth, *values], dtype=np.float32), depth, columns, shares, out)
    return out
