"""A run in Rerun, live in a window or as a recording. Frames are dropped rather than waited for."""

import threading
import time
import warnings
from collections import deque
from typing import Any

import numpy as np
import rerun as rr

from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.sinks.rerun_scene import Scene
from spikedepth.sinks.rerun_window import Window, has_screen, shared_window
from spikedepth.sinks.sink import Run, Sink, Step

_RECORDING = "view.rrd"
_BUSY_SHARE = 0.1  # of one core
_SHORTEST_REST_S = 1 / 30
_LONGEST_REST_S = 0.25  # the first frame is slow, and says little of the next
_STALE_S = 0.25
_WAITING_PIXELS = 2_500_000
_LONGEST_STRETCH = 10_000
_PATIENCE_S = 30.0


class Viewer(Sink):
    """A thread of its own shows what it has time for. The first and the last frame are always shown.

    Maps arrive in bursts, so a few may wait.
    """

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        extras = run.outputs.extras
        self._live = "view" in extras and has_screen()
        self._saved = "save_view" in extras or not self._live
        self._window: Window | None = None
        self._changed = threading.Condition()
        self._waiting: deque[tuple[float, Step]] = deque(maxlen=1 + min(_WAITING_PIXELS // run.first.depth.size, 30))
        self._positions: deque[tuple[int, np.ndarray]] = deque(maxlen=_LONGEST_STRETCH)
        self._ended = False
        self._shown = 0
        self._error: Exception | None = None

    def patterns(self) -> list[str]:
        return [_RECORDING] * self._saved

    def write(self, step: Step) -> None:
        with self._changed:
            if step.frame.pose is not None:  # the path takes in the frames that are dropped
                self._positions.append((step.index, step.frame.pose[:3, 3]))
            if step.index > 0:
                self._waiting.append((time.monotonic(), step))
                self._changed.notify()
        if step.index == 0:
            self._start(step)

    def _start(self, first: Step) -> None:
        if "view" in self.run.outputs.extras and not self._live:
            message = f"There is no screen, so the view is saved as {_RECORDING}. Open that with `rerun` elsewhere."
            warnings.warn(message, SpikeDepthWarning, stacklevel=2)
        self._window = shared_window() if self._live else None
        thread = threading.Thread(target=self._serve, args=(first,), daemon=True)
        thread.start()
        self.callback(self._stop, thread)

    def _next(self, rest_s: float) -> Step | None:
        """After a rest, the next frame to show, or None once the run has ended."""
        waiting = self._waiting
        with self._changed:
            self._changed.wait_for(lambda: self._ended, rest_s)
            self._changed.wait_for(lambda: self._ended or waiting)
            while self._live and not self._ended and len(waiting) > 1 and time.monotonic() - waiting[0][0] > _STALE_S:
                waiting.popleft()
            return waiting.popleft()[1] if waiting else None

    def _travelled(self, index: int) -> list[np.ndarray]:
        """The camera's positions since the last frame that was shown, up to this one."""
        with self._changed:
            count = sum(earlier <= index for earlier, _ in self._positions)
            return [self._positions.popleft()[1] for _ in range(count)]

    def _show_from(self, step: Step | None) -> None:
        window = self._window
        targets: list[Any] = [rr.GrpcSink(window.url)] if window and window.wait_until_listening() else []
        targets += [rr.FileSink(self.run.folder / _RECORDING)] if self._saved else []
        if not targets:
            return
        recording = rr.RecordingStream("spikedepth")
        recording.set_sinks(*targets)
        try:
            recording.send_recording_name(ascii(self.run.folder.name)[1:-1])
            scene = Scene(recording, self.run)
            while step and (self._saved or (window and window.is_open)):
                began_s = time.thread_time()
                scene.show(step, self._travelled(step.index))
                self._shown += 1
                rest_s = (time.thread_time() - began_s) / _BUSY_SHARE
                step = self._next(min(max(rest_s, _SHORTEST_REST_S), _LONGEST_REST_S))
        finally:
            recording.disconnect()

    def _serve(self, first: Step) -> None:
        try:
            self._show_from(first)
        except Exception as error:
            self._error = error

    def _stop(self, thread: threading.Thread) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify()
        thread.join(_PATIENCE_S)
        if thread.is_alive() and self._window:  # frozen, it would keep this process from ever ending
            self._window.kill()
        thread.join()

    def finish(self) -> dict[str, Any]:
        self.close()
        if self._error and not self._window:
            raise SpikeDepthError(f"{self.run.folder / _RECORDING} could not be written: {self._error}")
        if self._window and (self._window.process.poll() or (self._error and self._window.is_open)):
            fault = self._error or "its window crashed or froze; run `rerun` to see whether it can open here"
            warnings.warn(f"The viewer failed: {fault}. The results are whole.", SpikeDepthWarning, stacklevel=2)
        return {"frames_viewed": self._shown}
