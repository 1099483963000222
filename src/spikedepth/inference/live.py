"""Keeping up with a source that does not wait: only its newest frame is kept."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator

from spikedepth.frames import Frame
from spikedepth.inference.pipeline import wait_for_reader


class _Latest:
    """Reads frames as they come, and holds the last until it is taken or replaced."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._frame: Frame | None = None
        self._skipped = 0
        self._ended = False
        self._error: BaseException | None = None
        self.abandoned = threading.Event()

    def read(self, frames: Iterable[Frame]) -> None:
        try:
            for frame in frames:
                if self.abandoned.is_set():
                    break
                with self._changed:
                    self._skipped += self._frame is not None
                    self._frame = frame
                    self._changed.notify()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()

    def take(self) -> tuple[Frame, int] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._frame or self._ended)
            if self._frame is None:
                if self._error:
                    raise self._error
                return None
            taken = self._frame, self._skipped
            self._frame = None
            self._skipped = 0
            return taken


def _played(frames: Iterable[Frame], ready: threading.Event, abandoned: threading.Event) -> Iterator[Frame]:
    """Each frame at its own time. The clock starts when the first is done with, since that one loads the network."""
    origin = None
    for frame in frames:
        if origin is not None:
            abandoned.wait(origin + frame.time_s - time.monotonic())
        yield frame
        if origin is None:
            ready.wait()
            origin = time.monotonic() - frame.time_s


def newest_frames(frames: Iterable[Frame], stored: bool) -> Generator[tuple[Frame, int]]:
    """The newest frame whenever one is asked for, and how many were skipped before it.

    `stored` frames are all there already, so they are played at the rate at which they were recorded.
    """
    latest = _Latest()
    ready = threading.Event()
    arriving = _played(frames, ready, latest.abandoned) if stored else frames
    reader = threading.Thread(target=latest.read, args=(arriving,), daemon=True)
    reader.start()
    try:
        while taken := latest.take():
            yield taken
            ready.set()
    finally:
        latest.abandoned.set()
        ready.set()
        wait_for_reader(reader)
