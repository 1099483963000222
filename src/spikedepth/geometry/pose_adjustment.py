"""Small corrections to a given relative pose, from how far matches lie beside their epipolar lines.

Odometry that is out by a fifth of a degree, or a principal point by a few pixels, would put depth out by 10%.
"""

import numpy as np

_TURN_SIGMA = 0.0003  # radians
_HEADING_SIGMA = 0.003  # of the translation's length
_MATCH_SIGMA = 0.3  # pixels
_INDEPENDENT_MATCHES = 100
_SHAPE_SIGMA = 0.1
_ALONG = 0.5
_AXIS_SIGMA = 0.015


def adjusted(
    relative: np.ndarray,
    rays: np.ndarray,
    inverse_depth: np.ndarray,
    seen: np.ndarray,
    weights: np.ndarray,
    focal_px: float,
) -> np.ndarray:
    """The 3x4 `relative` pose, moved so that (N, 3) `rays` at about `inverse_depth` land nearer where they were `seen`.

    `seen` is (N, 2) rays of the other view. The distance travelled stays as it is, since pictures cannot tell it.
    """
    import cv2

    shift = relative[:, 3]
    turned = rays @ relative[:, :3].T
    points = turned + inverse_depth[:, None] * shift
    along = shift[:2] - seen * shift[2]
    length = np.linalg.norm(along, axis=1) + 1e-9
    along /= length[:, None]
    missed = (seen - points[:, :2] / points[:, 2:]) * focal_px
    parallax = focal_px * length * inverse_depth / points[:, 2]
    rows = []
    for direction, scale_term in ((along[:, ::-1] * (1, -1), 0 * parallax), (along, parallax)):
        slope = np.column_stack([direction, -(direction * seen).sum(axis=1)]) * (focal_px / points[:, 2:])
        rows.append(
            np.column_stack(
                [np.cross(turned, slope), inverse_depth[:, None] * slope, scale_term, (direction * missed).sum(axis=1)]
            )
        )
    system = np.vstack(rows)
    variances = np.r_[0 * parallax, np.square(_SHAPE_SIGMA * parallax)] + _MATCH_SIGMA**2
    weights = np.r_[weights[0], _ALONG * weights[1]] * (_INDEPENDENT_MATCHES / len(rays))
    distance = np.linalg.norm(shift)
    # A principal point that is out turns the camera's axes, in both views alike.
    tilt = np.zeros((7, 2))
    tilt[:3] = (np.eye(3) - relative[:, :3])[:, :2]
    tilt[3:6] = np.cross(np.eye(3)[:2], shift).T
    covariance = np.diag([*[_TURN_SIGMA**2] * 3, *[(_HEADING_SIGMA * distance) ** 2] * 3, 1.0])
    prior = np.linalg.inv(covariance + _AXIS_SIGMA**2 * tilt @ tilt.T)
    step = np.zeros(7)
    for slack in (10, 3, 1):
        residuals = system[:, 7] - system[:, :7] @ step
        weighted = system[:, :7].T * (weights / (variances + residuals * residuals / slack))
        step = np.linalg.solve(weighted @ system[:, :7] + prior, weighted @ system[:, 7])
    return np.column_stack([cv2.Rodrigues(step[:3])[0] @ relative[:, :3], shift + step[3:6]])
