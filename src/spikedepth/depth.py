"""The result of a prediction."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikedepth.camera import Camera

NEAREST_M = 1e-3
FAR_M = 1000.0
"""The greatest depth that is reported or rendered, and so that of the sky in a label."""


@dataclass(frozen=True)
class Evidence:
    """How much one source of measured depth gave to a map."""

    source: str
    """One of stereo, motion and points."""
    measured: float
    """The share of the frame's pixels that it measured."""
    used: float
    """The share of those that were kept, the rest being outliers."""


@dataclass(frozen=True)
class DepthMap:
    """Depth at the input's size. Every array is (H, W), NaN where masked, and throughout if there was no picture."""

    depth: np.ndarray
    """float32 metres along the optical axis."""
    low: np.ndarray | None
    """Near end of a 90% interval in metres, or None if the model has none."""
    high: np.ndarray | None
    """Far end of that interval."""
    camera: Camera
    sky_m: float = FAR_M
    """Depths from here on mean "beyond the model's range", which is where it puts the sky."""
    time_s: float = 0.0
    """The middle of the window, from the start of the recording."""
    relative: np.ndarray | None = None
    """From a model that gives no metres: inverse depth of unknown scale and shift. `depth` is then NaN."""
    evidence: tuple[Evidence, ...] = ()
    """What was measured, where the metres are not the network's alone."""
    skipped: int = 0
    """In a live stream: how many frames went without a map since the one before this."""

    def __repr__(self) -> str:
        height, width = self.depth.shape
        known = self.depth[np.isfinite(self.depth)]
        extent = f"{known.min():.3g} to {known.max():.3g} m" if known.size else "no metres"
        return f"DepthMap({height}x{width}, {extent}, at {self.time_s:g} s)"

    # The writers take a DepthMap, so these methods import them only when they are called.

    def _repr_png_(self) -> bytes:
        """How a notebook shows it."""
        from spikedepth.formats.depth_maps import as_png

        return as_png(self)

    def save(self, path: Path | str) -> None:
        """Write the metres to .npy, .png or .tiff, as `read_depth` reads them. A .ply is a cloud, a .jpg a picture."""
        from spikedepth.formats.depth_maps import save

        save(self, Path(path))

    def save_picture(self, path: Path | str, image: np.ndarray | None = None) -> None:
        """Write the depth in colour over its scale, beside the (H, W, 3) `image` if there is one."""
        from spikedepth.formats.depth_maps import save_picture

        save_picture(self, Path(path), image)

    def save_cloud(self, path: Path | str, image: np.ndarray | None = None) -> None:
        """Write a .ply in metres, coloured by the (H, W, 3) `image`, or else by depth."""
        from spikedepth.formats.depth_maps import save_cloud

        save_cloud(self, Path(path), image)

    def planes(self) -> dict[str, np.ndarray]:
        """The arrays that hold a result, by name: `depth` and any interval, or `relative` alone."""
        if self.relative is not None:
            return {"relative": self.relative}
        named = {"depth": self.depth, "low": self.low, "high": self.high}
        return {name: plane for name, plane in named.items() if plane is not None}

    def scaled(self, factor: float | np.ndarray) -> DepthMap:
        """The same map with every distance multiplied by `factor`, a number or one per pixel."""
        depth, low, high = (None if a is None else a * np.float32(factor) for a in (self.depth, self.low, self.high))
        assert depth is not None
        return replace(self, depth=depth, low=low, high=high, sky_m=self.sky_m * float(np.mean(factor)))


def holes_as_nan(depth: np.ndarray) -> np.ndarray:
    """float32 metres in which every kind of hole (zero, negative, infinite, NaN) is NaN."""
    depth = np.asarray(depth, np.float32)
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.float32(np.nan))
