"""Depth from a second camera: rectification, then semi-global matching."""

import math
import warnings
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, option
from spikedepth.frames import OtherView
from spikedepth.geometry.flow import sample, warp
from spikedepth.geometry.measurement import (
    NOISE_PX2,
    WINDOW,
    Measurement,
    Rectifier,
    gradient,
    grey_picture,
    mismatch,
    pinhole_covering,
    reduced_size,
    shrunk,
    unit_rays,
)
from spikedepth.spikes.packing import PackedFrames

_PICTURE_PIXELS = 160_000
_SPIKE_PIXELS = 60_000  # averaging their noise gains as much as the resolution loses
_SURVEY_PIXELS = 6_000
_BLOCK = 5
_SPIKES_WANTED = 60  # blur does little harm, since both cameras have the same
_SIGMA_PX = 0.15
_LEAST_SIGMA = 0.01
_FOOTPRINT = 8.0
_LEAST_DISPARITY_PX = 0.6
_LEAST_MATCHED_SHARE = 0.2
_RIGHTWARDS = {0: (1, 0), 90: (0, -1), 180: (-1, 0), 270: (0, 1)}  # of the upright picture, in the stored frame's axes
_RIGHT = option("right", "--right")


def beside(camera: Camera, baseline_m: float) -> np.ndarray:
    """The pose of the right camera of a rectified pair."""
    if not 0 < baseline_m < math.inf:
        raise SpikeDepthError(
            f"{option('baseline_m', '--baseline')} is the distance between the cameras in metres, and must be above "
            f"0, not {baseline_m:g}."
        )
    pose = np.eye(4)
    pose[:2, 3] = np.multiply(_RIGHTWARDS[camera.rotate], baseline_m)
    return pose


class _Rig:
    """Both cameras turned to one pinhole, whose rows run along the baseline."""

    def __init__(self, left: Camera, right: Camera, pose_values: tuple[float, ...], grid: Size, pixels: int) -> None:
        pose = np.reshape(pose_values, (4, 4))
        baseline_m = float(np.linalg.norm(pose[:3, 3]))
        if not np.linalg.norm(pose[:2, 3]) > baseline_m / 2:
            raise SpikeDepthError("The second camera must be beside, above or below the first, not in line with it.")
        across = pose[:3, 3] / baseline_m
        down = np.cross(pose[:3, 2] + (0, 0, 1), across)
        down /= np.linalg.norm(down)
        rotation = np.stack([across, down, np.cross(across, down)])
        self.left_size, self.right_size = (reduced_size(camera.size, pixels) for camera in (left, right))
        pinhole = pinhole_covering(left.resized(self.left_size), rotation)
        self.left = Rectifier(left.resized(self.left_size), rotation, pinhole)
        self.right = Rectifier(right.resized(self.right_size), rotation @ pose[:3, :3], pinhole)
        rays = unit_rays(left.resized(grid)) @ rotation.T.astype(np.float32)
        forward = np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan)
        self.positions = np.nan_to_num(cv2.transform(rays / forward, pinhole.matrix[:2]), nan=-1)
        """Where each pixel of the grid is in the rectified picture."""
        self.depth_times_disparity = np.float32(pinhole.fx * baseline_m) / forward[..., 0]


_rig = lru_cache(maxsize=4)(_Rig)


def _disparity(left: np.ndarray, right: np.ndarray, least: int, count: int) -> np.ndarray:
    """float32 pixels, NaN where there is no unique match inside the right picture."""
    matcher = cv2.StereoSGBM.create(
        minDisparity=least,
        numDisparities=count,
        blockSize=_BLOCK,
        P1=16 * _BLOCK**2,
        P2=64 * _BLOCK**2,
        disp12MaxDiff=1,
        preFilterCap=31,
        uniquenessRatio=15,
        speckleWindowSize=left.size // 1500,
        speckleRange=1,
        mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY,
    )
    # OpenCV leaves out every column in which any disparity would pass the picture's edge.
    margin = least + count
    padded = (cv2.copyMakeBorder(side, 0, 0, margin, -least, cv2.BORDER_REPLICATE) for side in (left, right))
    width = left.shape[1]
    disparity = matcher.compute(*padded)[:, margin : margin + width] * np.float32(1 / 16)
    columns = np.arange(width, dtype=np.float32)
    disparity[(disparity < least) | (disparity > columns) | (disparity <= columns - width)] = np.nan
    return disparity


def _survey(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """A coarse search both ways: the disparities found, in pixels of the pictures given, and NaN for each miss."""
    size = reduced_size(left.shape, _SURVEY_PIXELS)  # type: ignore[arg-type]
    reach = 8 * math.ceil(size[1] / 3 / 8)
    small_left = shrunk(left, size)
    disparity = _disparity(small_left, shrunk(right, size), -reach, 2 * reach)
    textured = np.abs(cv2.Sobel(small_left, cv2.CV_16S, 1, 0)) > 12
    return disparity[textured] * np.float32(left.shape[1] / size[1])


def _variance(left: np.ndarray, right: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    """Of each disparity, in square pixels: large where the pictures share little contrast beside their noise."""
    across = cv2.patchNaNs(-disparity, 0)
    matched = warp(right, cv2.merge([across, np.zeros_like(across)]))
    contrast = np.maximum(cv2.blur(gradient(left, 1) * gradient(matched, 1), WINDOW), np.float32(1e-3))
    return np.float32(_SIGMA_PX**2) + np.float32(NOISE_PX2) * ((mismatch(left, matched) + 1) / contrast) ** 2


def _pose_choices(camera: Camera, pose: np.ndarray) -> list[np.ndarray]:
    """A rectified pair with turned pictures is a level rig of turned cameras, or a whole rig that was turned."""
    baseline_m = float(np.linalg.norm(pose[:3, 3]))
    if camera.rotate and np.allclose(pose, beside(camera, baseline_m)):
        return [pose, beside(replace(camera, rotate=0), baseline_m)]
    return [pose]


def _seen_by_both(disparity: np.ndarray, rig: _Rig) -> np.ndarray:
    if rig.left.seen is not None:
        disparity[~rig.left.seen] = np.nan
    if rig.right.seen is not None:
        columns = (np.arange(disparity.shape[1]) - np.nan_to_num(disparity)).astype(np.intp)
        disparity[~np.take_along_axis(rig.right.seen, columns.clip(0, disparity.shape[1] - 1), axis=1)] = np.nan
    return disparity


def measure_stereo(data: PackedFrames | np.ndarray, camera: Camera, right: OtherView, grid: Size) -> Measurement:
    """Depth for the left camera's frame, at the size of the `grid`."""
    pixels = _SPIKE_PIXELS if isinstance(data, PackedFrames) else _PICTURE_PIXELS
    rigs = [_rig(camera, right.camera, tuple(pose.flat), grid, pixels) for pose in _pose_choices(camera, right.pose)]
    left_picture = grey_picture(data, rigs[0].left_size, _SPIKES_WANTED)
    right_picture = grey_picture(right.data, rigs[0].right_size, _SPIKES_WANTED)
    pairs = [(rig.left(left_picture), rig.right(right_picture)) for rig in rigs]
    surveys = [_survey(*pair) for pair in pairs]
    best = int(np.argmax([np.count_nonzero(survey > 1) for survey in surveys]))
    survey = surveys[best]
    if np.count_nonzero(survey < -1) > max(4 * int(np.count_nonzero(survey > 1)), 0.3 * survey.size, 50):
        raise SpikeDepthError(
            "The cameras seem swapped: things lie further right in the second picture than in the first. The input "
            f"must be the left camera's, and {_RIGHT} the right camera's."
        )
    found = survey[survey > -1]
    depth = sigma = np.full(grid, np.nan, np.float32)
    if found.size > _LEAST_MATCHED_SHARE * survey.size:
        count = 16 * math.ceil((1.1 * np.quantile(found, 0.99) + 4) / 16)
        disparity = _seen_by_both(_disparity(*pairs[best], 0, count), rigs[best])
        disparity[disparity < _LEAST_DISPARITY_PX] = np.nan
        variance = sample(_variance(*pairs[best], disparity), rigs[best].positions)
        disparity = cv2.remap(disparity, rigs[best].positions, None, cv2.INTER_LINEAR, borderValue=np.nan)  # type: ignore[call-overload]
        depth = (rigs[best].depth_times_disparity / disparity).astype(np.float32)
        sigma = np.sqrt(variance / (disparity * disparity) + np.float32(_LEAST_SIGMA**2))
    if np.count_nonzero(depth > 0) < _LEAST_MATCHED_SHARE * depth.size:
        message = (
            "The two cameras' pictures hardly match, so stereo was not used. They must be of one moment, and either "
            f"rectified or described by {option('right_calibration', '--right-calibration')}."
        )
        warnings.warn(message, SpikeDepthWarning, stacklevel=2)
        depth = np.full(grid, np.nan, np.float32)
    return Measurement("stereo", depth, sigma, _FOOTPRINT)
