"""Running a file that `export` wrote. OpenVINO reads ONNX, so this needs no other runtime."""

import json
import math
import threading
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.errors import SpikeDepthError, reading
from spikedepth.inference.compiled import Compiled, cpu_workers
from spikedepth.inference.engine import InputForm, Inputs, State
from spikedepth.inference.openvino_import import core, openvino
from spikedepth.inference.pipeline import pool_size
from spikedepth.networks.architectures import parse_settings, settings_class


def _honour_antialiasing(model: Any) -> None:
    """OpenVINO ignores that flag of an ONNX Resize. Its copy of Pillow's filter is what the flag asks for."""
    for node in model.get_ops():
        if node.get_type_name() == "Interpolate" and node.get_attributes()["antialias"]:
            size = np.array(node.output(0).shape)[2:].astype(np.int64)
            filtered = openvino().opset11.interpolate(
                node.input_value(0), size, "bilinear_pillow", "sizes", axes=np.array([2, 3])
            )
            node.output(0).replace(filtered.output(0))


class OnnxEngine:
    description = "ONNX by OpenVINO on the CPU, float32"
    batch = 1

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with reading(path, "an ONNX file"):
            model = core().read_model(path)
        with reading(path, "a file from `spikedepth export`"):
            fields = json.loads(model.get_rt_info(["framework", "settings"]).astype(str))
            # A file that lacks these fields is from before they existed.
            self.settings = parse_settings(settings_class(fields["architecture"]).format_1_values | fields)
        _honour_antialiasing(model)
        self.kind = model.inputs[0].get_any_name()
        self.shape = tuple(model.inputs[0].shape)
        self.form: InputForm = "packed" if self.kind == "packed" else "raw"
        self._size = tuple(model.outputs[0].shape)
        self.workers = cpu_workers()
        self._compiled = cache(lambda streams: Compiled(model, "f32", streams))
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return OnnxEngine, (self._path,)

    def run(self, inputs: Inputs, state: State) -> tuple[np.ndarray, State]:
        (raw,) = inputs.values
        kind: str = inputs.kind
        if inputs.packed_width == self._size[1]:
            kind = "packed"
            raw = raw[:, ::-1]
        if (kind, raw.shape) != (self.kind, self.shape):
            raise SpikeDepthError(
                f"{self._path} was exported for {self.kind} of shape {self.shape}, not {kind} of {raw.shape} "
                "(upright, undistorted and without black bars). Export it again for that, or use its checkpoint."
            )
        zoom = inputs.zoom[0] if self.settings.uses_focal else np.float32(1)
        with self._lock:
            compiled = self._compiled(min(pool_size(), self.workers))
        metres = compiled({self.kind: raw, "focal_px": np.array(zoom * math.sqrt(math.prod(self._size)), np.float32)})
        return np.stack(metres)[None] / zoom, None
