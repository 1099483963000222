"""The int8 path: its arithmetic, its calibration, and when it is taken."""

import numpy as np
import pytest
import torch

import spikedepth as sd
from spikedepth.inference import quantisation
from spikedepth.inference.openvino_import import core, openvino
from spikedepth.inference.quantisation import quantise, runs_int8
from spikedepth.networks.card import SHIPPED, read_card
from spikedepth.training.int8_calibration import input_peaks

pytestmark = pytest.mark.skipif(not runs_int8(), reason="this CPU does not gain from int8")


def product_of(weight, gelu):
    ops = openvino().opset13
    values = ops.parameter([1, 64, weight.shape[1]], np.float32)
    constant = ops.constant(weight, name="layer.weight")
    product = ops.matmul(ops.gelu(values, "erf") if gelu else values, constant, False, True)
    return openvino().Model([product], [values])


@pytest.mark.parametrize("gelu", [False, True])
def test_a_product_runs_in_int8_and_keeps_its_value_despite_a_large_channel(gelu):
    rng = np.random.default_rng(0)
    sizes = np.where(np.arange(128) == 5, 60, 1).astype(np.float32)
    weight = rng.standard_normal((96, 128), np.float32) / sizes
    values = rng.standard_normal((1, 64, 128), np.float32) * sizes
    seen = torch.nn.functional.gelu(torch.tensor(values)).numpy() if gelu else values
    model = product_of(weight, gelu)
    quantise(model, {"layer.weight": np.abs(seen).max((0, 1)).tolist()})
    compiled = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    expected = seen @ weight.T
    assert np.std(compiled(values)[0] - expected) < 0.03 * expected.std()
    layers = [node.get_rt_info() for node in compiled.get_runtime_model().get_ordered_ops()]
    (product,) = (layer for layer in layers if "FullyConnected" in layer["layerType"].astype(str))
    assert product["runtimePrecision"].astype(str) in ("u8", "i8")


def test_peaks_of_another_width_are_refused():
    with pytest.raises(sd.SpikeDepthError, match="input_peaks"):
        quantise(product_of(np.ones((8, 16), np.float32), False), {"layer.weight": [1.0] * 15})


def test_peaks_are_the_largest_over_all_the_calls():
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    network.int8_layers = lambda: [network[0]]
    calls = torch.tensor([[[[1.0, -3.0]]], [[[-2.0, 0.5]]]])
    assert input_peaks(network, lambda: [network(call) for call in calls]) == {"0.weight": [2.0, 3.0]}
    assert not network[0]._forward_pre_hooks


def test_no_int8_with_avx2_alone(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    assert not runs_int8()
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA")
    monkeypatch.setattr(quantisation, "get_host_cpu_features", lambda: {"avx2": True, "avxvnni": False})
    assert not runs_int8()


def test_base_runs_in_int8_unless_float32_is_asked_for():
    assert len(read_card(SHIPPED / "base.safetensors").input_peaks) == 48
    assert "int8" in sd.load_model("base", device="cpu").engine.description
    assert "int8" not in sd.load_model("base", device="cpu", precision="float32").engine.description
