"""The cameras in the calibration files of the common tools, as the files state them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from spikedepth.errors import SpikeDepthError

Fields = dict[str, Any]

# Keys are compared in lower case, without spaces or punctuation.
_MATRIX_KEYS = (
    *("cameramatrix", "k", "m1", "k1", "mtx", "matrix", "cameraintrinsics"),
    *("intrinsicmatrix", "intrinsicsmatrix", "intrinsics", "intrinsic"),
)
_DISTORTION_KEYS = (
    *("distortioncoefficients", "distortioncoeffs", "distortionparameters", "distortionmatrix", "distortion"),
    *("distcoeffs", "distcoefs", "distcoeff", "distcoef", "dist", "coeffs", "d", "d1"),
)
_PROJECTION_KEYS = ("projectionmatrix", "projection", "p", "p1")
_MODEL_KEYS = ("distortionmodel", "cameramodel", "calibrationmodel", "modeltype", "model", "type")
_SIZE_KEYS = ("resolution", "imagesize", "cameraresolution", "imageresolution", "size")
_SIDE_KEYS = (("imagewidth", "imageheight"), ("width", "height"), ("w", "h"), ("resolutionwidth", "resolutionheight"))
_INTRINSIC_KEYS = (("fx", "fy", "cx", "cy"), ("fx", "fy", "ppx", "ppy"), ("flx", "fly", "cx", "cy"))
_FISHEYE = re.compile(r"fisheye|equi(?!rect)|kannala|^kb4")
_OTHER_MODELS = re.compile(r"omni|eucm|ftheta|equirect|scaramuzza|sphere|thinprismfisheye|^(ds|mei|fov)$")
_COLMAP_LINE = re.compile(r"^(\d+) ([A-Z_]+) (\d+) (\d+) (.+)$", re.MULTILINE)
_DEEPEST = 4


@dataclass(frozen=True)
class Intrinsics:
    fx: float
    fy: float
    cx: float
    cy: float
    sides: tuple[float, float] | None
    """The calibrated frame's width and height, or None if the file does not say."""
    distortion: tuple[float, ...] = ()
    fisheye: bool = False


@dataclass(frozen=True)
class Calibration:
    """One camera: for its raw frames, for its rectified ones, or both."""

    name: str
    raw: Intrinsics | None
    rectified: Intrinsics | None = None


def plain_key(key: object) -> str:
    return re.sub(r"[^a-z0-9]", "", str(key).lower())


def _numbers(value: Any, depth: int = 0) -> list[float]:
    """The numbers in a matrix or a list, however it is nested or spelt; none if it is something else."""
    if isinstance(value, dict):
        value = value.get("data")
    if isinstance(value, list) and depth < 3:
        items = [_numbers(item, depth + 1) for item in value]
        if any(items) and not all(items):  # skipping one would put the rest in the wrong places
            raise ValueError(f"{value[items.index([])]!r} is not a number")
        return [number for item in items for number in item]
    try:
        return [float(word) for word in re.findall(r'[^\s,;"\[\]]+', value)] if isinstance(value, str) else []
    except ValueError:
        return []


def first_numbers(fields: Fields, keys: tuple[str, ...], *counts: int) -> list[float]:
    """The first of `keys` that holds numbers, and one of `counts` of them if those are given."""
    found = (_numbers(fields.get(key)) for key in keys)
    return next((numbers for numbers in found if numbers and (not counts or len(numbers) in counts)), [])


def _separate(fields: Fields, spellings: tuple[tuple[str, ...], ...]) -> list[float]:
    """Numbers that each have a key of their own."""
    found = ([number for key in keys for number in first_numbers(fields, (key,), 1)] for keys in spellings)
    return next((numbers for numbers in found if len(numbers) == len(spellings[0])), [])


def _from_matrix(numbers: list[float]) -> list[float]:
    """fx, fy, cx and cy of a camera matrix, or of a 3x4 or 4x4 matrix that starts with one."""
    matrix = np.reshape(numbers, (-1, 3 if len(numbers) == 9 else 4))[:3, :3]
    if matrix[2, :2].any():  # MATLAB, Open3D and ARKit store it by columns
        matrix = matrix.T
    if matrix[2, :2].any() or matrix[1, 0] or matrix[2, 2] != 1:
        raise ValueError(f"{matrix.tolist()} is not a camera matrix, whose last row or column is 0, 0, 1")
    return matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def _sides(fields: Fields, cx: float, cy: float) -> tuple[float, float] | None:
    for value in (fields.get(key) for key in _SIZE_KEYS):
        if isinstance(value, dict):
            fields = fields | {plain_key(key): side for key, side in value.items()}
    if named := _separate(fields, _SIDE_KEYS):
        return (named[0], named[1]) if all(named) else None
    if (pair := first_numbers(fields, _SIZE_KEYS, 2, 3)[:2]) and all(pair):
        # OpenCV puts the width first, and MATLAB and NumPy the height. The principal point tells which.
        orders = (pair[0], pair[1]), (pair[1], pair[0])
        return min(orders, key=lambda sides: abs(sides[0] / 2 - cx) + abs(sides[1] / 2 - cy))
    return None


def _lens(fields: Fields) -> tuple[tuple[float, ...], bool]:
    """The distortion coefficients in OpenCV's order, and whether they are a fisheye's."""
    models = [plain_key(fields[key]) for key in _MODEL_KEYS if isinstance(fields.get(key), str)]
    other = next(filter(_OTHER_MODELS.search, models), "omni" if "xi" in fields else None)
    if other:
        raise SpikeDepthError(f"Its lens model, {other}, is none of pinhole, plumb-bob, rational and fisheye.")
    flags = (plain_key(fields.get(key)) for key in ("fisheyemodel", "fisheye", "isfisheye"))
    fisheye = any(map(_FISHEYE.search, models)) or any(flag in ("1", "10", "true") for flag in flags)
    coefficients = first_numbers(fields, _DISTORTION_KEYS)
    if not coefficients and (radial := first_numbers(fields, ("radialdistortion",))):
        coefficients = [*radial[:2], *(first_numbers(fields, ("tangentialdistortion",)) or [0, 0]), *radial[2:]]
    if not coefficients:
        nested: Fields = next((fields[key] for key in _DISTORTION_KEYS if isinstance(fields.get(key), dict)), {})
        names = ("k1", "k2", "k3", "k4") if fisheye else ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
        coefficients = [sum(first_numbers(fields | nested, (name,), 1)) for name in names]
    if fisheye:  # RealSense and ROS pad the four with a zero
        return tuple(coefficients if any(coefficients[4:]) else coefficients[:4]), True
    return tuple(coefficients[:5] if not any(coefficients[5:]) else coefficients), False


def calibration_of(name: str, fields: Fields) -> Calibration | None:
    """The camera that one mapping describes, if it describes one."""
    values = _separate(fields, _INTRINSIC_KEYS)
    if matrix := first_numbers(fields, _MATRIX_KEYS, 9, 12, 16):
        values = _from_matrix(matrix) if any(matrix) else []  # ROS leaves an uncalibrated camera's at zero
    values = values or first_numbers(fields, ("intrinsics",), 4, 5, 6)[-4:]
    projection = first_numbers(fields, _PROJECTION_KEYS, 12)
    raw = rectified = None
    if values:
        fx, fy, cx, cy = values
        raw = Intrinsics(fx, fy, cx, cy, _sides(fields, cx, cy), *_lens(fields))
    if any(projection):
        fx, fy, cx, cy = _from_matrix(projection)
        own_size = {"size": fields["rectifiedsize"]} if "rectifiedsize" in fields else fields
        rectified = Intrinsics(fx, fy, cx, cy, _sides(own_size, cx, cy))
    return Calibration(name, raw, rectified) if raw or rectified else None


def _grouped(fields: Fields) -> Fields:
    """Flat keys that name their camera, gathered into a mapping for each camera."""
    cameras: dict[str, Fields] = {}
    kitti = {"K_0": "k", "D_0": "d", "S_0": "size", "P_rect_0": "p", "S_rect_0": "rectifiedsize", "P": "p"}
    for key, value in fields.items():
        if (match := re.fullmatch(r"(\D+0?)([0-3])", key)) and match[1] in kitti and isinstance(value, str):
            cameras.setdefault(f"cam{match[2]}", {})[kitti[match[1]]] = value
        elif re.fullmatch(r"cam\d", key) and isinstance(value, str):  # Middlebury
            cameras[key] = {"k": value}
        elif match := re.fullmatch(r"(Camera\d?|rectified\.\d+)\.(\w+)", key):  # ORB-SLAM; RealSense Viewer
            cameras.setdefault(match[1], {})[match[2]] = value
    if len(cameras) > 1 and "Camera" in cameras:  # what ORB-SLAM's cameras share
        fields = fields | cameras.pop("Camera")
    # The Viewer lists the modes that a camera lacks as 0 high.
    return fields | {name: own for name, own in cameras.items() if _numbers(own.get("height")) != [0]}


def _search(name: str, node: Any, inherited: Fields, depth: int) -> Iterator[Calibration]:
    """Every camera in a parsed document. A size or lens that is stated beside a camera's mapping is the camera's."""
    if not isinstance(node, dict) or depth > _DEEPEST:
        return
    fields = inherited | {plain_key(key): value for key, value in node.items()}
    if calibration := calibration_of(name, fields):
        yield calibration
        return
    children = _grouped(node)
    shared = inherited | {plain_key(key): value for key, value in children.items()}
    for key, child in children.items():
        label = name if plain_key(key) in _MATRIX_KEYS and name else key
        for entry in child[:1] if isinstance(child, list) else [child]:
            yield from _search(label, entry, shared, depth + 1)


def _from_storage(node: cv2.FileNode) -> Any:
    """An OpenCV node as mappings, lists and strings, as YAML's base loader would give it."""
    if node.isMap():
        return {key: _from_storage(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
    if node.isSeq():
        return [_from_storage(node.at(index)) for index in range(node.size())]
    return repr(node.real()) if node.isInt() or node.isReal() else node.string()


def _from_colmap(model: str, width: str, height: str, parameters: str) -> Fields:
    numbers = parameters.split()
    if model.startswith(("SIMPLE_", "RADIAL")):  # one focal length
        numbers.insert(0, numbers[0])
    distortion = numbers[4:] + ["0"] * (8 - len(numbers))
    return {"model": model, "width": width, "height": height, "intrinsics": numbers[:4], "d": distortion}


def read_document(path: Path) -> Any:
    if path.suffix.lower() == ".npz":
        with np.load(path) as arrays:
            known = (key for key in arrays if plain_key(key) in (*_MATRIX_KEYS, *_DISTORTION_KEYS, *_SIZE_KEYS))
            return {key: str(arrays[key].tolist()) for key in known}
    if path.suffix.lower() == ".npy":
        return {"k": str(np.load(path).tolist())}
    text = path.read_text("utf-8-sig").expandtabs().strip()
    if text.startswith("<") or (text.startswith("{") and re.search(r"(^|\s)/[/*]", text)):
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return _from_storage(storage.root())
    # OpenCV's "%YAML:1.0" line is not YAML.
    text = re.sub(r"(?m)^(%YAML|\s*#|\s*// ).*", "", text).strip()
    if _numbers(text):
        return {"intrinsics": text}
    if lines := _COLMAP_LINE.findall(text):
        return {f"cam{number}": _from_colmap(*rest) for number, *rest in lines}
    if re.match(r"\w+=", text):
        return dict(re.findall(r"(\w+)=(.*)", text))
    # The base loader ignores OpenCV's matrix tags, and builds only strings.
    return next(yaml.load_all(text, yaml.BaseLoader))


def read_calibrations(path: Path) -> list[Calibration]:
    """The file's cameras, the likeliest first. A damaged file raises whatever its parser does."""
    cameras = list(_search("", read_document(path), {}, 0))
    # KITTI's pictures are nearly always from cam2, its left colour camera, and an RGB-D camera's from its colour one.
    likeliest = re.compile("cam2" if any(camera.rectified for camera in cameras) else "colou?r|rgb", re.IGNORECASE)
    return sorted(cameras, key=lambda camera: not likeliest.match(camera.name))
