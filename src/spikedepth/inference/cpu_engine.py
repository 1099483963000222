"""The tuned CPU path: graphs compiled by OpenVINO, in bfloat16 where the CPU has it."""

import os
import queue
import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedepth.inference.engine import InputForm, Inputs, Precision, State
from spikedepth.inference.graph_cache import cached_graphs, is_cached
from spikedepth.inference.openvino_import import openvino
from spikedepth.inference.pipeline import pool_size
from spikedepth.networks.settings import ModelSettings, NativeSettings
from spikedepth.spikes.kernels import SLICES

if TYPE_CHECKING:
    from spikedepth.networks.layers import DepthNetwork

_MOST_WORKERS = 8
_KEPT_SIZES = 6
# OpenVINO's bindings set up static objects during a first call, and release the GIL meanwhile. A second thread would
# then wait for those objects while holding the GIL, for ever. So a graph's first call is made by one thread alone.
_first_call = threading.Lock()


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


class _Compiled:
    """Both stages compiled for one input shape. Each call borrows a pair of requests that no other is using."""

    def __init__(self, graphs: dict[str, Any], shape: tuple[int, ...], dtype: str, streams: int) -> None:
        self._stages, self._idle = [], queue.SimpleQueue[list[Any]]()
        self._has_run = False
        shape = (1, *shape)
        for stage, precision in (("features", dtype), ("read_out", "f32")):
            graph = graphs[stage].clone()
            graph.reshape(list(shape))
            shape = tuple(graph.output().shape)
            options = {
                "INFERENCE_PRECISION_HINT": precision,
                "NUM_STREAMS": streams,
                "INFERENCE_NUM_THREADS": _usable_cores(),
                "ENABLE_CPU_PINNING": False,
            }
            self._stages.append(openvino().Core().compile_model(graph, "CPU", options))

    def __call__(self, array: np.ndarray) -> np.ndarray:
        # OpenVINO takes another path for an array that is strided or read-only, and only one path is made safe.
        array = np.require(array, requirements=["C", "W"])
        if not self._has_run:
            with _first_call:
                result = self._infer(array)
                self._has_run = True
                return result
        return self._infer(array)

    def _infer(self, array: np.ndarray) -> np.ndarray:
        try:
            requests = self._idle.get_nowait()
        except queue.Empty:
            requests = [stage.create_infer_request() for stage in self._stages]
        for request in requests:
            array = request.infer([array], share_inputs=True, share_outputs=True)[0]
        result = array.copy()
        self._idle.put(requests)
        return result


class CpuEngine:
    form: InputForm = "prepared"
    batch = 1

    def __init__(
        self, settings: ModelSettings, fingerprint: str, network: Callable[[], "DepthNetwork"], precision: Precision
    ) -> None:
        """`fingerprint` identifies the weights. `network` is called only if their graphs are not cached."""
        self._settings, self._fingerprint, self._network = settings, fingerprint, network
        native = openvino().Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # Only bfloat16 is checked against float32. Left alone, OpenVINO would pick float16 on Arm.
        self._dtype = "bf16" if precision == "auto" and "BF16" in native else "f32"
        self.description = f"OpenVINO on the CPU, {'bfloat16' if self._dtype == 'bf16' else 'float32'}"
        self.workers = min(_usable_cores(), _MOST_WORKERS)
        self._graphs, self._compiled = cache(self._load_graphs), lru_cache(_KEPT_SIZES)(self._compile)
        self._lock = threading.Lock()

    def has_cached_graphs(self) -> bool:
        return any(is_cached(f"{self._fingerprint} {(channels,)}") for channels in (SLICES, 3))

    def _load_graphs(self, shape: tuple[int, ...]) -> dict[str, Any]:
        def trace() -> dict[str, Any]:
            from spikedepth.inference.conversion import trace_stages

            if len(shape) == 3:
                return trace_stages(self._network(), np.zeros(shape, np.uint8), any_size=False)
            cell = self._settings.cell
            return trace_stages(self._network(), np.ones((*shape, 5 * cell, 7 * cell), np.float32), any_size=True)

        return cached_graphs(f"{self._fingerprint} {shape}", trace)

    def _graphs_for(self, shape: tuple[int, ...]) -> dict[str, Any]:
        # The published networks' padding and masks depend on the frame size; ours are traced once for every size.
        return self._graphs(shape if isinstance(self._settings, NativeSettings) else shape[:1])

    def _compile(self, shape: tuple[int, ...], streams: int) -> _Compiled:
        return _Compiled(self._graphs_for(shape), shape, self._dtype, streams)

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        with self._lock:
            compiled = self._compiled(inputs.values.shape[1:], min(pool_size(), self.workers))
        return compiled(inputs.values), None
