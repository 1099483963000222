"""ROS bags and MCAP files, a frame for each picture on one topic."""

from collections.abc import Iterator
from pathlib import Path

from spikedepth.formats.bags import BAG_SUFFIXES, Bag, is_bag, is_bag_part
from spikedepth.formats.levels import Levels
from spikedepth.formats.ros_cameras import cameras_of, choose_pictures, images_with_info
from spikedepth.formats.ros_images import picture_of
from spikedepth.frames import Frame
from spikedepth.readers.bag_sensors import BagSensors
from spikedepth.readers.source import Reader, Selection, Source, with_camera_files


def _frames(bag: Bag, topic: str, chosen: Selection) -> Iterator[Frame]:
    camera_of = cameras_of(bag, topic, chosen.lens)
    levels = Levels()
    for message, info in chosen.of(images_with_info(bag, topic)):
        picture = picture_of(message, levels)
        size = picture.shape[:2]
        camera = chosen.camera if chosen.camera and chosen.camera.size == size else camera_of(size, info)
        yield Frame(picture, message.time_s, camera, stamp_ns=message.stamp_ns, frame_id=message.frame_id)


def _open(path: Path, chosen: Selection) -> Source:
    bag = Bag(path)
    topic = choose_pictures(bag, chosen.topic)
    count = len(range(bag.topics[topic].count)[chosen.start : chosen.stop : chosen.stride])
    source = Source("bag", _frames(bag, topic, chosen), count, {"topic": topic})
    return BagSensors(bag, topic, chosen).join(source)


def _files(path: Path, chosen: Selection) -> list[Path]:
    parts = sorted(filter(is_bag_part, path.iterdir())) if path.is_dir() else []
    return [*with_camera_files(path, chosen), *parts]


READER = Reader(lambda path, _: is_bag(path), _open, BAG_SUFFIXES, _files)
