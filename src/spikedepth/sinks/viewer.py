"""A run in Rerun, live in a window or as a recording. Frames are dropped rather than waited for."""

import threading
import time
import warnings
from typing import Any

import rerun as rr

from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.sinks.rerun_scene import Scene
from spikedepth.sinks.rerun_window import Window, has_screen, shared_window
from spikedepth.sinks.sink import Run, Sink, Step

_RECORDING = "view.rrd"
_BUSY_SHARE = 0.1  # of one core
_SHORTEST_REST_S = 1 / 30
_LONGEST_REST_S = 0.25  # the first frame is slow, and says little of the next
_PATIENCE_S = 20.0


class Viewer(Sink):
    """A thread of its own shows the newest frame whenever it is free. The first and the last are always shown."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        extras = run.outputs.extras
        self._live = "view" in extras and has_screen()
        self._saved = "save_view" in extras or not self._live
        self._window: Window | None = None
        self._changed = threading.Condition()
        self._newest: Step | None = None
        self._ended = False
        self._shown = 0
        self._error: Exception | None = None

    def patterns(self) -> list[str]:
        return [_RECORDING] * self._saved

    def write(self, step: Step) -> None:
        if step.index > 0:
            with self._changed:
                self._newest = step
                self._changed.notify()
            return
        if "view" in self.run.outputs.extras and not self._live:
            message = f"There is no screen, so the view is saved as {_RECORDING}. Open that with `rerun` elsewhere."
            warnings.warn(message, SpikeDepthWarning, stacklevel=2)
        self._window = shared_window() if self._live else None
        thread = threading.Thread(target=self._serve, args=(step,), daemon=True)
        thread.start()
        self.callback(self._stop, thread)

    def _next(self, rest_s: float) -> Step | None:
        """After a rest, the newest frame, or None once the run has ended."""
        with self._changed:
            self._changed.wait_for(lambda: self._ended, rest_s)
            self._changed.wait_for(lambda: self._ended or self._newest)
            step = self._newest
            self._newest = None
        return step

    def _show_from(self, step: Step | None) -> None:
        window = self._window
        targets: list[Any] = [rr.GrpcSink(window.url)] if window and window.is_open else []
        targets += [rr.FileSink(self.run.folder / _RECORDING)] if self._saved else []
        recording = rr.RecordingStream("spikedepth")
        recording.set_sinks(*targets)
        try:
            recording.send_recording_name(ascii(self.run.folder.name)[1:-1])
            scene = Scene(recording, self.run)
            while step and (self._saved or (window and window.is_open)):
                began_s = time.thread_time()
                scene.show(step)
                self._shown += 1
                rest_s = (time.thread_time() - began_s) / _BUSY_SHARE
                step = self._next(min(max(rest_s, _SHORTEST_REST_S), _LONGEST_REST_S))
            if window and window.is_open:
                recording.flush(timeout_sec=_PATIENCE_S)  # a short run can end before the window has opened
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
        thread.join(_PATIENCE_S if self._window else None)

    def finish(self) -> dict[str, Any]:
        self.close()
        if self._error and not self._window:
            raise SpikeDepthError(f"{self.run.folder / _RECORDING} could not be written: {self._error}")
        if self._window and (self._window.process.poll() or (self._error and self._window.is_open)):
            fault = self._error or "it could not start; run `rerun` to see why"
            warnings.warn(f"The viewer failed: {fault}. The results are whole.", SpikeDepthWarning, stacklevel=2)
        return {"frames_viewed": self._shown}
