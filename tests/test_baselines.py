import json

import numpy as np
import pytest
import torch
from PIL import Image
from transformers import (
    DepthAnythingConfig,
    DepthAnythingForDepthEstimation,
    Dinov2Config,
    DPTConfig,
    DPTForDepthEstimation,
    DPTImageProcessorPil,
)

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions
from spikedepth.datasets.views import Conditions
from spikedepth.evaluation.alignment import aligned
from spikedepth.evaluation.predictors import model_predictor
from spikedepth.evaluation.protocols import PROTOCOLS
from spikedepth.formats.event_files import write_events
from spikedepth.formats.images import write_image
from spikedepth.networks.checkpoints import build_network, network_to_train, save_network
from spikedepth.networks.recurrence import ConvGru, ConvLstm
from spikedepth.networks.settings import E2DepthSettings, EventBaselineSettings, RamNetSettings, UNetSettings
from spikedepth.simulation.motion import simulate_window
from spikedepth.spikes.packing import pack
from spikedepth.spikes.picture import reconstructed
from spikedepth.training.crops import runs_of
from spikedepth.training.setup import TrainingJob

SIZE = (16, 24)


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    """Sequences in which the bright, busy half is at 4 m and the other at 16 m."""
    root, rng = tmp_path_factory.mktemp("dense"), np.random.default_rng(0)
    for split in ("train", "validation"):
        folder = root / split / "town"
        for part in ("spike/r128", "depth/data"):
            (folder / part).mkdir(parents=True)
            (folder / part / "timestamps.txt").write_text("".join(f"{k} {k / 30}\n" for k in range(7)))
        for index in range(7):
            near, stamp = np.broadcast_to((np.arange(SIZE[1]) < 12) == index // 2 % 2, SIZE), f"{index:010d}"
            picture = np.where(near, 200, 50).astype(np.uint8)
            write_image(folder / f"rgb/frames/frame_{stamp}.png", picture)
            np.save(folder / f"depth/data/depth_{stamp}.npy", np.where(near, 4.0, 16.0))
            np.save(
                folder / f"spike/r128/spike_{stamp}.npy", simulate_window(picture / 255, np.zeros((2, 1, 1))).unpack()
            )
            y, x = np.argwhere(near)[rng.integers(near.sum(), size=3000)].T
            events = sd.Events(np.linspace(0, 0.03, 3000), x, y, rng.choice([-1, 1], 3000))
            write_events(folder / f"events/data/events_{stamp}.npy", events)
    return root


def untrained(folder, settings):
    save_network(network_to_train(settings, 0), folder / "model.safetensors")
    return folder


@pytest.mark.parametrize("name", ["unet", "e2depth", "ramnet", "ramnet-image", "ramnet-events"])
def test_each_baseline_learns_a_small_task(cli, dense, tmp_path, name):
    changes = ["width=4", "window=32", "near_m=2", "far_m=32", "batch_size=2", "steps=60", "validations=1"]
    changes += ["optimizer=muon", "learning_rate=0.01", *["unroll=2"] * (name != "unet")]
    TrainingJob(dense, tmp_path, recipe=name, changes=changes).trainer().run()
    # Both splits hold the same frames. The best constant scores 0.375.
    command = "evaluate", dense / "validation", "--model", tmp_path, "--include-training-frames", "--json"
    assert cli(*command).json()["abs_rel"] < 0.25


def test_parameter_counts_by_hand():
    def conv(inputs, outputs, kernel):
        return (inputs * kernel**2 + 1) * outputs

    levels = (64, 128, 256)
    shrinks, gate = sum(conv(c // 2, c, 5) for c in levels), sum(conv(2 * c, c, 3) for c in levels)
    decoder = 4 * conv(256, 256, 3) + sum(conv(c, c // 2, 5) for c in levels) + conv(32, 1, 1)
    for settings, count in [
        (UNetSettings(), conv(128, 32, 5) + shrinks + decoder),
        (E2DepthSettings(), conv(128, 32, 5) + shrinks + 4 * gate + decoder),
        (RamNetSettings(), conv(5, 32, 5) + conv(1, 32, 5) + 2 * (shrinks + 3 * gate) + decoder),
    ]:
        assert sum(weight.numel() for weight in build_network(settings).parameters()) == count


@torch.no_grad()
def test_memory_cells_by_hand():
    lstm, gru, one = ConvLstm(1), ConvGru(1), torch.ones(1, 1, 1, 1)
    for layer, biases in ((lstm.gates, [0, 99, 0, 99]), (gru.gates, [0, -99]), (gru.candidate, [0.5])):
        layer.weight.zero_()
        layer.bias.copy_(torch.tensor(biases))
    hidden, cell = lstm(one, (one, 2 * one))
    assert (cell.item(), hidden.item()) == pytest.approx((2.5, 0.5 * np.tanh(2.5)))
    gru.candidate.weight[0, 1, 1, 1] = 7  # the closed reset gate keeps the state from the candidate
    assert gru(one, 3 * one).item() == pytest.approx(1.5 + 0.5 * np.tanh(0.5))


def test_a_stream_remembers_and_single_calls_do_not(tmp_path, street_spikes):
    model = sd.load_model(untrained(tmp_path, E2DepthSettings(width=4)), precision="float32")
    spikes = street_spikes[:256, :21, :30]
    first, second = (frame.depth for frame in model.stream(spikes))
    assert np.array_equal(first, model.predict_spikes(spikes[:128]).depth)
    assert not np.array_equal(second, model.predict_spikes(spikes[128:]).depth)
    assert np.array_equal(second, list(model.stream(spikes))[1].depth)


def test_a_recurrent_score_does_not_depend_on_the_order(tmp_path, dense):
    model = sd.load_model(untrained(tmp_path, RamNetSettings(width=4)), precision="float32")
    samples = open_samples(dense, DatasetOptions(), "train")
    predict = model_predictor(model, "events", PROTOCOLS["all"], Conditions())
    in_turn = [predict(sample, sample.load()).planes for sample in samples]
    for index in (4, 1, 3):
        assert np.array_equal(predict(samples[index], samples[index].load()).planes, in_turn[index])
    alone = samples[4].load()
    assert not np.array_equal(model.predict_events(alone.events(), SIZE, alone.image).depth, in_turn[4][0])


def test_unrolled_runs_leave_out_held_out_frames(dense):
    samples = open_samples(dense, DatasetOptions(), "train")
    with pytest.raises(sd.SpikeDepthError, match="unroll=3"):
        runs_of(samples[:2] + samples[3:], 10, "training")
    runs = runs_of(samples[:2] + samples[3:], 3, "training")
    assert [[sample.position for sample in run] for run in runs] == [[3, 4, 5]]


def test_predict_from_an_event_file(cli, tmp_path):
    model = untrained(tmp_path / "model", EventBaselineSettings(width=4))
    (tmp_path / "walk.txt").write_text("".join(f"{k / 1000} {k % 20} {k % 9} {k % 2}\n" for k in range(110)))
    cli("predict", tmp_path / "walk.txt", "-o", tmp_path, "--model", model, "--size", "10x20", "--packet", 0.05)
    assert json.loads((tmp_path / "walk/meta.json").read_text())["time_s"] == pytest.approx([0.05, 0.1])
    assert np.load(tmp_path / "walk/depth/000001.npy").shape == (10, 20)
    assert "recurrent" in cli("export", "-o", tmp_path / "x.onnx", "--model", model, status=1).err


def test_two_stage_is_the_image_model_on_the_reconstruction(street_spikes):
    picture = reconstructed(pack(street_spikes[:128]), "tfi")
    expected = sd.load_model("nrf").predict_image(picture).depth
    assert np.array_equal(sd.load_model("tfi+nrf").predict_spikes(street_spikes[:128]).depth, expected)


def saved_transformers_model(folder, kind):
    torch.manual_seed(0)
    small = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2}
    neck = {"neck_hidden_sizes": [8, 8, 16, 16], "fusion_hidden_size": 8, "initializer_range": 0.2}
    if kind == "dpt":
        config = DPTConfig(**small, **neck, intermediate_size=32, image_size=64, backbone_out_indices=[0, 1, 2, 3])
        network, side = DPTForDepthEstimation(config), 64
    else:
        backbone = Dinov2Config(**small, image_size=56, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
        config = DepthAnythingConfig(
            backbone_config=backbone, reassemble_hidden_size=32, depth_estimation_type=kind, max_depth=20, **neck
        )
        network, side = DepthAnythingForDepthEstimation(config), 56
    processor = DPTImageProcessorPil(size={"height": side, "width": side})
    for part in (network, processor):
        part.save_pretrained(folder)
    return network.eval(), processor, side


def test_a_metric_transformers_model_gives_its_own_metres(tmp_path, street):
    network, processor, side = saved_transformers_model(tmp_path, "metric")
    image = street.image[100 : 100 + side, 100 : 100 + side]
    expected = network(**processor(Image.fromarray(image), return_tensors="pt")).predicted_depth[0].detach()
    assert sd.load_model(tmp_path).predict_image(image).depth == pytest.approx(
        expected.clamp(min=1e-3).numpy(), abs=1e-3
    )


@pytest.mark.parametrize("kind", ["relative", "dpt"])
def test_relative_depth_is_never_metres(cli, tmp_path, pairs, street, street_dat, kind):
    saved_transformers_model(folder := tmp_path / "model", kind)
    with pytest.warns(sd.SpikeDepthWarning, match="not metres"):
        result = sd.load_model(folder).predict_image(street.image)
    assert np.isnan(result.depth).all() and result.relative.shape == (250, 400)
    assert "not metres" in cli("predict", street_dat, "-o", tmp_path, "--model", f"tfp+{folder}").out
    assert sorted(path.name for path in (tmp_path / "street").iterdir()) == ["meta.json", "preview.mp4", "relative"]
    assert "need metres" in cli("predict", pairs, "-o", tmp_path, "--model", folder, "--cloud", status=1).err
    assert "--align scale-shift" in cli("evaluate", pairs, "--model", folder, status=1).err
    assert "scale and shift" in cli("evaluate", pairs, "--model", folder, "--align", "scale-shift").out


def test_scale_and_shift_are_recovered():
    truth = np.array([1.0, 2, 4, np.nan])
    assert aligned(3 / np.array([[1.0, 2, 4, 8]]) + 5, truth, "scale-shift", True)[0] == pytest.approx([1, 2, 4, 8])
