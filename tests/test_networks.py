import sys

import numpy as np
import pytest
import torch
from conftest import STILL

import spikedepth as sd
from spikedepth.formats.images import grey
from spikedepth.networks import raw_input
from spikedepth.networks.architectures import ARCHITECTURES
from spikedepth.networks.losses import fitted_to, log_depth_loss
from spikedepth.networks.upsampling import choice_loss, coarse_label, upsample
from spikedepth.resampling import resize_depth
from spikedepth.simulation.motion import simulate_window

NEW_ARCHITECTURE = """
from torch import nn

from spikedepth.networks.network import DepthNetwork
from spikedepth.networks.settings import ModelSettings


class ShallowSettings(ModelSettings):
    takes_spikes = False

    architecture: str = "shallow"
    width: int = 8

    def cells(self, spikes):
        return 12

    def build(self, backbone=None):
        return Shallow(self)


class Shallow(DepthNetwork):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings
        self.encoder = nn.Conv2d(3, settings.width, 3, padding=1)
        self.head = nn.Conv2d(settings.width, 1, 1)

    def features(self, inputs, zoom, spikes):
        return self.encoder(inputs - 0.5)

    def read_out(self, features):
        return self.head(features).exp()
"""


def test_an_architecture_is_one_file_and_one_line(cli, pairs, tmp_path, monkeypatch):
    (tmp_path / "shallow.py").write_text(NEW_ARCHITECTURE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(ARCHITECTURES, "shallow", "shallow:ShallowSettings")
    changes = "--set=learning_rate=0.1", "--set=width=4", "--set=validations=1", "--set=zoom=1", "--set=tone=0"
    cli("train", pairs, "-o", tmp_path / "run", "--recipe", "shallow", "--steps", 60, *changes)
    # The best constant scores 0.375.
    assert cli("evaluate", pairs, "--model", tmp_path / "run", "--json").json()["abs_rel"] < 0.15

    monkeypatch.delitem(ARCHITECTURES, "shallow")
    del sys.modules["shallow"]
    with pytest.raises(sd.SpikeDepthError, match="no architecture called 'shallow'"):
        sd.load_model(tmp_path / "run")


@pytest.mark.parametrize(("name", "kind"), [("tiny", "images"), ("tiny", "spikes"), ("nrf", "images")])
def test_the_module_gives_the_models_metres_with_gradients(street, name, kind):
    network = sd.load_network(name)
    model = sd.load_model(name, precision="float32")
    if kind == "images":
        given = street.image
        batch = torch.from_numpy(given).permute(2, 0, 1) / 255
        predict = model.predict_image
    else:
        given = simulate_window(grey(street.image), STILL, frames=48).unpack()
        batch = torch.from_numpy(given).float()
        predict = model.predict_spikes
    batch = torch.stack([batch, batch]).requires_grad_()
    output = network(**{kind: batch}, focal_px=torch.tensor([300.0, 500.0]))
    for depth, high, focal_px in zip(output.depth.detach(), output.high.detach(), (300, 500), strict=True):
        expected = predict(given, focal_px)
        assert np.allclose(depth, expected.depth, rtol=5e-3) and np.allclose(high, expected.high, rtol=5e-3)
    output.depth[0].log().mean().backward()
    assert not network.training and output.features.ndim == 4
    assert batch.grad[0].abs().sum() > 0 and batch.grad[1].abs().sum() == 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "either"),
        ({"images": torch.zeros(1, 3, 32, 32), "spikes": torch.zeros(1, 32, 32, 32)}, "either"),
        ({"images": torch.zeros(1, 32, 32, 3)}, r"\(B, 3, H, W\)"),
        ({"images": torch.zeros(1, 3, 32, 32, dtype=torch.uint8)}, "0 to 1"),
        ({"spikes": torch.zeros(1, 5, 32, 32)}, "too short"),
    ],
)
def test_the_module_names_what_is_wrong_with_a_batch(given, cause):
    with pytest.raises(sd.SpikeDepthError, match=cause):
        sd.load_network("tiny")(**given)


@pytest.mark.parametrize("size", [(25, 40), (77, 31), (9, 12)])
def test_both_resizings_of_depth_agree(size):
    planes = np.random.default_rng(0).choice(np.float32([2, 2.02, 9]), (3, 24, 32))
    found = raw_input.resized_depth(torch.from_numpy(planes)[None], size)[0]
    assert np.allclose(found, resize_depth(planes, size), rtol=1e-4)


def test_the_taught_choices_rebuild_a_slanted_edge_and_a_post_against_the_sky():
    rows, columns = torch.meshgrid(torch.arange(32), torch.arange(64), indexing="ij")
    depth = torch.where(columns + rows / 3 < 17, 2.0, 6.0)
    depth[:, 36:] = 200
    depth[:, 52] = 30  # one pixel wide, and between the coarse pixels' centres
    label = depth.log()[None, None]
    valid = torch.ones_like(label, dtype=torch.bool)
    sky = depth[None, None] == 200
    coarse, _ = coarse_label(label, valid, sky)
    choices = torch.zeros(1, 48, 8, 16, requires_grad=True)
    choice_loss(choices, label, valid, sky, coarse, torch.tensor([True])).backward()
    rebuilt = upsample(coarse, -choices.grad.sign() * 4, label.max()).exp()[0, 0]
    assert torch.allclose(rebuilt, depth, rtol=1e-3)


def test_inexact_labels_teach_the_sky_but_no_edges():
    label = torch.rand(1, 1, 16, 16, generator=torch.Generator().manual_seed(0))
    valid = torch.ones_like(label, dtype=torch.bool)
    choices = torch.zeros(1, 48, 4, 4, requires_grad=True)
    coarse, _ = coarse_label(label, valid, ~valid)
    choice_loss(choices, label, valid, ~valid, coarse, torch.tensor([False])).backward()
    assert (choices.grad[:, :32] == 0).all() and (choices.grad[:, 32:] > 0).all()


def test_every_point_of_a_sparse_label_reaches_the_coarse_map():
    valid = torch.zeros(1, 1, 8, 8, dtype=torch.bool)
    valid[0, 0, 0, 0] = valid[0, 0, 7, 5] = True
    coarse, known = coarse_label(torch.arange(64.0).view(1, 1, 8, 8), valid, torch.zeros_like(valid))
    assert coarse[known].tolist() == [0, 61]


def test_a_shape_only_label_costs_nothing_for_its_scale_or_flatness():
    prediction = torch.rand(1, 1, 9, 9, generator=torch.Generator().manual_seed(0))
    valid = torch.ones_like(prediction, dtype=torch.bool)

    def loss(label, scale_weight):
        residual = prediction - fitted_to(label, prediction, valid)
        return log_depth_loss(residual, valid, torch.tensor([scale_weight]), torch.tensor([True]))

    assert loss(0.8 * prediction + 1, 0.0) < 1e-4
    assert loss(prediction + 1, 0.5) == pytest.approx(0.35, abs=1e-4)
    assert loss(prediction.mT, 0.0) > 0.3
