"""Spikes that a Python caller holds: an array, or an iterable of chunks such as a camera's driver yields."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from weakref import WeakKeyDictionary

import numpy as np

from spikedepth.frames import Frame
from spikedepth.readers.recordings import spike_facts
from spikedepth.readers.source import Selection, Source
from spikedepth.spikes.axes import time_first
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.recording import checked_rate
from spikedepth.spikes.windows import Chunk, ChunkPacker, windows_of

_MOST_UNUSED_BYTES = 256_000_000


class _Feed:
    """One iterator of chunks, which a stream may leave and another take over.

    A stream reads ahead in a thread of its own. So it may be left with chunks that it never used, and with that thread
    still inside the iterator.
    """

    def __init__(self) -> None:
        self._reading = threading.Lock()
        self._keeping = threading.Lock()
        self._reader: object = None
        self._unused: deque[PackedFrames] = deque()
        self._unused_bytes = 0
        self._unused_start = 0

    def chunks(self, source: Iterator[Chunk], packer: ChunkPacker, live: bool) -> Iterator[PackedFrames]:
        """From where the last stream's results ended, or if `live`, from now."""
        self._reader = me = object()
        with self._reading, self._keeping:
            self._unused_start = 0
            left_over = [] if live else list(self._unused)
            self._unused = deque(left_over)
            self._unused_bytes = sum(chunk.bits.nbytes for chunk in left_over)
        yield from left_over
        del left_over
        while True:
            with self._reading:
                if self._reader is not me or (given := next(source, None)) is None:
                    return
                chunk = packer.pack(given)
                if not live:
                    self._keep(chunk)
            yield chunk

    def _keep(self, chunk: PackedFrames) -> None:
        with self._keeping:
            self._unused.append(chunk)
            self._unused_bytes += chunk.bits.nbytes
            while self._unused_bytes > _MOST_UNUSED_BYTES:
                self._drop(len(self._unused[0]))

    def _drop(self, frames: int) -> None:
        oldest = self._unused.popleft()
        if frames < len(oldest):
            self._unused.appendleft(oldest[frames:])
        self._unused_bytes -= oldest[:frames].bits.nbytes
        self._unused_start += min(frames, len(oldest))

    def used(self, frames: int) -> None:
        """The stream needs none of its first `frames` again."""
        with self._keeping:
            while self._unused and self._unused_start < frames:
                self._drop(frames - self._unused_start)


_feeds: WeakKeyDictionary[Iterator[Chunk], _Feed] = WeakKeyDictionary()


def _feed_of(source: Iterator[Chunk]) -> _Feed:
    try:
        return _feeds.setdefault(source, _Feed())
    except TypeError:  # built-in iterators, such as a list's, cannot be referred to weakly
        return _Feed()


def chunk_source(chunks: np.ndarray | Iterable[Chunk], chosen: Selection) -> Source:
    given_rate = chosen.recording.get("rate_hz")
    rate_hz = checked_rate(given_rate)
    facts = spike_facts(chosen, rate_hz, given_rate is None)
    time_axis = chosen.recording.get("time_axis")
    start = chosen.start
    stop = chosen.stop
    stored = isinstance(chunks, np.ndarray | list | tuple)
    if isinstance(chunks, np.ndarray):
        array = time_first(chunks, time_axis)
        time_axis = "first"
        chunks = (array[first : first + chosen.window] for first in range(0, len(array), chosen.window))
        start, stop, _ = slice(start, stop).indices(len(array))
    source = iter(chunks)
    feed = _feed_of(source)

    def frames() -> Iterator[Frame]:
        packer = ChunkPacker(time_axis)
        packed = feed.chunks(source, packer, chosen.live)
        camera = None
        for first, spikes in windows_of(packed, chosen.window, facts["stride"], start, stop, packer):
            camera = camera or chosen.lens.camera(spikes.size)
            yield Frame.of_window(spikes, first, rate_hz, camera)

    def used(frame: Frame) -> None:
        feed.used(round(frame.time_s * rate_hz - chosen.window / 2) + facts["stride"])

    return Source("spikes", frames(), facts=facts, stored=stored, used=used)
