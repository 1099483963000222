"""Resizing stacks of planes.

OpenCV enlarges. It has no antialiased bilinear filter, which the networks were trained on, and Pillow's takes twice
as long as the two kernels here, so they shrink.
"""

from functools import lru_cache

import cv2
import numpy as np

from spikedepth.jit import compiled

LARGEST_BLEND = 1.03  # how far interpolation may move a depth from its nearest source pixel's


@lru_cache(maxsize=64)
def _taps(source: int, target: int) -> tuple[np.ndarray, np.ndarray]:
    """Source indices and weights, each (taps, target), of a triangle filter that widens when shrinking."""
    scale = source / target
    radius = max(scale, 1.0)
    centres = (np.arange(target) + 0.5) * scale - 0.5
    indices = np.floor(centres - radius) + 1 + np.arange(int(np.ceil(2 * radius)))[:, None]
    weights = np.maximum(1 - np.abs(indices - centres) / radius, 0) * (indices >= 0) * (indices < source)
    return indices.clip(0, source - 1).astype(np.uint32), (weights / weights.sum(0)).astype(np.float32)


@compiled
def _add_rows(planes: np.ndarray, indices: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for plane in range(out.shape[0]):
        for y in range(out.shape[1]):
            row = out[plane, y]
            for tap in range(indices.shape[0]):
                source = planes[plane, indices[tap, y]]
                weight = weights[tap, y]
                for x in range(row.size):
                    row[x] += weight * source[x]


@compiled
def _add_columns(planes: np.ndarray, indices: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for plane in range(out.shape[0]):
        for y in range(out.shape[1]):
            row = out[plane, y]
            source = planes[plane, y]
            for tap in range(indices.shape[0]):
                for x in range(row.size):
                    row[x] += weights[tap, x] * source[indices[tap, x]]


def _resize_rows(planes: np.ndarray, height: int) -> np.ndarray:
    out = np.zeros((len(planes), height, planes.shape[2]), np.float32)
    source = np.ascontiguousarray(planes).view()
    source.flags.writeable = False  # or Numba would compile once for writable arrays and again for Pillow's
    _add_rows(source, *_taps(planes.shape[1], height), out)
    return out


def _resize_columns(planes: np.ndarray, width: int) -> np.ndarray:
    out = np.zeros((*planes.shape[:2], width), np.float32)
    _add_columns(np.ascontiguousarray(planes), *_taps(planes.shape[2], width), out)
    return out


def resize(planes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Antialiased bilinear resize of (..., H, W) finite values to float32 (..., *size)."""
    height, width = planes.shape[-2:]
    stack = np.ascontiguousarray(planes, np.float32).reshape(-1, height, width)
    if size[0] >= height and size[1] >= width:
        resized = np.empty((len(stack), *size), np.float32)
        for source, target in zip(stack, resized, strict=True):
            cv2.resize(source, size[::-1], target, interpolation=cv2.INTER_LINEAR)
    else:
        resized = _resize_columns(_resize_rows(stack, size[0]), size[1])
    return resized.reshape(*planes.shape[:-2], *size)


def resize_colours(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """As `resize`, from an (H, W, 3) uint8 image to (3, *size), without a full-size float copy."""
    height, width = image.shape[:2]
    rows = _resize_rows(image.reshape(1, height, -1), size[0])
    return _resize_columns(rows.reshape(size[0], width, 3).transpose(2, 0, 1), size[1])


def _nearest_indices(source: int, target: int) -> np.ndarray:
    # OpenCV's INTER_NEAREST_EXACT settles ties in fixed point, sometimes one way and sometimes the other.
    return ((np.arange(target) + 0.5) * source / target).astype(int)


def resize_nearest(planes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize (..., H, W) without mixing values, so that holes and edges in a label stay what they are."""
    height, width = planes.shape[-2:]
    return planes.take(_nearest_indices(width, size[1]), -1).take(_nearest_indices(height, size[0]), -2)


def keep_edges(bilinear: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Two float32 resamplings of positive depth as one: smooth on surfaces, a step at edges. Overwrites both."""
    nearest *= LARGEST_BLEND
    np.minimum(bilinear, nearest, out=bilinear)
    nearest *= 1 / LARGEST_BLEND**2
    return np.maximum(bilinear, nearest, out=bilinear)


def resize_depth(planes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize (..., h, w) positive depth to float32 (..., *size), with no point strung between near and far."""
    planes = np.asarray(planes, np.float32)
    return keep_edges(resize(planes, size), resize_nearest(planes, size))
