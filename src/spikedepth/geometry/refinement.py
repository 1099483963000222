"""The one step that corrects a network's depth with whatever its frame has measured."""

import math
from dataclasses import replace

import cv2
import numpy as np

from spikedepth.camera import Size
from spikedepth.depth import FAR_M, NEAREST_M, DepthMap, Evidence
from spikedepth.errors import SpikeDepthError, option
from spikedepth.events import Events
from spikedepth.frames import Frame
from spikedepth.geometry.fusion import Fused, fuse
from spikedepth.geometry.measurement import Measurement, reduced_size
from spikedepth.geometry.parallax import measure_motion
from spikedepth.geometry.reprojection import cells_of, on_pixels
from spikedepth.geometry.stereo import measure_stereo
from spikedepth.geometry.surfaces import enlarge_along_surfaces
from spikedepth.resampling import keep_edges, resize_nearest

_SPIKE_CELLS = 25_000
_PICTURE_CELLS = 49_000
_POINT_SIGMA = 0.01
_PRECISE_SIGMA = 0.06
_FEWEST_MATCHED = 0.02  # of the grid: fewer matches than this are noise
_WRONG_UNIT = 40.0  # no network is out by this factor, and centimetres are by 100
_UNITS = {
    "stereo": f"{option('baseline_m', '--baseline')}, or the calibration's translation,",
    "motion": "each pose's position",
    "points": option("measured", "--measured, once divided by --depth-scale,"),
}


def _on_grid(depth: np.ndarray, grid: Size) -> np.ndarray:
    """Depth at the middle of each cell, with no blend across an edge."""
    return keep_edges(cv2.resize(depth, grid[::-1], interpolation=cv2.INTER_LINEAR), resize_nearest(depth, grid))


def _points(measured: np.ndarray, depth: np.ndarray, estimate: np.ndarray) -> Measurement:
    """One point for each cell that has any. The cell's `estimate` becomes that of the point's own pixel."""
    pixels = np.flatnonzero(~np.isnan(measured + depth))
    cells = cells_of(pixels, depth.shape, estimate.shape)  # type: ignore[arg-type]
    chosen = np.full(estimate.shape, -1)
    chosen.flat[cells] = pixels
    np.copyto(estimate, depth.take(chosen), where=chosen >= 0)
    metres = np.where(chosen >= 0, measured.take(chosen), np.float32(np.nan))
    return Measurement("points", metres, np.full_like(metres, _POINT_SIGMA))


def _measurements(frame: Frame, depth_map: DepthMap, estimate: np.ndarray) -> list[Measurement]:
    """From each source that the frame has, for the network's `estimate` on the grid."""
    grid: Size = estimate.shape  # type: ignore[assignment]
    camera = depth_map.camera.resized(frame.camera.size)
    matched = []
    if frame.right is not None and not isinstance(frame.data, Events):
        # Black bars narrow a stated field of view, for both cameras alike.
        right = replace(frame.right, camera=camera) if frame.right.camera == frame.camera else frame.right
        matched.append(measure_stereo(frame.data, camera, right, grid))
    if frame.views:
        matched.append(measure_motion(frame, camera, estimate))
    for measurement in matched:
        measurement.depth[~(estimate < depth_map.sky_m)] = np.nan
    measurements = [each for each in matched if np.count_nonzero(each.depth > 0) > _FEWEST_MATCHED * estimate.size]
    if frame.measured is not None:
        measurements.append(_points(on_pixels(frame.measured, depth_map.depth.shape), depth_map.depth, estimate))  # type: ignore[arg-type]
    return measurements


def _require_metres(measurement: Measurement, estimate: np.ndarray) -> None:
    ratios = (measurement.depth / estimate)[measurement.depth > 0]
    if len(ratios) and (ratio := np.median(ratios[:: 1 + len(ratios) // 500])) > _WRONG_UNIT:
        unit = "millimetres" if ratio > math.sqrt(100 * 1000) else "centimetres or millimetres"
        raise SpikeDepthError(
            f"The measured depth is about {ratio:.0f} times what the picture suggests, so it seems to be in {unit}: "
            f"{_UNITS[measurement.source]} must be in metres."
        )


def _corrected(depth_map: DepthMap, estimate: np.ndarray, fused: Fused, measured: np.ndarray | None) -> DepthMap:
    """At the map's own size."""
    network = depth_map.depth
    factor, widening = enlarge_along_surfaces(estimate, [np.exp(fused.correction), np.exp(fused.error)], network)
    depth = network * factor
    unchanged = ~(network < depth_map.sky_m)
    if measured is not None:
        # A point that agrees with its surroundings is better than any estimate made from them.
        tolerance = widening * widening * np.float32(1 + 3 * _POINT_SIGMA)
        agrees = (measured < depth * tolerance) & (measured * tolerance > depth) & ~np.isnan(network)
        np.copyto(depth, measured, where=agrees)
        np.copyto(widening, np.float32(1 + 2 * _POINT_SIGMA), where=agrees)
        unchanged &= ~agrees
    depth.clip(NEAREST_M, FAR_M, out=depth)
    np.copyto(depth, network, where=unchanged)
    if depth_map.low is None or depth_map.high is None:
        return replace(depth_map, depth=depth)
    low = depth / widening
    high = np.minimum(depth * widening, np.float32(FAR_M))
    np.copyto(low, depth_map.low, where=unchanged)
    np.copyto(high, depth_map.high, where=unchanged)
    return replace(depth_map, depth=depth, low=low, high=high)


def refine(frame: Frame, depth_map: DepthMap) -> DepthMap:
    """`depth_map` itself if nothing was measured. It keeps no state, so any thread may call it for any frame."""
    return refine_with_measurements(frame, depth_map)[0]


def refine_with_measurements(frame: Frame, depth_map: DepthMap) -> tuple[DepthMap, np.ndarray | None]:
    """The refined map, and the precise measurements that went into it, at a reduced size with NaN between them."""
    if frame.right is None and frame.measured is None and not frame.views:
        return depth_map, None
    if depth_map.relative is not None:
        raise SpikeDepthError("Measured depth corrects a model's metres, and this model is relative. Use base or tiny.")
    grid = reduced_size(depth_map.depth.shape, _SPIKE_CELLS if frame.kind == "spikes" else _PICTURE_CELLS)  # type: ignore[arg-type]
    estimate = _on_grid(depth_map.depth, grid)
    if np.isnan(estimate).all():
        return depth_map, None
    measurements = _measurements(frame, depth_map, estimate)
    for measurement in measurements:
        _require_metres(measurement, estimate)
    estimate[np.isnan(estimate)] = FAR_M
    if not measurements or (fused := fuse(np.log(estimate), measurements)) is None:
        return depth_map, None
    measured = None if frame.measured is None else on_pixels(frame.measured, depth_map.depth.shape)  # type: ignore[arg-type]
    evidence = []
    precise = np.full(grid, np.nan, np.float32)
    for measurement, used in zip(measurements, fused.used, strict=True):
        np.copyto(precise, measurement.depth, where=used & (measurement.sigma < _PRECISE_SIGMA))
        if count := np.count_nonzero(measurement.depth > 0):
            is_points = measured is not None and measurement.source == "points"
            share = np.mean(~np.isnan(measured)) if is_points else count / estimate.size  # type: ignore[arg-type]
            evidence.append(Evidence(measurement.source, float(share), int(np.count_nonzero(used)) / int(count)))
    return replace(_corrected(depth_map, estimate, fused, measured), evidence=tuple(evidence)), precise
