"""Where things are in a bag: its tree of transforms, and its topics of poses."""

from array import array
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.formats.bags import NS_PER_S, Bag, stamp_of
from spikedepth.poses import Trajectory, pose_matrix

TRANSFORM_TYPES = ("TFMessage", "tfMessage")
POSE_TYPES = ("Odometry", "PoseStamped", "PoseWithCovarianceStamped", "TransformStamped", *TRANSFORM_TYPES)

PoseAt = Callable[[float], np.ndarray | None]
"""Gives the 4x4 pose at a time, or None where it is not known."""
_Links = dict[str, tuple[str, Trajectory | np.ndarray]]
"""For each frame id, its parent and its pose in that parent, which moves or is fixed."""


def _row(stamped: Any, recorded_ns: int) -> list[float]:
    """t tx ty tz qx qy qz qw of any message that holds one pose or transform."""
    if hasattr(stamped, "transform"):
        place = stamped.transform.translation
        turn = stamped.transform.rotation
    else:
        pose = getattr(stamped.pose, "pose", stamped.pose)  # it may come with a covariance
        place = pose.position
        turn = pose.orientation
    time_s = (stamp_of(stamped.header) or recorded_ns) / NS_PER_S
    return [time_s, place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w]


def _valid(numbers: array[float]) -> np.ndarray:
    """(N, 8) rows. Estimators that have lost track send NaN, or a quaternion of zeros."""
    rows = np.frombuffer(numbers).reshape(-1, 8)
    return rows[np.isfinite(rows).all(axis=1) & rows[:, 4:].any(axis=1)]


def _bare(frame_id: str) -> str:
    return frame_id.lstrip("/")  # as tf2 does


def _chain(links: _Links, frame_id: str) -> list[str]:
    """A frame id and its ancestors."""
    chain = [frame_id]
    while chain[-1] in links and links[chain[-1]][0] not in chain:
        chain.append(links[chain[-1]][0])
    return chain


def _composed(links: _Links, children: list[str], time_s: float) -> np.ndarray | None:
    pose = np.eye(4)
    for child in children:
        link = links[child][1]
        step = link.at(time_s) if isinstance(link, Trajectory) else link
        if step is None:
            return None
        pose = step @ pose
    return pose


def _between(links: _Links, source: str, target: str) -> PoseAt | None:
    upward = _chain(links, source)
    downward = _chain(links, target)
    common = next((frame_id for frame_id in upward if frame_id in downward), None)
    if common is None:
        return None

    def pose_at(time_s: float) -> np.ndarray | None:
        first, second = (_composed(links, chain[: chain.index(common)], time_s) for chain in (upward, downward))
        return None if first is None or second is None else np.linalg.solve(second, first)

    return pose_at


class TransformTree:
    """A bag's /tf and /tf_static. Each is read only when it is needed."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag

    def _read(self, static: bool) -> _Links:
        topics = [topic for topic in self._bag.named(*TRANSFORM_TYPES) if topic.endswith("_static") == static]
        parents: dict[str, str] = {}
        numbers: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        for message in self._bag.messages(topics):
            for stamped in message.body.transforms:
                child = _bare(stamped.child_frame_id)
                parent = _bare(stamped.header.frame_id)
                if parents.setdefault(child, parent) == parent:
                    numbers[child].extend(_row(stamped, message.recorded_ns))
        links: _Links = {}
        for child, rows in zip(numbers, map(_valid, numbers.values()), strict=True):
            if len(rows) and (static or (rows[:, 1:] == rows[0, 1:]).all()):  # ROS 1 repeats fixed ones on /tf
                links[child] = parents[child], pose_matrix(rows[-1, 1:4], rows[-1, 4:])
            elif len(rows):
                links[child] = parents[child], Trajectory.from_rows(rows, f"the transforms of {child}")
        return links

    @cached_property
    def _static(self) -> _Links:
        return self._read(static=True)

    @cached_property
    def _all(self) -> _Links:
        return self._read(static=False) | self._static

    def between(self, source: str, target: str) -> PoseAt:
        """The pose of one frame id's axes in another's."""
        ends = _bare(source), _bare(target)
        if pose_at := _between({}, *ends) or _between(self._static, *ends) or _between(self._all, *ends):
            return pose_at
        raise SpikeDepthError(
            f"{self._bag.path} has no transform between the frames {source!r} and {target!r}, so it does not say how "
            "the sensors are mounted. Record /tf_static and /tf as well."
        )

    def motion_of(self, frame_id: str) -> tuple[Trajectory, PoseAt]:
        """The most often sampled of the moving links above a frame id, and that frame id's pose in the tree's root."""
        *children, root = _chain(self._all, _bare(frame_id))
        moving = [link for child in children if isinstance(link := self._all[child][1], Trajectory)]
        if not moving:
            raise SpikeDepthError(f"No transform in {self._bag.path} moves the camera's frame, {frame_id!r}.")
        return max(moving, key=lambda link: len(link.time_s)), self.between(frame_id, root)


@dataclass(frozen=True, eq=False)
class _CameraTrajectory(Trajectory):
    """A camera's poses over the span of the thing that carries it.

    The carrier's are interpolated first, and the camera's follow from those.
    """

    pose_at: PoseAt = field(kw_only=True)

    def at(self, time_s: float) -> np.ndarray | None:
        return self.pose_at(time_s)


def camera_trajectory(bag: Bag, topic: str, frame_id: str, tree: TransformTree) -> Trajectory:
    """The poses of the camera `frame_id`, from a topic of `POSE_TYPES`.

    Messages that name a child frame are joined to the camera through the tree. Others are the camera's own.
    """
    if topic in bag.named(*TRANSFORM_TYPES):
        carrier, pose_at = tree.motion_of(frame_id)
        return _CameraTrajectory(carrier.time_s, carrier.positions, carrier.quaternions, topic, pose_at=pose_at)
    numbers = array("d")
    child = ""
    for message in bag.messages([topic]):
        numbers.extend(_row(message.body, message.recorded_ns))
        child = getattr(message.body, "child_frame_id", "")
    carrier = Trajectory.from_rows(_valid(numbers), topic)
    if not child:
        return carrier
    mounting_at = tree.between(frame_id, child)

    def mounted(time_s: float) -> np.ndarray | None:
        pose = carrier.at(time_s)
        mounting = mounting_at(time_s)
        return None if pose is None or mounting is None else pose @ mounting

    return _CameraTrajectory(carrier.time_s, carrier.positions, carrier.quaternions, topic, pose_at=mounted)
