"""A loaded model: windows, photographs and streams in, metres out."""

import copy
from collections.abc import Iterable, Iterator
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
from spikedepth.spikes.axes import TimeAxis, time_first
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.recording import Recording, checked_rate, open_recording
from spikedepth.spikes.windows import as_window, windows_of

Focal = float | Camera | None
"""A focal length in pixels of the input, a whole `Camera`, or None for a 60 degree field of view."""
SpikeSource = Recording | Path | str | np.ndarray | Iterable[np.ndarray | PackedFrames]


def _camera(size: Size, focal: Focal) -> Camera:
    if not isinstance(focal, Camera):
        return Camera.from_focal(size, focal)
    if focal.size != size:
        raise SpikeDepthError(f"The camera is for frames of {focal.size}, but the input is {size}. See Camera.resized.")
    return focal


def _window_frame(window: PackedFrames, start: int, focal: Focal, rate_hz: float) -> Frame:
    return Frame.of_window(window, start, rate_hz, _camera(window.size, focal))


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
        return self._predict(_window_frame(as_window(window, time_axis), 0, focal_px, checked_rate(None)))

    def predict_events(self, events: Events, size: Size | Camera, image: Picture | None = None) -> DepthMap:
        """Depth at the end of a packet of events, from a sensor of `size` or a whole `Camera`.

        RAM Net also takes that moment's image.
        """
        camera = size if isinstance(size, Camera) else _camera(size, None)
        return self._predict(Frame(events, 0.0, camera, None if image is None else as_rgb(image)))

    def stream(
        self,
        source: SpikeSource,
        focal_px: Focal = None,
        *,
        window: int | None = None,
        stride: int | None = None,
        rate_hz: float | None = None,
        start: int = 0,
        stop: int | None = None,
        time_axis: TimeAxis | None = None,
    ) -> Iterator[DepthMap]:
        """Depth for each whole window of a recording, a (T, H, W) array, or any iterable of chunks of frames.

        `window` defaults to the model's, 128, and `stride` to the window. `start` and `stop` count frames.
        A recording's sidecar gives the focal length and rate where they are not passed.
        `time_axis` is as for `open_recording`.
        """
        frames = self.spike_frames(source, focal_px, window, stride, rate_hz, start, stop, time_axis)
        stored = isinstance(source, Recording | Path | str | np.ndarray)
        return (depth_map for _, depth_map in self.estimator().stream(frames, stored=stored))

    def spike_frames(
        self,
        source: SpikeSource,
        focal_px: Focal = None,
        window: int | None = None,
        stride: int | None = None,
        rate_hz: float | None = None,
        start: int = 0,
        stop: int | None = None,
        time_axis: TimeAxis | None = None,
    ) -> Iterator[Frame]:
        """The windows that `stream` gives to its estimator."""
        window = self.window if window is None else window
        stride = window if stride is None else stride
        self.settings.check_window(window)
        if stride < 1:
            raise SpikeDepthError(f"The stride must be at least 1 frame, not {stride}.")
        source = open_recording(source, time_axis=time_axis) if isinstance(source, Path | str) else source
        windows: Iterable[tuple[int, PackedFrames]]
        if isinstance(source, Recording):
            recording = source
            starts = recording.window_starts(window, stride, start, stop)
            windows = ((first, recording.packed(first, first + window)) for first in starts)
            if not isinstance(focal_px, Camera):
                focal_px = Lens(focal_px=focal_px).camera(source.size, source.path)
            rate_hz = source.rate_hz if rate_hz is None else rate_hz
        elif isinstance(source, np.ndarray):
            array = time_first(source, time_axis)
            chunks = (array[first : first + window] for first in range(0, len(array), window))
            start, stop, _ = slice(start, stop).indices(len(array))
            windows = windows_of(chunks, window, stride, start, stop, "first")
        else:
            windows = windows_of(source, window, stride, start, stop, time_axis)
        rate_hz = checked_rate(rate_hz)
        return (_window_frame(spikes, first, focal_px, rate_hz) for first, spikes in windows)
