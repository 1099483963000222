"""An OpenVINO model compiled for this CPU, which any number of threads may call."""

import math
import os
import queue
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from spikedepth.inference import cache
from spikedepth.inference.openvino_import import core, openvino

ISA_LIMIT = "ONEDNN_MAX_CPU_ISA"
"""The variable that holds OpenVINO to an instruction set."""
_MOST_WORKERS = 8
_CALLERS_OF_A_LIGHT_STREAM = 2
# OpenVINO's bindings set up static objects during a first call, and release the GIL meanwhile. A second thread would
# then wait for those objects while holding the GIL, for ever. So a model's first call is made by one thread alone.
_first_call = threading.Lock()


def usable_cores() -> int:
    return max(1, (os.process_cpu_count() or 1) // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def cpu_workers() -> int:
    return min(usable_cores(), _MOST_WORKERS)


def _options(dtype: str, callers: int, light: bool) -> dict[str, object]:
    # Each stream holds its own activations, so callers share those of a model that takes little of their time.
    streams = math.ceil(callers / _CALLERS_OF_A_LIGHT_STREAM) if light else callers
    return {
        "INFERENCE_PRECISION_HINT": dtype,
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": max(1, usable_cores() * streams // callers),
        "ENABLE_CPU_PINNING": False,
    }


def machine() -> list[object]:
    """All that a compiled model depends on, apart from its graph and its options."""
    cpu = [core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    return [openvino().__version__, *cpu, usable_cores(), os.environ.get(ISA_LIMIT)]


class Compiled:
    def __init__(self, model: Any, dtype: str, callers: int, light: bool = False) -> None:
        """`model` is an `openvino.Model`, or an array of the bytes that `exported` gave on this `machine`.

        `dtype` is "f32" or "bf16". The cores are shared between `callers` threads.
        """
        self._entry = model if isinstance(model, np.ndarray) else None
        if isinstance(model, np.ndarray):
            self._exported = openvino().Tensor(model, shared_memory=True)  # the weights stay in it
            self._model = core().import_model(self._exported, "CPU", _options(dtype, callers, light))
        else:
            self._model = core().compile_model(model, "CPU", _options(dtype, callers, light))
        self._input_names = [port.get_any_name() for port in self._model.inputs]
        self._idle_requests = queue.SimpleQueue[Any]()
        self._has_run = False

    def exported(self) -> bytes:
        return self._model.export_model().getvalue()

    def __call__(self, arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The outputs, from the inputs by name. Those that the model does not take are ignored."""
        # A strided or read-only array would take another path through the bindings, with a first call of its own.
        inputs = [np.require(arrays[name], requirements=["C", "W"]) for name in self._input_names]
        if self._has_run:
            return self._infer(inputs)
        with _first_call:
            if not self._has_run:
                outputs = self._infer(inputs)
                self._has_run = True
                if self._entry is not None:  # OpenVINO now has its own copy of most weights, in the order it reads them
                    cache.release(self._entry)
                return outputs
        return self._infer(inputs)

    def _infer(self, inputs: list[np.ndarray]) -> list[np.ndarray]:
        try:
            request = self._idle_requests.get_nowait()
        except queue.Empty:
            request = self._model.create_infer_request()
        outputs = list(request.infer(inputs, share_inputs=True).values())
        self._idle_requests.put(request)
        return outputs
