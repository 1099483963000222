"""A camera: its intrinsics, its lens's distortion, how it is mounted, and which of its pixels show the scene."""

import hashlib
import math
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np

from spikedepth.errors import SpikeDepthError, option

Size = tuple[int, int]
"""Height and width in pixels."""

ASSUMED_FOV_DEG = 60.0
WIDEST_FOV_DEG = 150.0
NARROWEST_FOV_DEG = 0.5
ROTATIONS = (0, 90, 180, 270)
_COEFFICIENT_COUNTS = (0, 4, 5, 8, 12, 14)


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels for a frame of `size`, as it is stored. The top-left pixel's centre is (0, 0)."""

    size: Size
    fx: float
    fy: float
    cx: float
    cy: float
    source: str = "given"
    _: KW_ONLY
    distortion: tuple[float, ...] = ()
    """In OpenCV's order: k1, k2, p1, p2, then k3 (plumb-bob), then k4, k5, k6 (rational). For a fisheye, k1 to k4."""
    fisheye: bool = False
    """The lens follows OpenCV's fisheye model, also called equidistant or Kannala-Brandt."""
    rotate: int = 0
    """The clockwise turn, in degrees, that makes the frame upright."""
    mask: np.ndarray | None = field(default=None, compare=False, repr=False)
    """(H, W) bool: False where the frame does not show the scene."""
    fov_stated: bool = field(default=False, repr=False)
    """The focal length comes from a field of view, which spans the picture and not any black bars beside it."""
    _mask_sha256: str | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", tuple(map(int, self.size)))
        self._check_intrinsics()
        self._set_distortion()
        self._set_mask()
        if self.rotate not in ROTATIONS:
            raise SpikeDepthError(f"{option('rotate', '--rotate')} is 0, 90, 180 or 270 degrees, not {self.rotate!r}.")

    def _check_intrinsics(self) -> None:
        for focal in (self.fx, self.fy):
            if not 0 < focal < math.inf:
                raise SpikeDepthError(f"The focal length must be a positive number of pixels, not {focal:g}.")
        if not math.isfinite(self.cx + self.cy):
            raise SpikeDepthError(f"The principal point must be finite, not x={self.cx:g}, y={self.cy:g}.")
        if not NARROWEST_FOV_DEG <= self._pinhole_fov_deg <= WIDEST_FOV_DEG:
            fix = option("divide it by the size of a pixel", "use --focal-mm with --pixel-pitch")
            raise SpikeDepthError(
                f"A focal length of {self.fx:g} pixels on a frame {self.size[1]} pixels wide implies a field of "
                f"view of {self._pinhole_fov_deg:.1f} degrees, outside {NARROWEST_FOV_DEG:g} to {WIDEST_FOV_DEG:g}. "
                f"If that figure is in millimetres, {fix}."
            )

    def _set_distortion(self) -> None:
        coefficients = tuple(map(float, np.ravel(self.distortion)))
        if not any(coefficients):
            coefficients = (0.0,) * 4 if self.fisheye else ()
        if len(coefficients) not in ((4,) if self.fisheye else _COEFFICIENT_COUNTS):
            raise SpikeDepthError(
                f"A lens has 4, 5, 8, 12 or 14 distortion coefficients, and a fisheye 4, not {len(coefficients)}."
            )
        if not math.isfinite(sum(coefficients)):
            raise SpikeDepthError(f"The distortion coefficients must be finite, not {coefficients}.")
        object.__setattr__(self, "distortion", coefficients)

    def _set_mask(self) -> None:
        if self.mask is None:
            return
        mask = np.asarray(self.mask) != 0
        if mask.shape != self.size:
            raise SpikeDepthError(f"The mask is {mask.shape}, but the camera's frames are {self.size}.")
        if not mask.any():
            raise SpikeDepthError("The mask hides the whole frame. It is black, or False, only where to ignore.")
        mask.flags.writeable = False
        object.__setattr__(self, "mask", mask)
        # Cameras are compared and hashed, and arrays cannot be.
        object.__setattr__(self, "_mask_sha256", hashlib.sha256(np.packbits(mask).tobytes()).hexdigest())

    @classmethod
    def from_focal(cls, size: Size, focal_px: float | None, source: str = "given") -> Camera:
        """A centred camera with square pixels. Without a focal length, the field of view is assumed."""
        if focal_px is None:
            return cls.from_fov(size, ASSUMED_FOV_DEG, "assumed")
        return cls(size, float(focal_px), float(focal_px), (size[1] - 1) / 2, (size[0] - 1) / 2, source)

    @classmethod
    def from_fov(cls, size: Size, fov_deg: float, source: str = "given") -> Camera:
        """A centred camera with a horizontal field of view in degrees."""
        if not NARROWEST_FOV_DEG < fov_deg < WIDEST_FOV_DEG:
            raise SpikeDepthError(
                f"The field of view must be between {NARROWEST_FOV_DEG:g} and {WIDEST_FOV_DEG:g} degrees, "
                f"not {fov_deg:g}."
            )
        focal_px = size[1] / 2 / math.tan(math.radians(fov_deg) / 2)
        return replace(cls.from_focal(size, focal_px, source), fov_stated=True)

    @property
    def focal_px(self) -> float:
        return math.sqrt(self.fx * self.fy)

    @property
    def matrix(self) -> np.ndarray:
        """The 3x3 camera matrix, K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], np.float64)

    @property
    def _pinhole_fov_deg(self) -> float:
        return math.degrees(2 * math.atan(self.size[1] / 2 / self.fx))

    @property
    def fov_deg(self) -> float:
        """The field of view across the stored frame's width."""
        if not self.distortion:
            return self._pinhole_fov_deg
        from spikedepth.distortion import rays_through

        left, right = rays_through(self, np.array([[-0.5, self.cy], [self.size[1] - 0.5, self.cy]]))[:, 0]
        if math.isnan(left + right):  # 180 degrees or more, or beyond the calibration: an ideal lens of the kind
            return math.degrees(self.size[1] / self.fx) if self.fisheye else self._pinhole_fov_deg
        return math.degrees(math.atan(right) - math.atan(left))

    @property
    def zoom(self) -> float:
        """Focal length over that of the canonical camera, whose focal length is sqrt(height * width)."""
        return self.focal_px / math.sqrt(self.size[0] * self.size[1])

    def resized(self, size: Size) -> Camera:
        """The same view at another resolution."""
        down = size[0] / self.size[0]
        across = size[1] / self.size[1]
        mask = self.mask
        if mask is not None:
            from spikedepth.resampling import resize_nearest

            mask = resize_nearest(mask, size)
        cx = (self.cx + 0.5) * across - 0.5
        cy = (self.cy + 0.5) * down - 0.5
        return replace(self, size=size, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy, mask=mask)

    def cropped(self, rows: slice, columns: slice) -> Camera:
        """The camera of `frame[rows, columns]`."""
        top, bottom, _ = rows.indices(self.size[0])
        left, right, _ = columns.indices(self.size[1])
        mask = None if self.mask is None else self.mask[rows, columns]
        size = (bottom - top, right - left)
        return replace(self, size=size, cx=self.cx - left, cy=self.cy - top, mask=mask, fov_stated=False)

    def rays(self) -> tuple[np.ndarray, np.ndarray]:
        """x / z and y / z of each pixel's ray, as float32 that broadcasts to (H, W). NaN where the lens has none."""
        if self.distortion:
            from spikedepth.distortion import pixel_rays

            rays = pixel_rays(self)
            return rays[..., 0], rays[..., 1]
        rows, columns = np.ogrid[: self.size[0], : self.size[1]]
        return ((columns - self.cx) / self.fx).astype(np.float32), ((rows - self.cy) / self.fy).astype(np.float32)

    def points(self, depth: np.ndarray) -> np.ndarray:
        """(H, W, 3) float32 metres for (H, W) depth: x right and y down in the stored frame, z forward."""
        x, y = self.rays()
        return np.stack([x * depth, y * depth, depth], axis=-1)

    def as_json(self) -> dict[str, Any]:
        """The intrinsics, and whatever else sets this camera apart from an upright pinhole."""
        described: dict[str, Any] = {"fx": self.fx, "fy": self.fy, "cx": self.cx, "cy": self.cy}
        if self.distortion:
            radial = "plumb_bob" if len(self.distortion) <= 5 else "rational_polynomial"
            described["distortion_model"] = "equidistant" if self.fisheye else radial
            described["distortion"] = list(self.distortion)
        if self.rotate:
            described["rotate"] = self.rotate
        if self._mask_sha256:
            described["mask_sha256"] = self._mask_sha256
        return described


def same_aspect(first: Size, second: Size) -> bool:
    """Whether two sizes can show the same view, allowing for rounding."""
    slack = 0.01 + 1 / min(*first, *second)
    return abs(math.log(first[0] * second[1] / (first[1] * second[0]))) <= slack
