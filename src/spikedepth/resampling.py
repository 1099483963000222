"""Resizing stacks of float planes. This runs twice per window, where Pillow would be the slowest step."""

from functools import lru_cache

import numpy as np
from numba import njit


@lru_cache(maxsize=64)
def _taps(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Source indices and weights, each (taps, target), of a triangle filter that widens when shrinking."""
    scale = source / target
    radius = max(scale, 1.0)
    centres = (np.arange(target) + 0.5) * scale - 0.5
    indices = np.floor(centres - radius) + 1 + np.arange(int(np.ceil(2 * radius)))[:, None]
    weights = np.maximum(1 - np.abs(indices - centres) / radius, 0) * (indices >= 0) * (indices < source)
    return indices.clip(0, source - 1).astype(np.uint32), (weights / weights.sum(0)).astype(np.float32)


@njit(cache=True, nogil=True, fastmath=True)
def _resize_rows(planes: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.zeros((planes.shape[0], indices.shape[1], planes.shape[2]), np.float32)
    for plane in range(out.shape[0]):
        for y in range(out.shape[1]):
            row = out[plane, y]
            for tap in range(indices.shape[0]):
                source, weight = planes[plane, indices[tap, y]], weights[tap, y]
                for x in range(row.size):
                    row[x] += weight * source[x]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _resize_columns(planes: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.zeros((planes.shape[0], planes.shape[1], indices.shape[1]), np.float32)
    for plane in range(out.shape[0]):
        for y in range(out.shape[1]):
            row, source = out[plane, y], planes[plane, y]
            for tap in range(indices.shape[0]):
                for x in range(row.size):
                    row[x] += weights[tap, x] * source[indices[tap, x]]
    return out


def resize(planes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Antialiased bilinear resize of (..., H, W) finite values to float32 (..., *size)."""
    height, width = planes.shape[-2:]
    stack = np.ascontiguousarray(planes, np.float32).reshape(-1, height, width)
    rows, columns = _taps(height, size[0]), _taps(width, size[1])
    # The column pass gathers and is the slower one, so it gets the fewer rows.
    if size[0] < height:
        stack = _resize_columns(_resize_rows(stack, *rows), *columns)
    else:
        stack = _resize_rows(_resize_columns(stack, *columns), *rows)
    return stack.reshape(*planes.shape[:-2], *size)


def resize_colours(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """As `resize`, from an (H, W, 3) uint8 image to (3, *size), without a full-size float copy."""
    height, width = image.shape[:2]
    rows = _resize_rows(np.ascontiguousarray(image).reshape(1, height, -1), *_taps(height, size[0]))
    return _resize_columns(rows.reshape(size[0], width, 3).transpose(2, 0, 1).copy(), *_taps(width, size[1]))


def resize_nearest(plane: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize (H, W) without mixing values, so that holes and edges in a label stay what they are."""
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(plane.shape, size, strict=True)
    )
    return plane[rows[:, None], columns]
