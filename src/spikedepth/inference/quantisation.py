"""A graph's large matrix products in int8, for the layers whose inputs were measured when the checkpoint was saved."""

import os
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np
from llvmlite.binding import get_host_cpu_features

from spikedepth.errors import SpikeDepthError
from spikedepth.inference.compiled import ISA_LIMIT
from spikedepth.inference.openvino_import import openvino

InputPeaks = Mapping[str, list[float]]
"""By the name of a layer's weight, the largest size seen in each channel of its input."""

_SMOOTHING = 0.75
_GELU_DIP = 0.17


def runs_int8() -> bool:
    """On x86 with AVX-512 or AVX-VNNI. With AVX2 alone int8 is slower than float32, and no other CPU was checked."""
    if platform.machine().lower() not in ("x86_64", "amd64") or os.environ.get(ISA_LIMIT, "").upper() == "AVX2":
        return False
    features = get_host_cpu_features()
    return bool(features.get("avx512bw") or features.get("avxvnni"))


def _input_steps(weight: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """What one of the 255 steps stands for in each input channel, given the span of its values.

    A few channels are many times larger than the rest. Scaling them down and their weights up shares the loss of
    precision between the two (SmoothQuant, Xiao et al., 2023).
    """
    spans = spans + 0.05 * np.median(spans) + 1e-4
    steps = spans**_SMOOTHING / (np.linalg.norm(weight, axis=0) + 1e-8) ** (1 - _SMOOTHING)
    return steps * (spans / steps).max() / 255


def _int8_product(values: Any, weight: np.ndarray, peaks: np.ndarray) -> Any:
    """`values` (B, tokens, inputs) times `weight` (outputs, inputs), in the pattern that OpenVINO runs as int8."""
    ops = openvino().opset13
    if peaks.shape != weight.shape[1:]:
        raise SpikeDepthError("The checkpoint's input_peaks do not fit its layers. Use the precision float32.")
    below_zero = np.float32(_GELU_DIP) if values.get_node().get_type_name() == "Gelu" else peaks
    input_steps = _input_steps(weight, peaks + below_zero)
    zero_levels = np.ceil(below_zero / input_steps) if below_zero is not peaks else np.full_like(peaks, 128)
    levels = ops.add(ops.multiply(values, 1 / input_steps[None, None]), zero_levels[None, None])
    low = ops.constant(np.float32(0))
    high = ops.constant(np.float32(255))
    levels = ops.fake_quantize(levels, low, high, low, high, 256)

    weight = weight * input_steps
    steps = np.abs(weight).max(1, keepdims=True) / 127 + np.float32(1e-12)
    rounded = np.rint(weight / steps)
    stored = ops.multiply(ops.convert(ops.constant(rounded.astype(np.int8)), "f32"), steps)
    product = ops.matmul(levels, stored, transpose_a=False, transpose_b=True)
    return ops.add(product, -((rounded * steps) @ zero_levels)[None, None])


def quantise(model: Any, input_peaks: InputPeaks) -> None:
    """Change an `openvino.Model` whose weights are named constants."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "MatMul":
            values, weight = node.input_values()
            if peaks := input_peaks.get(weight.get_node().get_friendly_name()):
                product = _int8_product(values, weight.get_node().data, np.array(peaks, np.float32))
                node.output(0).replace(product.output(0))
