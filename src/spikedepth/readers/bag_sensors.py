"""Measured depth from a bag's other topics: a second camera, a range sensor, and poses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spikedepth.camera import same_aspect
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.bags import Bag, Message
from spikedepth.formats.calibration import Lens
from spikedepth.formats.levels import Levels
from spikedepth.formats.ros_cameras import (
    CameraInfo,
    cameras_of,
    image_topics,
    images_with_info,
    info_topic,
    is_rectified,
    listed,
    picture_topics,
)
from spikedepth.formats.ros_images import depth_of, may_be_depth, picture_of, points_of
from spikedepth.formats.ros_transforms import POSE_TYPES, TransformTree, camera_trajectory
from spikedepth.frames import Frame, OtherView
from spikedepth.geometry.reprojection import project_points, reproject_depth
from spikedepth.readers.pairing import paired_by_time, with_poses
from spikedepth.readers.right_camera import StereoRig
from spikedepth.readers.source import Selection, Source
from spikedepth.resampling import resize_nearest

_STEREO_GAP_S = 0.01  # further apart, the rig's own motion would pass for disparity
_RANGE_GAP_S = 0.05
_LIDAR_SPACING_RAD = 0.005


@dataclass
class BagSensors:
    """Joins other topics to the frames of the pictures on `topic`."""

    bag: Bag
    topic: str
    chosen: Selection

    @cached_property
    def _tree(self) -> TransformTree:
        return TransformTree(self.bag)

    def _named(self, given: object, suitable: list[str], holding: str) -> str | None:
        """The topic that an option names. None if it names a file, or is not given."""
        if not isinstance(given, Path):
            return None
        topic = self.bag.find(given.as_posix())
        if topic in suitable or (topic is None and given.exists()):
            return topic
        raise SpikeDepthError(
            f"{given} is neither a file nor a topic of {holding} in {self.bag.path}. "
            f"Its topics of {holding}: {listed(self.bag, suitable)}."
        )

    def join(self, source: Source) -> Source:
        """The input with those of the user's sensors that name topics."""
        bag = self.bag
        sensors = self.chosen.sensors
        others = [topic for topic in picture_topics(bag) if topic != self.topic]
        ranges = [topic for topic in image_topics(bag) if may_be_depth(bag.first[topic])] + bag.named("PointCloud2")
        for name, topic, with_sensor in (
            ("right", self._named(sensors.right, others, "another camera's pictures"), self._with_right),
            ("measured", self._named(sensors.measured, ranges, "depth"), self._with_range),
            ("poses", self._named(sensors.poses, bag.named(*POSE_TYPES), "poses"), self._with_poses),
        ):
            if topic:
                source = replace(source, frames=with_sensor(source.frames, topic), supplied=source.supplied | {name})
        return source

    def _paired(
        self, frames: Iterable[Frame], topic: str, largest_gap_s: float, offset_s: float = 0.0
    ) -> Iterator[tuple[Frame, tuple[Message, CameraInfo | None] | None]]:
        if topic in image_topics(self.bag):
            messages = images_with_info(self.bag, topic)
        else:
            messages = ((message, None) for message in self.bag.messages([topic]))
        timed = ((item[0].time_s - offset_s, item) for item in messages)
        return paired_by_time(frames, timed, largest_gap_s, topic)

    def _calibrated_rig(self, right: str) -> np.ndarray | None:
        """The right camera's pose in the left's axes, if their CameraInfo is from a stereo calibration."""
        topics = self.topic, right
        infos = [CameraInfo.of(self.bag.first[name]) for topic in topics if (name := info_topic(self.bag, topic))]
        if len(infos) < 2 or infos[0].offset_m == infos[1].offset_m:
            return None
        baseline_m = self.chosen.sensors.baseline_m
        pose = np.eye(4)
        pose[0, 3] = infos[1].offset_m - infos[0].offset_m if baseline_m is None else baseline_m
        # R turns a raw camera's axes into the rectified ones, in which the baseline runs along x.
        turns = np.stack([np.eye(4)] * 2)
        for turn, topic, info in zip(turns, topics, infos, strict=True):
            if not is_rectified(self.bag, topic, self.chosen.lens) and any(info.rectification):
                turn[:3, :3] = np.reshape(info.rectification, (3, 3))
        return turns[0].T @ pose @ turns[1]

    def _right_by_transforms(self, message: Message, frame: Frame) -> np.ndarray | None:
        fix = f"Its CameraInfo has no baseline either, so give {option('baseline_m', '--baseline')}."
        if message.frame_id == frame.frame_id:
            raise SpikeDepthError(f"{message.topic} has the frame id of {self.topic}, so no transform places it. {fix}")
        try:
            return self._tree.between(message.frame_id, frame.frame_id or "")(frame.time_s)
        except SpikeDepthError as error:
            raise SpikeDepthError(f"{error.wording} {fix}") from None

    def _with_right(self, frames: Iterable[Frame], topic: str) -> Iterator[Frame]:
        lens = self.chosen.lens
        sensors = self.chosen.sensors
        rig = self._calibrated_rig(topic)
        stated = sensors.right_calibration or lens.calibration or (rig is None and sensors.baseline_m is not None)
        stated_rig = StereoRig(sensors.baseline_m, sensors.right_calibration, lens.calibration)
        camera_of = cameras_of(self.bag, topic, replace(lens, mask=None))
        levels = Levels()
        for frame, partner in self._paired(frames, topic, _STEREO_GAP_S):
            if partner is None:
                yield frame
                continue
            message, info = partner
            picture = picture_of(message, levels)
            if stated:
                yield stated_rig.with_right(frame, picture)
                continue
            camera = camera_of(picture.shape[:2], info)
            if camera.source == "assumed":  # a twin of the left camera is likelier
                camera = replace(frame.camera, mask=None).resized(camera.size)
            pose = self._right_by_transforms(message, frame) if rig is None else rig
            yield frame if pose is None else replace(frame, right=OtherView(picture, camera, pose))

    def _measured(self, frame: Frame, message: Message, info: CameraInfo | None) -> np.ndarray | None:
        pose = self._tree.between(message.frame_id, frame.frame_id or "")(frame.time_s)
        if pose is None:
            return None
        if message.topic not in self.bag.first:
            return project_points(points_of(message), pose, frame.camera, _LIDAR_SPACING_RAD * frame.camera.focal_px)
        depth = depth_of(message, self.chosen.sensors.depth_scale)
        rectified = is_rectified(self.bag, message.topic, Lens()) is not False  # unless its name says that it is raw
        sensor = info.camera(depth.shape, rectified) if info else None
        registered = message.frame_id == frame.frame_id and same_aspect(depth.shape, frame.camera.size)
        if registered and (sensor is None or info_topic(self.bag, message.topic) == info_topic(self.bag, self.topic)):
            return resize_nearest(depth, frame.camera.size)
        if sensor is None:
            raise SpikeDepthError(f"{message.topic} is not registered to {self.topic}, and has no CameraInfo.")
        return reproject_depth(depth, sensor, pose, frame.camera)

    def _with_range(self, frames: Iterable[Frame], topic: str) -> Iterator[Frame]:
        if self.chosen.sensors.measured_calibration:
            name = option("measured_calibration", "--measured-calibration")
            raise SpikeDepthError(f"{name} is for files. {topic} is placed by the bag's CameraInfo and transforms.")
        for frame, partner in self._paired(frames, topic, _RANGE_GAP_S, self.chosen.sensors.time_offset_s):
            yield replace(frame, measured=self._measured(frame, *partner)) if partner else frame

    def _with_poses(self, frames: Iterable[Frame], topic: str) -> Iterator[Frame]:
        trajectory = camera_trajectory(self.bag, topic, self.bag.first[self.topic].frame_id, self._tree)
        return with_poses(frames, trajectory, self.chosen.sensors.time_offset_s, self.chosen.live)
