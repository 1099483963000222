"""From frames to depth maps: preparation in front of an engine, and metres behind it."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from spikedepth.camera import Camera
from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, option
from spikedepth.events import Events
from spikedepth.formats.content import data_holds_picture
from spikedepth.frames import Frame, InputKind
from spikedepth.geometry.pinhole_view import PinholeView, pinhole_view
from spikedepth.geometry.refinement import refine
from spikedepth.inference.cpu_engine import CpuEngine
from spikedepth.inference.engine import Engine, Inputs, State
from spikedepth.inference.live import newest_frames
from spikedepth.inference.pipeline import in_order
from spikedepth.inference.tracker import LiveTracker, tracked
from spikedepth.networks.inputs import event_input, image_input
from spikedepth.networks.settings import SKY_SHARE, ModelSettings
from spikedepth.spikes.content import NO_PICTURE
from spikedepth.spikes.kernels import SLICES
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.picture import reconstructed


@dataclass(frozen=True)
class _Viewed:
    """A frame, and its data as an upright pinhole camera would have seen it."""

    frame: Frame
    view: PinholeView
    data: PackedFrames | np.ndarray | Events
    holds_picture: bool

    def batch_key(self) -> tuple[object, ...]:
        return self.frame.kind, self.view.camera.size, len(self.data)


class Estimator:
    """Depth for the frames of one sequence. It holds all that is carried from a frame to the next."""

    def __init__(self, settings: ModelSettings, engine: Engine, reconstruction: str | None = None) -> None:
        """With a `reconstruction` method, spikes become a picture first: the two-stage method."""
        self._settings = settings
        self._engine = engine
        self._reconstruction = reconstruction
        self._state: State = None
        self._state_view: tuple[Camera, PinholeView] | None = None

    @property
    def can_track(self) -> bool:
        """Not if the network remembers every frame, takes events, or gives each frame a scale of its own."""
        settings = self._settings
        return settings.gives_metres and not (settings.recurrent or settings.takes_events)

    def estimate(self, frame: Frame) -> DepthMap:
        """The next frame's depth, as soon as possible."""
        return self._estimate([frame])[0][1]

    def stream(
        self, frames: Iterable[Frame], *, stored: bool = False, every_window: bool = False, live: bool = False
    ) -> Iterator[tuple[Frame, DepthMap]]:
        """Each frame with its depth, in order, working on several at once. The options are those of `Model.stream`.

        `stored` says that `frames` never pauses, so that a frame may wait for a batch to fill.
        """
        tracking = self.can_track and not every_window
        if live:
            return self._live(frames, stored, tracking)
        if isinstance(frames, Sequence) and len(frames) == 1:
            return ((frame, self.estimate(frame)) for frame in frames)
        if tracking:
            return tracked(frames, self.estimate, self._engine.workers)
        if self._settings.recurrent:
            return in_order(self._estimate, frames, workers=1)
        return in_order(self._estimate, frames, self._engine.workers, self._engine.batch if stored else 1)

    def _live(self, frames: Iterable[Frame], stored: bool, tracking: bool) -> Iterator[tuple[Frame, DepthMap]]:
        tracker = LiveTracker(self.estimate)
        with closing(newest_frames(frames, stored)) as newest:
            for frame, skipped in newest:
                result = tracker.estimate(frame, skipped) if tracking else self.estimate(frame)
                yield frame, replace(result, skipped=skipped)

    def _estimate(self, frames: list[Frame]) -> list[tuple[Frame, DepthMap]]:
        results = []
        for _, alike in groupby(map(self._viewed, frames), _Viewed.batch_key):
            batch = list(alike)
            outputs, self._state = self._engine.run(self._inputs_while_loading(batch), self._state)
            for viewed, output in zip(batch, outputs, strict=True):
                results.append((viewed.frame, refine(viewed.frame, self._depth_map(output, viewed))))
        return results

    def _view(self, frame: Frame) -> PinholeView:
        # Black bars may come and go, but a recurrent state has the size of the view that it began with.
        if self._state_view and self._state_view[0] == frame.camera:
            return self._state_view[1]
        view = pinhole_view(frame.camera, None if isinstance(frame.data, Events) else frame.data)
        if self._settings.recurrent:
            self._state_view = frame.camera, view
        return view

    def _viewed(self, frame: Frame) -> _Viewed:
        view = self._view(frame)
        data = frame.data
        if isinstance(data, PackedFrames):
            self._settings.check_window(len(data))
            data = view.spikes(data)
        elif isinstance(data, np.ndarray):
            data = view.image(data)
        # Undistortion makes noise look smooth, and a mask may hide all that there was to see.
        seen = data_holds_picture(frame.data) and (view.is_identity or data_holds_picture(data))
        return _Viewed(frame, view, data, seen)

    def _kind(self, frame: Frame) -> InputKind:
        return "image" if frame.kind == "spikes" and self._reconstruction else frame.kind

    def _inputs_while_loading(self, batch: list[_Viewed]) -> Inputs:
        """At start-up, loading the kernels and loading the network each take long, so they overlap."""
        engine = self._engine
        kind = self._kind(batch[0].frame)
        if not (isinstance(engine, CpuEngine) and not engine.started and self._settings.any_size and kind != "events"):
            return self._inputs(batch)
        size = self._settings.input_size(batch[0].view.camera.size, kind == "spikes")
        with ThreadPoolExecutor(1) as pool:
            inputs = pool.submit(self._inputs, batch)
            engine.load(kind, (1, SLICES if kind == "spikes" else 3, *size))
            return inputs.result()

    def _inputs(self, batch: list[_Viewed]) -> Inputs:
        kind = self._kind(batch[0].frame)
        arrays = [self._array(viewed) for viewed in batch]
        return Inputs(
            kind,
            np.stack(arrays) if len(arrays) > 1 else arrays[0][None],
            np.array([viewed.view.camera.zoom for viewed in batch], np.float32),
            batch[0].view.camera.size[1] if kind == "spikes" and self._engine.form == "packed" else None,
        )

    def _array(self, viewed: _Viewed) -> np.ndarray:
        """One frame in the form that the engine takes."""
        settings = self._settings
        data = viewed.data
        if isinstance(data, Events):
            return self._event_array(data, viewed.frame, viewed.view)
        if isinstance(data, PackedFrames) and self._reconstruction:
            data = reconstructed(data, self._reconstruction)
        size = settings.input_size(viewed.view.camera.size, spikes=isinstance(data, PackedFrames))
        if not isinstance(data, PackedFrames):
            return data if self._engine.form == "raw" else image_input(data, size)
        if self._engine.form == "prepared":
            return settings.spike_input(data, size)
        return data.bits if self._engine.form == "packed" else data.unpack()

    def _event_array(self, events: Events, frame: Frame, view: PinholeView) -> np.ndarray:
        if not self._settings.takes_events:
            recipe = option("the recipe", "--recipe")
            raise SpikeDepthError(f"This model does not take events. Train one with {recipe} ramnet or ramnet-events.")
        if frame.image is not None:
            self._settings.input_size(frame.camera.size, spikes=False)  # refuses the picture if it takes none
        return view.planes(event_input(events, frame.camera.size, frame.image))

    def _depth_map(self, output: np.ndarray, viewed: _Viewed) -> DepthMap:
        settings = self._settings
        view = viewed.view
        time_s = viewed.frame.time_s
        if not viewed.holds_picture:
            warnings.warn(NO_PICTURE, SpikeDepthWarning, stacklevel=2)
        if not settings.gives_metres:
            relative = view.to_input(output, settings.sharp)[0]
            no_depth = np.full_like(relative, np.nan)
            relative = relative if viewed.holds_picture else no_depth
            return DepthMap(no_depth, None, None, view.input_camera, time_s=time_s, relative=relative)
        zoom = view.camera.zoom if settings.uses_focal else 1.0
        limit = settings.greatest_depth
        sky_m = SKY_SHARE * min(limit, settings.far_m * zoom) if settings.far_m > 100 else limit
        planes = view.to_input(np.minimum(output * np.float32(zoom), np.float32(limit)), settings.sharp, sky_m)
        if not viewed.holds_picture:
            planes[:] = np.nan
        low, high = planes[1:] if len(planes) == 3 else (None, None)
        return DepthMap(planes[0], low, high, view.input_camera, sky_m, time_s)
