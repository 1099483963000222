"""The tuned CPU path: graphs compiled by OpenVINO, in bfloat16 where the CPU has it."""

import os
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from spikedepth.inference.engine import Precision
from spikedepth.inference.graph_cache import cached_graphs, is_cached
from spikedepth.inference.openvino_import import openvino
from spikedepth.networks.inputs import image_input, input_size, spike_input
from spikedepth.networks.settings import ModelSettings, NativeSettings
from spikedepth.spikes.kernels import SLICES
from spikedepth.spikes.packing import PackedFrames

if TYPE_CHECKING:
    from spikedepth.networks.layers import DepthNetwork

_MOST_WORKERS = 8
_KEPT_SIZES = 6


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


class _Compiled:
    """Both stages compiled for one input shape. Each call borrows a pair of requests that no other is using."""

    def __init__(self, graphs: dict[str, Any], shape: tuple[int, ...], dtype: str, streams: int) -> None:
        self._stages, self._idle = [], queue.SimpleQueue[list[Any]]()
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
        try:
            requests = self._idle.get_nowait()
        except queue.Empty:
            requests = [stage.create_infer_request() for stage in self._stages]
        array = array[None]
        for request in requests:
            array = request.infer([array], share_inputs=True, share_outputs=True)[0]
        result = array[0].copy()
        self._idle.put(requests)
        return result


class CpuEngine:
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

    def _run(self, shape: tuple[int, ...], prepare: Callable[[], np.ndarray], alone: bool) -> np.ndarray:
        if not self._compiled.cache_info().currsize:
            with self._lock:
                self._graphs_for(shape)  # tracing and Numba both swap the warning filters, so they must not overlap
            # Loading the kernels and compiling the graph each take a good part of start-up, so they overlap.
            with ThreadPoolExecutor(1) as pool:
                prepare = pool.submit(prepare).result
                return self._compiled_for(shape, alone)(prepare())
        return self._compiled_for(shape, alone)(prepare())

    def _compiled_for(self, shape: tuple[int, ...], alone: bool) -> _Compiled:
        with self._lock:
            return self._compiled(shape, 1 if alone else self.workers)

    def run_windows(self, windows: Sequence[PackedFrames], alone: bool) -> Sequence[np.ndarray]:
        size = input_size(self._settings, windows[0].size, spikes=True)
        shape = (len(windows[0]) if isinstance(self._settings, NativeSettings) else SLICES, *size)
        return [self._run(shape, partial(spike_input, self._settings, window, size), alone) for window in windows]

    def run_image(self, image: np.ndarray, alone: bool) -> np.ndarray:
        size = input_size(self._settings, image.shape[:2], spikes=False)
        return self._run((3, *size), partial(image_input, image, size), alone)
