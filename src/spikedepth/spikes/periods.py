"""Measuring how a run of spikes is laid out, from the distances at which its bits agree.

A pixel that has just fired has spent its charge, so the autocorrelation dips sharply at the length of a frame. A
pixel resembles the one below it, so that of a frame's counts peaks at the length of a row.
"""

import math
from collections.abc import Sequence

import numpy as np

from spikedepth.spikes.content import SIGNIFICANT
from spikedepth.spikes.packing import MAX_SIDE

_ASIDE = 8  # pixels from a peak to the shoulders that it is measured against
_FEWEST_PIXELS = 1024
_NARROWEST_ROW = 24
_QUICK_BITS = 1 << 21
_SEARCHED_BITS = 1 << 22
_SEARCH_SIGNIFICANT = 10.0  # standard errors, for the best of millions of lags
_MOST_FRAMES_IN_ONE = 10


def _autocovariance(values: np.ndarray) -> np.ndarray:
    """At each lag up to two thirds of the length."""
    length = 1 << (2 * len(values) - 1).bit_length()
    spectrum = np.fft.rfft(values - values.mean(dtype=np.float32), length)
    lags = len(values) * 2 // 3
    sums = np.fft.irfft(spectrum.real**2 + spectrum.imag**2, length)[:lags]
    return sums / np.arange(len(values), len(values) - lags, -1, dtype=np.float32)


def _peaks(covariance: np.ndarray) -> np.ndarray:
    """How far each lag stands above its shoulders."""
    heights = np.zeros_like(covariance)
    heights[_ASIDE:-_ASIDE] = covariance[_ASIDE:-_ASIDE] - (covariance[: -2 * _ASIDE] + covariance[2 * _ASIDE :]) / 2
    return heights


def _plainly_frame_length(bits: np.ndarray, length: int) -> bool:
    """A look at a few lags, which is enough for nearly every real recording."""
    sampled = bits[: max(_QUICK_BITS, 3 * length)]
    pairs = len(sampled) - length - _ASIDE

    def together(lag: int) -> int:
        return int(np.count_nonzero(sampled[:pairs] & sampled[lag : lag + pairs]))

    def dip(lag: int) -> float:
        return (together(lag - _ASIDE) + together(lag + _ASIDE)) / 2 - together(lag)

    if pairs < length / 2:
        return False
    rate = together(0) / pairs
    rarer = min(rate, 1 - rate)
    depth = dip(length)
    if depth <= max(_SEARCH_SIGNIFICANT * rarer * math.sqrt(pairs), 0.15 * rarer**2 * pairs):
        return False
    # In dim light a pixel rests for many frames, so several frames taken as one dip too.
    parts = (length // count for count in range(2, _MOST_FRAMES_IN_ONE + 1) if length % count == 0)
    return all(dip(part) < 0.7 * depth for part in parts)


def _first_of_the_best(scores: np.ndarray) -> int:
    """The lag with the highest score, or the shortest whole fraction of it that scores nearly as well."""
    best = int(scores.argmax())
    fractions = (best // count for count in range(best // _NARROWEST_ROW, 1, -1) if best % count == 0)
    return next((lag for lag in fractions if scores[lag] > 0.7 * scores[best]), best)


def frame_length(bits: np.ndarray, expected: Sequence[int], width: int) -> int | None:
    """The pixels in each frame of a flat run of bool spikes, or None if its content does not show that.

    The `expected` lengths are tried first. `width` is that of the rows in the first of them.
    """
    rate = np.count_nonzero(bits) / max(1, len(bits))
    if min(expected) < _FEWEST_PIXELS or len(bits) < 2 * min(expected) or not 0.001 < rate < 0.95:
        return None
    for length in expected:
        if _plainly_frame_length(bits, length):
            return length
    covariance = _autocovariance(bits[: max(_SEARCHED_BITS, 2 * max(expected))].astype(np.float32))
    peaks = _peaks(covariance)
    peaks[:_FEWEST_PIXELS] = 0
    least = _SEARCH_SIGNIFICANT * float(peaks[::7].std())
    dips = np.minimum.reduce([np.roll(covariance, shift) for shift in (-2, -1, 1, 2)]) - covariance
    dips[:_FEWEST_PIXELS] = 0
    if dips.max() > max(least, 0.1 * min(rate, 1 - rate) ** 2):
        found = _first_of_the_best(dips)
        # Pixels that a simulator started in step can dip more sharply at a multiple, though no lower.
        parts = (length for length in expected if found % length == 0)
        return next((part for part in parts if covariance[part] < covariance[found] + dips[found] / 2), found)
    # Spikes drawn at random have no dip, and repeat with their scene. So do stripes: the rows must bear it out.
    peaks[:MAX_SIDE] = 0
    if peaks.max() <= least:
        return None
    found = _first_of_the_best(peaks)
    return found if other_row_length(pixel_counts(bits, found), width) else None


def pixel_counts(bits: np.ndarray, length: int) -> np.ndarray:
    """Each pixel's spikes in up to 255 frames of `length`, flat."""
    frames = min(255, len(bits) // length)
    return bits[: frames * length].view(np.uint8).reshape(frames, length).sum(0, dtype=np.uint8)


def _centred(counts: np.ndarray) -> np.ndarray:
    """Flat float32 about zero, with hot pixels cut down."""
    values = counts.astype(np.float32).ravel()
    values -= values.mean()
    np.minimum(values, 4 * values.std(), out=values)
    return values - values.mean()


def _row_agreement(values: np.ndarray, width: int | None) -> tuple[float, float]:
    """How much better a pixel matches the next, and the one below, than those aside of them. In standard errors."""

    def covariance(lag: int) -> float:
        return float(np.einsum("i,i->", values[lag:], values[: len(values) - lag])) / (len(values) - lag)

    error = covariance(0) / math.sqrt(len(values)) or 1
    across = covariance(1) - covariance(_ASIDE)
    down = covariance(width) - (covariance(width - _ASIDE) + covariance(width + _ASIDE)) / 2 if width else 0
    return across / error, down / error


def _can_judge_rows(pixels: int, width: int | None) -> bool:
    return pixels >= max(_FEWEST_PIXELS, 4 * (width or 0)) and (width or MAX_SIDE) >= _NARROWEST_ROW


def other_row_length(counts: np.ndarray, expected: int | None) -> int | None:
    """The length of the rows in a frame's `counts`, if it is plainly not the `expected` one."""
    if not _can_judge_rows(counts.size, expected):
        return None
    values = _centred(counts)
    across, down = _row_agreement(values, expected)
    if across <= SIGNIFICANT or down > 0.3 * across:
        return None
    peaks = _peaks(_autocovariance(values))[: min(MAX_SIDE, len(values) // 4) + 1]
    peaks[:_NARROWEST_ROW] = 0
    peaks *= math.sqrt(len(values)) / values.var()
    if peaks.max() <= max(1.5 * SIGNIFICANT, 0.5 * across, abs(down) / 0.3):
        return None
    # A slanting scene peaks a pixel or two from the true length, which divides the frame.
    best = _first_of_the_best(peaks)
    return next((best + shift for shift in (0, -1, 1, -2, 2) if len(values) % (best + shift) == 0), best)


def _seam_gain(groups: np.ndarray) -> tuple[float, float]:
    """How much better groups of eight pixels would join were each turned round, and the standard error of that."""
    gains = (groups[:, :-1, 7] - groups[:, 1:, 0]) ** 2 - (groups[:, :-1, 0] - groups[:, 1:, 7]) ** 2
    return float(gains.mean()), float(gains.std()) / math.sqrt(gains.size)


def _in_eights(counts: np.ndarray) -> np.ndarray:
    """(rows, groups, 8) centred counts, as one long row unless each of theirs is whole groups."""
    values = _centred(counts)
    rows = len(counts) if counts.ndim == 2 and counts.shape[1] % 8 == 0 and counts.shape[1] > 8 else 1
    return values[: len(values) // 8 * 8].reshape(rows, -1, 8)


def bits_are_reversed(counts: np.ndarray) -> bool:
    """Whether a frame's `counts` have a seam after every eight pixels, which turning each eight round would close."""
    if counts.size < _FEWEST_PIXELS:
        return False
    # Adding rows together brings a dim picture's seams out of its noise.
    if counts.ndim == 2 and counts.shape[1] % 8 == 0:
        bands = counts[: len(counts) // 4 * 4].reshape(-1, 4, counts.shape[1])
        if bits_are_reversed(bands.sum(1, dtype=np.float32)):
            return True
    groups = _in_eights(counts)
    gain, error = _seam_gain(groups)
    if gain <= SIGNIFICANT * error:
        return False
    # Railings can match 15 pixels apart too, but they have no more edges at the seams than elsewhere.
    at_seams = ((groups[:, :-1, 7] - groups[:, 1:, 0]) ** 2).mean()
    return bool(at_seams - (np.diff(groups) ** 2).mean() > 0.6 * gain)


def plainly_in_order(counts: np.ndarray) -> bool:
    """Whether (H, W) counts bear out both their width and their bit order."""
    if not _can_judge_rows(counts.size, counts.shape[1]):
        return False
    values = _centred(counts)
    across, down = _row_agreement(values, counts.shape[1])
    gain, error = _seam_gain(_in_eights(counts))
    return down > max(SIGNIFICANT, 0.3 * across) and gain < -SIGNIFICANT * error


def is_byte_a_pixel(raw: np.ndarray) -> bool:
    """Whether bytes that should each hold eight pixels are only ever 0 and 1, or 0 and 255."""
    top = raw.max(initial=0)
    if top not in (1, 255) or np.count_nonzero(raw) != np.count_nonzero(raw == top):
        return False
    # Packed frames of black and white bands have such bytes too, but in runs, or at steady intervals.
    gaps = np.diff(np.flatnonzero(raw[1:] != raw[:-1])[:_FEWEST_PIXELS])
    return len(np.unique(gaps)) > _ASIDE and float(np.median(gaps)) < 1000
