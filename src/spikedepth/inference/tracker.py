"""A depth map for every frame of a stream, from a network that sees only its keyframes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from spikedepth.depth import DepthMap
from spikedepth.frames import Frame
from spikedepth.inference.compiled import cpu_workers
from spikedepth.inference.pipeline import in_order, worker_pool
from spikedepth.tracking.approach import carried
from spikedepth.tracking.keyframes import AFTER_A_KEYFRAME, KeyframeChooser, Observation, Segmenter, frame_bytes
from spikedepth.tracking.matching import match
from spikedepth.tracking.steadying import Steadier
from spikedepth.tracking.warping import Keyframe, interpolated

Estimate = Callable[[Frame], DepthMap]
# For each network call in flight, enough frames to reach its keyframe, if they are not large.
_FRAMES_AHEAD = 10
_BYTES_AHEAD = 16_000_000


@dataclass(frozen=True)
class _Segment:
    """Tracked frames and the keyframe that ends them, or with no `result`, one frame that repeats the last keyframe."""

    tracked: list[Observation]
    end: Observation
    result: Future[DepthMap] | None


def _then_none(frames: Iterable[Frame]) -> Iterator[Frame | None]:
    """The frames and None, even before an error, so that those which wait for a keyframe get their depth."""
    try:
        yield from frames
    except Exception:
        yield None
        raise
    yield None


def _between(
    estimate: Estimate, earlier: Keyframe, later: Keyframe, start: int, end: Observation, seen: Observation
) -> DepthMap:
    """`start` frames repeated the `earlier` keyframe before anything changed."""
    if earlier.is_blank or later.is_blank or not (seen.to_keyframe and end.to_keyframe):
        return estimate(seen.frame)
    to_later = match(seen.thumbnail, later.thumbnail, seen.to_keyframe.flow - end.to_keyframe.flow)
    planes = interpolated(earlier, seen.to_keyframe, later, to_later, (seen.gap - start) / (end.gap - start))
    return later.depth_map(planes, seen.frame.time_s)


def _repeated(estimate: Estimate, keyframe: Keyframe, frame: Frame) -> DepthMap:
    if keyframe.is_blank:
        return estimate(frame)
    planes = keyframe.planes.copy()
    planes[1:] *= planes[0]
    return keyframe.depth_map(planes, frame.time_s)


def _in_turn(
    pool: ThreadPoolExecutor, work: Callable[[Observation], DepthMap], waiting: list[Observation]
) -> Iterator[tuple[Frame, DepthMap]]:
    """Empties `waiting` as it goes, and works only a little ahead, since both frames and results are large."""
    running: deque[tuple[Frame, Future[DepthMap]]] = deque()
    while waiting or running:
        while waiting and len(running) < 2 * cpu_workers():
            observation = waiting.pop(0)
            running.append((observation.frame, pool.submit(work, observation)))
        frame, result = running.popleft()
        yield frame, result.result()


def tracked(frames: Iterable[Frame], estimate: Estimate, workers: int) -> Iterator[tuple[Frame, DepthMap]]:
    """Each frame with its depth, which comes once the next keyframe has. `workers` calls of `estimate` run at once."""
    segmenter = Segmenter()
    steadier = Steadier()
    network_pool = worker_pool(workers)
    tracking_pool = ThreadPoolExecutor(cpu_workers())

    def plan(batch: list[Frame | None]) -> list[_Segment]:
        (frame,) = batch
        runs = segmenter.add(frame) if frame else segmenter.finish()
        return [
            _Segment(run, end, network_pool.submit(estimate, end.frame) if end.is_keyframe else None)
            for *run, end in runs
        ]

    def ahead(frame: Frame | None) -> int:
        return workers * max(1, min(_FRAMES_AHEAD, _BYTES_AHEAD // frame_bytes(frame) if frame else _FRAMES_AHEAD))

    segments = in_order(plan, _then_none(frames), workers=1, ahead=ahead)
    earlier = None
    try:
        for segment in segments:
            end = segment.end
            if segment.result is None:
                assert earlier
                yield end.frame, _repeated(estimate, earlier, end.frame)
                continue
            later = steadier.add(end, segment.result.result())
            if earlier and segment.tracked:
                work = partial(_between, estimate, earlier, later, segment.tracked[0].gap - 1, end)
                yield from _in_turn(tracking_pool, work, segment.tracked)
            yield end.frame, later.result
            earlier = later
    finally:
        segments.close()
        network_pool.shutdown(cancel_futures=True)
        tracking_pool.shutdown(cancel_futures=True)


class LiveTracker:
    """Depth for each frame as it comes, from it and those before it."""

    def __init__(self, estimate: Estimate) -> None:
        self._estimate = estimate
        self._chooser = KeyframeChooser(AFTER_A_KEYFRAME)
        self._steadier = Steadier()
        self._keyframe: Keyframe | None = None

    def estimate(self, frame: Frame, skipped: int) -> DepthMap:
        observation = self._chooser.observe(frame, skipped)
        keyframe = self._keyframe
        if keyframe and observation.to_keyframe and not (observation.is_keyframe or keyframe.is_blank):
            return keyframe.depth_map(carried(keyframe, observation.to_keyframe), frame.time_s)
        self._keyframe = self._steadier.add(self._chooser.promote(observation), self._estimate(frame))
        return self._keyframe.result
