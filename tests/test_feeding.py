import numpy as np
import pytest
import torch
from test_training import SMALL_FOREST

import spikedepth as sd
from spikedepth.networks.network import Batch
from spikedepth.training import feeding
from spikedepth.training.blends import Blends, labeller
from spikedepth.training.feeding import feed
from spikedepth.training.setup import TrainingJob
from spikedepth.training.sources import SHAPE

CPU = torch.device("cpu")


def fed(trainer, steps):
    return list(feed(trainer.batches, steps, CPU, trainer.data.blends))


def test_echoes_use_each_batch_again_and_resume_anywhere(pairs, tmp_path):
    changes = [*SMALL_FOREST, "batch_size=1", "steps=150", "echoes=2"]
    trainer = TrainingJob(pairs, tmp_path / "run", recipe="nrf", changes=changes).trainer()
    whole = fed(trainer, range(150))
    assert len(trainer.batches) == 50
    first, mirrored, last = whole[3 * 16], whole[3 * 32 + 1], whole[3 * 48 + 2]
    assert torch.equal(mirrored.inputs, first.inputs.flip(-1)) and torch.equal(mirrored.depth, first.depth.flip(-1))
    assert torch.equal(last.inputs, first.inputs)
    assert len({batch.inputs.flatten().sort().values.numpy().tobytes() for batch in whole}) == 50
    resumed = fed(trainer, range(121, 150))
    assert all(torch.equal(a.inputs, b.inputs) for a, b in zip(whole[121:], resumed, strict=True))


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_worker_processes_give_the_same_batches(pairs, tmp_path, monkeypatch):
    job = TrainingJob(pairs, tmp_path / "run", "tiny", changes=["steps=4"], teacher="nrf", unlabelled=pairs / "rgb")
    trainer = job.trainer()
    alone = fed(trainer, range(1, 4))
    monkeypatch.setattr(feeding, "_worker_count", lambda device: 1)
    assert all(torch.equal(a.inputs, b.inputs) for a, b in zip(alone, fed(trainer, range(1, 4)), strict=True))


def test_a_teacher_labels_its_share_of_the_batch(pairs, tmp_path):
    teacher = sd.load_model("nrf").predict_image(sd.read_image(pairs / "rgb/0.png")).depth
    for label in (pairs / "depth").iterdir():
        np.save(label, np.full((48, 64), 100.0))
    trainer = TrainingJob(pairs, tmp_path / "run", "tiny", changes=["teacher_share=0.75"], teacher="nrf").trainer()
    for batch in fed(trainer, range(4)):
        metres = batch.depth.mean((1, 2, 3)) * batch.label_unit
        assert batch.shape_only.sum() == 3 and metres[~batch.shape_only].item() == pytest.approx(100)
        assert metres[batch.shape_only].mean() == pytest.approx(teacher.mean(), rel=0.7)


def test_a_network_labels_as_its_model_does(street, tiny):
    picture = torch.from_numpy(street.image[:160, :256].copy()).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        together, one_by_one = (labeller(t)(picture, torch.tensor([2.0])) for t in (sd.load_network("tiny"), tiny))
    assert (together / one_by_one).log().abs().median() < 0.15


def test_a_dim_window_shows_in_a_blend_with_a_bright_one():
    light = torch.tensor([0.02, 0.4]).view(2, 1, 1, 1)
    stripes = 1 + 0.5 * torch.tensor([[1.0, -1.0] * 8, [0.0] * 16]).view(2, 1, 1, 16).expand(2, 1, 8, 16)
    ones = torch.ones(2)
    flags = torch.zeros(2, dtype=torch.bool)
    rates = (light * stripes).expand(2, 5, 8, 16)
    batch = Batch(rates, True, ones, stripes, ones, flags, flags, picture=stripes, label_unit=ones)
    blends = Blends(lambda pictures, zoom: pictures[:, :1], SHAPE, 1).mixed_into(batch, np.random.default_rng(0))
    assert torch.allclose(blends.inputs[:, :1], blends.picture, atol=1e-3)
    assert not torch.allclose(blends.picture, stripes, atol=0.05)
