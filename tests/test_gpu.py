"""What only a GPU can check: `make test-gpu`."""

import numpy as np
import pytest
import torch
from test_models import log_gap, reference
from test_training import add_spikes, job_for

import spikedepth as sd
from spikedepth.networks.architectures import parse_settings
from spikedepth.networks.checkpoints import network_to_train, save_network
from spikedepth.training.setup import TrainingJob

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    # Falling back to the CPU warns, and would pass every comparison.
    pytest.mark.filterwarnings("error::spikedepth.SpikeDepthWarning"),
]


@pytest.mark.parametrize(("precision", "limit"), [("auto", 0.02), ("float32", 1e-4)])
@pytest.mark.parametrize("name", ["base", "tiny"])
def test_windows_agree_with_the_cpu(street_dat, name, precision, limit):
    model = sd.load_model(name, device="cuda", precision=precision)
    on_gpu, on_cpu = (list(m.stream(street_dat, stride=12, every_window=True)) for m in (model, reference(name)))
    assert "captured graphs" in model.engine.description and len(on_gpu) > model.engine.batch
    assert all(log_gap(*pair).mean() < limit for pair in zip(on_gpu, on_cpu, strict=True))


@pytest.mark.parametrize("name", ["base", "tiny", "nrf"])
def test_photographs_agree_with_the_cpu(street, name):
    on_gpu = sd.load_model(name).predict_image(street.image, 400)
    assert log_gap(on_gpu, reference(name).predict_image(street.image, 400)).mean() < 0.02


@pytest.mark.parametrize("architecture", ["spike-t", "e2depth"])
def test_published_networks_agree_with_the_cpu(street_spikes, tmp_path, architecture):
    save_network(network_to_train(parse_settings({"architecture": architecture}), 0), path := tmp_path / "model")
    model = sd.load_model(path, precision="float32")
    window = street_spikes[:128, :64, :96]
    expected = sd.load_network(path)(spikes=torch.from_numpy(window)[None]).depth[0].detach().numpy()
    assert "cuda" in model.engine.description
    assert model.predict_spikes(window).depth == pytest.approx(expected, rel=1e-3)


def test_the_command_tracks_on_the_gpu(cli, street_dat, tmp_path):
    cli("predict", street_dat, "-o", tmp_path, "--focal", 400)
    depths = [np.load(path) for path in sorted(tmp_path.glob("depth/*.npy"))]
    expected = [result.depth for result in reference("base").stream(street_dat, 400)]
    assert np.abs(np.log(np.divide(depths, expected))).mean() < 0.02


@pytest.mark.parametrize("name", ["base", "nrf", "spike-t"])
def test_training_learns_a_small_task(pairs, tmp_path, small_backbone, name):
    data = add_spikes(pairs) if name == "spike-t" else pairs
    trainer = job_for(name, data, tmp_path / "run", small_backbone, 80).trainer()
    history = trainer.run()
    assert trainer.accelerator.device.type == "cuda"
    assert all(scores["abs_rel"] < 0.25 for scores in history.scores[history.best_step].values())


def test_training_with_echoes_and_blends_resumes(pairs, tmp_path):
    changes = ["steps=40", "validations=2", "echoes=2", "teacher_share=0.25"]
    job = TrainingJob(pairs, tmp_path / "run", "tiny", changes=changes, teacher="base")
    cut = job.trainer()

    def interrupt(loss):
        if cut.step == 25:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cut.run(interrupt)
    resumed = job.trainer()
    assert resumed.step == 20
    scores = resumed.run().scores
    assert scores[40]["image"]["abs_rel"] < scores[0]["image"]["abs_rel"]
