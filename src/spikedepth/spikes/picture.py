"""A window as a picture for people."""

import cv2
import numpy as np

from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.reconstruction import METHODS

_MIDDLE_GREY = 105
_SPIKES_WANTED = 8


def exposed(rates: np.ndarray, mean_rate: float) -> np.ndarray:
    """(H, W) firing rates as (H, W, 3) uint8 grey, with `mean_rate` at middle grey."""
    levels = np.minimum(rates * np.float32(_MIDDLE_GREY / (mean_rate + 1e-9)), 255).astype(np.uint8)
    return cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB)


def reconstructed(window: PackedFrames, method: str) -> np.ndarray:
    """(H, W, 3) uint8 grey, auto-exposed, by one of the classic `METHODS`."""
    rates_of, frames = METHODS[method]
    rates = rates_of(window.middle(frames))
    return exposed(rates, rates.mean())


def window_picture(window: PackedFrames) -> np.ndarray:
    """(H, W, 3) uint8 grey, auto-exposed, from the shortest central span that holds enough spikes."""
    frames = len(window)
    rate = window[:: max(1, frames // 8)].mean_rate() + 1e-9
    span = int(min(frames, max(frames / 4, 1.5 * _SPIKES_WANTED / rate)))
    rates = slice_rates(window.middle(span), np.array([0, span]))[0]
    return exposed(rates, rates.mean())
