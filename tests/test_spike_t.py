import os
import sys
import types

import numpy as np
import pytest
import torch
from conftest import SHARED, needs_shared
from spike_t_parity import recipe

import spikedepth as sd
from spikedepth.networks.checkpoints import build_network, load_network
from spikedepth.networks.losses import spike_t_loss
from spikedepth.networks.settings import SpikeTSettings

EXPECTED = np.load(recipe.HERE / "expected.npz")


def encoded(depth):
    return 1 + np.log(depth / 1000) / 5.7


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A file as the authors' trainer writes it, with its logger pickled inside."""
    weights = {f"module.{name}": torch.from_numpy(value) for name, value in recipe.state_dict().items()}
    weights["module.encoder.swin3d.layers.0.blocks.0.attn.relative_position_index"] = torch.zeros(98, 98).long()
    module = types.ModuleType("logger.logger")
    module.Logger = type("Logger", (), {"__module__": "logger.logger"})
    logger = module.Logger()
    logger.entries = {1: {"loss": 0.5, "metrics": np.zeros(2)}}
    path = tmp_path_factory.mktemp("authors") / "model_best.pth.tar"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "logger", module)
        patch.setitem(sys.modules, "logger.logger", module)
        fields = {"arch": "DataParallel", "epoch": 3, "logger": logger, "monitor_best": np.float64(0.1), "config": {}}
        torch.save(fields | {"state_dict": weights}, path)
    return path


@pytest.fixture(scope="module")
def network(published):
    return load_network(published)


def sigmoid_output(network, height, width):
    with torch.no_grad():
        return encoded(network(spikes=torch.from_numpy(recipe.spikes(height, width))[None]).depth[0].numpy())


def test_parameter_count_is_the_published_one():
    assert sum(weight.numel() for weight in build_network(SpikeTSettings()).parameters()) == 20_545_951


@pytest.mark.parametrize(("height", "width"), [(32, 48), (64, 88)])
def test_parity(network, height, width):
    assert np.abs(sigmoid_output(network, height, width) - EXPECTED[f"output_{height}x{width}"]).max() < 1e-4


@needs_shared
def test_parity_at_the_published_size(network):
    expected = np.load(SHARED / "spike-t-parity/expected.npz")["output_224x224"]
    assert np.abs(sigmoid_output(network, 224, 224) - expected).max() < 1e-4


@pytest.mark.parametrize(("precision", "worst", "mean"), [("float32", 1e-4, 1e-4), ("auto", 0.01, 0.002)])
def test_parity_through_load_model(published, precision, worst, mean):
    result = sd.load_model(published, device="cpu", precision=precision).predict_spikes(recipe.spikes(64, 88))
    error = np.abs(encoded(result.depth) - EXPECTED["output_64x88"])
    assert error.max() < worst and error.mean() < mean and result.low is None


@pytest.mark.parametrize(("size", "slices"), [((250, 400), 2), ((260, 346), 2), ((9, 13), 8), ((20, 20), 1)])
def test_any_frame_size_and_other_settings(size, slices):
    network = build_network(SpikeTSettings(window=32, slices=slices, width=24, depths=(2, 1, 1), near_m=1, far_m=9))
    with torch.no_grad():
        depth = network.eval()(spikes=torch.ones(1, 32, *size)).depth
    assert depth.shape == (1, *size) and 1 < depth.min() <= depth.max() < 9


def test_a_pickle_never_runs(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": {}, "logger": Trap()}, tmp_path / "model_best.pth.tar")
    with pytest.raises(sd.SpikeDepthError, match="run code"):
        sd.load_model(tmp_path / "model_best.pth.tar")
    assert not (tmp_path / "ran").exists()


def test_only_the_published_loss_ignores_scale():
    offset, valid = torch.full((2, 1, 16, 16), 0.2), torch.ones(2, 1, 16, 16, dtype=torch.bool)
    assert spike_t_loss(offset, valid, 1.0, 2) == pytest.approx(0, abs=1e-6)
    assert spike_t_loss(offset, valid, 0.5, 2) == pytest.approx(0.02, abs=1e-6)


def test_published_loss_of_a_ramp_by_hand():
    ramp = (0.01 * torch.arange(32.0)).expand(2, 1, 32, 32)
    # Pooled by s, the slope is 0.01 s inside and half that in the two edge columns; the vertical slope is zero.
    slopes = np.mean([0.01 * s * (1 - s / 32) / 2 for s in (1, 2, 4, 8)])
    expected = 1e-4 * (32**2 - 1) / 12 + 0.25 * 2 * 2 * slopes
    assert spike_t_loss(ramp, ramp >= 0, 1.0, 2) == pytest.approx(expected, rel=1e-4)
