"""What corners tracked between two pictures say of their poses: a wrong convention or unit, or a small misalignment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.frames import OtherView
from spikedepth.geometry.measurement import grey_picture, reduced_size
from spikedepth.geometry.parallax import undistorter

_PIXELS = 40_000
_FEWEST_TRACKS = 25
_TOLERANCE_PX = 0.7
_TOLERANCE_SHARE = 0.08  # of how far a corner moved
_CONVINCING = 0.6  # of the corners
_FURTHEST_M = 300.0
_MOUNTING_SIGMA = 0.02  # radians
_TRACK_SIGMA_PX = 0.3
_CORNERS_PER_ERROR = 6  # neighbours err alike
_SIGNIFICANT = 6.0  # chi-squared with three degrees of freedom
_Y_UP = np.diag([1.0, -1.0, -1.0, 1.0])
_X_FORWARD = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_MISTAKES = {
    "inverted: they take the world to the camera": np.linalg.inv,
    "for a camera with y up and z backward, as in OpenGL, Blender and ARKit": lambda pose: pose @ _Y_UP,
    "for a body with x forward and z up, as in ROS": lambda pose: pose @ _X_FORWARD,
}


class WrongPosesError(SpikeDepthError):
    """The pictures contradict the poses."""


@dataclass(frozen=True)
class Tracks:
    rays: np.ndarray
    """(N, 3) of each corner in the later view, with z = 1."""
    seen: np.ndarray
    """The same in the earlier view."""
    focal_px: float
    pose: np.ndarray
    earlier_pose: np.ndarray

    def misses(self, convert: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For still points in front of the camera: the (N, 2) pixels left unexplained, the parallax, and 1 / depth."""
        relative = np.linalg.solve(convert(self.earlier_pose), convert(self.pose))
        turned = self.rays @ relative[:3, :3].T
        moved = (self.seen[:, :2] * turned[:, 2:] - turned[:, :2]) * self.focal_px
        along = (relative[:2, 3] - self.seen[:, :2] * relative[2, 3]) * self.focal_px
        inverse_depth = ((moved * along).sum(axis=1) / (np.square(along).sum(axis=1) + 1e-18)).clip(min=0)
        parallax = inverse_depth[:, None] * along
        return moved - parallax, parallax, inverse_depth

    @cached_property
    def linearised(self) -> tuple[np.ndarray, np.ndarray]:
        """The (N, 2) misses in standard deviations, and their (N, 2, 3) slopes as the camera's axes are turned."""
        turns = [_turn(axis_angle) for axis_angle in _MOUNTING_SIGMA * np.eye(4, 3, -1)]
        start, *turned = (self.misses(partial(_turned, turn))[0] / _TRACK_SIGMA_PX for turn in turns)
        return start, np.stack([each - start for each in turned], axis=-1) / _MOUNTING_SIGMA


def _turned(turn: np.ndarray, pose: np.ndarray) -> np.ndarray:
    return pose @ turn


def track_corners(view: OtherView, earlier: OtherView) -> Tracks | None:
    """None if too few can be followed there and back."""
    size = reduced_size(view.camera.size, _PIXELS)
    rectifier = undistorter(view.camera, size)
    first, second = (rectifier(grey_picture(each.data, size)) for each in (view, earlier))
    seen = None if rectifier.seen is None else cv2.erode(rectifier.seen.view(np.uint8), np.ones((9, 9), np.uint8))
    corners = cv2.goodFeaturesToTrack(first, 250, 0.005, 7, mask=seen)
    if corners is None:
        return None
    there, found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, None, winSize=(13, 13))  # type: ignore[call-overload]
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(second, first, there, None, winSize=(13, 13))  # type: ignore[call-overload]
    good = np.logical_and(found, found_back).ravel() & (np.abs(back - corners).reshape(-1, 2).max(axis=1) < 0.5)
    to_rays = np.linalg.inv(rectifier.pinhole.matrix).T
    rays = [np.column_stack([pixels.reshape(-1, 2), np.ones(len(good))])[good] @ to_rays for pixels in (corners, there)]
    tracks = Tracks(rays[0], rays[1], rectifier.pinhole.focal_px, view.pose, earlier.pose)
    return tracks if good.sum() >= _FEWEST_TRACKS else None


def _explained(tracks: Tracks, convert: Callable[[np.ndarray], np.ndarray]) -> tuple[float, np.ndarray]:
    """The share of the corners that could be still points, and the depths of those with clear parallax."""
    missed, parallax, inverse_depth = tracks.misses(convert)
    tolerance = _TOLERANCE_PX + _TOLERANCE_SHARE * tracks.focal_px * np.linalg.norm(tracks.seen - tracks.rays, axis=1)
    fits = np.linalg.norm(missed, axis=1) < tolerance
    clear = fits & (np.linalg.norm(parallax, axis=1) > 2 * tolerance)
    return float(fits.mean()), 1 / inverse_depth[clear]


def poses_confirmed(tracks: Tracks, name: str) -> bool:
    """Whether the pictures bear the poses out. False if they cannot tell yet, and an error if they show a mistake."""
    share, depths = _explained(tracks, lambda pose: pose)
    rivals = {mistake: _explained(tracks, undo)[0] for mistake, undo in _MISTAKES.items()}
    mistake = max(rivals, key=rivals.__getitem__)
    if rivals[mistake] > max(_CONVINCING, share + 0.45):
        raise WrongPosesError(
            f"The pictures do not move as {name} says, but do if its poses are {mistake}. Each pose must take the "
            "camera's axes (x right, y down, z forward) to the world's."
        )
    if share < _CONVINCING or len(depths) < len(tracks.rays) / 4:
        return False
    if (nearest := np.quantile(depths, 0.25)) > _FURTHEST_M:
        raise WrongPosesError(
            f"By {name}, even the nearer things in view are {nearest:.0f} m away, so its positions seem to be in "
            "millimetres. They must be in metres."
        )
    return share > rivals[mistake]


def _turn(axis_angle: np.ndarray) -> np.ndarray:
    turn = np.eye(4)
    turn[:3, :3] = cv2.Rodrigues(axis_angle)[0]
    return turn


def fit_mounting(all_tracks: Sequence[Tracks]) -> np.ndarray:
    """The turn of the camera's axes that best puts corners on their epipolar lines, or none if it is not clear.

    A principal point that is out by 2% of the focal length acts as such a turn, and puts depth out by about 5%.
    """
    start, slopes = (np.concatenate(parts) for parts in zip(*(tracks.linearised for tracks in all_tracks), strict=True))
    axis_angle = np.zeros(3)
    for tolerance in (9, 4, 1, 1, 1):
        weights = 1 / (1 + np.square(start + slopes @ axis_angle).sum(axis=1) / tolerance) / _CORNERS_PER_ERROR
        weighted = (slopes * weights[:, None, None]).reshape(-1, 3).T
        precision = weighted @ slopes.reshape(-1, 3) + np.eye(3) / _MOUNTING_SIGMA**2
        axis_angle = -np.linalg.solve(precision, weighted @ start.ravel())
    return _turn(axis_angle) if axis_angle @ precision @ axis_angle > _SIGNIFICANT else np.eye(4)
