"""Writing ROS 2 messages to an MCAP file that is whole after every frame."""

import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC, CompressionType, Writer

from spikedepth.camera import Camera
from spikedepth.formats.bags import NS_PER_S, message_types

# The least that ends a valid file: the end of its data, and a footer that points to no index.
_ENDING = struct.pack("<BQI", Opcode.DATA_END, 4, 0) + struct.pack("<BQQQI", Opcode.FOOTER, 20, 0, 0, 0) + MCAP0_MAGIC
_LARGEST_CHUNK = 1 << 40  # a frame's messages always share one chunk
_FLOAT32 = 7


def _message(name: str, *fields: Any, **named: Any) -> Any:
    return message_types("cdr").types[name.replace("/", "/msg/")](*fields, **named)


def header_message(stamp_ns: int, frame_id: str) -> Any:
    return _message("std_msgs/Header", _message("builtin_interfaces/Time", *divmod(stamp_ns, NS_PER_S)), frame_id)


def image_message(header: Any, pixels: np.ndarray) -> Any:
    """From (H, W) float32, (H, W) uint8 or (H, W, 3) uint8 RGB."""
    encoding = "32FC1" if pixels.dtype.kind == "f" else "mono8" if pixels.ndim == 2 else "rgb8"
    data = np.ascontiguousarray(pixels, "<f4" if encoding == "32FC1" else np.uint8).reshape(-1).view(np.uint8)
    height, width = pixels.shape[:2]
    return _message("sensor_msgs/Image", header, height, width, encoding, 0, len(data) // height, data)


def camera_info_message(header: Any, camera: Camera) -> Any:
    model = camera.as_json().get("distortion_model", "plumb_bob")
    distortion = np.zeros(max(len(camera.distortion), 5 if model == "plumb_bob" else 0))
    distortion[: len(camera.distortion)] = camera.distortion
    projection = np.zeros((3, 4))
    projection[:, :3] = matrix = camera.matrix
    return _message(
        "sensor_msgs/CameraInfo",
        header,
        *camera.size,
        distortion_model=model,
        d=distortion,
        k=matrix.ravel(),
        r=np.eye(3).ravel(),
        p=projection.ravel(),
        binning_x=0,
        binning_y=0,
        roi=_message("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )


def cloud_message(header: Any, points: np.ndarray, colours: np.ndarray) -> Any:
    """From (N, 3) metres and (N, 3) uint8 RGB. As PCL has it, the colour is the bytes B, G, R, A of a float field."""
    packed = np.empty((len(points), 4), "<f4")
    packed[:, :3] = points
    data = packed.view(np.uint8)
    data[:, 12:15] = colours[:, ::-1]
    data[:, 15] = 0  # 255 would make NaN of some colours
    names = "x", "y", "z", "rgb"
    return _message(
        "sensor_msgs/PointCloud2",
        header,
        height=1,
        width=len(points),
        fields=[_message("sensor_msgs/PointField", name, 4 * k, _FLOAT32, 1) for k, name in enumerate(names)],
        is_bigendian=False,
        point_step=16,
        row_step=data.size,
        data=data.reshape(-1),
        is_dense=True,
    )


class McapFile:
    """Each frame is followed by a file's ending, which the next one overwrites. Closing adds the index.

    So even a process that is killed between frames leaves a valid file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("wb")
        # Depth hardly compresses, and a checksum takes as long as all the rest.
        self._writer = Writer(self._file, _LARGEST_CHUNK, CompressionType.NONE, enable_crcs=False)
        self._writer.start("ros2", "spikedepth")
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._whole_bytes = self._file.tell()
        self._within_frame = False

    def _channel(self, topic: str, type_name: str) -> int:
        if type_name not in self._schemas:
            definition, _ = message_types("cdr").generate_msgdef(type_name, ros_version=2)
            self._schemas[type_name] = self._writer.register_schema(type_name, "ros2msg", definition.encode())
        if topic not in self._channels:
            no_profiles = {"offered_qos_profiles": ""}  # `ros2 bag play` looks for the key
            self._channels[topic] = self._writer.register_channel(topic, "cdr", self._schemas[type_name], no_profiles)
        return self._channels[topic]

    def write(self, stamp_ns: int, messages: Mapping[str, Any]) -> None:
        """Add one frame: a message for each topic."""
        self._within_frame = True
        for topic, message in messages.items():
            data = message_types("cdr").serialize_cdr(message, message.__msgtype__)
            self._writer.add_message(self._channel(topic, message.__msgtype__), stamp_ns, data, stamp_ns)
        self._writer.flush()
        end = self._file.tell()
        self._file.write(_ENDING)
        self._file.flush()
        self._whole_bytes = self._file.seek(end)
        self._within_frame = False

    def close(self) -> None:
        ended = False
        try:
            with self._file:
                if not self._within_frame:
                    self._writer.finish()
            ended = not self._within_frame
        finally:
            if not ended:  # an interruption or a full disk: go back to the last whole frame
                with self._path.open("r+b") as file:
                    file.seek(self._whole_bytes)
                    file.truncate()
                    file.write(_ENDING)
