"""Depth from known motion: another view is warped by the present estimate, and the flow that is left corrects it."""

import math
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.events import Events
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.flow import optical_flow, sample, warp
from spikedepth.geometry.fusion import likeliest_scale
from spikedepth.geometry.measurement import (
    NOISE_PX2,
    WINDOW,
    Measurement,
    Rectifier,
    gradient,
    grey_picture,
    mismatch,
    pinhole_covering,
    unit_rays,
)
from spikedepth.jit import compiled

_PARALLAX_SOUGHT = {"spikes": (0.04, 0.12, 0.3), "image": (0.03, 0.07, 0.12, 0.2, 0.3)}
"""By each view in turn, as a share of the picture's side. The network takes longer over a picture, so this may too."""
_LEAST_PARALLAX_PX = 0.7
_LEAST_OVERLAP = 0.4
_PROBE_STEP = 8
_SIGMA_PX = 0.15
_OFF_LINE_PX = 1.0
_USUAL_MISS_PX = 0.13
_WIDEST_SIGMA = 0.25
_LEAST_SIGMA = 0.01
_FOOTPRINT = 60.0
_BIAS = 0.048
_TALLEST_M = 2.0  # above the camera: nothing higher is taken to be traffic
_DOWNWARDS = {0: (0, 1), 90: (1, 0), 180: (0, -1), 270: (-1, 0)}  # of the upright picture, in the stored frame's axes
_STRAIGHT_RAD = 0.08
_SURE_SIGMA = 0.12
_LOST = 0.4
_FURTHER_START = 0.2

_pictures: WeakKeyDictionary[OtherView, np.ndarray] = WeakKeyDictionary()


@lru_cache(maxsize=8)
def undistorter(camera: Camera, size: Size) -> Rectifier:
    """For the camera's pictures once they are reduced to `size`."""
    reduced = camera.resized(size)
    return Rectifier(reduced, np.eye(3), pinhole_covering(reduced, np.eye(3)))


def _picture_of(view: OtherView, size: Size) -> np.ndarray:
    """Kept for as long as the view is, since many frames look back at it."""
    rectifier = undistorter(view.camera, size)
    picture = _pictures.get(view)
    if picture is None or picture.shape != rectifier.pinhole.size:
        picture = _pictures[view] = rectifier(grey_picture(view.data, size))
    return picture


@compiled
def _triangulate(
    turned: np.ndarray,
    shift: np.ndarray,
    matches: np.ndarray,
    texture: np.ndarray,
    unexplained: np.ndarray,
    out: np.ndarray,
) -> None:
    """Inverse depth, its weight, and the match's distance from its epipolar line, to the three planes of `out`.

    A pixel at inverse depth d is seen in the other view at `turned` + d * `shift`, in homogeneous pixels.
    """
    for row in range(out.shape[1]):
        for column in range(out.shape[2]):
            x = matches[row, column, 0]
            y = matches[row, column, 1]
            along_x = shift[0] - x * shift[2]
            along_y = shift[1] - y * shift[2]
            moved_x = x * turned[row, column, 2] - turned[row, column, 0]
            moved_y = y * turned[row, column, 2] - turned[row, column, 1]
            length = along_x * along_x + along_y * along_y + np.float32(1e-12)
            inverse = (moved_x * along_x + moved_y * along_y) / length
            distance = max(turned[row, column, 2] + inverse * shift[2], np.float32(1e-3))
            off_line = (moved_x * along_y - moved_y * along_x) / (math.sqrt(length) * distance)
            contrast = (
                texture[row, column, 0] * along_x * along_x
                + 2 * texture[row, column, 1] * along_x * along_y
                + texture[row, column, 2] * along_y * along_y
            ) / length
            noise = (unexplained[row, column] + 1) / (contrast + np.float32(1e-3))
            variance_px = np.float32(_SIGMA_PX**2) + np.float32(NOISE_PX2) * noise * noise + off_line * off_line
            out[0, row, column] = inverse
            out[1, row, column] = length / (distance * distance * variance_px)
            out[2, row, column] = abs(off_line)


def _in_pixels(homogeneous: np.ndarray) -> np.ndarray:
    """(..., 2), with those behind the camera far outside the picture."""
    x, y, z = cv2.split(homogeneous)
    scale = 1 / np.maximum(z, np.float32(1e-6))
    return cv2.merge([x * scale, y * scale])


def _inside(pixels: np.ndarray, size: Size) -> np.ndarray:
    return cv2.inRange(pixels, (0, 0), (size[1] - 1, size[0] - 1)) > 0  # type: ignore[call-overload]


class _Triangulated(NamedTuple):
    inverse_depth: np.ndarray
    weight: np.ndarray
    """One over its variance, or 0 where the match is not to be trusted."""
    mismatch: float
    """Over the whole picture, as a share of its own contrast. About 1 if the matches are arbitrary."""


class _Pair:
    """The geometry of the frame and one other view."""

    def __init__(self, pose: np.ndarray, view: OtherView, mounting: np.ndarray, size: Size) -> None:
        self.view = view
        self.rectifier = undistorter(view.camera, size)
        projection = self.rectifier.pinhole.matrix @ np.linalg.solve(view.pose @ mounting, pose @ mounting)[:3]
        self.turn = projection[:, :3]
        self.shift = projection[:, 3].astype(np.float32)

    def parallax_px(self, rays: np.ndarray, inverse_depth: np.ndarray) -> float:
        """The usual shift that translation causes. It is 0 if the views have too little in common."""
        turned = cv2.transform(rays, self.turn)
        pixels = _in_pixels(turned + inverse_depth[..., None] * self.shift)
        inside = _inside(pixels, self.rectifier.pinhole.size)
        if inside.mean() < _LEAST_OVERLAP:
            return 0.0
        return float(np.hypot(*(pixels - _in_pixels(turned))[inside].T).mean())

    def triangulated(
        self, picture: np.ndarray, texture: np.ndarray, rays: np.ndarray, inverse_depth: np.ndarray
    ) -> _Triangulated:
        other = _picture_of(self.view, picture.shape)  # type: ignore[arg-type]
        turned = cv2.transform(rays, self.turn)
        expected = _in_pixels(turned + cv2.merge([inverse_depth * part for part in self.shift]))
        flow = optical_flow(picture, sample(other, expected))
        matches = warp(expected, flow)
        unexplained = mismatch(picture, sample(other, matches))
        out = np.empty((3, *picture.shape), np.float32)
        _triangulate(turned, self.shift, matches, texture, unexplained, out)
        inverse, weight, off_line = out
        trusted = _inside(matches, other.shape) & (off_line < _OFF_LINE_PX)  # type: ignore[arg-type]
        if self.rectifier.seen is not None:
            trusted &= sample(self.rectifier.seen.view(np.uint8), matches) > 0
        weight = weight * trusted
        # With exact poses the clearest matches would lie on their lines, so their miss says how far to trust this view.
        probe = (slice(None, None, _PROBE_STEP // 2),) * 2
        clarity = ((texture[..., 0][probe] + texture[..., 2][probe]) / (unexplained[probe] + 1)) * trusted[probe]
        miss = float(np.median(off_line[probe][clarity >= np.quantile(clarity, 0.8)]))
        weight *= np.float32(1 / (0.3 + (miss / _USUAL_MISS_PX) ** 2))
        contrast = mismatch(picture, np.zeros_like(picture))
        return _Triangulated(inverse, weight, float(unexplained.mean() / (contrast.mean() + 1e-6)))


def _structure_tensor(picture: np.ndarray) -> np.ndarray:
    across = gradient(picture, 1)
    down = gradient(picture, 0)
    return cv2.blur(cv2.merge([across * across, across * down, down * down]), WINDOW)


def _wobble(steps: list[np.ndarray]) -> float:
    """The widest angle, in radians, between any two of the steps."""
    headings = [step / np.linalg.norm(step) for step in steps]
    return max((math.acos(min(1.0, abs(first @ second))) for first, second in combinations(headings, 2)), default=0.0)


def measure_motion(frame: Frame, camera: Camera, estimate: np.ndarray) -> Measurement:
    """Depth for a frame that has other views, at the size of the network's `estimate`."""
    assert frame.pose is not None and frame.mounting is not None and not isinstance(frame.data, Events)
    size: Size = estimate.shape  # type: ignore[assignment]
    picture = grey_picture(frame.data, size)
    rays = np.nan_to_num(unit_rays(camera.resized(size)))
    inverse_depth = np.nan_to_num(1 / estimate)
    texture = _structure_tensor(picture)
    pairs = [_Pair(frame.pose, view, frame.mounting, size) for view in frame.views]
    probes = [np.ascontiguousarray(plane[::_PROBE_STEP, ::_PROBE_STEP]) for plane in (rays, inverse_depth)]
    parallaxes = np.array([pair.parallax_px(*probes) for pair in pairs])
    total = np.zeros(size, np.float32)
    weights = np.zeros(size, np.float32)
    headings: list[np.ndarray] = []
    for share in _PARALLAX_SOUGHT[frame.kind]:
        if not (parallaxes > _LEAST_PARALLAX_PX).any():
            break
        misfit = np.abs(np.log(parallaxes.clip(min=1e-9) / (share * math.sqrt(estimate.size))))
        chosen = int(np.where(parallaxes > _LEAST_PARALLAX_PX, misfit, np.inf).argmin())
        parallaxes[chosen] = 0
        found = pairs[chosen].triangulated(picture, texture, rays, inverse_depth)
        if not headings and found.mismatch > _LOST:
            # An estimate that is several times too near warps the view beyond the flow's reach.
            again = pairs[chosen].triangulated(picture, texture, rays, inverse_depth * _FURTHER_START)
            if again.mismatch < found.mismatch / 2:
                found = again
                inverse_depth = inverse_depth * _FURTHER_START
                parallaxes *= _FURTHER_START
        headings.append(pairs[chosen].view.pose[:3, 3] - frame.pose[:3, 3])
        total += found.weight * found.inverse_depth
        weights += found.weight
        # The next view is further away, and is matched only if its warp is nearly right.
        good = (total * total * _WIDEST_SIGMA**2 > weights) & (total > 0) & (inverse_depth > 0)
        if good.mean() > 0.02:
            ratios = (weights * inverse_depth)[good][::5] / total[good][::5]
            scale = math.exp(-likeliest_scale(np.log(ratios), (weights[good] / np.square(total[good]))[::5]))
            inverse_depth = inverse_depth * scale
            parallaxes *= scale
    measured = (total > 0) & (total * total * _WIDEST_SIGMA**2 > weights)
    total[~measured] = np.nan
    sigma = np.sqrt(weights / (total * total) + np.float32(_LEAST_SIGMA**2))
    below = rays @ np.array([*_DOWNWARDS[camera.rotate], 0], np.float32)
    may_move = below * estimate > -_TALLEST_M
    # Traffic passes for a still thing at another depth only beside a straight path. Otherwise it leaves its line.
    if _wobble(headings) > _STRAIGHT_RAD:
        may_move &= sigma > _SURE_SIGMA
    return Measurement("motion", weights / total, sigma, _FOOTPRINT, _BIAS, may_move)
