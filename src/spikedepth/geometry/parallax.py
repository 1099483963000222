"""Depth from known motion: an earlier view is warped by the present estimate, and the flow that is left corrects it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.frames import OtherView
from spikedepth.geometry.flow import optical_flow, sample, warp
from spikedepth.geometry.fusion import likeliest_scale
from spikedepth.geometry.measurement import (
    WINDOW,
    Measurement,
    Rectifier,
    gradient,
    grey_picture,
    mismatch,
    pinhole_covering,
    unit_rays,
)
from spikedepth.geometry.pose_adjustment import adjusted
from spikedepth.jit import compiled

_PARALLAX_SOUGHT = (0.04, 0.12, 0.3)  # by each view in turn, as a share of the picture's side
_LEAST_PARALLAX_PX = 0.7
_LEAST_OVERLAP = 0.4
_PROBE_STEP = 8
_SIGMA_PX = 0.15
_PHOTOMETRIC_PX = 0.1
_OFF_LINE_PX = 1.0
_WIDEST_SIGMA = 0.25
_LEAST_SIGMA = 0.01
_ADJ = 0
_TALLEST = 2.5
_AW = 2
_FINE = False
_POW = 2
_FOOTPRINT = 30.0


def _noise():
    return np.float32([_SIGMA_PX**2, _PHOTOMETRIC_PX, _POW])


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
    noises,
    out: np.ndarray,
) -> None:
    """Inverse depth, its weight, and the match's distance from its epipolar line, to the three planes of `out`.

    A pixel at inverse depth d is seen in the earlier view at `turned` + d * `shift`, in homogeneous pixels.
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
            noise = noises[1] * (noise * noise if noises[2] > 1 else noise)
            variance_px = noises[0] + noise + off_line * off_line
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


class _Pair:
    """The geometry of the frame and one earlier view."""

    def __init__(self, pose: np.ndarray, view: OtherView, size: Size) -> None:
        self.view = view
        self.rectifier = undistorter(view.camera, size)
        self._set_pose(np.linalg.solve(view.pose, pose)[:3])

    def _set_pose(self, relative: np.ndarray) -> None:
        self.relative = relative
        projection = self.rectifier.pinhole.matrix @ relative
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

    def _adjust(self, rays, inverse_depth, matches, texture, unexplained) -> None:
        pinhole = self.rectifier.pinhole
        probe = (slice(4, None, _PROBE_STEP),) * 2
        usable = _inside(np.ascontiguousarray(matches[probe]), pinhole.size) & (inverse_depth[probe] > 0)
        if usable.sum() < 20:
            return
        seen = (matches[probe][usable] - (pinhole.cx, pinhole.cy)) / (pinhole.fx, pinhole.fy)
        xx, xy, yy = texture[probe][usable].T
        ax, ay = (self.relative[:2, 3] - seen * self.relative[2, 3]).T
        along = (xx * ax * ax + 2 * xy * ax * ay + yy * ay * ay) / (ax * ax + ay * ay + 1e-12)
        contrast = np.stack([xx + yy - along, along]).clip(min=0)
        weights = contrast / (contrast + _AW * (unexplained[probe][usable] + 1))
        self._set_pose(
            adjusted(self.relative, rays[probe][usable], inverse_depth[probe][usable], seen, weights, pinhole.focal_px)
        )

    def triangulated(
        self, picture: np.ndarray, texture: np.ndarray, rays: np.ndarray, inverse_depth: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's inverse depth, and one over its variance, which is 0 where the match is not to be trusted."""
        earlier = _picture_of(self.view, picture.shape)  # type: ignore[arg-type]
        turned = cv2.transform(rays, self.turn)
        expected = _in_pixels(turned + cv2.merge([inverse_depth * part for part in self.shift]))
        flow = optical_flow(picture, sample(earlier, expected), fine=_FINE)
        matches = warp(expected, flow)
        unexplained = mismatch(picture, sample(earlier, matches))
        if _ADJ:
            self._adjust(rays, inverse_depth, matches, texture, unexplained)
        turned = cv2.transform(rays, self.turn)
        out = np.empty((3, *picture.shape), np.float32)
        _triangulate(turned, self.shift, matches, texture, unexplained, _noise(), out)
        inverse, weight, off_line = out
        trusted = _inside(matches, earlier.shape) & (off_line < _OFF_LINE_PX)  # type: ignore[arg-type]
        if self.rectifier.seen is not None:
            trusted &= sample(self.rectifier.seen.view(np.uint8), matches) > 0
        return inverse, weight * trusted


def _structure_tensor(picture: np.ndarray) -> np.ndarray:
    across = gradient(picture, 1)
    down = gradient(picture, 0)
    return cv2.blur(cv2.merge([across * across, across * down, down * down]), WINDOW)


def measure_motion(
    picture: np.ndarray, camera: Camera, pose: np.ndarray, earlier: Sequence[OtherView], estimate: np.ndarray
) -> Measurement:
    """Depth for a frame, from its grey `picture` and the network's `estimate`, which are both reduced to the grid."""
    size: Size = estimate.shape  # type: ignore[assignment]
    rays = np.nan_to_num(unit_rays(camera.resized(size)))
    inverse_depth = np.nan_to_num(1 / estimate)
    texture = _structure_tensor(picture)
    pairs = [_Pair(pose, view, size) for view in earlier]
    probes = [np.ascontiguousarray(plane[::_PROBE_STEP, ::_PROBE_STEP]) for plane in (rays, inverse_depth)]
    parallaxes = np.array([pair.parallax_px(*probes) for pair in pairs])
    total = np.zeros(size, np.float32)
    weights = np.zeros(size, np.float32)
    for share in _PARALLAX_SOUGHT:
        if not (parallaxes > _LEAST_PARALLAX_PX).any():
            break
        misfit = np.abs(np.log(parallaxes.clip(min=1e-9) / (share * math.sqrt(estimate.size))))
        chosen = int(np.where(parallaxes > _LEAST_PARALLAX_PX, misfit, np.inf).argmin())
        parallaxes[chosen] = 0
        inverse, weight = pairs[chosen].triangulated(picture, texture, rays, inverse_depth)
        total += weight * inverse
        weights += weight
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
    return Measurement("motion", weights / total, sigma, _FOOTPRINT, rays[..., 1] * estimate > -_TALLEST)
