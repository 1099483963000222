"""A GPU is trusted only once it has given the CPU's result. Until one path does, the next slower is tried."""

import threading
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
from spikedepth.frames import InputKind
from spikedepth.inference.engine import Engine, Inputs, State
from spikedepth.networks.settings import ModelSettings
from spikedepth.spikes.packing import PackedFrames

_TOLERANCE = 0.05  # mean relative difference; bfloat16 stays under 0.02


class CheckedEngine:
    def __init__(
        self, settings: ModelSettings, paths: Sequence[Callable[[], Engine]], reference: Callable[[], Engine]
    ) -> None:
        """`paths` make engines, fastest first; the last is on the CPU. `reference` makes a float32 one there."""
        self._settings = settings
        self._paths = paths
        self._reference = reference
        self._untried = list(paths)
        self._checked: set[InputKind] = set()
        self._lock = threading.Lock()
        if failure := self._take_next_path():
            self._warn(failure)

    def __reduce__(self) -> tuple[Any, ...]:
        return CheckedEngine, (self._settings, self._paths, self._reference)

    def _take_next_path(self) -> Exception | None:
        """Returns what kept a faster one from starting, if anything did."""
        failure = None
        while True:
            try:
                self._engine = engine = self._untried.pop(0)()
                break
            except Exception as error:
                if not self._untried or isinstance(error, SpikeDepthError):
                    raise
                failure = failure or error
        self._checked.clear()
        self.description = engine.description
        self.form = engine.form
        self.workers = engine.workers
        self.batch = engine.batch
        return failure

    def _warn(self, failure: Exception) -> None:
        cause = str(failure).partition("\n")[0]
        message = f"The fastest path on the GPU failed ({cause}). Going on with {self.description}."
        warnings.warn(message, SpikeDepthWarning, stacklevel=2)

    def _run_on(self, engine: Engine, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        if inputs.packed_width is not None and engine.form != "packed":
            windows = [PackedFrames(bits, inputs.packed_width) for bits in inputs.values]
            size = self._settings.input_size(windows[0].size, spikes=True)
            values = np.stack([self._settings.spike_input(window, size) for window in windows])
            inputs = replace(inputs, values=values, packed_width=None)
        return engine.run(inputs, state)

    def _check(self, result: np.ndarray, inputs: Inputs) -> None:
        first = replace(inputs, values=inputs.values[:1], zoom=inputs.zoom[:1])
        expected = self._run_on(self._reference(), first, None)[0][0]
        difference = np.mean(2 * np.abs(result - expected) / (result + expected + 1e-6))
        if not abs(difference) <= _TOLERANCE:
            raise RuntimeError(f"its result differs from the CPU's by {difference:.0%}")

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        engine = self._engine
        if state is not None:  # it lives on that engine's device, so there is no falling back
            return self._run_on(engine, inputs, state)
        if inputs.kind in self._checked and engine is self._engine:
            try:
                return self._run_on(engine, inputs, None)
            except RuntimeError:
                pass  # perhaps a capture for a new size: it is tried again below, where a failure is dealt with
        with self._lock:
            return self._run_checked(inputs)

    def _run_checked(self, inputs: Inputs) -> tuple[np.ndarray, State]:
        failure = None
        while True:
            try:
                outputs, state = self._run_on(self._engine, inputs, None)
                if self._untried and inputs.kind not in self._checked:
                    self._check(outputs[0], inputs)
                break
            except Exception as error:
                if not self._untried or isinstance(error, SpikeDepthError):
                    raise
                failure = failure or error
                self._take_next_path()
        self._checked.add(inputs.kind)
        if failure:
            self._warn(failure)
        return outputs, state
