"""Telling poses in the wrong convention or unit from right ones, by how corners move between two pictures."""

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
_Y_UP = np.diag([1.0, -1.0, -1.0, 1.0])
_X_FORWARD = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
_MISTAKES = {
    "inverted: they take the world to the camera": np.linalg.inv,
    "for a camera with y up and z backward, as in OpenGL, Blender and ARKit": lambda pose: pose @ _Y_UP,
    "for a body with x forward and z up, as in ROS": lambda pose: pose @ _X_FORWARD,
}


def _tracks(view: OtherView, earlier: OtherView) -> tuple[np.ndarray, np.ndarray, float]:
    """The (N, 3) rays of corners in each view, and the focal length that they were tracked at."""
    size = reduced_size(view.camera.size, _PIXELS)
    rectifier = undistorter(view.camera, size)
    first, second = (rectifier(grey_picture(each.data, size)) for each in (view, earlier))
    seen = None if rectifier.seen is None else cv2.erode(rectifier.seen.view(np.uint8), np.ones((9, 9), np.uint8))
    corners = cv2.goodFeaturesToTrack(first, 200, 0.02, 8, mask=seen)
    if corners is None:
        return np.empty((0, 3)), np.empty((0, 3)), 1.0
    there, found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, None, winSize=(13, 13))  # type: ignore[call-overload]
    back, found_back, _ = cv2.calcOpticalFlowPyrLK(second, first, there, None, winSize=(13, 13))  # type: ignore[call-overload]
    good = (found & found_back).ravel().astype(bool) & (np.abs(back - corners).reshape(-1, 2).max(axis=1) < 0.5)
    to_rays = np.linalg.inv(rectifier.pinhole.matrix).T
    rays = [np.column_stack([pixels.reshape(-1, 2), np.ones(len(good))])[good] @ to_rays for pixels in (corners, there)]
    return rays[0], rays[1], rectifier.pinhole.focal_px


def _explained(rays: np.ndarray, seen: np.ndarray, focal_px: float, relative: np.ndarray) -> tuple[float, np.ndarray]:
    """The share of the corners that could be still points in front of the camera, and the depths of the clear ones."""
    turned = rays @ relative[:3, :3].T
    moved = (seen[:, :2] * turned[:, 2:] - turned[:, :2]) * focal_px
    along = (relative[:2, 3] - seen[:, :2] * relative[2, 3]) * focal_px
    inverse_depth = ((moved * along).sum(axis=1) / (np.square(along).sum(axis=1) + 1e-18)).clip(min=0)
    parallax = inverse_depth[:, None] * along
    tolerance = _TOLERANCE_PX + _TOLERANCE_SHARE * focal_px * np.linalg.norm(seen - rays, axis=1)
    fits = (np.linalg.norm(moved - parallax, axis=1) < tolerance) & (turned[:, 2] > 0)
    clear = fits & (np.linalg.norm(parallax, axis=1) > 2 * tolerance)
    return float(fits.mean()), 1 / inverse_depth[clear]


def poses_confirmed(view: OtherView, earlier: OtherView, name: str) -> bool:
    """Whether the pictures bear the poses out. False if they cannot tell yet, and an error if they show a mistake."""
    rays, seen, focal_px = _tracks(view, earlier)
    if len(rays) < _FEWEST_TRACKS:
        return False
    share, depths = _explained(rays, seen, focal_px, np.linalg.solve(earlier.pose, view.pose))
    rivals = {
        mistake: _explained(rays, seen, focal_px, np.linalg.solve(undo(earlier.pose), undo(view.pose)))[0]
        for mistake, undo in _MISTAKES.items()
    }
    mistake = max(rivals, key=rivals.__getitem__)
    if rivals[mistake] > max(_CONVINCING, share + 0.45):
        raise SpikeDepthError(
            f"The pictures do not move as {name} says, but do if its poses are {mistake}. Each pose must take the "
            "camera's axes (x right, y down, z forward) to the world's."
        )
    if share < _CONVINCING or len(depths) < len(rays) / 4:
        return False
    if (nearest := np.quantile(depths, 0.25)) > _FURTHEST_M:
        raise SpikeDepthError(
            f"By {name}, even the nearer things in view are {nearest:.0f} m away, so its positions seem to be in "
            "millimetres. They must be in metres."
        )
    return share > rivals[mistake]
