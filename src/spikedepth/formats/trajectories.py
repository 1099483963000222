"""Poses in the TUM format: a line of t tx ty tz qx qy qz qw for each, camera to world."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.formats.tables import read_table
from spikedepth.poses import Trajectory, quaternion_of

_COLUMNS = (
    {"t", "time", "timestamp", "stamp", "seconds", "time_s"},
    *({axis, f"t{axis}", f"p{axis}", f"t_{axis}", f"p_{axis}"} for axis in "xyz"),
    *({f"q{axis}", f"q_{axis}"} for axis in "xyzw"),
)


def read_trajectory(path: Path | str) -> Trajectory:
    _, rows = read_table(Path(path), "0.033 1.5 0.0 2.1 0.0 0.0 0.0 1.0", names=_COLUMNS)
    return Trajectory.from_rows(rows, str(path))


def write_trajectory(path: Path, poses: Iterable[tuple[float, np.ndarray]]) -> None:
    """From 4x4 poses that each come with their time."""
    rows = [[time_s, *pose[:3, 3], *quaternion_of(pose)] for time_s, pose in poses]
    with atomic_path(path) as partial:
        np.savetxt(partial, rows, "%.9f", header="t tx ty tz qx qy qz qw")
