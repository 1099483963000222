"""ROS bags and MCAP files, a frame for each picture on one topic."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from spikedepth.camera import Camera, Size
from spikedepth.formats.bags import BAG_SUFFIXES, Bag, is_bag, is_bag_part
from spikedepth.formats.calibration import Lens
from spikedepth.formats.levels import Levels
from spikedepth.formats.ros_cameras import CameraInfo, choose_pictures, images_with_info, is_rectified
from spikedepth.formats.ros_images import picture_of
from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Selection, Source, with_camera_files
from spikedepth.sidecars import read_sidecar


def cameras_of(bag: Bag, topic: str, lens: Lens) -> Callable[[Size, CameraInfo | None], Camera]:
    """Gives a picture's camera: as the user or a sidecar states it, or else by its CameraInfo."""
    rectified = lens.rectified
    if rectified is None:
        rectified = read_sidecar(bag.path).get("rectified", is_rectified(topic))

    @lru_cache(maxsize=1)
    def camera(size: Size, info: CameraInfo | None) -> Camera:
        stated = replace(lens, rectified=rectified).camera(size, bag.path)
        recorded = info.camera(size, rectified) if info and stated.source == "assumed" else None
        return replace(recorded, rotate=stated.rotate, mask=stated.mask) if recorded else stated

    return camera


def _frames(bag: Bag, topic: str, chosen: Selection) -> Iterator[Frame]:
    camera_of = cameras_of(bag, topic, chosen.lens)
    levels = Levels()
    for message, info in chosen.of(images_with_info(bag, topic)):
        picture = picture_of(message, levels)
        camera = camera_of(picture.shape[:2], info)
        yield Frame(picture, message.time_s, camera, stamp_ns=message.stamp_ns, frame_id=message.frame_id)


def _open(path: Path, chosen: Selection) -> Source:
    bag = Bag(path)
    topic = choose_pictures(bag, chosen.topic)
    count = len(range(bag.topics[topic].count)[chosen.start : chosen.stop : chosen.stride])
    return Source("bag", _frames(bag, topic, chosen), count, {"topic": topic})


def _files(path: Path, chosen: Selection) -> list[Path]:
    parts = sorted(filter(is_bag_part, path.iterdir())) if path.is_dir() else []
    return [*with_camera_files(path, chosen), *parts]


READER = Reader(lambda path, _: is_bag(path), _open, BAG_SUFFIXES, _files)
