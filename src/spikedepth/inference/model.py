"""A loaded model: windows, photographs and streams in, metres out."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import cast

import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError
from spikedepth.events import Events
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import as_rgb
from spikedepth.frames import Frame
from spikedepth.inference.engine import Engine
from spikedepth.inference.estimator import Estimator
from spikedepth.networks.settings import ModelSettings
from spikedepth.spikes.packing import PackedFrames, pack
from spikedepth.spikes.recording import Recording, checked_rate, open_recording
from spikedepth.spikes.windows import windows_of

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
    return Frame(window, (start + len(window) / 2) / rate_hz, _camera(window.size, focal))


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

    def predict_image(self, image: np.ndarray, focal_px: Focal = None, *, alone: bool = True) -> DepthMap:
        """Depth for an (H, W, 3) RGB or (H, W) grey uint8 photograph."""
        image = as_rgb(image)
        return self._predict(Frame(image, 0.0, _camera(image.shape[:2], focal_px)))

    def predict_spikes(
        self, window: np.ndarray | PackedFrames, focal_px: Focal = None, *, alone: bool = True
    ) -> DepthMap:
        """Depth at the middle of a (T, H, W) window of 0/1."""
        return self._predict(_window_frame(pack(window), 0, focal_px, checked_rate(None)))

    def predict_events(self, events: Events, size: Size, image: np.ndarray | None = None) -> DepthMap:
        """Depth at the end of a packet of events from a sensor of `size`. RAM Net also takes that moment's image."""
        return self._predict(Frame(events, 0.0, _camera(size, None), None if image is None else as_rgb(image)))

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
    ) -> Iterator[DepthMap]:
        """Depth for each whole window of a recording, a (T, H, W) array, or any iterable of chunks of frames.

        `window` defaults to the model's, 128, and `stride` to the window. `start` and `stop` count frames.
        A recording's sidecar gives the focal length and rate where they are not passed.
        """
        frames = self.spike_frames(source, focal_px, window, stride, rate_hz, start, stop)
        stored = isinstance(source, Recording | Path | str | np.ndarray)
        return (depth_map for _, depth_map in self.estimator().stream(frames, stored=stored))

    def stream_with_windows(self, *arguments, **options):  # type: ignore[no-untyped-def]
        pairs = self.estimator().stream(self.spike_frames(*arguments, **options))
        return ((depth_map, cast(PackedFrames, frame.data)) for frame, depth_map in pairs)

    def spike_frames(
        self,
        source: SpikeSource,
        focal_px: Focal = None,
        window: int | None = None,
        stride: int | None = None,
        rate_hz: float | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[Frame]:
        """The windows that `stream` gives to its estimator."""
        window = self.window if window is None else window
        stride = window if stride is None else stride
        self.settings.check_window(window)
        if stride < 1:
            raise SpikeDepthError(f"The stride must be at least 1 frame, not {stride}.")
        source = open_recording(source) if isinstance(source, Path | str) else source
        windows: Iterable[tuple[int, PackedFrames]]
        if isinstance(source, Recording):
            recording = source
            starts = recording.window_starts(window, stride, start, stop)
            windows = ((first, recording.packed(first, first + window)) for first in starts)
            if not isinstance(focal_px, Camera):
                focal_px = Lens(focal_px=focal_px).camera(source.size, source.path)
            rate_hz = source.rate_hz if rate_hz is None else rate_hz
        elif isinstance(source, np.ndarray):
            array = source
            chunks = (array[first : first + window] for first in range(0, len(array), window))
            windows = windows_of(chunks, window, stride, *slice(start, stop).indices(len(array))[:2])
        else:
            windows = windows_of(source, window, stride, start, stop)
        rate_hz = checked_rate(rate_hz)
        return (_window_frame(spikes, first, focal_px, rate_hz) for first, spikes in windows)
