"""Where an input's camera comes from: options, calibration files, sidecars and EXIF."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedepth.camera import Camera, Size, same_aspect
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, option, reading
from spikedepth.formats.exif import exif_focal_px
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image
from spikedepth.sidecars import LENS_KEYS, read_facts, read_sidecar, sidecar_files, sidecars_of

if TYPE_CHECKING:
    from spikedepth.formats.calibration_files import Calibration, Intrinsics

_SAME_WITHIN = 0.02
# How far the principal point may be from the middle, as a share of the frame. With no size in the file, it is the only
# sign of a calibration made at another resolution.
_OFF_CENTRE_WITH_SIZE = 0.2
_OFF_CENTRE_WITHOUT = 0.1


def file_and_camera(path: Path) -> tuple[Path, str | None]:
    """FILE:NAME chooses one of a file's cameras."""
    file, _, name = path.name.rpartition(":")
    return (path.with_name(file), name) if file and not path.exists() else (path, None)


def _require_same_shape(subject: object, stated: Size, size: Size) -> None:
    if not same_aspect(stated, size):
        raise SpikeDepthError(
            f"{subject} is for {stated[0]}x{stated[1]} frames, but the input is {size[0]}x{size[1]}, another shape."
        )


def _fitted(path: Path | str, stated: Intrinsics, size: Size) -> Camera:
    """The camera for frames of `size`, if the file's figures can be theirs."""
    width, height = map(round, stated.sides or size[::-1])
    _require_same_shape(path, (height, width), size)
    across = abs(stated.cx / width - 0.5)
    down = abs(stated.cy / height - 0.5)
    # Wide frames are often a band cut from the sensor, above or below its middle.
    limit = _OFF_CENTRE_WITH_SIZE if stated.sides else _OFF_CENTRE_WITHOUT
    if across > limit or down > limit * (1 if width < 2 * height else 2):
        fix = "Correct" if stated.sides else "State"
        raise SpikeDepthError(
            f"{path} puts the principal point at x={stated.cx:g}, y={stated.cy:g}, far from the middle of a "
            f"{height}x{width} frame, so it seems made for frames of about {2 * stated.cy:.0f}x{2 * stated.cx:.0f}. "
            f"{fix} the size that was calibrated, as image_width and image_height."
        )
    pinhole = Camera((height, width), stated.fx, stated.fy, stated.cx, stated.cy, "calibration")
    return replace(pinhole, distortion=stated.distortion, fisheye=stated.fisheye).resized(size)


def _differ(first: Camera, second: Camera) -> bool:
    focal = max(abs(first.fx / second.fx - 1), abs(first.fy / second.fy - 1))
    centre = math.hypot(first.cx - second.cx, first.cy - second.cy) / max(first.size)
    return max(focal, centre) > _SAME_WITHIN


def camera_for(path: Path | str, calibration: Calibration, size: Size, rectified: bool | None) -> Camera:
    """The raw or the rectified camera, for frames of `size`. `path` is what messages call the calibration."""
    raw = calibration.raw
    projection = calibration.rectified
    if rectified and raw and not projection:  # as cv2.undistort leaves it
        projection = replace(raw, distortion=(), fisheye=False)
    if rectified is None and raw and projection and raw.sides != projection.sides:
        rectified = not raw.sides or not same_aspect((round(raw.sides[1]), round(raw.sides[0])), size)
    if projection and (rectified or not raw):
        return _fitted(path, projection, size)
    assert raw is not None
    camera = _fitted(path, raw, size)
    if rectified is None and projection and _differ(camera, other := _fitted(path, projection, size)):
        raise SpikeDepthError(
            f"{path} has two cameras for this input: K, with a focal length of {camera.fx:.0f} px, for raw frames, and "
            f"P, with {other.fx:.0f} px, for rectified ones. Say which with "
            f"{option('rectified=False or rectified=True', '--raw or --rectified')}."
        )
    return camera


def _fitting_cameras(
    path: Path, calibrations: list[Calibration], size: Size, rectified: bool | None
) -> dict[str, Camera]:
    """The cameras that can be this input's, by name: those calibrated at its very size, or else those that scale."""
    exact = [c for c in calibrations if any(side and side.sides == size[::-1] for side in (c.raw, c.rectified))]
    cameras = {}
    refusals = []
    for calibration in exact or calibrations:
        try:
            cameras[calibration.name] = camera_for(path, calibration, size, rectified)
        except SpikeDepthError as error:
            refusals.append(error)
    if not cameras:
        raise refusals[0]
    return cameras


def read_calibration(path: Path | str, size: Size, rectified: bool | None = None) -> Camera:
    """The camera in a calibration file, scaled to frames of `size`. "FILE:NAME" chooses one of several.

    `rectified` says whether the frames are already undistorted. It is needed where a file describes both kinds.
    """
    from spikedepth.formats.calibration_files import read_calibrations  # imports OpenCV

    path, name = file_and_camera(Path(path))
    with reading(path, "a calibration"):
        try:
            calibrations = read_calibrations(path)
        except SpikeDepthError as error:
            raise SpikeDepthError(f"{path} cannot be used. {error.wording}") from None
        if not calibrations:
            raise SpikeDepthError(f"{path} has no camera matrix, such as camera_matrix or K, nor fx, fy, cx and cy.")
        named = [calibration for calibration in calibrations if name in (None, calibration.name)]
        if not named:
            known = ", ".join(calibration.name for calibration in calibrations) or "only one"
            raise SpikeDepthError(f"{path} has no camera called {name}. It has {known}.")
        (chosen, camera), *others = _fitting_cameras(path, named, (size[0], size[1]), rectified).items()
    if unlike := [other_name for other_name, other in others if _differ(camera, other)]:
        message = f"{path} has several cameras, and {chosen} is used. For another, name it: {path}:{unlike[0]}."
        warnings.warn(message, SpikeDepthWarning, stacklevel=2)
    return camera


def read_mask(path: Path, size: Size) -> np.ndarray:
    """(H, W) bool from a picture, or an .npy array, that is black or 0 where the input is to be ignored."""
    from spikedepth.resampling import resize_nearest  # imports Numba

    if path.suffix.lower() == ".npy":
        with reading(path, "an (H, W) array"):
            values = np.load(path).astype(np.float32)
            _, _ = values.shape
    else:
        values = read_image(path).max(axis=2)
    _require_same_shape(f"The mask {path}", values.shape, size)
    # Half of the brightest serves masks of 0 and 1, of 0 and 255, and those that JPEG has smeared.
    return resize_nearest(values > values.max() / 2, size)


def _from_sidecar(sidecar: Path, facts: dict[str, Any], size: Size, rectified: bool | None) -> Camera:
    if "calibration" in facts:
        return read_calibration(facts["calibration"], size, rectified)
    stated = size
    if "height" in facts and "width" in facts:
        stated = math.ceil(facts["height"]), math.ceil(facts["width"])
        _require_same_shape(sidecar, stated, size)
    if "focal_px" in facts:
        return Camera.from_focal(size, facts["focal_px"] * (size[1] / stated[1]), "sidecar")
    return Camera.from_fov(size, facts["fov_deg"], "sidecar")


@dataclass(frozen=True)
class Lens:
    """What the user said about the camera, if anything."""

    focal_px: float | None = None
    fov_deg: float | None = None
    focal_mm: float | None = None
    pixel_pitch_um: float | None = None
    calibration: Path | None = None
    rotate: int | None = None
    mask: Path | None = None
    rectified: bool | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.focal_px, self.fov_deg, self.focal_mm, self.calibration)) > 1:
            ways = option("focal_px, fov_deg, focal_mm and calibration", "--focal, --fov, --focal-mm and --calibration")
            raise SpikeDepthError(f"Give only one of {ways}.")
        if (self.focal_mm is None) != (self.pixel_pitch_um is None) or self.pixel_pitch_um == 0:
            both = option("focal_mm and pixel_pitch_um", "--focal-mm and --pixel-pitch")
            raise SpikeDepthError(f"{both} (micrometres, above 0) go together.")

    def files(self, path: Path | None = None) -> list[Path]:
        """The files, other than the input at `path` itself, that may decide its camera."""
        named = (self.calibration, self.mask, *(sidecar_files(path) if path else ()))
        return [file_and_camera(file)[0] for file in named if file]

    def camera(
        self, size: Size, path: Path | None = None, sidecars: Sequence[Path] = (), usual: Lens | None = None
    ) -> Camera:
        """An input's camera: as given, else by its sidecars, its EXIF or its data set's `usual` lens, else assumed.

        `sidecars` lie further away, and the input's own override them.
        """
        facts = read_sidecar(path, *sidecars) if path else {}
        rectified = facts.get("rectified") if self.rectified is None else self.rectified
        camera = self._given(size, rectified)
        if camera is None and path:
            camera = self._recorded(size, path, sidecars, rectified)
        if camera is None and usual and (camera := usual._given(size, None)):
            camera = replace(camera, source="protocol")
        mask = self.mask or facts.get("mask")
        return replace(
            camera or Camera.from_focal(size, None),
            rotate=int(facts.get("rotate", 0)) if self.rotate is None else self.rotate,
            mask=read_mask(Path(mask), size) if mask else None,
        )

    def _given(self, size: Size, rectified: bool | None) -> Camera | None:
        if self.calibration is not None:
            return read_calibration(self.calibration, size, rectified)
        if self.focal_mm is not None and self.pixel_pitch_um:
            return Camera.from_focal(size, 1000 * self.focal_mm / self.pixel_pitch_um)
        if self.fov_deg is not None:
            return Camera.from_fov(size, self.fov_deg)
        return None if self.focal_px is None else Camera.from_focal(size, self.focal_px)

    @staticmethod
    def _recorded(size: Size, path: Path, further: Sequence[Path], rectified: bool | None) -> Camera | None:
        for sidecar in reversed(sidecars_of(path, *further)):
            if (facts := read_facts(sidecar)).keys() & LENS_KEYS:
                return _from_sidecar(sidecar, facts, size, rectified)
        if path.suffix.lower() in IMAGE_SUFFIXES and (focal_px := exif_focal_px(path)):
            return Camera.from_focal(size, focal_px, "exif")
        return None
