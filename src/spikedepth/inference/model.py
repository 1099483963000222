"""A loaded model: windows, photographs and streams in, metres out."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError
from spikedepth.events import Events
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import Picture, as_rgb
from spikedepth.frames import Frame
from spikedepth.geometry.reprojection import on_pixels
from spikedepth.inference.engine import Engine
from spikedepth.inference.estimator import Estimator
from spikedepth.networks.settings import ModelSettings
from spikedepth.readers.measuring import with_sensors
from spikedepth.readers.opening import StreamSource, open_source
from spikedepth.readers.right_camera import StereoRig
from spikedepth.readers.sensors import Sensors
from spikedepth.readers.source import Selection, Source
from spikedepth.spikes.axes import TimeAxis
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, PackedFrames
from spikedepth.spikes.windows import as_window

Focal = float | Camera | None
"""A focal length in pixels of the input, a whole `Camera`, or None for a 60 degree field of view."""


def _camera(size: Size, focal: Focal) -> Camera:
    if not isinstance(focal, Camera):
        return Camera.from_focal(size, focal)
    if focal.size != size:
        raise SpikeDepthError(f"The camera is for frames of {focal.size}, but the input is {size}. See Camera.resized.")
    return focal


def _path(path: Path | str | None) -> Path | None:
    return None if path is None else Path(path)


def _measuring(
    frame: Frame,
    right: PackedFrames | np.ndarray | None,
    baseline_m: float | None,
    right_calibration: Path | str | None,
    measured: np.ndarray | None,
) -> Frame:
    if right is not None:
        frame = StereoRig(baseline_m, _path(right_calibration)).with_right(frame, right)
    elif baseline_m is not None or right_calibration is not None:
        raise SpikeDepthError("Stereo needs the right camera's frame too: give right.")
    return frame if measured is None else replace(frame, measured=on_pixels(measured, frame.camera.size))


def _depth_maps(results: Iterator[tuple[Frame, DepthMap]], source: Source) -> Iterator[DepthMap]:
    for frame, depth_map in results:
        source.used(frame)
        yield depth_map


class Model:
    """Made by `load_model`. Safe to call from several threads."""

    def __init__(
        self, name: str, sha256: str, settings: ModelSettings, engine: Engine, reconstruction: str | None = None
    ) -> None:
        """With a `reconstruction` method, spikes become a picture first: the two-stage method."""
        self.name = name
        self.sha256 = sha256
        self.settings = settings
        self.engine = engine
        self.reconstruction = reconstruction
        self.window = settings.usual_window
        self._shared_estimator: Estimator | None = None

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.engine.description})"

    def estimator(self) -> Estimator:
        """A new estimator, which has seen no frame."""
        return Estimator(self.settings, self.engine, self.reconstruction)

    def remembering(self) -> Model:
        """For a recurrent model, a copy whose calls each go on from the last; it is for one thread. Else this one."""
        if not self.settings.recurrent:
            return self
        model = copy.copy(self)
        model._shared_estimator = self.estimator()
        return model

    def _predict(self, frame: Frame) -> DepthMap:
        return (self._shared_estimator or self.estimator()).estimate(frame)

    def predict_image(
        self,
        image: Picture,
        focal_px: Focal = None,
        *,
        right: Picture | None = None,
        baseline_m: float | None = None,
        right_calibration: Path | str | None = None,
        measured: np.ndarray | None = None,
    ) -> DepthMap:
        """Depth for a photograph: an (H, W, 3) RGB or (H, W) grey array, or a PIL image.

        `right` is the other picture of a rectified pair, `baseline_m` apart, or of the rig in `right_calibration`.
        `measured` is (H, W) metres from a range sensor, NaN where unknown.
        """
        rgb = as_rgb(image)
        frame = Frame(rgb, 0.0, _camera(rgb.shape[:2], focal_px))
        other = None if right is None else as_rgb(right)
        return self._predict(_measuring(frame, other, baseline_m, right_calibration, measured))

    def predict_spikes(
        self,
        window: np.ndarray | PackedFrames,
        focal_px: Focal = None,
        *,
        time_axis: TimeAxis | None = None,
        right: np.ndarray | PackedFrames | None = None,
        baseline_m: float | None = None,
        right_calibration: Path | str | None = None,
        measured: np.ndarray | None = None,
    ) -> DepthMap:
        """Depth at the middle of a (T, H, W) or (H, W, T) window of 0/1.

        `time_axis` is as for `open_recording`, and the rest as for `predict_image`.
        """
        spikes = as_window(window, time_axis)
        frame = Frame.of_window(spikes, 0, DEFAULT_RATE_HZ, _camera(spikes.size, focal_px))
        other = None if right is None else as_window(right, time_axis)
        return self._predict(_measuring(frame, other, baseline_m, right_calibration, measured))

    def predict_events(self, events: Events, size: Size | Camera, image: Picture | None = None) -> DepthMap:
        """Depth at the end of a packet of events, from a sensor of `size` or a whole `Camera`.

        RAM Net also takes that moment's image.
        """
        camera = size if isinstance(size, Camera) else _camera(size, None)
        return self._predict(Frame(events, 0.0, camera, None if image is None else as_rgb(image)))

    def stream(
        self,
        source: StreamSource,
        focal_px: Focal = None,
        *,
        window: int | None = None,
        stride: int | None = None,
        rate_hz: float | None = None,
        start: int = 0,
        stop: int | None = None,
        time_axis: TimeAxis | None = None,
        topic: str | None = None,
        every_window: bool = False,
        live: bool = False,
        poses: Path | str | np.ndarray | None = None,
        right: StreamSource | None = None,
        baseline_m: float | None = None,
        right_calibration: Path | str | None = None,
        measured: Path | str | None = None,
        measured_calibration: Path | str | None = None,
        depth_scale: float | None = None,
        time_offset_s: float = 0.0,
    ) -> Iterator[DepthMap]:
        """Depth for each frame of a video, a bag or a folder of frames, or for each whole window of spikes.

        Spikes are a recording, its path, a (T, H, W) array, or any iterable of chunks of frames.
        `window` defaults to the model's, 128, and `stride` to the window. `start` and `stop` count frames.
        A file's sidecar gives the focal length and rate where they are not passed.
        `time_axis` is as for `open_recording`. `topic` chooses among a bag's topics of pictures.

        The network runs on keyframes, and depth is tracked between them, so a map waits for the next keyframe.
        `every_window` runs the network alone on each. `live` always takes the newest window and waits for no later
        one; each map counts those `skipped`. It also takes a webcam's number or a network stream's URL.

        Metres are measured where there are `poses` (a TUM file, or its (N, 8) rows), a `right` camera's frames, or a
        range sensor's `measured` files. `time_offset_s` is what their clock reads at the input's time 0.
        """
        window = self.window if window is None else window
        self.settings.check_window(window)
        if stride is not None and stride < 1:
            raise SpikeDepthError(f"The stride must be at least 1 frame, not {stride}.")
        selection = Selection(
            Lens(focal_px=None if isinstance(focal_px, Camera) else focal_px),
            {"rate_hz": rate_hz, "time_axis": time_axis},
            window,
            stride,
            start,
            stop,
            events=self.settings.takes_events,
            topic=topic,
            live=live,
            camera=focal_px if isinstance(focal_px, Camera) else None,
            sensors=Sensors(
                Path(right) if isinstance(right, str) else right,
                baseline_m,
                _path(right_calibration),
                Path(poses) if isinstance(poses, str) else poses,
                _path(measured),
                _path(measured_calibration),
                depth_scale,
                time_offset_s,
            ),
        )
        opened = open_source(source, selection)
        frames = opened.frames
        if isinstance(focal_px, Camera):
            frames = (replace(frame, camera=_camera(frame.camera.size, focal_px)) for frame in frames)
        path = Path(source) if isinstance(source, Path | str) else None
        opened = with_sensors(replace(opened, frames=frames), path, selection)
        results = self.estimator().stream(opened.frames, stored=opened.stored, every_window=every_window, live=live)
        return _depth_maps(results, opened)
