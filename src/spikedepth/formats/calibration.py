"""Where a camera's intrinsics come from: flags, calibration files, sidecars and EXIF."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from spikedepth.camera import Camera, Size, same_aspect
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.formats.images import IMAGE_SUFFIXES, exif_focal_px
from spikedepth.sidecars import read_sidecar

_MATRIX_KEYS = ("camera_matrix", "cameraMatrix", "K", "k", "M1")


def read_calibration(path: Path, size: Size) -> Camera:
    """The camera in an OpenCV (YAML or JSON) or ROS calibration file, scaled to frames of `size`."""
    with reading(path, "an OpenCV or ROS calibration in YAML or JSON"):
        # OpenCV's "%YAML:1.0" line is not YAML. The base loader ignores its matrix tags and builds only strings.
        text = re.sub(r"\A%YAML.*", "", path.read_text("utf-8-sig"))
        fields = next(yaml.load_all(text.expandtabs(), yaml.BaseLoader))
        matrix = next((fields[key] for key in _MATRIX_KEYS if key in fields), None)
        if matrix is None:
            raise SpikeDepthError(f"{path} has no camera matrix under any of {', '.join(_MATRIX_KEYS)}.")
        rows = matrix["data"] if isinstance(matrix, dict) else matrix
        fx, _, cx, _, fy, cy, *_ = (float(v) for row in rows for v in (row if isinstance(row, list) else [row]))
        height, width = (
            int(fields.get(f"image_{side}", fields.get(side, pixels)))
            for side, pixels in zip(("height", "width"), size, strict=True)
        )
    if not same_aspect((height, width), size):
        raise SpikeDepthError(f"{path} calibrates {height}x{width} frames, but the input is {size[0]}x{size[1]}.")
    return Camera((height, width), fx, fy, cx, cy, "calibration").resized(size)


@dataclass(frozen=True)
class Lens:
    """What the user said about the camera, if anything."""

    focal_px: float | None = None
    fov_deg: float | None = None
    focal_mm: float | None = None
    pixel_pitch_um: float | None = None
    calibration: Path | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.focal_px, self.fov_deg, self.focal_mm, self.calibration)) > 1:
            raise SpikeDepthError("Give only one of --focal, --fov, --focal-mm and --calibration.")
        if (self.focal_mm is None) != (self.pixel_pitch_um is None) or self.pixel_pitch_um == 0:
            raise SpikeDepthError("--focal-mm and --pixel-pitch (micrometres, above 0) go together.")

    def camera(
        self,
        size: Size,
        path: Path | None = None,
        sidecars: Sequence[Path] = (),
        usual_focal_px: float | None = None,
    ) -> Camera:
        """An input's camera: as given, else by its sidecar, its EXIF or its data set's usual lens, else assumed.

        `sidecars` lie further away, and the input's own override them.
        """
        if self.calibration is not None:
            return read_calibration(self.calibration, size)
        if self.focal_mm is not None and self.pixel_pitch_um:
            return Camera.from_focal(size, 1000 * self.focal_mm / self.pixel_pitch_um)
        if self.fov_deg is not None:
            return Camera.from_fov(size, self.fov_deg)
        if self.focal_px is not None:
            return Camera.from_focal(size, self.focal_px)
        facts = read_sidecar(path, *sidecars) if path else {}
        if "focal_px" in facts:
            return Camera.from_focal(size, facts["focal_px"], "sidecar")
        if "fov_deg" in facts:
            return Camera.from_fov(size, facts["fov_deg"], "sidecar")
        if path and path.suffix.lower() in IMAGE_SUFFIXES and (focal_px := exif_focal_px(path)):
            return Camera.from_focal(size, focal_px, "exif")
        return Camera.from_focal(size, usual_focal_px, "protocol")
