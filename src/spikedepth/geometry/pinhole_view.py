"""A frame as the upright pinhole camera that the networks expect would see it, and their results back on the frame."""

from dataclasses import replace
from functools import cached_property, lru_cache

import cv2
import numpy as np

from spikedepth.camera import Camera
from spikedepth.errors import SpikeDepthError
from spikedepth.geometry.borders import Borders, find_borders
from spikedepth.geometry.spike_gather import gather_spikes
from spikedepth.geometry.undistortion import Undistortion, usable_pixels
from spikedepth.resampling import keep_edges, resize, resize_depth, resize_nearest
from spikedepth.spikes.packing import PackedFrames


def _bounding_box(mask: np.ndarray) -> tuple[slice, slice]:
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return slice(top, top + height), slice(left, left + width)


def _turned(camera: Camera, degrees: int) -> Camera:
    """The pinhole camera of a frame that is turned clockwise."""
    if not degrees:
        return Camera(camera.size, camera.fx, camera.fy, camera.cx, camera.cy, camera.source)
    height, width = camera.size
    quarter = Camera((width, height), camera.fy, camera.fx, height - 1 - camera.cy, camera.cx, camera.source)
    return _turned(quarter, degrees - 90)


def _spanning_picture(camera: Camera, borders: Borders) -> Camera:
    """A field of view is the picture's, without its bars. An assumed one is the upright picture's."""
    if not camera.fov_stated:
        return camera
    span = camera.size[1] - borders.left - borders.right
    if camera.source == "assumed" and camera.rotate % 180:
        span = camera.size[0] - borders.top - borders.bottom
    if span == camera.size[1]:
        return camera
    scale = span / camera.size[1]
    return replace(camera, fx=camera.fx * scale, fy=camera.fy * scale, fov_stated=False)


def fill_from_nearest(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(h, w, ...) `values`, in which each pixel that is not `known` copies the nearest that is."""
    _, nearest = cv2.distanceTransformWithLabels(
        (~known).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return values[known][nearest - 1]


def _remap(source: np.ndarray, positions: np.ndarray, interpolation: int) -> np.ndarray:
    return cv2.remap(source, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


class PinholeView:
    """Made by `pinhole_view`. For a plain, upright pinhole camera every method hands its input back or only resizes."""

    input_camera: Camera
    """The frame's camera, for the result. It differs from the one given only where bars narrow a field of view."""
    camera: Camera
    """The view's: upright, with no distortion and no mask."""
    valid: np.ndarray | None
    """(H, W) bool: the frame's pixels that get depth, or None if all do."""

    def __init__(self, camera: Camera, borders: Borders) -> None:
        self.input_camera = camera = _spanning_picture(camera, borders)
        self.valid = camera.mask
        if borders != Borders():
            self._keep_only(borders.inside(camera.size))
        self.is_identity = self.valid is None and not camera.rotate and not camera.distortion
        self._turns = int(camera.rotate) // 90
        self._box = (slice(None), slice(None))
        # For each pixel of the view before it is turned: its place in the frame, and whether it is a true pinhole's.
        self._sources: np.ndarray | None = None
        self._known: np.ndarray | None = None
        self._lens: Undistortion | None = None
        unturned = self._undistort() if camera.distortion else self._crop()
        self.camera = camera if self.is_identity else _turned(unturned, camera.rotate)

    def _keep_only(self, pixels: np.ndarray) -> np.ndarray:
        self.valid = pixels if self.valid is None else self.valid & pixels
        if not self.valid.any():
            raise SpikeDepthError("No pixel is left outside the mask, the black borders and the lens's blind parts.")
        return self.valid

    def _crop(self) -> Camera:
        if self.valid is None:
            return self.input_camera
        self._box = _bounding_box(self.valid)
        # Hidden parts are filled in, since black would look like an obstacle.
        if not self.valid[self._box].all():
            self._known = self.valid[self._box]
            self._sources = fill_from_nearest(self._box_pixels().astype(np.float32), self._known)
        return self.input_camera.cropped(*self._box)

    def _box_pixels(self) -> np.ndarray:
        rows, columns = (np.arange(side, dtype=np.int32) for side in self.input_camera.size)
        return np.stack(np.meshgrid(columns[self._box[1]], rows[self._box[0]]), axis=-1)

    def _undistort(self) -> Camera:
        self._lens = lens = Undistortion(self.input_camera, self._keep_only(usable_pixels(self.input_camera)))
        self._sources = fill_from_nearest(lens.sources, lens.known)
        self._known = lens.known & lens.exact
        return lens.pinhole

    def _sampled(self, frame: np.ndarray, interpolation: int) -> np.ndarray:
        view = frame[self._box] if self._sources is None else _remap(frame, self._sources, interpolation)
        return np.ascontiguousarray(np.rot90(view, -self._turns))

    def image(self, image: np.ndarray) -> np.ndarray:
        """The view of an (H, W, 3) uint8 picture."""
        return image if self.is_identity else self._sampled(image, cv2.INTER_LINEAR)

    def planes(self, planes: np.ndarray) -> np.ndarray:
        """The view of (C, H, W) float32 planes, such as firing rates or voxel grids."""
        return planes if self.is_identity else np.stack([self._sampled(plane, cv2.INTER_LINEAR) for plane in planes])

    @cached_property
    def _source_bits(self) -> np.ndarray:
        height, width = self.input_camera.size
        pixels = self._box_pixels() if self._sources is None else np.rint(self._sources).astype(np.int32)
        bits = pixels[..., 1].clip(0, height - 1) * (-(-width // 8) * 8) + pixels[..., 0].clip(0, width - 1)
        return np.ascontiguousarray(np.rot90(bits, -self._turns))

    def spikes(self, window: PackedFrames) -> PackedFrames:
        """The view of a window. Each pixel has the spike train of the frame's nearest."""
        return window if self.is_identity else gather_spikes(window, self._source_bits)

    def label(self, depth: np.ndarray) -> np.ndarray:
        """The view of (h, w) true depth that covers the frame at any resolution. NaN where it is filled or drawn in."""
        if self.is_identity:
            return depth
        label = self._sampled(resize_nearest(depth, self.input_camera.size), cv2.INTER_NEAREST)
        return label if self._known is None else np.where(np.rot90(self._known, -self._turns), label, np.nan)

    def to_input(self, planes: np.ndarray, sharp: bool, sky_m: float = 0.0) -> np.ndarray:
        """(C, h, w) results that cover the view, as (C, H, W) float32 on the frame's pixels, NaN where not `valid`.

        `sharp` planes have steps at their edges, which stay steps. Give `sky_m` if the planes are metres: those nearer
        than the sky are then corrected where the view drew a wide lens's corners in.
        """
        if self._lens:
            unturned = np.ascontiguousarray(np.rot90(planes, self._turns, (1, 2)), np.float32)
            positions = self._lens.positions(unturned.shape[1:])
            result = np.stack([_remap(plane, positions, cv2.INTER_LINEAR) for plane in unturned])
            if sharp:
                keep_edges(result, np.stack([_remap(plane, positions, cv2.INTER_NEAREST) for plane in unturned]))
            result *= np.where(result[0] < sky_m, self._lens.nearer, np.float32(1))
        else:
            resized = (resize_depth if sharp else resize)(planes, self.camera.size)
            if self.is_identity:
                return resized
            result = np.empty((len(planes), *self.input_camera.size), np.float32)
            result[:, *self._box] = np.rot90(resized, self._turns, (1, 2))
        if self.valid is not None:
            np.copyto(result, np.nan, where=~self.valid)
        return result


_cached_view = lru_cache(maxsize=6)(PinholeView)


def pinhole_view(camera: Camera, frame: np.ndarray | PackedFrames | None = None) -> PinholeView:
    """The view of `camera`, without the black borders of `frame`: an (H, W, 3) uint8 picture or a window of spikes."""
    borders = Borders() if frame is None else find_borders(frame, round_lens=bool(camera.distortion))
    return _cached_view(camera, borders)
