"""A loaded model: windows, photographs and streams in, metres out."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

import numpy as np

from spikedepth.camera import Camera, Size
from spikedepth.depth import FAR_M, DepthMap
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.events import Events
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import as_rgb
from spikedepth.inference.engine import Engine, EngineWithMemory
from spikedepth.inference.pipeline import in_order
from spikedepth.networks.inputs import check_window, event_input, input_size
from spikedepth.networks.settings import ModelSettings
from spikedepth.resampling import resize
from spikedepth.spikes.packing import PackedFrames, pack
from spikedepth.spikes.picture import reconstructed
from spikedepth.spikes.recording import Recording, checked_rate, open_recording
from spikedepth.spikes.windows import windows_of

Focal = float | Camera | None
"""A focal length in pixels of the input, a whole `Camera`, or None for a 60 degree field of view."""
Source = Recording | Path | str | np.ndarray | Iterable[np.ndarray | PackedFrames]

_SKY_SHARE = 0.6  # of the model's greatest depth


def greatest_depth(settings: ModelSettings) -> float:
    return max(FAR_M, settings.far_m)


def _camera(size: Size, focal: Focal) -> Camera:
    if not isinstance(focal, Camera):
        return Camera.from_focal(size, focal)
    if focal.size != size:
        raise SpikeDepthError(f"The camera is for frames of {focal.size}, but the input is {size}. See Camera.resized.")
    return focal


class Model:
    """Made by `load_model`. Safe to call from several threads."""

    def __init__(
        self, name: str, sha256: str, settings: ModelSettings, engine: Engine, reconstruction: str | None = None
    ) -> None:
        """With a `reconstruction` method, spikes become a picture first: the two-stage method."""
        self.name, self.sha256, self.settings, self.engine = name, sha256, settings, engine
        self.window, self.reconstruction = settings.usual_window, reconstruction

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.engine.description})"

    def remembering(self) -> "Model":
        """For a recurrent model, a copy whose calls each go on from the last; it is for one thread. Else this one."""
        if not self.settings.recurrent:
            return self
        engine = cast(EngineWithMemory, self.engine).remembering()
        return Model(self.name, self.sha256, self.settings, engine, self.reconstruction)

    def _in_metres(self, output: np.ndarray, camera: Camera, blank: bool = False, time_s: float = 0.0) -> DepthMap:
        zoom = camera.zoom if self.settings.uses_focal else 1.0
        limit = greatest_depth(self.settings) if self.settings.gives_metres else np.inf
        planes = resize(np.minimum(output * np.float32(zoom), np.float32(limit)), camera.size)
        if blank:
            message = "The input holds no picture (no pixel ever fires, or all always do), so its depth is NaN."
            warnings.warn(message, SpikeDepthWarning, stacklevel=3)
            planes[:] = np.nan
        if not self.settings.gives_metres:
            return DepthMap(np.full_like(planes[0], np.nan), None, None, camera, time_s=time_s, relative=planes[0])
        low, high = planes[1:] if len(planes) == 3 else (None, None)
        sky_m = _SKY_SHARE * min(limit, self.settings.far_m * zoom) if self.settings.far_m > 100 else limit
        return DepthMap(planes[0], low, high, camera, sky_m, time_s)

    def predict_image(self, image: np.ndarray, focal_px: Focal = None, *, alone: bool = True) -> DepthMap:
        """Depth for an (H, W, 3) RGB or (H, W) grey uint8 photograph.

        Pass `alone=False` when calling from `engine.workers` threads at once, so that they share the cores.
        """
        image = as_rgb(image)
        camera = _camera(image.shape[:2], focal_px)
        return self._in_metres(self.engine.run_image(image, alone), camera)

    def predict_spikes(
        self, window: np.ndarray | PackedFrames, focal_px: Focal = None, *, alone: bool = True
    ) -> DepthMap:
        """Depth at the middle of a (T, H, W) window of 0/1. `alone` is as for `predict_image`."""
        window = pack(window)
        check_window(self.settings, len(window))
        return self._predict_windows([(0, window)], focal_px, checked_rate(None), alone)[0]

    def predict_events(self, events: Events, size: Size, image: np.ndarray | None = None) -> DepthMap:
        """Depth at the end of a packet of events from a sensor of `size`. RAM Net also takes that moment's image."""
        if not self.settings.takes_events:
            raise SpikeDepthError("This model does not take events. Train one with --recipe ramnet or ramnet-events.")
        if image is not None:
            input_size(self.settings, size, spikes=False)
        prepared = event_input(events, size, None if image is None else as_rgb(image))
        return self._in_metres(cast(EngineWithMemory, self.engine).run_prepared(prepared), _camera(size, None))

    def _predict_windows(
        self, windows: list[tuple[int, PackedFrames]], focal: Focal, rate_hz: float, alone: bool
    ) -> list[DepthMap]:
        camera = _camera(windows[0][1].size, focal)
        outputs: Sequence[np.ndarray]
        if self.reconstruction:
            outputs = [self.engine.run_image(reconstructed(w, self.reconstruction), alone) for _, w in windows]
        else:
            outputs = self.engine.run_windows([window for _, window in windows], alone)
        return [
            self._in_metres(output, camera, window.is_blank(), (start + len(window) / 2) / rate_hz)
            for (start, window), output in zip(windows, outputs, strict=True)
        ]

    def stream(
        self,
        source: Source,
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
        stream = self.stream_with_windows(source, focal_px, window, stride, rate_hz, start, stop)
        return (depth_map for depth_map, _ in stream)

    def stream_with_windows(
        self,
        source: Source,
        focal_px: Focal = None,
        window: int | None = None,
        stride: int | None = None,
        rate_hz: float | None = None,
        start: int = 0,
        stop: int | None = None,
    ) -> Iterator[tuple[DepthMap, PackedFrames]]:
        """As `stream`, with the spikes that each map came from."""
        window = self.window if window is None else window
        stride = window if stride is None else stride
        check_window(self.settings, window)
        if stride < 1:
            raise SpikeDepthError(f"The stride must be at least 1 frame, not {stride}.")
        source = open_recording(source) if isinstance(source, Path | str) else source
        windows: Iterable[tuple[int, PackedFrames]]
        if isinstance(source, Recording):
            recording, starts = source, source.window_starts(window, stride, start, stop)
            windows = ((first, recording.packed(first, first + window)) for first in starts)
            focal_px = Lens().camera(source.size, source.path) if focal_px is None else focal_px
            rate_hz = source.rate_hz if rate_hz is None else rate_hz
        elif isinstance(source, np.ndarray):
            frames = source
            chunks = (frames[first : first + window] for first in range(0, len(frames), window))
            windows = windows_of(chunks, window, stride, *slice(start, stop).indices(len(frames))[:2])
        else:
            windows = windows_of(source, window, stride, start, stop)
        rate, running = checked_rate(rate_hz), self.remembering()

        def work(batch: list[tuple[int, PackedFrames]]) -> list[tuple[DepthMap, PackedFrames]]:
            maps = running._predict_windows(batch, focal_px, rate, alone=False)
            return [(depth_map, spikes) for depth_map, (_, spikes) in zip(maps, batch, strict=True)]

        # A live source may pause, and its windows must not wait for a batch to fill.
        stored = isinstance(source, Recording | np.ndarray)
        return in_order(work, windows, self.engine.workers, self.engine.batch if stored else 1)
