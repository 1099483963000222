"""The tuned CPU path: graphs compiled by OpenVINO, in bfloat16 where the CPU has it."""

import threading
from functools import lru_cache
from typing import Any

import numpy as np
from safetensors import safe_open

from spikedepth.camera import Size
from spikedepth.frames import InputKind
from spikedepth.inference.checkpoint import Checkpoint
from spikedepth.inference.compiled import Compiled, cpu_workers
from spikedepth.inference.engine import InputForm, Inputs, Precision, State
from spikedepth.inference.graph_cache import find_graph
from spikedepth.inference.graphs import STAGES
from spikedepth.inference.openvino_import import core, openvino
from spikedepth.inference.pipeline import pool_size
from spikedepth.inference.weight_plans import follow

_KEPT_SIZES = 6


def _prefers_bfloat16() -> bool:
    # Not the list of capabilities: that has BF16 on CPUs that can only convert it (AVX2-VNNI-2).
    # And not OpenVINO's choice as it is, which on Arm is float16, a type that is not checked against float32.
    return core().get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino().Type.bf16


class CpuEngine:
    form: InputForm = "prepared"
    batch = 1

    def __init__(self, checkpoint: Checkpoint, precision: Precision) -> None:
        self._checkpoint = checkpoint
        self._precision = precision
        # Found now, so that a missing or wrong one is reported once, not for every input.
        self._backbone_file = checkpoint.settings.backbone_file(checkpoint.backbone)
        self._dtype = "bf16" if precision == "auto" and _prefers_bfloat16() else "f32"
        self.description = f"OpenVINO on the CPU, {'bfloat16' if self._dtype == 'bf16' else 'float32'}"
        self.workers = cpu_workers()
        self._weights: dict[str, np.ndarray] = {}
        self._bound = lru_cache(_KEPT_SIZES)(self._bind)
        self._compiled = lru_cache(_KEPT_SIZES)(self._compile)
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CpuEngine, (self._checkpoint, self._precision)

    def _bind(self, kind: InputKind, size: Size | None) -> list[Any]:
        checkpoint = self._checkpoint
        graph = find_graph(checkpoint.settings, kind, size, checkpoint.backbone)
        checkpoint.require_shapes(graph.checkpoint_shapes)
        files = {"checkpoint": checkpoint.tensors.__getitem__}
        if self._backbone_file:
            files["backbone"] = safe_open(self._backbone_file, "np").get_tensor
        for name in graph.plans.keys() - self._weights.keys():
            self._weights[name] = np.require(follow(graph.plans[name], files), requirements=["C", "W"])
        return [graph.bind(stage, self._weights) for stage in STAGES]

    def _compile(self, kind: InputKind, shape: tuple[int, ...], streams: int) -> list[Compiled]:
        size = None if self._checkpoint.settings.any_size else (shape[2], shape[3])
        stages = []
        for bound, dtype in zip(self._bound(kind, size), (self._dtype, "f32"), strict=True):
            model = bound.clone()
            model.reshape({"values": list(shape)})
            shape = tuple(model.output().shape)
            stages.append(Compiled(model, dtype, streams))
        return stages

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        values = inputs.values
        with self._lock:
            stages = self._compiled(inputs.kind, values.shape, min(pool_size(), self.workers))
        for stage in stages:
            (values,) = stage({"values": values, "zoom": inputs.zoom})
        return values, None
