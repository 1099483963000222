"""Finding the parts of a frame that show no scene: black bars, and the black round a lens's image circle."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from spikedepth.camera import Size
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import PackedFrames

_VIDEO_BLACK = 20  # of 255: limited-range video puts black at 16
_FLARE = 32  # what stray light and noise may lift the outside of an image circle to
_DARK_RATE = 0.015  # spikes a frame, which dark current stays under
_RINGING_PX = 8  # how far a codec's block carries an edge into a bar
_SAMPLES = 128  # along a line
_OUTLINE_SIDE = 400
_OUTLINE_STEP = 1 / 128  # of the frame's longer side. Coarse, so that noise seldom changes the outline
_DIRECTIONS = np.array([(math.cos(angle), math.sin(angle)) for angle in np.linspace(0, math.tau, 48, endpoint=False)])


@dataclass(frozen=True)
class Borders:
    """The thickness of each bar in pixels, and the convex outline of the picture if it is not a rectangle."""

    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0
    outline: tuple[float, ...] = ()
    """How far the picture extends from the frame's middle in each of `_DIRECTIONS`, in pixels."""

    def inside(self, size: Size) -> np.ndarray:
        """(H, W) bool: True where the picture is."""
        inside = np.zeros(size, bool)
        inside[self.top : size[0] - self.bottom, self.left : size[1] - self.right] = True
        x = np.arange(size[1], dtype=np.float32) - (size[1] - 1) / 2
        y = np.arange(size[0], dtype=np.float32)[:, None] - (size[0] - 1) / 2
        for (across, down), limit in zip(_DIRECTIONS.tolist(), self.outline, strict=False):
            inside &= across * x <= limit - down * y
        return inside


def _bar(lines: np.ndarray, contrast: float) -> tuple[int, float]:
    """The thickness and grey level of a flat black band that ends in a straight edge, or a thickness of 0."""
    level = float(np.median(lines[0]))
    lit = (lines > level + contrast).mean(axis=1)
    edge = int(np.argmax(lit > 0.2))
    if level > _VIDEO_BLACK or not max(3, 0.01 * len(lines)) <= edge <= 0.45 * len(lines):
        return 0, level
    # A dark sky or wall ends raggedly, has lights in it, or has shading of its own.
    straight = lit[edge : edge + 3].max() > 0.5 and lit[edge - 3] < 0.05 and lit[: edge - 2].mean() < 0.01
    darkest, brightest = np.percentile(lines[: max(2, edge - _RINGING_PX)], [5, 95])
    return (edge, float(brightest)) if straight and brightest - darkest <= 4 else (0, level)


def _bars(lines: np.ndarray, contrast: float) -> tuple[int, int]:
    """The thickness of the bars at the first and the last of (N, samples) grey lines."""
    first, first_level = _bar(lines, contrast)
    last, last_level = _bar(lines[::-1], contrast)
    if first and last and abs(first - last) <= 2 + 0.01 * len(lines):
        return first, last
    # With no twin to vouch for it, only pure black is a bar.
    first *= first_level <= 1
    last *= last_level <= 1
    if first and last:
        return first, last
    # Subtitles, or a dark part of the scene, can hide the edge of the twin.
    thickness = first or last
    opposite = (lines[::-1] if first else lines)[: max(0, thickness - 2)]
    if thickness and np.percentile(opposite, 75) <= 1 and (opposite[-1] > contrast).mean() < 0.05:
        return thickness, thickness
    return first, last


def _outline(grey: np.ndarray) -> tuple[float, ...]:
    """The convex outline of a picture that black surrounds, or nothing if that black may be the scene's own."""
    height, width = grey.shape
    step = math.ceil(max(height, width) / _OUTLINE_SIDE)
    small = cv2.medianBlur(np.ascontiguousarray(grey[::step, ::step]), 3)
    black = float(small[[0, 0, -1, -1], [0, -1, 0, -1]].max())
    if black > _FLARE:
        return ()
    lit = (small > black + max(4, 0.08 * np.percentile(small[::4, ::4], 90))).astype(np.uint8)
    # Hot pixels and time stamps out in the black are specks.
    contours, _ = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    patches = [contour for contour in contours if cv2.contourArea(contour) > 0.01 * lit.size]
    if not patches:
        return ()
    hull = cv2.convexHull(np.concatenate(patches))
    filled = cv2.fillConvexPoly(np.zeros_like(lit), hull, 1)
    rim = filled > cv2.erode(filled, np.ones((5, 5), np.uint8))
    if filled.mean() < 0.3 or not rim.any() or lit[rim].mean() < 0.6:
        return ()
    darkest, brightest = np.percentile(small[filled == 0], [10, 80])
    if brightest - darkest > 6:  # a dark room round a lit doorway
        return ()
    middle = np.array([width - 1, height - 1]) / 2
    corners = hull[:, 0] * step - middle
    return _limits(corners, (np.abs(corners) > middle - step).any(axis=1), _OUTLINE_STEP * max(height, width))


def _limits(corners: np.ndarray, on_frame: np.ndarray, unit: float) -> tuple[float, ...]:
    """A `Borders.outline` in steps of `unit`, from a hull's (N, 2) corners, some of which the frame's edge made."""
    centre, radius = cv2.minEnclosingCircle(corners.astype(np.float32))
    misses = radius - np.linalg.norm(corners[~on_frame] - centre, axis=1)
    # A circle bridges the dark things at its rim, and its three figures waver less than a hull's many.
    if len(misses) >= 8 and np.percentile(misses, 75) < unit:
        limits = _DIRECTIONS @ np.round(np.array(centre) / unit) + math.floor(radius / unit - 0.25)
        return tuple((limits * unit).tolist())
    along = corners @ _DIRECTIONS.T / unit
    # Where the picture runs off the frame there is no edge to stay clear of.
    limits = np.floor(along.max(axis=0)) + 2 * on_frame[along.argmax(axis=0)]
    return tuple((limits * unit).tolist())


def _may_have_borders(frame: np.ndarray | PackedFrames, round_lens: bool) -> bool:
    """A glance at the frame's edges, which clears nearly every frame."""
    if isinstance(frame, PackedFrames):
        bits = frame.bits[:, :, : max(1, frame.width // 8)]
        height = bits.shape[1]
        sides = [bits[:, 0], bits[:, -1], bits[:, :: height // 16 + 1, 0], bits[:, :: height // 16 + 1, -1]]
        if round_lens:
            sides.append(bits[:, 0, 0])
        return any(np.bitwise_count(side).mean() < 8 * _DARK_RATE for side in sides)
    height, width = frame.shape[:2]
    rows = frame[[0, -1], :: width // 32 + 1]
    columns = frame[:: height // 32 + 1, [0, -1]]
    darkest = min(rows.mean(axis=(1, 2)).min(), columns.mean(axis=(0, 2)).min())
    return bool(darkest <= _FLARE or (round_lens and frame[0, 0].max() <= 2 * _FLARE))


def _greys(frame: np.ndarray | PackedFrames) -> tuple[np.ndarray, np.ndarray]:
    """Two (H, W) uint8 pictures: one in which a bar is black, and one in which the dark is even."""
    if isinstance(frame, np.ndarray):
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        return grey, grey
    rates = slice_rates(frame).mean(axis=0)
    gain = 100 / max(float(rates.mean()), _DARK_RATE)
    # In dim light the scene's own shadows are as low as the dark current, so less is put down to that.
    above_dark = rates - min(_DARK_RATE, 0.1 * float(rates.mean()))
    return cv2.convertScaleAbs(above_dark.clip(min=0), alpha=gain), cv2.convertScaleAbs(
        cv2.blur(rates, (3, 3)), alpha=gain
    )


def find_borders(frame: np.ndarray | PackedFrames, round_lens: bool) -> Borders:
    """The borders of an (H, W, 3) uint8 picture or a window of spikes. Only a `round_lens` has an image circle."""
    size = frame.size if isinstance(frame, PackedFrames) else frame.shape[:2]
    if min(size) < 16 or not _may_have_borders(frame, round_lens):
        return Borders()
    grey, even = _greys(frame)
    if round_lens and (outline := _outline(even)):
        return Borders(outline=outline)
    down, across = (side // _SAMPLES + 1 for side in size)
    contrast = max(4.0, 0.08 * float(np.percentile(grey[::down, ::across], 95)))
    top, bottom = _bars(grey[:, ::across], contrast)
    left, right = _bars(grey[top : size[0] - bottom : down].T, contrast)
    if (left or right) and not (top or bottom):  # wide bars at the sides dilute the rows
        top, bottom = _bars(grey[:, left : size[1] - right : across], contrast)
    return Borders(top, bottom, left, right)
