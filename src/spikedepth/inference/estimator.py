"""From frames to depth maps: preparation in front of an engine, and metres behind it."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from spikedepth.depth import FAR_M, DepthMap
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, option
from spikedepth.events import Events
from spikedepth.frames import Frame
from spikedepth.inference.engine import Engine, Inputs, State
from spikedepth.inference.pipeline import in_order
from spikedepth.networks.inputs import check_window, event_input, image_input, input_size, spike_input
from spikedepth.networks.settings import ModelSettings
from spikedepth.resampling import resize
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.picture import reconstructed

_SKY_SHARE = 0.6  # of the model's greatest depth


def greatest_depth(settings: ModelSettings) -> float:
    return max(FAR_M, settings.far_m)


def _batch_key(frame: Frame) -> tuple[object, ...]:
    return frame.kind, frame.camera.size, len(frame.data)


class Estimator:
    """Depth for the frames of one sequence. It holds all that is carried from a frame to the next."""

    def __init__(self, settings: ModelSettings, engine: Engine, reconstruction: str | None = None) -> None:
        """With a `reconstruction` method, spikes become a picture first: the two-stage method."""
        self._settings = settings
        self._engine = engine
        self._reconstruction = reconstruction
        self._state: State = None

    def estimate(self, frame: Frame) -> DepthMap:
        """The next frame's depth, as soon as possible."""
        return self._estimate_batch([frame])[0]

    def stream(self, frames: Iterable[Frame], *, stored: bool = False) -> Iterator[tuple[Frame, DepthMap]]:
        """Each frame with its depth, in order, working on several at once.

        `stored` says that `frames` never pauses, so that a frame may wait for a batch to fill.
        """

        def work(frames: list[Frame]) -> list[tuple[Frame, DepthMap]]:
            batches = (list(batch) for _, batch in groupby(frames, _batch_key))
            return [pair for batch in batches for pair in zip(batch, self._estimate_batch(batch), strict=True)]

        if isinstance(frames, Sequence) and len(frames) == 1:
            return ((frame, self.estimate(frame)) for frame in frames)
        if self._settings.recurrent:
            return in_order(work, frames, workers=1)
        return in_order(work, frames, self._engine.workers, self._engine.batch if stored else 1)

    def _estimate_batch(self, frames: list[Frame]) -> list[DepthMap]:
        outputs, self._state = self._engine.run(self._inputs(frames), self._state)
        return [self._depth_map(output, frame) for output, frame in zip(outputs, frames, strict=True)]

    def _inputs(self, frames: list[Frame]) -> Inputs:
        first = frames[0]
        kind = "image" if first.kind == "spikes" and self._reconstruction else first.kind
        arrays = [self._array(frame) for frame in frames]
        return Inputs(
            kind,
            np.stack(arrays) if len(arrays) > 1 else arrays[0][None],
            np.array([frame.camera.zoom for frame in frames], np.float32),
            first.camera.size[1] if kind == "spikes" and self._engine.form == "packed" else None,
        )

    def _array(self, frame: Frame) -> np.ndarray:
        """One frame in the form that the engine takes."""
        settings = self._settings
        data = frame.data
        if isinstance(data, Events):
            if not settings.takes_events:
                recipes = option("the recipe", "--recipe")
                raise SpikeDepthError(f"This model does not take events. Train one with {recipes} ramnet-events.")
            if frame.image is not None:
                input_size(settings, frame.camera.size, spikes=False)
            return event_input(data, frame.camera.size, frame.image)
        if isinstance(data, PackedFrames):
            check_window(settings, len(data))
            if not self._reconstruction:
                size = input_size(settings, data.size, spikes=True)
                if self._engine.form == "prepared":
                    return spike_input(settings, data, size)
                return data.bits if self._engine.form == "packed" else data.unpack()
            data = reconstructed(data, self._reconstruction)
        size = input_size(settings, frame.camera.size, spikes=False)
        return data if self._engine.form == "raw" else image_input(data, size)

    def _depth_map(self, output: np.ndarray, frame: Frame) -> DepthMap:
        settings = self._settings
        camera = frame.camera
        zoom = camera.zoom if settings.uses_focal else 1.0
        limit = greatest_depth(settings) if settings.gives_metres else np.inf
        planes = resize(np.minimum(output * np.float32(zoom), np.float32(limit)), camera.size)
        if isinstance(frame.data, PackedFrames) and frame.data.is_blank():
            message = "The input holds no picture (no pixel ever fires, or all always do), so its depth is NaN."
            warnings.warn(message, SpikeDepthWarning, stacklevel=2)
            planes[:] = np.nan
        if not settings.gives_metres:
            no_depth = np.full_like(planes[0], np.nan)
            return DepthMap(no_depth, None, None, camera, time_s=frame.time_s, relative=planes[0])
        low, high = planes[1:] if len(planes) == 3 else (None, None)
        sky_m = _SKY_SHARE * min(limit, settings.far_m * zoom) if settings.far_m > 100 else limit
        return DepthMap(planes[0], low, high, camera, sky_m, frame.time_s)
