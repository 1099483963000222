"""The cameras in a bag: which topics hold pictures, and the lens that each one's CameraInfo states."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from spikedepth.camera import Camera, Size, same_aspect
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.bags import Bag, Message
from spikedepth.formats.calibration import Lens, camera_for
from spikedepth.formats.ros_images import depth_of, encoding_of, is_depth, picture_of
from spikedepth.sidecars import read_sidecar

_TOPICS_LISTED = 12


@dataclass(frozen=True)
class CameraInfo:
    """A CameraInfo message, but for its header."""

    topic: str
    size: Size
    model: str
    distortion: tuple[float, ...]
    matrix: tuple[float, ...]
    rectification: tuple[float, ...]
    projection: tuple[float, ...]
    region: tuple[int, int, int, int]
    """Top, left, height and width of the part of the sensor that is read, or zeros for all of it."""

    @classmethod
    def of(cls, message: Message) -> CameraInfo:
        info = message.body
        names = "DKRP" if hasattr(info, "K") else "dkrp"  # ROS 1 or ROS 2
        d, k, r, p = (tuple(getattr(info, name).tolist()) for name in names)
        region = info.roi.y_offset, info.roi.x_offset, info.roi.height, info.roi.width
        return cls(message.topic, (info.height, info.width), info.distortion_model, d, k, r, p, region)

    @property
    def offset_m(self) -> float:
        """How far this camera is to the right of the first one of its stereo rig."""
        return -self.projection[3] / self.projection[0] if self.projection[0] else 0.0

    def camera(self, size: Size, rectified: bool | None) -> Camera | None:
        """For frames of `size`. None if the driver had no calibration, and sent zeros."""
        from spikedepth.formats.calibration_files import calibration_of  # imports YAML, which other inputs do not need

        stated = {"k": self.matrix, "d": self.distortion, "p": self.projection}
        if all(self.size):
            stated |= {"height": self.size[:1], "width": self.size[1:]}
        fields = {key: " ".join(map(repr, values)) for key, values in stated.items()}
        try:
            calibration = calibration_of(self.topic, fields | {"distortionmodel": self.model})
        except ValueError as error:
            raise SpikeDepthError(f"{self.topic} cannot be used: {error}") from None
        if calibration is None:
            return None
        top, left, height, width = self.region
        if height and width and all(self.size) and same_aspect((height, width), size):
            whole = camera_for(self.topic, calibration, self.size, rectified)
            camera = whole.cropped(slice(top, top + height), slice(left, left + width)).resized(size)
        else:
            camera = camera_for(self.topic, calibration, size, rectified)
        return replace(camera, source="camera_info")


def _rectified_by_name(topic: str) -> bool | None:
    """What the names that ROS's image pipeline gives to topics say. None for any other name."""
    parts = topic.lower().replace("/", "_").split("_")
    if {"rect", "rectified", "undistorted"} & set(parts):
        return True
    return False if "raw" in parts or {"image_color", "image_mono"} & set(topic.split("/")) else None


def is_rectified(bag: Bag, topic: str, lens: Lens) -> bool | None:
    """As the user says, or a sidecar, or else the topic's name."""
    if lens.rectified is not None:
        return lens.rectified
    return read_sidecar(bag.path).get("rectified", _rectified_by_name(topic))


def image_topics(bag: Bag) -> list[str]:
    return [topic for topic in bag.named("Image", "CompressedImage") if topic in bag.first]


def picture_topics(bag: Bag) -> list[str]:
    return [topic for topic in image_topics(bag) if not is_depth(bag.first[topic])]


def listed(bag: Bag, topics: list[str]) -> str:
    """Topics with their types and counts, for a message."""
    entries = [f"{name} ({bag.topics[name].type.rpartition('/')[2]}, {bag.topics[name].count})" for name in topics]
    more = f" and {len(entries) - _TOPICS_LISTED} more" if len(entries) > _TOPICS_LISTED else ""
    return ", ".join(entries[:_TOPICS_LISTED]) + more if entries else "none"


def choose_pictures(bag: Bag, asked: str | None) -> str:
    """The topic that was asked for, or else the only one that holds pictures."""
    pictures = picture_topics(bag)
    if not pictures:
        raise SpikeDepthError(
            f"{bag.path} has no pictures: no Image or CompressedImage messages, other than any of depth. "
            f"Its topics: {listed(bag, list(bag.topics))}."
        )
    if asked is None and len(pictures) > 1:
        raise SpikeDepthError(
            f"{bag.path} has several topics of pictures. Choose one with {option('topic', '--topic')}: "
            f"{listed(bag, pictures)}."
        )
    topic = pictures[0] if asked is None else bag.find(asked)
    if topic is None or topic not in pictures:
        fault = f"has no topic {asked}" if topic is None else f"has no pictures on {asked}"
        fault += ", which holds depth" if topic in image_topics(bag) else ""
        raise SpikeDepthError(f"{bag.path} {fault}. Its topics of pictures: {listed(bag, pictures)}.")
    return topic


def _namespace(topic: str) -> list[str]:
    parts = topic.strip("/").split("/")
    return parts[:-2] if parts[-1] in ("compressed", "compressedDepth") else parts[:-1]


def info_topic(bag: Bag, topic: str) -> str | None:
    """The CameraInfo of some images: that in its namespace or frame, or without frame ids the nearest by name."""
    infos = [info for info in bag.named("CameraInfo") if info in bag.first]
    images = image_topics(bag)

    def kinship(image: str, info: str) -> tuple[bool, bool, int]:
        frame_id = bag.first[image].frame_id
        same_frame = bool(frame_id) and frame_id == bag.first[info].frame_id
        shared = sum(1 for end in range(len(info)) if image.startswith(info[:end]))  # /left_image and /left_info
        return _namespace(image) == _namespace(info), same_frame, shared

    def belongs(info: str) -> bool:
        own = kinship(topic, info)
        if any(own[:2]) or (bag.first[topic].frame_id and bag.first[info].frame_id):
            return any(own[:2])
        return all(own > kinship(other, info) for other in images if other != topic)

    return max(filter(belongs, infos), key=lambda info: kinship(topic, info), default=None)


def cameras_of(bag: Bag, topic: str, lens: Lens) -> Callable[[Size, CameraInfo | None], Camera]:
    """Gives a picture's camera: as the user or a sidecar states it, or else by its CameraInfo."""
    rectified = is_rectified(bag, topic, lens)

    @lru_cache(maxsize=1)
    def camera(size: Size, info: CameraInfo | None) -> Camera:
        stated = replace(lens, rectified=rectified).camera(size, bag.path)
        recorded = info.camera(size, rectified) if info and stated.source == "assumed" else None
        return replace(recorded, rotate=stated.rotate, mask=stated.mask) if recorded else stated

    return camera


def images_with_info(bag: Bag, topic: str) -> Iterator[tuple[Message, CameraInfo | None]]:
    """Each image with the latest CameraInfo. Those before the first CameraInfo get that one."""
    partner = info_topic(bag, topic)
    info = CameraInfo.of(bag.first[partner]) if partner else None
    for message in bag.messages([topic, partner] if partner else [topic]):
        if message.topic == topic:
            yield message, info
        else:
            info = CameraInfo.of(message)


def _image_facts(bag: Bag, topic: str) -> dict[str, Any]:
    message = bag.first[topic]
    facts: dict[str, Any] = {"encoding": encoding_of(message), "frame_id": message.frame_id}
    facts["holds"] = "depth" if is_depth(message) else "pictures"
    try:
        height, width = np.shape(depth_of(message) if is_depth(message) else picture_of(message))[:2]
        facts |= {"height": height, "width": width}
        if partner := info_topic(bag, topic):
            camera = CameraInfo.of(bag.first[partner]).camera((height, width), bool(_rectified_by_name(topic)))
            facts |= {"camera_info": partner, "focal_px": camera.focal_px if camera else "not calibrated"}
    except SpikeDepthError as error:
        facts["note"] = str(error)
    return facts


def describe_bag(bag: Bag) -> dict[str, Any]:
    """What `info` says of a bag."""
    topics: dict[str, dict[str, Any]] = {}
    for name, topic in bag.topics.items():
        topics[name] = {"type": topic.type, "messages": topic.count}
    for name in image_topics(bag):
        topics[name] |= _image_facts(bag, name)
    suffix = "" if bag.path.is_dir() else bag.path.suffix.lower()
    kind = {".bag": "ROS 1 bag", ".mcap": "MCAP"}.get(suffix, "ROS 2 bag")
    facts = {"format": kind, "duration_s": round(bag.duration_s, 6), "topics": topics}
    return facts if picture_topics(bag) else facts | {"note": "It holds no pictures."}
