"""ROS 1 bags, ROS 2 bags and MCAP files, as topics of messages. No ROS is needed."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

from spikedepth import extras
from spikedepth.errors import SpikeDepthError, require_file

BAG_SUFFIXES = {".bag", ".db3", ".mcap"}
METADATA_NAME = "metadata.yaml"
NS_PER_S = 10**9
_MCAP_MAGIC = b"\x89MCAP0\r\n"

_Record = tuple[str, int, bytes]
"""A topic, the time of recording in nanoseconds, and a serialised message."""


@dataclass(frozen=True)
class Topic:
    name: str
    type: str
    """As ROS 2 spells it: sensor_msgs/msg/Image."""
    count: int
    encoding: str
    """Of its messages. Those of ROS are ros1 and cdr."""


@dataclass(frozen=True)
class Message:
    topic: str
    body: Any
    recorded_ns: int

    @property
    def stamp_ns(self) -> int:
        return stamp_of(self.body.header) or self.recorded_ns  # some drivers leave the stamp at zero

    @property
    def time_s(self) -> float:
        return self.stamp_ns / NS_PER_S

    @property
    def frame_id(self) -> str:
        return str(self.body.header.frame_id)


def stamp_of(header: Any) -> int:
    return int(header.stamp.sec * NS_PER_S + header.stamp.nanosec)


def is_bag_folder(path: Path) -> bool:
    metadata = path / METADATA_NAME
    return metadata.is_file() and b"rosbag2_bagfile_information" in metadata.read_bytes()


def is_bag(path: Path) -> bool:
    return is_bag_folder(path) if path.is_dir() else path.suffix.lower() in BAG_SUFFIXES


def is_bag_part(path: Path) -> bool:
    """Whether a file belongs to a ROS 2 bag, which is a folder."""
    named = path.name == METADATA_NAME or path.suffix in (".db3", ".mcap", ".zstd")
    return named and is_bag_folder(path.parent)


@cache
def message_types(encoding: str) -> Any:
    """The standard messages. A bag's own definitions are never parsed, so its custom types cannot get in the way."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    types = get_typestore(Stores.ROS1_NOETIC if encoding == "ros1" else Stores.ROS2_HUMBLE)
    if encoding == "ros1":
        for name in ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage"):
            types.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", name))
    return types


class _RosbagStorage:
    """A .bag, a .db3, or the folder of a ROS 2 bag."""

    def __init__(self, reader: Any, ros1: bool) -> None:
        self._reader = reader
        self._encoding = "ros1" if ros1 else "cdr"

    def contents(self) -> tuple[list[Topic], int]:
        topics = self._reader.topics.items()
        listed = [Topic(name, topic.msgtype or "", topic.msgcount, self._encoding) for name, topic in topics]
        return listed, self._reader.duration

    def records(self, topics: Collection[str]) -> Iterator[_Record]:
        connections = [connection for connection in self._reader.connections if connection.topic in topics]
        for connection, recorded_ns, data in self._reader.messages(connections):
            yield connection.topic, recorded_ns, data


class _McapStorage:
    """An .mcap file. rosbags would refuse one that holds ROS 1 messages, or others beside those of ROS 2."""

    def __init__(self, file: BinaryIO) -> None:
        from mcap.reader import make_reader

        if file.read(len(_MCAP_MAGIC)) != _MCAP_MAGIC:
            raise ValueError("it does not begin as an MCAP file does")
        file.seek(-len(_MCAP_MAGIC), 2)
        if file.read() != _MCAP_MAGIC:
            raise ValueError("it has no footer, so it was cut short. `mcap recover` saves the messages that are whole")
        file.seek(0)
        self._reader = make_reader(file, validate_crcs=True)
        self._summary = self._reader.get_summary()

    def _counts(self) -> tuple[list[tuple[Any, Any, int]], int]:
        summary = self._summary
        if summary and summary.schemas and summary.channels and (totals := summary.statistics):
            channels = [
                (summary.schemas.get(channel.schema_id), channel, totals.channel_message_counts.get(number, 0))
                for number, channel in summary.channels.items()
            ]
            return channels, totals.message_end_time - totals.message_start_time
        counts: Counter[int] = Counter()
        described = {}
        first_ns = None
        duration_ns = 0
        for schema, channel, message in self._reader.iter_messages(log_time_order=False):
            counts[channel.id] += 1
            described[channel.id] = schema, channel
            first_ns = message.log_time if first_ns is None else first_ns
            duration_ns = max(duration_ns, message.log_time - first_ns)
        return [(*described[number], count) for number, count in counts.items()], duration_ns

    def contents(self) -> tuple[list[Topic], int]:
        channels, duration_ns = self._counts()
        topics: dict[str, Topic] = {}
        for schema, channel, count in channels:
            name = schema.name if schema else ""
            if channel.message_encoding in ("ros1", "cdr") and name.count("/") == 1:
                name = name.replace("/", "/msg/")
            earlier = topics[channel.topic].count if channel.topic in topics else 0  # a channel for each publisher
            topics[channel.topic] = Topic(channel.topic, name, earlier + count, channel.message_encoding)
        return list(topics.values()), duration_ns

    def records(self, topics: Collection[str]) -> Iterator[_Record]:
        indexed = bool(self._summary and self._summary.chunk_indexes)  # if not, sorting would load the whole file
        for _, channel, message in self._reader.iter_messages(topics, log_time_order=indexed):
            yield channel.topic, message.log_time, message.data


class Bag:
    """What a bag holds. Each call of `messages` opens it anew, so several topics can be read side by side."""

    def __init__(self, path: Path) -> None:
        extras.require("ros", "Reading a bag")
        self.path = path
        if not path.is_dir():
            require_file(path)
        with self._opened() as storage:
            topics, duration_ns = storage.contents()
            self.topics = {topic.name: topic for topic in sorted(topics, key=lambda topic: topic.name)}
            self.duration_s = duration_ns / NS_PER_S
            names = self.named("Image", "CompressedImage", "CameraInfo")
            firsts = (next(self._decoded(storage, [name]), None) for name in names)
            self.first = {message.topic: message for message in firsts if message}
            """The first message of each topic of images or of CameraInfo."""

    @contextmanager
    def _opened(self) -> Iterator[_RosbagStorage | _McapStorage]:
        from rosbags import rosbag1, rosbag2

        suffix = "" if self.path.is_dir() else self.path.suffix.lower()
        try:
            if suffix == ".mcap":
                with self.path.open("rb") as file:
                    yield _McapStorage(file)
            else:
                with (rosbag1 if suffix == ".bag" else rosbag2).Reader(self.path) as reader:
                    yield _RosbagStorage(reader, suffix == ".bag")
        except SpikeDepthError, PermissionError:
            raise
        except Exception as error:  # the parsers raise all kinds, some with no text
            cause = str(error).rstrip(".") or "a record is cut short or corrupt"
            if re.search(r"[#?]|%[0-9a-fA-F]{2}", str(self.path)) and "database" in cause:  # it is opened as a URI
                raise SpikeDepthError(f"{self.path} cannot be opened with #, ? or % in its path. Rename it.") from error
            fix = " If its recording was cut short, run `rosbag reindex` on it." if "index" in cause else ""
            raise SpikeDepthError(f"{self.path} is damaged, truncated or not a bag: {cause}.{fix}") from error

    def named(self, *types: str) -> list[str]:
        """The topics that hold ROS messages of these types, given without their packages."""
        return [
            topic.name
            for topic in self.topics.values()
            if topic.count
            and topic.encoding in ("ros1", "cdr")
            and topic.type.rpartition("/")[2] in types
            and topic.type in message_types(topic.encoding).types
        ]

    def find(self, name: str) -> str | None:
        """The bag's own spelling of a topic, which may or may not begin with a slash."""
        return name if name in self.topics else next((t for t in self.topics if t.strip("/") == name.strip("/")), None)

    def _decoded(self, storage: _RosbagStorage | _McapStorage, topics: Collection[str]) -> Iterator[Message]:
        for name, recorded_ns, data in storage.records(topics):
            topic = self.topics[name]
            types = message_types(topic.encoding)
            deserialise = types.deserialize_ros1 if topic.encoding == "ros1" else types.deserialize_cdr
            yield Message(name, deserialise(data, topic.type), recorded_ns)

    def messages(self, topics: Collection[str]) -> Iterator[Message]:
        """The messages of topics that `named` gave, in the order of their recording, one in memory at a time."""
        if topics:
            with self._opened() as storage:
                yield from self._decoded(storage, topics)
