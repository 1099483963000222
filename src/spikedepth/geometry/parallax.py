"""Depth from known motion: an earlier view is warped by the present estimate, and the flow that is left corrects it."""

import math
from collections.abc import Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.frames import OtherView
from spikedepth.geometry.measurement import Measurement, Rectifier, grey_picture, pinhole_covering, unit_rays
from spikedepth.jit import compiled

_PARALLAX_SOUGHT = (0.025, 0.07, 0.15)  # by each view in turn, as a share of the picture's side
_LEAST_PARALLAX_PX = 0.7
_LEAST_OVERLAP = 0.4
_PROBE_STEP = 8
_SIGMA_PX = 0.15
_PHOTOMETRIC_PX = 0.3
_OFF_LINE_PX = 1.0
_WIDEST_SIGMA = 0.25
_WINDOW = (7, 7)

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


def _flow(picture: np.ndarray, warped: np.ndarray) -> np.ndarray:
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    matcher.setFinestScale(0)
    matcher.setPatchStride(4)
    matcher.setGradientDescentIterations(8)
    return matcher.calc(picture, warped, None)  # type: ignore[call-overload]


@compiled
def _triangulate(
    turned: np.ndarray, shift: np.ndarray, matches: np.ndarray, texture: np.ndarray, mismatch: np.ndarray, out: np.ndarray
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
            noise = np.float32(_PHOTOMETRIC_PX) * (mismatch[row, column] + 1) / (contrast + np.float32(1e-3))
            variance_px = np.float32(_SIGMA_PX**2) + noise + off_line * off_line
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
        projection = self.rectifier.pinhole.matrix @ np.linalg.solve(view.pose, pose)[:3]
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
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's inverse depth, and one over its variance, which is 0 where the match is not to be trusted."""
        earlier = _picture_of(self.view, picture.shape)  # type: ignore[arg-type]
        turned = cv2.transform(rays, self.turn)
        expected = _in_pixels(turned + cv2.merge([inverse_depth * part for part in self.shift]))
        flow = _flow(picture, _sampled(earlier, expected))
        matches = _sampled(expected, flow, cv2.WARP_RELATIVE_MAP)
        difference = cv2.subtract(picture, _sampled(earlier, matches), dtype=cv2.CV_32F)
        mismatch = cv2.blur(difference * difference, _WINDOW) - np.square(cv2.blur(difference, _WINDOW))
        out = np.empty((3, *picture.shape), np.float32)
        _triangulate(turned, self.shift, matches, texture, mismatch, out)
        inverse, weight, off_line = out
        trusted = _inside(matches, earlier.shape) & (off_line < _OFF_LINE_PX)  # type: ignore[arg-type]
        if self.rectifier.seen is not None:
            trusted &= _sampled(self.rectifier.seen.view(np.uint8), matches) > 0
        return inverse, weight * trusted


def _sampled(source: np.ndarray, positions: np.ndarray, flags: int = 0) -> np.ndarray:
    return cv2.remap(source, positions, None, cv2.INTER_LINEAR | flags, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def _structure_tensor(picture: np.ndarray) -> np.ndarray:
    across = cv2.Sobel(picture, cv2.CV_32F, 1, 0, scale=1 / 8)
    down = cv2.Sobel(picture, cv2.CV_32F, 0, 1, scale=1 / 8)
    return cv2.blur(cv2.merge([across * across, across * down, down * down]), _WINDOW)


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
            scale = np.median(total[good][::7] / (weights * inverse_depth)[good][::7])
            inverse_depth = inverse_depth * scale
            parallaxes *= scale
    measured = (total > 0) & (total * total * _WIDEST_SIGMA**2 > weights)
    total[~measured] = np.nan
    return Measurement("motion", weights / total, np.hypot(np.sqrt(weights) / total, np.float32(0.01)), may_move=True)
