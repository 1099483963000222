"""Opening an input together with the user's other sensors."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.camera import ASSUMED_FOV_DEG
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.calibration import Lens, file_and_camera
from spikedepth.formats.folders import files_under
from spikedepth.formats.trajectories import read_trajectory
from spikedepth.frames import Frame
from spikedepth.poses import Trajectory
from spikedepth.readers import input_suffixes
from spikedepth.readers.opening import open_source
from spikedepth.readers.pairing import time_in_name, with_poses
from spikedepth.readers.range_sensor import MEASURED_SUFFIXES, RangeSensor
from spikedepth.readers.right_camera import StereoRig
from spikedepth.readers.sensors import Sensors
from spikedepth.readers.source import Selection, Source
from spikedepth.sidecars import read_sidecar


def namesake(path: Path, folder: Path, suffixes: Collection[str]) -> Path | None:
    """The file under `folder` that is named as `path` is but for its suffix, with most of its folders the same too."""
    for depth in reversed(range(len(path.parts))):
        inside = folder.joinpath(*path.parent.parts[len(path.parts) - 1 - depth :])
        if inside.is_relative_to(folder) and inside.is_dir():
            for suffix in (path.suffix, *sorted(suffixes), *sorted(map(str.upper, suffixes))):
                candidate = inside / (path.stem + suffix)
                if suffix.lower() in suffixes and candidate.is_file() and candidate != path:
                    return candidate
    return None


def _right_of(path: Path | None, right: Any) -> Any:
    if not (path and path.is_file() and isinstance(right, Path) and right.is_dir()):
        return right
    if (partner := namesake(path, right, input_suffixes())) is None:
        raise SpikeDepthError(f"{right} has no right view named {path.stem}. Files pair by name.")
    return partner


def _measured_of(path: Path | None, measured: Path) -> Path:
    """A folder may hold a file for each input, or else holds the files of this one's frames."""
    if path and path.is_file() and measured.is_dir():
        return namesake(path, measured, MEASURED_SUFFIXES) or measured
    return measured


def stereo_rig(sensors: Sensors, lens: Lens, path: Path | None, sidecars: Sequence[Path] = ()) -> StereoRig:
    """For the input at `path`, whose sidecar may name the calibration."""
    calibration = lens.calibration or (read_sidecar(path, *sidecars).get("calibration") if path else None)
    return StereoRig(sensors.baseline_m, sensors.right_calibration, Path(calibration) if calibration else None)


def trajectory_of(poses: Path | np.ndarray) -> Trajectory:
    return read_trajectory(poses) if isinstance(poses, Path) else Trajectory.from_rows(poses)


def _timed_by_name(source: Source) -> Iterable[Frame]:
    times = [time_in_name(Path(name).stem) for name in source.facts.get("pictures", ())]
    if not times or None in times or not source.facts["rate_assumed"]:
        return source.frames
    return (replace(frame, time_s=time_s or 0.0) for frame, time_s in zip(source.frames, times, strict=True))


def _with_right(source: Source, path: Path | None, chosen: Selection, sidecars: Sequence[Path]) -> Iterator[Frame]:
    if chosen.sensors.right is None:
        raise SpikeDepthError(f"Stereo needs the right camera's frames too: give {option('right', '--right')}.")
    recording = chosen.recording | {"rate_hz": source.facts.get("rate_hz", chosen.recording.get("rate_hz"))}
    plain = replace(chosen, lens=Lens(fov_deg=ASSUMED_FOV_DEG), recording=recording, sensors=Sensors())
    right = open_source(_right_of(path, chosen.sensors.right), plain)
    if source.kind == "sequence" and right.count != source.count:
        raise SpikeDepthError(
            f"{path} has {source.count} frames and {chosen.sensors.right} has {right.count}, so they cannot be paired."
        )
    pictures = source.facts.get("pictures")
    rig = stereo_rig(chosen.sensors, chosen.lens, path / pictures[0] if path and pictures else path, sidecars)
    return rig.with_right_frames(source.frames, right.frames)


def with_sensors(source: Source, path: Path | None, chosen: Selection, sidecars: Sequence[Path] = ()) -> Source:
    """The input, opened from `path` if it has one, with each frame carrying what the other sensors have for it."""
    sensors = chosen.sensors
    if sensors.wants_stereo and "right" not in source.supplied:
        source = replace(source, frames=_with_right(source, path, chosen, sidecars))
    if sensors.poses is not None or sensors.measured is not None:
        source = replace(source, frames=_timed_by_name(source))
    if sensors.measured is not None and "measured" not in source.supplied:
        frames = RangeSensor(chosen).with_measured(source, _measured_of(path, sensors.measured))
        source = replace(source, frames=frames)
    if sensors.poses is not None and "poses" not in source.supplied:
        frames = with_poses(source.frames, trajectory_of(sensors.poses), sensors.time_offset_s, chosen.live)
        source = replace(source, frames=frames)
    return source


def sensor_files(path: Path, sensors: Sensors) -> list[Path]:
    """Every file of the other sensors that may decide the depth of the input at `path`."""
    named = [
        _right_of(path, sensors.right),
        sensors.poses,
        sensors.measured and _measured_of(path, sensors.measured),
        *(file and file_and_camera(file)[0] for file in (sensors.right_calibration, sensors.measured_calibration)),
    ]
    suffixes = input_suffixes() | MEASURED_SUFFIXES
    present = (item for item in named if isinstance(item, Path) and item.exists())
    return [file for item in present for file in (files_under(item, suffixes) if item.is_dir() else [item])]
