import json
import shutil

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file, save_file

import spikedepth as sd
from spikedepth.networks.card import FORMAT_VERSION, SHIPPED, read_card
from spikedepth.networks.checkpoints import build_network, load_network, save_network
from spikedepth.networks.dinov2 import LoraLinear
from spikedepth.networks.settings import DinoForestSettings


@pytest.fixture
def network(small_backbone):
    return build_network(DinoForestSettings(**small_backbone.fields), small_backbone.folder).eval()


@torch.no_grad()
def test_backbone_equals_transformers(network, small_backbone):
    pictures = torch.randn(2, 3, 42, 98)
    maps, class_token = network.backbone(pictures)
    expected = small_backbone.reference(pictures).last_hidden_state
    assert torch.allclose(torch.cat([class_token[:, None], maps[-1].flatten(2).mT], 1), expected, atol=1e-4)


@torch.no_grad()
def test_merging_adapters_changes_nothing(network):
    pictures, adapters = torch.rand(1, 3, 42, 56), [m for m in network.modules() if isinstance(m, LoraLinear)]
    plain = network.backbone(pictures)[1]
    for adapter in adapters:
        adapter.up.normal_(0, 0.1)
    adapted = network.backbone(pictures)[1]
    for adapter in adapters:
        adapter.merge()
    assert not torch.allclose(plain, adapted, atol=1e-2)
    assert torch.allclose(network.backbone(pictures)[1], adapted, atol=1e-4)


def test_checkpoint_holds_no_backbone_and_refuses_another(network, small_backbone, tmp_path):
    save_network(network, tmp_path / "x.safetensors")
    assert all(name.endswith(("up", "down")) for name in load_file(tmp_path / "x.safetensors") if "backbone" in name)
    spikes = torch.rand(1, 32, 42, 56) < 0.2
    loaded = load_network(tmp_path / "x.safetensors", small_backbone.folder)
    assert torch.equal(loaded(spikes=spikes).depth, network(spikes=spikes).depth)
    weights = load_file(small_backbone.folder / "model.safetensors")
    save_file(weights | {"layernorm.bias": weights["layernorm.bias"] + 1}, tmp_path / "model.safetensors")
    with pytest.raises(sd.SpikeDepthError, match="not the backbone"):
        load_network(tmp_path / "x.safetensors", tmp_path)


def test_a_failed_download_says_what_to_do(monkeypatch, network, tmp_path):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    save_network(network, tmp_path / "x.safetensors")
    with pytest.raises(sd.SpikeDepthError, match=r"Could not download facebook/dinov2-small.*backbone="):
        sd.load_model(tmp_path / "x.safetensors")


def test_hub_ids(monkeypatch, tiny):
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda name, _, **__: {"lab/rig": SHIPPED / "tiny.safetensors"}[name]
    )
    assert sd.load_model("lab/rig").sha256 == sd.load_model("hf:lab/rig").sha256 == tiny.sha256
    with pytest.raises(sd.SpikeDepthError, match="no model"):
        sd.load_model("./lab/rig")


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("missing", "Missing key"),
        ("extra", "Unexpected key"),
        ("newer", "Upgrade"),
        ("foreign", "not a spikedepth"),
        ("cut", "truncated"),
    ],
)
def test_checkpoints_load_strictly(tmp_path, fault, message):
    path = shutil.copy(SHIPPED / "nrf.safetensors", tmp_path / "x.safetensors")
    tensors, card = {name: value.clone() for name, value in load_file(path).items()}, read_card(path).model_dump()
    if fault == "missing":
        del tensors["leaves.mean"]
    if fault == "extra":
        tensors["spare"] = torch.zeros(1)
    card["format_version"] = FORMAT_VERSION + (fault == "newer")
    save_file(tensors, path, {} if fault == "foreign" else {"spikedepth": json.dumps(card)})
    if fault == "cut":
        path.write_bytes(path.read_bytes()[:-10])
    with pytest.raises(sd.SpikeDepthError, match=message):
        load_network(path)


@pytest.mark.parametrize(("name", "megabytes"), [("base", 12), ("tiny", 8), ("nrf", 4)])
def test_shipped_weights(cli, name, megabytes):
    facts = cli("info", name, "--json").json()
    assert facts["settings"]["architecture"] == name and facts["megabytes"] <= megabytes
