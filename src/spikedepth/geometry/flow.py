"""Dense optical flow between two grey pictures, and moving things along it."""

from functools import lru_cache

import cv2
import numpy as np

from spikedepth.camera import Size

_PATCH = 8
_SHORTEST_SIDE = 4 * _PATCH  # below this, OpenCV chooses its own scales or refuses the picture


def optical_flow(
    source: np.ndarray, target: np.ndarray, initial: np.ndarray | None = None, *, fine: bool = False
) -> np.ndarray:
    """(H, W, 2) float32 pixels, right and down, from each pixel of `source` to the same point in `target`.

    Both are (H, W) uint8. `initial` is a guess at the flow. `fine` takes about ten times as long.
    """
    height, width = source.shape
    padding = [(0, max(0, _SHORTEST_SIDE - height)), (0, max(0, _SHORTEST_SIDE - width))]
    if min(height, width) < _SHORTEST_SIDE:
        guess = None if initial is None else np.pad(initial, [*padding, (0, 0)], "edge")
        flow = optical_flow(np.pad(source, padding, "edge"), np.pad(target, padding, "edge"), guess, fine=fine)
        return np.ascontiguousarray(flow[:height, :width])
    # A new one each time, since it keeps buffers and so cannot be shared between threads.
    search = cv2.DISOpticalFlow.create(
        cv2.DISOPTICAL_FLOW_PRESET_MEDIUM if fine else cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST
    )
    search.setFinestScale(0)
    start = None if initial is None else np.array(initial, np.float32, order="C")
    return search.calc(np.ascontiguousarray(source), np.ascontiguousarray(target), start)  # type: ignore[arg-type]


@lru_cache(maxsize=8)
def pixel_grid(size: Size) -> np.ndarray:
    """(H, W, 2) float32, read-only: each pixel's own x and y."""
    rows, columns = (np.arange(side, dtype=np.float32) for side in size)
    grid = np.stack(np.meshgrid(columns, rows), axis=-1)
    grid.flags.writeable = False
    return grid


def sample(values: np.ndarray, positions: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """What (H, W) or (H, W, C) `values` hold at (h, w, 2) float32 x and y. Outside them, the nearest edge's value."""
    return cv2.remap(values, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def warp(target: np.ndarray, flow: np.ndarray, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
    """What `target` holds where each pixel's flow ends."""
    return sample(target, pixel_grid(flow.shape[:2]) + flow, interpolation)
