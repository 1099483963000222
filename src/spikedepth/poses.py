"""Poses: 4x4 matrices from a camera's axes (x right, y down, z forward) to others, in metres."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikedepth.errors import SpikeDepthError

_LONGEST_GAP = 10  # times the usual interval between poses; a longer one means that tracking was lost


def pose_matrix(position: np.ndarray, quaternion: np.ndarray) -> np.ndarray:
    """The pose at `position`, turned by a `quaternion` x, y, z, w of any length."""
    x, y, z, w = np.asarray(quaternion, np.float64) / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    pose = np.eye(4)
    pose[:3, :3] += 2 * w * cross + 2 * cross @ cross
    pose[:3, 3] = position
    return pose


def quaternion_of(pose: np.ndarray) -> np.ndarray:
    """x, y, z, w of a pose's rotation. The eigenvector form needs no special case near a half turn."""
    rotation = pose[:3, :3]
    trace = np.trace(rotation)
    skew = rotation - rotation.T
    form = np.empty((4, 4))
    form[:3, :3] = rotation + rotation.T - trace * np.eye(3)
    form[3] = form[:, 3] = skew[2, 1], skew[0, 2], skew[1, 0], trace
    quaternion = np.linalg.eigh(form)[1][:, -1]
    return quaternion if quaternion[3] >= 0 else -quaternion


def _slerp(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """A multiple of the quaternion that is `share` of the shorter way between two of unit length."""
    second = second if first @ second >= 0 else -second
    half_turns = np.arccos(min(first @ second, 1.0)) / np.pi
    return (1 - share) * np.sinc((1 - share) * half_turns) * first + share * np.sinc(share * half_turns) * second


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Camera-to-world poses at increasing times."""

    time_s: np.ndarray
    """(N,) float64."""
    positions: np.ndarray
    """(N, 3) metres."""
    quaternions: np.ndarray
    """(N, 4) x, y, z, w, of unit length."""
    name: str = "the poses"
    """What messages call it."""

    @classmethod
    def from_rows(cls, rows: np.ndarray, name: str = "the poses") -> Trajectory:
        """From (N, 8) rows of t tx ty tz qx qy qz qw, in any order. Of rows with one time, the first counts."""
        rows = np.asarray(rows, np.float64)
        if rows.ndim != 2 or rows.shape[1] != 8 or not np.isfinite(rows).all():
            raise SpikeDepthError(f"Each of {name} must be 8 finite numbers: t tx ty tz qx qy qz qw.")
        rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
        if len(rows) < 2:
            raise SpikeDepthError(f"Motion needs at least two poses at different times, and {name} has {len(rows)}.")
        lengths = np.linalg.norm(rows[:, 4:], axis=1, keepdims=True)
        if (wrong := np.abs(lengths[:, 0] - 1) > 0.05).any():
            raise SpikeDepthError(
                f"In {name}, the quaternion at {rows[wrong.argmax(), 0]:.6f} s has length "
                f"{lengths[wrong.argmax(), 0]:.3g}, not 1. The columns are t tx ty tz qx qy qz qw."
            )
        return cls(rows[:, 0], rows[:, 1:4], rows[:, 4:] / lengths, name)

    @cached_property
    def interval_s(self) -> float:
        """The usual time from one pose to the next."""
        return float(np.median(np.diff(self.time_s)))

    def at(self, time_s: float) -> np.ndarray | None:
        """The interpolated pose, or None if over half an interval outside the trajectory or inside a gap in it."""
        after = int(np.clip(np.searchsorted(self.time_s, time_s), 1, len(self.time_s) - 1))
        start, end = self.time_s[after - 1 : after + 1]
        bridged = start <= time_s <= end and end - start <= _LONGEST_GAP * self.interval_s
        if not bridged and min(abs(time_s - start), abs(time_s - end)) > self.interval_s / 2:
            return None
        share = (time_s - start) / (end - start)
        position = (1 - share) * self.positions[after - 1] + share * self.positions[after]
        return pose_matrix(position, _slerp(self.quaternions[after - 1], self.quaternions[after], share))
