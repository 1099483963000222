"""From float and 10 to 32-bit samples to 8 bits, with black and white levels that stray pixels do not move."""

import numpy as np

_SAMPLED_SIDE = 256
_OUTLIER_SHARE = 0.005
_STRETCHED_BELOW = 0.125  # a picture that fills less of its bits' range than this is stretched to fill it
_UNSTRETCHED_ABOVE = 0.25
_TOLERANCE = 1.5  # by what factor a frame's own range may differ before a sequence's levels follow it
_ADAPTATION = 0.05  # the share of the way that they then move each frame


def _robust_range(samples: np.ndarray) -> tuple[float, float] | None:
    """The least and greatest sample, outliers apart. None if all are the same."""
    steps = [max(1, side // _SAMPLED_SIDE) for side in samples.shape[:2]]
    values = samples[:: steps[0], :: steps[1]].ravel()
    values = values[np.isfinite(values)]
    # Cameras mark dead and saturated pixels, however many, with 0 and the type's greatest value.
    marked = (values == 0) | (values == np.iinfo(np.uint16).max)
    for chosen in (values[~marked], values):
        if chosen.size:
            low = float(np.quantile(chosen, _OUTLIER_SHARE, method="higher"))
            high = float(np.quantile(chosen, 1 - _OUTLIER_SHARE, method="lower"))
            if low < high:
                return low, high
    return None


def _full_scale(high: float, least: int) -> float:
    """The white level of the bits that `high` uses. It eases past each power of two, so that brightness never jumps."""
    if high <= least:
        return least
    full = 2.0 ** np.ceil(np.log2(high + 1)) - 1
    below = (full - 1) / 2
    return float(np.interp(high, [below, 0.75 * full], [below, full]))


def _least_white(samples: np.ndarray) -> int:
    return 1 if samples.dtype.kind in "fb" else 255


def _own_levels(samples: np.ndarray) -> np.ndarray | None:
    """Black and white for one picture: the range of its bits, or its own where it uses little of that."""
    found = _robust_range(samples)
    if found is None:
        return None
    low, high = found
    nominal = np.array([min(low, 0), _full_scale(high, _least_white(samples))])
    stretch = np.interp((high - low) / np.ptp(nominal), [_STRETCHED_BELOW, _UNSTRETCHED_ABOVE], [1, 0])
    return nominal + stretch * (np.array(found) - nominal)


class Levels:
    """The black and white levels of a picture, or of a sequence whose frames are given in order.

    The first frame sets them. They stay put while the scene's range is near them, follow it slowly when it is not,
    and start afresh at a cut.
    """

    def __init__(self) -> None:
        self._levels: np.ndarray | None = None

    def _follow(self, own: np.ndarray) -> None:
        # A frame that would be mostly clipped is another scene.
        if self._levels is None or np.ptp(own.clip(*self._levels)) < np.ptp(own) / 3:
            self._levels = own
            return
        narrower = min(np.ptp(own), np.ptp(self._levels))
        if np.abs(own - self._levels).max() > (_TOLERANCE - 1) * narrower:
            self._levels = self._levels + _ADAPTATION * (own - self._levels)

    def to_uint8(self, samples: np.ndarray) -> np.ndarray:
        """(H, W) or (H, W, channels) numbers of any type as uint8. NaN is black."""
        own = _own_levels(samples)
        if own is not None:
            self._follow(own)
        if self._levels is None:
            black = 0.0
            white = _full_scale(float(np.nan_to_num(np.median(samples), posinf=0)), _least_white(samples))
        else:
            black, white = self._levels.tolist()
        scaled = np.subtract(samples, black, dtype=np.result_type(samples.dtype, np.float32))
        np.clip(scaled, 0, white - black, out=scaled)
        scaled *= 255 / (white - black)
        return np.rint(np.nan_to_num(scaled, copy=False), out=scaled).astype(np.uint8)
