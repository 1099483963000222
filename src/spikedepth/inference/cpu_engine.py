"""The tuned CPU path: graphs compiled by OpenVINO, in int8 and bfloat16 where the model and the CPU allow."""

import hashlib
import os
import threading
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np
from safetensors import safe_open

from spikedepth.frames import InputKind
from spikedepth.inference import cache as disk_cache
from spikedepth.inference.checkpoint import Checkpoint
from spikedepth.inference.compiled import ISA_LIMIT, Compiled, cpu_workers, machine
from spikedepth.inference.engine import InputForm, Inputs, Precision, State
from spikedepth.inference.graph_sources import find_graph
from spikedepth.inference.graphs import STAGES, Graph
from spikedepth.inference.openvino_import import core, openvino
from spikedepth.inference.pipeline import pool_size
from spikedepth.inference.quantisation import quantise, runs_int8
from spikedepth.inference.weight_plans import follow

_KEPT_SIZES = 6
_VIDEO_SHAPES = ((3, 4), (9, 16))
Shape = tuple[int, ...]


def _prefers_bfloat16() -> bool:
    # Held to AVX2, OpenVINO still asks for bfloat16, and then cannot compile it.
    if os.environ.get(ISA_LIMIT, "").upper().startswith("AVX2"):
        return False
    # Not the list of capabilities: that has BF16 on CPUs that can only convert it (AVX2-VNNI-2).
    # And not OpenVINO's choice as it is, which on Arm is float16, a type that is not checked against float32.
    return core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino().Type.bf16


class CpuEngine:
    form: InputForm = "prepared"
    batch = 1

    def __init__(self, checkpoint: Checkpoint, precision: Precision) -> None:
        self._checkpoint = checkpoint
        self._precision = precision
        self._dtype = "bf16" if precision == "auto" and _prefers_bfloat16() else "f32"
        self._input_peaks = checkpoint.input_peaks if precision == "auto" and runs_int8() else {}
        floats = "bfloat16" if self._dtype == "bf16" else "float32"
        self.description = f"OpenVINO on the CPU, {'int8 and ' * bool(self._input_peaks)}{floats}"
        self.workers = cpu_workers()
        self.started = False
        self._weights: dict[str, np.ndarray] = {}
        self._graph = lru_cache(_KEPT_SIZES)(partial(find_graph, checkpoint.settings, backbone=checkpoint.backbone))
        self._bound = lru_cache(_KEPT_SIZES)(self._bind)
        self._compiled = lru_cache(_KEPT_SIZES)(self._load)
        self._backbone_file = cache(partial(checkpoint.settings.backbone_file, checkpoint.backbone))
        self._lock = threading.Lock()
        self._entry_prefix = f"compiled-{checkpoint.sha256[:16]}"
        if checkpoint.backbone or not disk_cache.has_any(self._entry_prefix):
            self._backbone_file()  # so that a missing or wrong one is reported once, not for every input

    def __reduce__(self) -> tuple[Any, ...]:
        return CpuEngine, (self._checkpoint, self._precision)

    def _bind(self, stored_graph: bytes) -> list[Any]:
        graph = Graph.from_bytes(stored_graph)
        self._checkpoint.require_shapes(graph.checkpoint_shapes)
        files = {"checkpoint": self._checkpoint.tensors.__getitem__}
        if backbone_file := self._backbone_file():
            files["backbone"] = safe_open(backbone_file, "np").get_tensor
        for name in graph.plans.keys() - self._weights.keys():
            self._weights[name] = np.require(follow(graph.plans[name], files), requirements=["C", "W"])
        stages = [graph.bind(stage, self._weights) for stage in STAGES]
        if self._input_peaks:
            quantise(stages[0], self._input_peaks)
        return stages

    def _stage(self, name: str, model: Any, callers: int) -> Compiled:
        is_last = name == "read_out"
        return Compiled(model, "f32" if is_last else self._dtype, callers, light=is_last)

    def _compile(self, graph: bytes, shape: Shape | None, callers: int) -> list[Compiled]:
        stages = []
        for name, bound in zip(STAGES, self._bound(graph), strict=True):
            model = bound.clone()
            if shape:
                model.reshape({"values": list(shape)})
                shape = tuple(model.output().shape)
            stages.append(self._stage(name, model, callers))
        return stages

    def _load(self, kind: InputKind, shape: Shape | None, callers: int) -> list[Compiled]:
        graph = self._graph(kind, shape[2:] if shape and not self._checkpoint.settings.any_size else None)
        key = hashlib.sha256(graph + repr([shape, self.description, callers, machine()]).encode()).hexdigest()[:16]
        entries = [f"{self._entry_prefix}-{key}-{stage}" for stage in STAGES]
        cached = [disk_cache.load(entry) for entry in entries]
        if all(content is not None for content in cached):
            return [self._stage(name, content, callers) for name, content in zip(STAGES, cached, strict=True)]
        stages = self._compile(graph, shape, callers)
        # An entry is as large as the weights, so only the one that start-up waits for is kept.
        if not self.started:
            for entry, stage in zip(entries, stages, strict=True):
                if not disk_cache.store(entry, stage.exported()):
                    break
        return stages

    def _worth_own_model(self, kind: InputKind, shape: Shape) -> bool:
        """A model for one shape is faster, but slow to compile, and a folder of photographs has dozens of shapes."""
        settings = self._checkpoint.settings
        if kind != "image" or not settings.any_size:
            return True
        return any(shape[2:] == settings.input_size(video, spikes=False) for video in _VIDEO_SHAPES)

    def load(self, kind: InputKind, shape: Shape) -> list[Compiled]:
        """Both stages for inputs of this shape, from memory, from the cache or newly compiled."""
        fixed = shape if self._worth_own_model(kind, shape) else None
        with self._lock:
            stages = self._compiled(kind, fixed, min(pool_size(), self.workers))
            self.started = True
        return stages

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        values = inputs.values
        for stage in self.load(inputs.kind, values.shape):
            (values,) = stage({"values": values, "zoom": inputs.zoom})
        return values, None
