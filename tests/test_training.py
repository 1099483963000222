import json
import socket

import numpy as np
import pytest
import torch
from accelerate.state import AcceleratorState
from conftest import run_python, write_pairs
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions
from spikedepth.formats.images import write_image
from spikedepth.networks.card import SHIPPED, read_card
from spikedepth.networks.checkpoints import network_to_train, save_network
from spikedepth.networks.losses import log_depth_loss
from spikedepth.networks.settings import TinySettings
from spikedepth.simulation.motion import simulate_window
from spikedepth.training.batches import Batches
from spikedepth.training.recipes import adjusted, recipe_named
from spikedepth.training.setup import TrainingJob
from spikedepth.training.sources import Source

SMALL_SPIKE_T = ["width=12", "depths=[2,1,1]", "window=32", "crop=32", "near_m=1", "far_m=16", "learning_rate=0.003"]
SMALL_FOREST = ["channels=8", "tree_height=3", "image_cells=24", "learning_rate=0.02", "zoom=1"]


def add_spikes(pairs):
    for path in (pairs / "rgb").iterdir():
        window = simulate_window(sd.read_image(path)[..., 0] / 255, np.zeros((2, 1, 1)), frames=32)
        (pairs / "spikes").mkdir(exist_ok=True)
        np.save(pairs / "spikes" / f"{path.stem}.npy", window.unpack())
    return pairs


def changes_for(name, small_backbone):
    small = [f"{field}={value}" for field, value in small_backbone.fields.items()]
    return {
        "base": [*small, "vary_shape=false", "learning_rate=0.004", "zoom=1"],
        "tiny": ["spike_cells=12", "image_cells=12", "vary_shape=false", "learning_rate=0.004", "zoom=1"],
        "nrf": SMALL_FOREST,
        "spike-t": [*SMALL_SPIKE_T, "seed=1"],  # so narrow a network can stall, and does from seed 0
    }[name] + ["validations=2", "batch_size=4", "tone=0", "validation_share=0.25"]


def job_for(name, data, folder, small_backbone, steps):
    changes = [*changes_for(name, small_backbone), f"steps={steps}"]
    return TrainingJob(data, folder, recipe=name, changes=changes, backbone=small_backbone.folder)


@pytest.mark.parametrize("name", ["base", "tiny", "nrf", "spike-t"])
def test_each_architecture_learns_a_small_task(pairs, tmp_path, small_backbone, name):
    data = add_spikes(pairs) if name == "spike-t" else pairs
    history = job_for(name, data, tmp_path / "run", small_backbone, 80).trainer().run()
    # The best constant scores 0.375.
    assert all(scores["abs_rel"] < 0.25 for scores in history.scores[history.best_step].values())


@pytest.mark.parametrize("name", ["base", "nrf", "spike-t"])
def test_resuming_is_exact(pairs, tmp_path, small_backbone, name):
    data = add_spikes(pairs) if name == "spike-t" else pairs
    whole, cut = (job_for(name, data, tmp_path / run, small_backbone, 6).trainer() for run in ("whole", "cut"))
    whole.run()

    def interrupt(loss):
        if cut.step == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cut.run(interrupt)
    resumed = job_for(name, data, tmp_path / "cut", small_backbone, 6).trainer()
    assert resumed.step == 3
    assert resumed.run() == whole.history
    expected = whole.network.state_dict()
    assert all(torch.equal(value, expected[key]) for key, value in resumed.network.state_dict().items())
    with pytest.raises(sd.SpikeDepthError, match="other data or settings"):
        job_for(name, data, tmp_path / "cut", small_backbone, 7).trainer()


def test_fine_tuning_starts_at_the_given_model(cli, pairs, tmp_path):
    trainer = TrainingJob(pairs, tmp_path / "unused", start="tiny").trainer()
    shipped = load_file(SHIPPED / "tiny.safetensors")
    assert all(torch.equal(value, shipped[key].to(value.dtype)) for key, value in trainer.network.state_dict().items())

    mine = tmp_path / "mine"
    printed = cli(
        "train", pairs, "-o", mine, "--from", "tiny", "--focal", 60, "--steps", 40, "--set", "validations=1"
    ).out
    assert "before" in printed and "after" in printed
    before, after = cli(
        "evaluate", pairs, "-m", "tiny", "-m", mine, "--focal", 60, "--input", "spikes", "--json"
    ).json()
    assert after["abs_rel"] < 0.8 * before["abs_rel"]
    curves = EventAccumulator(str(mine / "tensorboard")).Reload()
    assert (len(curves.Scalars("training/loss")), len(curves.Scalars("spikes/abs_rel"))) == (40, 2)


def test_fine_tuning_on_recorded_spikes_with_sparse_labels(cli, pairs, tmp_path):
    add_spikes(pairs)
    for path in (pairs / "rgb").iterdir():
        path.unlink()
        label = pairs / "depth" / f"{path.stem}.npy"
        keep = np.random.default_rng(0).random((48, 64)) < (0 if path.stem == "0" else 0.05)
        np.save(label, np.where(keep, np.load(label), np.nan))
    cli("train", pairs, "-o", tmp_path / "mine", "--from", "tiny", "--steps", 40, "--set", "validations=1")
    assert read_card(tmp_path / "mine/model.safetensors").training["step"] == 40


def test_published_recipe(cli, tmp_path):
    for split in ("train", "validation"):
        sequence = tmp_path / "DENSE" / split / "town"
        cli("simulate", "-o", sequence, "--layout", "dense", "--count", 3, "--size", "40x48", "--scene", "street")
    changes = ["width=12", "depths=[1,1,1]", "crop=32", "epochs=2"]
    trainer = TrainingJob(tmp_path, tmp_path / "run", recipe="spike-t-published", changes=changes).trainer()
    assert trainer.batches[0].inputs.shape == (4, 1, 128, 32, 32)
    assert list(trainer.run().scores) == [1, 2]
    rates = []
    for trainer.step in (99, 100, 200):
        rates.append(trainer._learning_rate())
    assert rates == [3e-4, 1.5e-4, 0.75e-4]


def test_zoomed_views_keep_true_metres(tmp_path):
    """A stripe 1 m wide at 5 m: its share of the view and the canonical depth must always imply that width."""
    pairs = write_pairs(tmp_path, 1, (480, 640))
    image = np.full((480, 640, 3), 102, np.uint8)  # not black, which would be cropped as bars
    image[:, 270:370] = 255
    write_image(pairs / "rgb/0.png", image)
    np.save(pairs / "depth/0.npy", np.full((480, 640), 5.0))
    (pairs / "camera.json").write_text('{"focal_px": 500}')
    recipe = adjusted(recipe_named("base"), ["spike_share=0", "tone=0", "batch_size=1", "vary_shape=false", "zoom=1.6"])
    batches = Batches(recipe, [Source("training", open_samples(pairs, DatasetOptions(), "train"), 1)], 20)
    depths = set()
    for batch in map(batches.__getitem__, range(20)):
        height, width = batch.inputs.shape[2:]
        depths.add(depth := batch.depth.mean().item())
        assert (batch.inputs[0, 0, 0] - 0.4).sum() / 0.6 * depth / np.sqrt(height * width) == pytest.approx(1, abs=0.03)
    assert max(depths) > 1.3 * min(depths)


def test_a_forest_trained_on_smaller_pictures_learns_the_metres_of_its_full_size(pairs):
    for label in (pairs / "depth").iterdir():
        np.save(label, np.full((48, 64), 3.0))
    source = Source("training", open_samples(pairs, DatasetOptions(), "train"), 1)
    for area, width, metres in ((1, 128, 3), (0.25, 64, 6)):
        recipe = adjusted(recipe_named("nrf"), ["image_cells=192", f"image_area={area}", "zoom=1"])
        batch = Batches(recipe, [source], 1)[0]
        assert batch.inputs.shape[3] == width and batch.depth.numpy() == pytest.approx(metres)


def test_loss_fixes_scale_and_survives_an_empty_label():
    residual = torch.full((2, 1, 9, 9), 0.5, requires_grad=True)
    valid = torch.tensor([True, False]).view(2, 1, 1, 1).expand(2, 1, 9, 9)
    loss = log_depth_loss(residual, valid, torch.ones(2))
    loss.backward()
    assert loss > 0.1 and residual.grad[0].sum() > 0 and (residual.grad[1] == 0).all()


def test_bad_requests(cli, pairs, tmp_path):
    for arguments, cause in [
        (["--recipe", "nope"], "no recipe"),
        (["--recipe", "nrf", "--set", "tres=3"], "tres"),
        (["--from", "nrf", "--set", "trees=3"], "cannot be changed"),
        (["--recipe", "nrf", "--set", "crop=32"], "crop would be ignored"),
        (["--recipe", "nrf", "--set", "spike_share=1"], "spike_share would be ignored"),
        (["--recipe", "nrf", "--set", "extra_share=0.1"], "--extra"),
        (["--recipe", "unet", "--set", "zoom=2"], "zoom would be ignored"),
        (["--recipe", "ramnet-image"], "unroll=1"),
        (["--from", tmp_path / "run/resume.pt"], "model.safetensors"),
    ]:
        assert cause in cli("train", pairs, "-o", tmp_path / "run", *arguments, status=1).err


def test_a_rerun_after_a_label_changed_is_refused_with_its_name(cli, pairs, tmp_path):
    command = "train", pairs, "-o", tmp_path / "run", "--from", "nrf", "--steps", 1
    cli(*command)
    cli(*command)
    np.save(pairs / "depth/5.npy", np.load(pairs / "depth/5.npy") * 2)
    assert "depth/5.npy" in cli(*command, status=1).err


def test_accelerates_precision_setting_has_no_effect(pairs, tmp_path, monkeypatch):
    def trained(run):
        AcceleratorState._reset_state(reset_partial_state=True)
        trainer = TrainingJob(pairs, tmp_path / run, recipe="nrf", changes=[*SMALL_FOREST, "steps=2"]).trainer()
        trainer.run()
        return trainer.network.levels[0].split_weight

    plain = trained("plain")
    monkeypatch.setenv("ACCELERATE_MIXED_PRECISION", "bf16")
    assert torch.equal(trained("with"), plain)


def test_a_format_1_model_can_gain_the_newer_parts(pairs, tmp_path):
    old = network_to_train(TinySettings(**TinySettings.format_1_values), 0)
    save_network(old, start := tmp_path / "old.safetensors")
    new = TrainingJob(pairs, tmp_path / "run", str(start), changes=["upsampler_width=4"]).trainer().network
    assert new.settings.sharp and torch.equal(new.head.weight, old.head.weight)


def on_two_processes(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port
    done = run_python(*launcher, "-m", "spikedepth", *arguments, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_train_as_one(cli, pairs, tmp_path, small_backbone):
    changes = [*changes_for("base", small_backbone), "steps=4", "validations=1", "store_half=false"]
    command = "train", pairs, "--recipe", "base", "--backbone", small_backbone.folder, *(f"--set={c}" for c in changes)
    start = job_for("base", pairs, tmp_path / "start", small_backbone, 4).trainer().network.state_dict()
    cli(*command, "-o", tmp_path / "one")
    on_two_processes(*command, "-o", tmp_path / "two")
    one, two = (
        torch.cat(
            [
                (value - start[key]).flatten()
                for key, value in load_file(tmp_path / run / "model.safetensors").items()
                if value.ndim > 1
            ]
        )
        for run in ("one", "two")
    )
    # 16-bit sums in another order round differently; training on half of each batch would fall far short.
    assert torch.cosine_similarity(one, two, 0) > 0.9


def test_two_processes_predict_and_evaluate_as_one(cli, pairs, tmp_path, tiny):
    on_two_processes("predict", pairs / "rgb", "-o", tmp_path / "out", "--model", "tiny", "--device", "cpu")
    for index in range(8):
        expected = tiny.predict_image(sd.read_image(pairs / f"rgb/{index}.png")).depth
        assert np.array_equal(np.load(tmp_path / f"out/{index}/depth/000000.npy"), expected)
    command = "evaluate", pairs, "--model", "tiny", "--input", "spikes", "--json"
    assert json.loads(on_two_processes(*command)) == cli(*command).json()
