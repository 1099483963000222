"""A loaded model: windows, photographs and streams in, metres out."""

import copy
from collections.abc import Iterable, Iterator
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
from spikedepth.inference.engine import Engine
from spikedepth.inference.estimator import Estimator
from spikedepth.networks.settings import ModelSettings
from spikedepth.readers import reader_for
from spikedepth.readers.chunks import chunk_source
from spikedepth.readers.live_video import named_input
from spikedepth.readers.recordings import recording_source
from spikedepth.readers.source import Selection, Source
from spikedepth.spikes.axes import TimeAxis
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, PackedFrames
from spikedepth.spikes.recording import Recording
from spikedepth.spikes.windows import as_window

Focal = float | Camera | None
"""A focal length in pixels of the input, a whole `Camera`, or None for a 60 degree field of view."""
StreamSource = Recording | Path | str | int | np.ndarray | Iterable[np.ndarray | PackedFrames]


def _camera(size: Size, focal: Focal) -> Camera:
    if not isinstance(focal, Camera):
        return Camera.from_focal(size, focal)
    if focal.size != size:
        raise SpikeDepthError(f"The camera is for frames of {focal.size}, but the input is {size}. See Camera.resized.")
    return focal


def _open(source: StreamSource, selection: Selection) -> Source:
    if isinstance(source, int):
        source = f"webcam:{source}"
    if isinstance(source, Path | str):
        path = named_input(source) if isinstance(source, str) else source
        return reader_for(path, selection).open(path, selection)
    return recording_source(source, selection) if isinstance(source, Recording) else chunk_source(source, selection)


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

    def remembering(self) -> "Model":
        """For a recurrent model, a copy whose calls each go on from the last; it is for one thread. Else this one."""
        if not self.settings.recurrent:
            return self
        model = copy.copy(self)
        model._shared_estimator = self.estimator()
        return model

    def _predict(self, frame: Frame) -> DepthMap:
        return (self._shared_estimator or self.estimator()).estimate(frame)

    def predict_image(self, image: Picture, focal_px: Focal = None) -> DepthMap:
        """Depth for a photograph: an (H, W, 3) RGB or (H, W) grey array, or a PIL image."""
        rgb = as_rgb(image)
        return self._predict(Frame(rgb, 0.0, _camera(rgb.shape[:2], focal_px)))

    def predict_spikes(
        self, window: np.ndarray | PackedFrames, focal_px: Focal = None, *, time_axis: TimeAxis | None = None
    ) -> DepthMap:
        """Depth at the middle of a (T, H, W) or (H, W, T) window of 0/1. `time_axis` is as for `open_recording`."""
        spikes = as_window(window, time_axis)
        return self._predict(Frame.of_window(spikes, 0, DEFAULT_RATE_HZ, _camera(spikes.size, focal_px)))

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
    ) -> Iterator[DepthMap]:
        """Depth for each frame of a video, a bag or a folder of frames, or for each whole window of spikes.

        Spikes are a recording, its path, a (T, H, W) array, or any iterable of chunks of frames.
        `window` defaults to the model's, 128, and `stride` to the window. `start` and `stop` count frames.
        A file's sidecar gives the focal length and rate where they are not passed.
        `time_axis` is as for `open_recording`. `topic` chooses among a bag's topics of pictures.

        The network runs on keyframes, and depth is tracked between them, so a map waits for the next keyframe.
        `every_window` runs the network alone on each. `live` always takes the newest window and waits for no later
        one; each map counts those `skipped`. It also takes a webcam's number or a network stream's URL.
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
        )
        opened = _open(source, selection)
        frames = opened.frames
        if isinstance(focal_px, Camera):
            frames = (replace(frame, camera=_camera(frame.camera.size, focal_px)) for frame in frames)
        results = self.estimator().stream(frames, stored=opened.stored, every_window=every_window, live=live)
        return _depth_maps(results, opened)
