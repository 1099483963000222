"""Joining what other sensors recorded to a camera's frames, by time."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from spikedepth.errors import SpikeDepthError, option
from spikedepth.frames import Frame
from spikedepth.geometry.view_history import with_views
from spikedepth.poses import Trajectory

_ANOTHER_CLOCK_S = 3600.0  # a sensor that starts this long after the camera is not worth waiting for


def time_in_name(name: str, least_decimals: int = 3) -> float | None:
    """The seconds in a file's name without its suffix: TUM's 1305031102.175304, or EuRoC's nanoseconds."""
    if re.fullmatch(r"\d{18,19}", name):
        return int(name) / 1e9
    return float(name) if re.fullmatch(rf"\d+\.\d{{{least_decimals},}}", name) else None


def clocks_apart(name: str, start_s: float, frames_s: str) -> SpikeDepthError:
    return SpikeDepthError(
        f"The clocks do not overlap: the input's frames are at {frames_s}, and nothing in {name}, which starts at "
        f"{start_s:.3f} s, is that near in time. Times are in seconds. If the clocks differ, give that one's reading "
        f"at the input's time 0 as {option('time_offset_s', '--time-offset')}."
    )


def _overlapping[Item](
    pairs: Iterable[tuple[Frame, Item | None]], name: str, start_s: float, end_s: float = math.inf
) -> Iterator[tuple[Frame, Item | None]]:
    """`pairs`, with an error as soon as it is clear that no frame has a partner."""
    first_s = None
    found = False
    for frame, item in pairs:
        first_s = frame.time_s if first_s is None else first_s
        found |= item is not None
        if not found and not start_s - _ANOTHER_CLOCK_S < frame.time_s <= end_s:
            raise clocks_apart(name, start_s, f"{first_s:.3f} s and later")
        yield frame, item
    if first_s is not None and not found:
        raise clocks_apart(name, start_s, f"{first_s:.3f} to {frame.time_s:.3f} s")


def paired_by_time[Item](
    frames: Iterable[Frame], timed: Iterable[tuple[float, Item]], largest_gap_s: float, name: str
) -> Iterator[tuple[Frame, Item | None]]:
    """Each frame with the nearest of `timed`, or None if none is within `largest_gap_s`.

    Both come in order of time, and only one item is read ahead. `name` is what messages call the items.
    """
    items = iter(timed)
    if (first := next(items, None)) is None:
        raise SpikeDepthError(f"There is nothing in {name}.")

    def pairs(nearest: tuple[float, Item]) -> Iterator[tuple[Frame, Item | None]]:
        following = next(items, None)
        for frame in frames:
            while following and following[0] - frame.time_s <= frame.time_s - nearest[0]:
                nearest = following
                following = next(items, None)
            yield frame, nearest[1] if abs(nearest[0] - frame.time_s) <= largest_gap_s else None

    yield from _overlapping(pairs(first), name, first[0])


def with_poses(
    frames: Iterable[Frame], trajectory: Trajectory, time_offset_s: float = 0.0, live: bool = False
) -> Iterator[Frame]:
    """Each frame with its pose and the views to triangulate from, where the trajectory covers it."""
    pairs = ((frame, trajectory.at(frame.time_s + time_offset_s)) for frame in frames)
    start_s, end_s = trajectory.time_s[[0, -1]] - time_offset_s
    posed = (replace(frame, pose=pose) for frame, pose in _overlapping(pairs, trajectory.name, start_s, end_s))
    return with_views(posed, trajectory.name, wait=not live)
