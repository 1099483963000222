"""A second sensor's camera and its pose beside the first, from the calibration files of the common tools."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.formats.calibration import camera_for, file_and_camera
from spikedepth.formats.calibration_files import Fields, calibration_of, first_numbers, plain_key, read_document

_SECOND_MATRIX_KEYS = ("m2", "k2", "cameramatrix2", "cameramatrixright", "kright", "mtxr")
_SECOND_DISTORTION_KEYS = ("d2", "distcoeffs2", "distcoeffsright", "dright", "distr")
_SIZE_KEYS = ("imagewidth", "imageheight", "width", "height", "imagesize", "size", "resolution")
_ROTATION_KEYS = ("r", "rotation", "rotationmatrix")
_TRANSLATION_KEYS = ("t", "translation", "translationvector")


@dataclass(frozen=True)
class SecondSensor:
    path: Path
    pose: np.ndarray
    """4x4, from its axes to the first camera's."""
    fields: Fields
    rectified: bool = False

    def camera(self, size: Size) -> Camera:
        with reading(self.path, "a calibration"):
            calibration = calibration_of("", self.fields)
        if calibration is None:
            raise SpikeDepthError(f"{self.path} has no camera matrix for the second sensor.")
        return camera_for(self.path, calibration, size, self.rectified)


def _fields(node: object) -> Fields:
    return {plain_key(key): value for key, value in node.items()} if isinstance(node, dict) else {}


def _rigid(rotation: list[float] | np.ndarray, translation: list[float] | np.ndarray) -> np.ndarray:
    """From a rotation's matrix, or its axis times its angle."""
    turn = np.array(rotation, np.float64)
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(turn)[0] if turn.size == 3 else turn.reshape(3, 3)
    pose[:3, 3] = translation
    if not np.isfinite(pose).all() or not np.allclose(pose[:3, :3] @ pose[:3, :3].T, np.eye(3), atol=0.01):
        raise ValueError(f"{pose[:3].tolist()} is not a rotation and a translation")
    return pose


def _transform(fields: Fields, key: str) -> np.ndarray | None:
    if not (numbers := first_numbers(fields, (key,), 12, 16)):
        return None
    matrix = np.reshape(numbers, (-1, 4))[:3]
    return _rigid(matrix[:, :3], matrix[:, 3])


def _rotation_and_translation(fields: Fields, suffix: str = "") -> np.ndarray | None:
    rotation = first_numbers(fields, tuple(key + suffix for key in _ROTATION_KEYS), 9, 3)
    translation = first_numbers(fields, tuple(key + suffix for key in _TRANSLATION_KEYS), 3)
    return _rigid(rotation, translation) if rotation and translation else None


def _rectified_position(fields: Fields, *keys: str, axes: tuple[int, int, int] = (1, 0, 0)) -> np.ndarray | None:
    """A rectified camera's pose in its rig, along those `axes`, from the last column of its projection matrix."""
    if not (numbers := first_numbers(fields, keys, 12)):
        return None
    projection = np.reshape(numbers, (3, 4))
    return _rigid(np.eye(3), -np.linalg.solve(projection[:, :3], projection[:, 3]) * axes)


def _from_kitti(path: Path, fields: Fields, rectified: bool) -> Iterator[SecondSensor]:
    """Its colour cameras are numbers 2 and 3."""
    left, right = (_rotation_and_translation(fields, number) for number in ("02", "03"))
    if left is not None and right is not None and not rectified:
        own = {"k": fields.get("k03"), "d": fields.get("d03"), "size": fields.get("s03")}
        yield SecondSensor(path, left @ np.linalg.inv(right), own)
    left, right = (_rectified_position(fields, f"prect0{number}", f"p{number}") for number in "23")
    if left is not None and right is not None:
        own = {"p": fields.get("prect03", fields.get("p3")), "size": fields.get("srect03")}
        yield SecondSensor(path, np.linalg.solve(left, right), own, rectified=True)


def _from_opencv(path: Path, fields: Fields, rectified: bool) -> Iterator[SecondSensor]:
    """As stereoCalibrate and stereoRectify give them. R and T take the first camera's axes to the second's."""
    size = {key: fields[key] for key in _SIZE_KEYS if key in fields}
    if rectified and (pose := _rectified_position(fields, "p2")) is not None:
        yield SecondSensor(path, pose, size | {"p": fields["p2"]}, rectified=True)
    matrix = next((fields[key] for key in _SECOND_MATRIX_KEYS if first_numbers(fields, (key,), 9)), None)
    if matrix and (to_second := _rotation_and_translation(fields)) is not None:
        lens = {key: value for key, value in fields.items() if "model" in key or "fisheye" in key}
        distortion = next((fields[key] for key in _SECOND_DISTORTION_KEYS if key in fields), None)
        yield SecondSensor(path, np.linalg.inv(to_second), size | lens | {"k": matrix, "d": distortion})


def _from_own_file(path: Path, fields: Fields, first: Fields, rectified: bool) -> Iterator[SecondSensor]:
    """A file for each sensor: ours, EuRoC's, or ROS's."""
    if (pose := _transform(fields, "sensortocamera")) is not None:
        yield SecondSensor(path, pose, fields)
    left, right = (_transform(each, "tbs") for each in (first, fields))
    if left is not None and right is not None and first != fields:
        yield SecondSensor(path, np.linalg.solve(left, right), fields)
    if (pose := _rectified_position(fields, "projectionmatrix", "p")) is not None and pose[0, 3]:
        turns = [first_numbers(each, ("rectificationmatrix", "r"), 9) for each in (first, fields)]
        if rectified:
            yield SecondSensor(path, pose, fields, rectified=True)
        elif all(turns):
            left, right = (_rigid(turn, np.zeros(3)) for turn in turns)
            yield SecondSensor(path, left.T @ pose @ right, fields)


def read_second_sensor(path: Path, first_path: Path | None, rectified: bool) -> SecondSensor | None:
    """None if the file does not place one. `first_path` is the first camera's calibration, if it has one."""
    first: Fields = {}
    if first_path:
        first_path = file_and_camera(first_path)[0]
        with reading(first_path, "a calibration"):
            first = _fields(read_document(first_path))
    path = file_and_camera(path)[0]
    with reading(path, "a calibration"):
        fields = _fields(read_document(path))
        kalibr = _fields(fields.get("cam1"))
        if (to_second := _transform(kalibr, "tcncnm1")) is not None:
            return SecondSensor(path, np.linalg.inv(to_second), kalibr)
        return (
            next(_from_kitti(path, fields, rectified), None)
            or next(_from_opencv(path, fields, rectified), None)
            or next(_from_own_file(path, fields, first, rectified), None)
        )


def require_second_sensor(path: Path, first_path: Path | None, rectified: bool) -> SecondSensor:
    if (sensor := read_second_sensor(path, first_path, rectified)) is None:
        raise SpikeDepthError(
            f"{path} does not say where the second sensor is. Expected OpenCV's K2, D2, R and T, Kalibr's T_cn_cnm1, "
            "KITTI's cameras 2 and 3, a ROS or EuRoC file for each camera, or a 4x4 sensor_to_camera."
        )
    return sensor


def _kitti_lidar(path: Path, fields: Fields, number: str, rectified: bool) -> np.ndarray | None:
    """From the LiDAR's axes to those of camera `number`. KITTI's files place it from camera 0, before rectifying."""
    to_reference = _transform(fields, "trvelotocam" if "trvelotocam" in fields else "tr")
    if to_reference is None and "calibtime" in fields:
        if (to_reference := _rotation_and_translation(fields)) is None:
            raise SpikeDepthError(f"{path} does not place the LiDAR. KITTI's calib_velo_to_cam.txt does.")
        cameras = path.with_name("calib_cam_to_cam.txt")
        with reading(cameras, "a calibration"):
            fields = _fields(read_document(cameras))
    if to_reference is None:
        return None
    if not rectified and (to_camera := _rotation_and_translation(fields, f"0{number}")) is not None:
        return to_camera @ to_reference
    if (position := _rectified_position(fields, f"prect0{number}", f"p{number}", axes=(1, 1, 1))) is None:
        raise SpikeDepthError(f"{path} places the LiDAR from KITTI's camera 0, but does not place camera {number}.")
    turn = first_numbers(fields, ("r0rect", "rrect00"), 9) or np.eye(3)
    return np.linalg.solve(position, _rigid(turn, np.zeros(3)) @ to_reference)


def read_cloud_pose(path: Path, first_path: Path | None, rectified: bool) -> np.ndarray:
    """4x4, from the axes of a cloud's sensor to the camera's."""
    name = file_and_camera(first_path)[1] if first_path else None
    file = file_and_camera(path)[0]
    with reading(file, "a calibration"):
        pose = _kitti_lidar(file, _fields(read_document(file)), (name or "cam2")[-1], rectified)
    return require_second_sensor(path, first_path, rectified=False).pose if pose is None else pose
