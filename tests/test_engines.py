"""What we assume of the libraries that run networks, and what happens when they fail."""

import json
import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import spikedepth as sd
from spikedepth.inference import cpu_engine, loading
from spikedepth.inference.checked_engine import CheckedEngine
from spikedepth.inference.checkpoint import Checkpoint
from spikedepth.inference.gpu_engine import BatchedEngine
from spikedepth.inference.openvino_import import openvino
from spikedepth.inference.torch_engine import TorchEngine, exact_float32
from spikedepth.inference.transformers_engine import gives_metres
from spikedepth.networks.card import find_checkpoint


class FaultyEngine(BatchedEngine):
    """The GPU's code path, on the CPU, with what a real GPU may do wrong from its `first_fault`-th call on."""

    def __init__(self, network, fault, first_fault=1):
        super().__init__(network, "float32")
        self.fault = fault
        self.calls_left = first_fault

    def run(self, inputs, state):
        self.calls_left -= 1
        if self.calls_left > 0:
            return super().run(inputs, state)
        if isinstance(self.fault, Exception):
            raise self.fault
        return super().run(inputs, state)[0] * self.fault, None


def no_device():
    raise RuntimeError("CUDA error: invalid device ordinal")


@pytest.fixture(scope="module")
def network():
    return Checkpoint.read(find_checkpoint("tiny")).network()


def checked_model(network, *faster_paths):
    on_cpu = partial(TorchEngine, network, "float32")
    return sd.Model("checked", "", network.settings, CheckedEngine(network.settings, [*faster_paths, on_cpu], on_cpu))


@pytest.mark.parametrize(
    ("fault", "first_fault", "cause"),
    [
        (RuntimeError("CUDA error: no kernel image is available\nmore"), 1, "no kernel image"),
        (RuntimeError("operation failed during capture"), 2, "during capture"),
        (1.2, 1, "differs from the CPU's"),
        (np.nan, 1, "differs from the CPU's"),
    ],
)
def test_a_failing_gpu_costs_one_warning_and_no_metres(network, street_spikes, fault, first_fault, cause):
    window = street_spikes[:32, 100:164, :96]
    expected = checked_model(network).predict_spikes(window).depth
    paths = [partial(FaultyEngine, network, fault, first_fault), no_device, partial(FaultyEngine, network, fault)]
    model = checked_model(network, *paths)
    with pytest.warns(sd.SpikeDepthWarning, match=cause) as caught:
        results = [model.predict_spikes(window).depth for _ in range(3)]
    assert len(caught) == 1
    assert np.allclose(results, expected, rtol=5e-3)


@pytest.mark.filterwarnings("error::spikedepth.SpikeDepthWarning")
def test_a_working_gpu_is_kept(network, street_spikes):
    model = checked_model(network, partial(BatchedEngine, network, "float32"))
    model.predict_spikes(street_spikes[:32, 100:164, :96])
    assert "captured" in model.engine.description


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a PyTorch that cannot use a GPU")
def test_a_gpu_that_pytorch_cannot_start_on_is_passed_over(monkeypatch, tiny, street):
    monkeypatch.setattr(loading, "_has_cuda", lambda: True)
    with pytest.warns(sd.SpikeDepthWarning, match="Going on with OpenVINO"):
        model = sd.load_model("tiny")
    assert np.array_equal(model.predict_image(street.image).depth, tiny.predict_image(street.image).depth)


def test_tf32_is_off_during_a_gpu_call_only():
    convolutions = torch.backends.cudnn.conv
    assert convolutions.fp32_precision == "tf32"
    with exact_float32(torch.device("cuda")):
        assert convolutions.fp32_precision == torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert convolutions.fp32_precision == "tf32"


@pytest.mark.parametrize(("own_choice", "used"), [("bf16", "bfloat16"), ("f32", "float32"), ("f16", "float32")])
def test_bfloat16_only_where_openvino_itself_chooses_it(monkeypatch, own_choice, used):
    properties = {
        "OPTIMIZATION_CAPABILITIES": ["BF16"],
        "INFERENCE_PRECISION_HINT": getattr(openvino().Type, own_choice),
    }
    monkeypatch.setattr(cpu_engine, "core", lambda: SimpleNamespace(get_property=lambda _, name: properties[name]))
    assert sd.load_model("nrf", device="cpu").engine.description.endswith(f", {used}")


def test_float32_where_openvino_is_held_to_avx2(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    monkeypatch.setattr(cpu_engine, "core", lambda: SimpleNamespace(get_property=lambda *_: openvino().Type.bf16))
    assert not cpu_engine._prefers_bfloat16()


def test_dpt_gives_metres_on_dinov2_alone():
    assert gives_metres(transformers.DPTConfig(backbone_config=transformers.Dinov2Config()))
    assert not gives_metres(transformers.DPTConfig(backbone_config=transformers.BeitConfig()))
    assert not gives_metres(transformers.DPTConfig())


def test_zoedepth_runs_without_torchvision(tmp_path, street):
    torch.manual_seed(0)
    small = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 16}
    backbone = transformers.BeitConfig(
        **small, image_size=64, out_indices=[1, 2, 3, 4], reshape_hidden_states=False, use_relative_position_bias=True
    )
    config = transformers.ZoeDepthConfig(
        backbone_config=backbone, neck_hidden_sizes=[8] * 4, fusion_hidden_size=8, bottleneck_features=8
    )
    config.initializer_range = 0.15
    network = transformers.ZoeDepthForDepthEstimation(config).eval()
    processor_type = getattr(transformers, "ZoeDepthImageProcessorPil", None) or transformers.ZoeDepthImageProcessor
    # It pads 32 by 72 pixels with 12 and 18 on each side.
    processor = processor_type(size={"height": 64, "width": 128}, keep_aspect_ratio=False, ensure_multiple_of=32)
    for part in (network, processor):
        part.save_pretrained(tmp_path)
    image = street.image[100:132, 100:172]
    whole = network(**processor(Image.fromarray(image), return_tensors="pt")).predicted_depth.detach()
    expected = torch.nn.functional.interpolate(whole[None], (56, 108), mode="bicubic")[0, 0, 12:-12, 18:-18]
    model = pickle.loads(pickle.dumps(sd.load_model(tmp_path, device="cpu")))
    assert np.allclose(model.predict_image(image).depth, expected, rtol=1e-4)

    image = street.image[100:164, 100:196]
    exact = network(torch.tensor(image).permute(2, 0, 1)[None] / 127.5 - 1).predicted_depth[0].detach().numpy()
    assert np.abs(model.engine.run_unresized(image) / exact - 1).mean() < 0.02


@pytest.mark.skipif(transformers.utils.is_torchvision_available(), reason="torchvision is installed")
def test_a_transformers_model_names_the_package_that_it_lacks(tmp_path):
    transformers.DepthProConfig().save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(
        json.dumps({"image_processor_type": "DepthProImageProcessorFast"})
    )
    with pytest.raises(sd.SpikeDepthError, match=r"(?i)torchvision"):
        sd.load_model(tmp_path)
