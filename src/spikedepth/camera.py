"""Pinhole intrinsics, and the ways that users state them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spikedepth.errors import SpikeDepthError

Size = tuple[int, int]
"""Height and width in pixels."""

ASSUMED_FOV_DEG = 60.0
WIDEST_FOV_DEG = 150.0
NARROWEST_FOV_DEG = 0.5


@dataclass(frozen=True)
class Camera:
    """Intrinsics in pixels for a frame of `size`. The top-left pixel's centre is (0, 0), as in OpenCV."""

    size: Size
    fx: float
    fy: float
    cx: float
    cy: float
    source: str = "given"

    def __post_init__(self) -> None:
        if not (0 < self.fx < math.inf and 0 < self.fy < math.inf):
            raise SpikeDepthError(f"The focal length must be a positive number of pixels, not {self.fx:g}.")
        if not NARROWEST_FOV_DEG <= self.fov_deg <= WIDEST_FOV_DEG:
            raise SpikeDepthError(
                f"A focal length of {self.fx:g} pixels on a frame {self.size[1]} pixels wide implies a field of "
                f"view of {self.fov_deg:.1f} degrees, outside {NARROWEST_FOV_DEG:g} to {WIDEST_FOV_DEG:g}. "
                "If that figure is in millimetres, use --focal-mm with --pixel-pitch."
            )

    @classmethod
    def from_focal(cls, size: Size, focal_px: float | None, source: str = "given") -> "Camera":
        """A centred camera with square pixels. Without a focal length, the field of view is assumed."""
        if focal_px is None:
            return cls.from_fov(size, ASSUMED_FOV_DEG, "assumed")
        return cls(size, float(focal_px), float(focal_px), (size[1] - 1) / 2, (size[0] - 1) / 2, source)

    @classmethod
    def from_fov(cls, size: Size, fov_deg: float, source: str = "given") -> "Camera":
        """A centred camera with a horizontal field of view in degrees."""
        if not NARROWEST_FOV_DEG < fov_deg < WIDEST_FOV_DEG:
            raise SpikeDepthError(
                f"The field of view must be between {NARROWEST_FOV_DEG:g} and {WIDEST_FOV_DEG:g} degrees, "
                f"not {fov_deg:g}."
            )
        return cls.from_focal(size, size[1] / 2 / math.tan(math.radians(fov_deg) / 2), source)

    @property
    def focal_px(self) -> float:
        return math.sqrt(self.fx * self.fy)

    @property
    def fov_deg(self) -> float:
        return math.degrees(2 * math.atan(self.size[1] / 2 / self.fx))

    @property
    def zoom(self) -> float:
        """Focal length over that of the canonical camera, whose focal length is sqrt(height * width)."""
        return self.focal_px / math.sqrt(self.size[0] * self.size[1])

    def resized(self, size: Size) -> "Camera":
        """The same view at another resolution."""
        down, across = size[0] / self.size[0], size[1] / self.size[1]
        cx, cy = (self.cx + 0.5) * across - 0.5, (self.cy + 0.5) * down - 0.5
        return replace(self, size=size, fx=self.fx * across, fy=self.fy * down, cx=cx, cy=cy)

    def points(self, depth: np.ndarray) -> np.ndarray:
        """(H, W, 3) float32 metres for (H, W) depth: x right, y down, z forward."""
        rows, columns = np.ogrid[: self.size[0], : self.size[1]]
        x, y = (columns - self.cx) / self.fx, (rows - self.cy) / self.fy
        return np.stack([x.astype(np.float32) * depth, y.astype(np.float32) * depth, depth], axis=-1)


def same_aspect(first: Size, second: Size) -> bool:
    """Whether two sizes can show the same view, allowing for rounding."""
    slack = 0.01 + 1 / min(*first, *second)
    return abs(math.log(first[0] * second[1] / (first[1] * second[0]))) <= slack
