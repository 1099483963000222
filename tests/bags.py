"""Bags for tests, written by rosbags or by the MCAP library."""

import io
import sqlite3

import numpy as np
from mcap.writer import Writer as McapWriter
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from spikedepth.poses import quaternion_of

START_NS = 1_700_000_000_123_456_789
PERIOD_NS = 33_333_333
KINDS = ("ros1", "sqlite", "zstd", "mcap-folder", "mcap", "ros1-mcap", "unindexed-mcap")


class Messages:
    """Messages in the order that they are added, each recorded 5 ms after its stamp."""

    def __init__(self, kind="mcap"):
        self.kind = kind
        self.ros1 = kind.startswith("ros1")
        self.types = get_typestore(Stores.ROS1_NOETIC if self.ros1 else Stores.ROS2_HUMBLE)
        if self.ros1:
            tf = get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
            self.types.register(tf)
        self.added = []

    def make(self, name, *fields):
        return self.types.types[name.replace("/", "/msg/")](*fields)

    def header(self, tick, frame_id):
        stamp = self.make("builtin_interfaces/Time", *divmod(START_NS + round(tick * PERIOD_NS), 10**9))
        return self.make("std_msgs/Header", *[0] * self.ros1, stamp, frame_id)

    def add(self, topic, tick, name, *fields):
        self.added.append((topic, START_NS + round(tick * PERIOD_NS) + 5_000_000, self.make(name, *fields)))
        return self.added[-1][2]

    def image(self, topic, tick, pixels, encoding="rgb8", padding=0, frame_id="optical", height=None):
        rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
        rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
        size = height or len(pixels), pixels.shape[1]
        layout = encoding, int(pixels.dtype.byteorder == ">"), rows.shape[1]
        return self.add(topic, tick, "sensor_msgs/Image", self.header(tick, frame_id), *size, *layout, rows.ravel())

    def compressed(self, topic, tick, pixels, described="png", prefix=b""):
        Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg" if "jpeg" in described else "png", quality=98)
        data = np.frombuffer(prefix + file.getvalue(), np.uint8)
        return self.add(topic, tick, "sensor_msgs/CompressedImage", self.header(tick, "optical"), described, data)

    def info(self, topic, tick, size, focal, rectified_focal=None, offset_m=0.0, frame_id="optical", distortion=()):
        def matrix(f):
            return np.array([[f, 0, (size[1] - 1) / 2], [0, f, (size[0] - 1) / 2], [0, 0, 1.0]]) * bool(f)

        projection = matrix(rectified_focal or focal) @ np.c_[np.eye(3), [-offset_m, 0, 0]]
        lens = np.array(distortion or [0.0] * 5), matrix(focal).ravel(), np.eye(3).ravel(), projection.ravel()
        region = self.make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False)
        header = self.header(tick, frame_id)
        return self.add(topic, tick, "sensor_msgs/CameraInfo", header, *size, "plumb_bob", *lens, 0, 0, region)

    def _placed(self, name, position_type, pose):
        rotation = self.make("geometry_msgs/Quaternion", *quaternion_of(pose))
        return self.make(name, self.make(position_type, *pose[:3, 3]), rotation)

    def transform(self, topic, tick, parent, child, pose):
        moved = self._placed("geometry_msgs/Transform", "geometry_msgs/Vector3", pose)
        stamped = self.make("geometry_msgs/TransformStamped", self.header(tick, parent), child, moved)
        self.add(topic, tick, "tf2_msgs/TFMessage", [stamped])

    def pose(self, topic, tick, pose):
        placed = self._placed("geometry_msgs/Pose", "geometry_msgs/Point", pose)
        self.add(topic, tick, "geometry_msgs/PoseStamped", self.header(tick, "odom"), placed)

    def odometry(self, topic, tick, child, pose):
        placed = self._placed("geometry_msgs/Pose", "geometry_msgs/Point", pose)
        still = self.make("geometry_msgs/Twist", *[self.make("geometry_msgs/Vector3", 0.0, 0.0, 0.0)] * 2)
        where = self.make("geometry_msgs/PoseWithCovariance", placed, np.zeros(36))
        twist = self.make("geometry_msgs/TwistWithCovariance", still, np.zeros(36))
        self.add(topic, tick, "nav_msgs/Odometry", self.header(tick, "odom"), child, where, twist)

    def _serialised(self):
        serialise = self.types.serialize_ros1 if self.ros1 else self.types.serialize_cdr
        for topic, recorded_ns, message in sorted(self.added, key=lambda added: added[1]):
            yield topic, message.__msgtype__, recorded_ns, bytes(serialise(message, message.__msgtype__))

    def _write_mcap(self, path):
        with path.open("wb") as file:
            indexed = self.kind != "unindexed-mcap"
            writer = McapWriter(file, use_chunking=indexed, use_statistics=indexed)
            writer.start("ros1" if self.ros1 else "")
            notes = writer.register_channel("/notes", "json", writer.register_schema("Note", "jsonschema", b"{}"))
            writer.add_message(notes, START_NS, b"{}", START_NS)
            channels = {}
            for topic, name, recorded_ns, data in self._serialised():
                if topic not in channels:
                    schema = (name.replace("/msg/", "/"), "ros1msg") if self.ros1 else (name, "ros2msg")
                    number = writer.register_schema(*schema, b"")
                    channels[topic] = writer.register_channel(topic, "ros1" if self.ros1 else "cdr", number)
                writer.add_message(channels[topic], recorded_ns, data, recorded_ns)
            writer.finish()
        return path

    def write(self, stem):
        """The bag's path, which is `stem` with the suffix of its kind."""
        if self.kind.endswith("mcap"):
            return self._write_mcap(stem.with_suffix(".mcap"))
        path = stem.with_suffix(".bag") if self.ros1 else stem
        storage = rosbag2.StoragePlugin.MCAP if self.kind == "mcap-folder" else rosbag2.StoragePlugin.SQLITE3
        writer = rosbag1.Writer(path) if self.ros1 else rosbag2.Writer(path, version=9, storage_plugin=storage)
        if self.kind == "zstd":
            writer.set_compression(rosbag2.CompressionMode.FILE, rosbag2.CompressionFormat.ZSTD)
        with writer:
            connections = {}
            for topic, name, recorded_ns, data in self._serialised():
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, name, typestore=self.types)
                writer.write(connections[topic], recorded_ns, data)
        if self.kind == "sqlite":  # as Humble and earlier leave it
            database = sqlite3.connect(next(path.glob("*.db3")), isolation_level=None)
            database.execute("DELETE FROM message_definitions")
            database.close()
        return path
