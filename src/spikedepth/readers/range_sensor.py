"""A range sensor's files, paired with a camera's frames and moved onto their pixels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from spikedepth.camera import Camera
from spikedepth.errors import SpikeDepthError, option, reading
from spikedepth.formats.depth_files import DEPTH_SUFFIXES, read_depth
from spikedepth.formats.folders import files_under
from spikedepth.formats.rigs import SecondSensor, read_cloud_pose, require_second_sensor
from spikedepth.formats.tables import read_table, require_rows
from spikedepth.frames import Frame
from spikedepth.geometry.reprojection import on_pixels, project_points, reproject_depth
from spikedepth.readers.pairing import paired_by_time, time_in_name
from spikedepth.readers.source import Selection, Source

_TABLE_SUFFIXES = {".txt", ".csv"}
MEASURED_SUFFIXES = DEPTH_SUFFIXES | _TABLE_SUFFIXES | {".bin"}
_POINT_COLUMNS = ({"x", "u", "column"}, {"y", "v", "row"}, {"metres", "meters", "depth", "z"})
_LARGEST_GAP_S = 0.06  # a little over half the period of a LiDAR
_LIDAR_SPACING = 0.005  # radians
_MEASURED = option("measured", "--measured")


def _read_points(path: Path, camera: Camera) -> np.ndarray:
    lines, rows = read_table(path, "200 125 3.5", names=_POINT_COLUMNS)
    x, y = np.rint(rows[:, :2]).T
    height, width = camera.size
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    require_rows(path, lines, inside, f"x and y are outside a frame {width} wide and {height} high")
    measured = np.full(camera.size, np.nan, np.float32)
    measured[y.astype(np.intp), x.astype(np.intp)] = rows[:, 2]
    return measured


def _read_cloud(path: Path) -> np.ndarray | None:
    """(N, 3) points, or None if the file is a depth image."""
    if path.suffix.lower() not in (".bin", ".npy"):
        return None
    with reading(path, "a depth map or a cloud of points"):
        if path.suffix.lower() == ".bin":  # KITTI's x, y, z and reflectance
            return np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]
        values = np.load(path, mmap_mode="r")
        return np.array(values[:, :3], np.float32) if values.ndim == 2 and values.shape[1] in (3, 4) else None


@dataclass(frozen=True)
class RangeSensor:
    chosen: Selection

    @cached_property
    def _mounting(self) -> SecondSensor | None:
        path = self.chosen.sensors.measured_calibration
        return require_second_sensor(path, self.chosen.lens.calibration, rectified=False) if path else None

    def _cloud_pose(self, cloud: Path, camera: Camera) -> np.ndarray:
        if (path := self.chosen.sensors.measured_calibration) is None:
            name = option("measured_calibration", "--measured-calibration")
            raise SpikeDepthError(f"{cloud} is a cloud of points, which needs the sensor's pose: give {name}.")
        return read_cloud_pose(path, self.chosen.lens.calibration, rectified=not camera.distortion)

    def with_file(self, frame: Frame, path: Path) -> Frame:
        camera = frame.camera
        if path.suffix.lower() in _TABLE_SUFFIXES:
            measured = _read_points(path, camera)
        elif (cloud := _read_cloud(path)) is not None:
            measured = project_points(cloud, self._cloud_pose(path, camera), camera, _LIDAR_SPACING * camera.focal_px)
        else:
            measured = read_depth(path, self.chosen.sensors.depth_scale)
            if mounting := self._mounting:
                measured = reproject_depth(measured, mounting.camera(measured.shape), mounting.pose, camera)  # type: ignore[arg-type]
        return replace(frame, measured=on_pixels(measured, camera.size, path))

    def _by_time(self, frames: Iterable[Frame], timed: list[tuple[float, Path]], name: str) -> Iterator[Frame]:
        shifted = sorted((time_s - self.chosen.sensors.time_offset_s, path) for time_s, path in timed)
        for frame, path in paired_by_time(frames, shifted, _LARGEST_GAP_S, name):
            yield frame if path is None else self.with_file(frame, path)

    def _by_name(self, source: Source, files: dict[str, Path], folder: Path) -> Iterator[Frame]:
        """A picture goes with the file of its name, and any other frame with the file of its number."""
        pictures = source.facts.get("pictures")
        numbered = {str(int(name)): path for name, path in files.items() if name.isdecimal()}
        stride = source.facts.get("stride")
        found = False
        for index, frame in enumerate(source.frames):
            if pictures:
                path = files.get(Path(pictures[index]).stem)
            elif stride:
                first = frame.time_s * source.facts["rate_hz"] - source.facts["window"] / 2
                path = numbered.get(str(round(first / source.facts["window"])))
            else:
                path = numbered.get(str(self.chosen.start + index * (self.chosen.stride or 1)))
            found |= path is not None
            yield frame if path is None else self.with_file(frame, path)
        if not found:
            raise SpikeDepthError(
                f"No file in {folder} goes with a frame. For {_MEASURED}, name each as its picture is, by its frame's "
                "or window's number from 0, or by its time in seconds, such as 0.033.png."
            )

    def with_measured(self, source: Source, path: Path) -> Iterator[Frame]:
        """`path` is a folder of the sensor's files, or one file, for the moment at which the input starts."""
        if not path.is_dir():
            return self._at_start(source.frames, path)
        files = {file.stem: file for file in files_under(path, MEASURED_SUFFIXES)}
        pictures = {Path(name).stem for name in source.facts.get("pictures", ())}
        timed = [(time_s, file) for name, file in files.items() if (time_s := time_in_name(name, 1)) is not None]
        if timed and not (pictures and pictures <= files.keys()):
            return self._by_time(source.frames, timed, str(path))
        return self._by_name(source, files, path)

    def _at_start(self, frames: Iterable[Frame], path: Path) -> Iterator[Frame]:
        first = None
        for frame in frames:
            first = first or self.with_file(frame, path)
            yield replace(frame, measured=first.measured) if frame.time_s - first.time_s <= _LARGEST_GAP_S else frame
