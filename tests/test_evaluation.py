import json
import math
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy.io import savemat
from test_datasets import dense_sequence

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions, Example
from spikedepth.datasets.views import Conditions, as_spikes, resize_label
from spikedepth.evaluation import metrics
from spikedepth.evaluation.protocols import PROTOCOLS
from spikedepth.networks.card import METADATA_KEY, SHIPPED

TRUTH, PREDICTION = np.array([2.0, 2.0]), np.array([4.0, 1.0])


def test_usual_metrics_by_hand():
    expected = {"abs_rel": 0.75, "sq_rel": 1.25, "mae": 1.5, "rmse": math.sqrt(2.5), "rmse_log": math.log(2)}
    expected |= {"si_log": 0.48045, "log10": 0.30103, "delta1": 0, "delta2": 0, "delta3": 0}
    assert metrics.usual_metrics(TRUTH, PREDICTION) == pytest.approx(expected, abs=1e-5)
    deltas = metrics.usual_metrics(np.ones(4), np.array([1.2, 1 / 1.3, 1.9, 1.25]))
    assert [deltas[f"delta{power}"] for power in (1, 2, 3)] == [0.25, 0.75, 1]


DEPTHS = arrays(float, (2, 9), elements=st.floats(0.1, 900))


@given(DEPTHS, st.sampled_from([0.25, 2.0, 8.0]))
def test_metrics_scale_as_their_units_do(pair, factor):
    powers = {"sq_rel": 1, "mae": 1, "rmse": 1}
    scores = metrics.usual_metrics(*pair)
    assert metrics.usual_metrics(*(pair * factor)) == pytest.approx(
        {k: v * factor ** powers.get(k, 0) for k, v in scores.items()}
    )
    assert metrics.usual_metrics(pair[0], pair[1] * factor)["si_log"] == pytest.approx(scores["si_log"], abs=1e-9)
    assert scores["mae"] <= scores["rmse"] + 1e-9 and scores["delta1"] <= scores["delta2"] <= scores["delta3"]


def test_the_authors_metrics_by_hand():
    scores = metrics.spike_t_metrics(TRUTH, PREDICTION)
    assert [scores[f"spike_t_{n}"] for n in ("sq_rel", "si_log", "median_diff")] == pytest.approx(
        [0.625, 0, 0.5], abs=1e-5
    )


def test_interval_metrics_by_hand():
    prediction, width = np.array([1.1, 1.1, 1.1, 1.1, 3]), np.array([0.2, 0.2, 0.2, 0.05, 1])
    scores = metrics.interval_metrics(np.ones(5), prediction, prediction - width, prediction + width)
    assert scores == pytest.approx({"interval_coverage": 0.6, "abs_rel_confident": 0.1})


def saved(folder, maps):
    for name, depth in maps.items():
        sd.write_depth(folder / f"{name}.npy", depth)
    return folder


def labelled(folder, maps):
    saved(folder / "depth", maps)
    (folder / "rgb").mkdir()
    for name, depth in maps.items():
        Image.new("RGB", (2 * depth.shape[1], 2 * depth.shape[0])).save(folder / "rgb" / f"{name}.png")
    return folder


@pytest.mark.parametrize("hole", [0, np.nan, np.inf, -1])
def test_alignment_only_on_request_and_holes_of_any_kind(cli, tmp_path, hole):
    truth = np.linspace(1, 5, 48).reshape(6, 8)
    data = labelled(tmp_path / "data", {"a": np.where(truth < 2, hole, truth), "empty": np.full((6, 8), hole)})
    command = "evaluate", data, "--predictions", saved(tmp_path / "p", {"a": 2 * truth, "empty": truth}), "--json"
    plain, aligned = cli(*command).json(), cli(*command, "--align", "median").json()
    assert (plain["abs_rel"], plain["alignment"], plain["frames"]) == (pytest.approx(1), "none", 1)
    assert (aligned["abs_rel"], aligned["alignment"]) == (pytest.approx(0, abs=1e-6), "median scaling")


def test_scoring_nothing_is_an_error(cli, tmp_path):
    data, maps = labelled(tmp_path / "data", {"a": np.zeros((6, 8))}), saved(tmp_path / "p", {"a": np.ones((6, 8))})
    assert "nothing to score" in cli("evaluate", data, "--predictions", maps, status=1).err


def test_nyu_crop_cap_and_frame_weights(cli, tmp_path):
    truth, outside = np.full((480, 640), 2.0), np.full((480, 640), 9.0)
    outside[45:471, 41:601] = 2
    mostly_far = np.where(np.arange(640) < 100, 5, 30) * np.ones((480, 1))
    data = labelled(tmp_path / "data", {"a": truth, "b": mostly_far})
    maps = saved(tmp_path / "p", {"a": outside, "b": np.full((480, 640), 50.0)})
    assert cli("evaluate", data, "--predictions", maps, "--protocol", "nyu", "--json").json()["abs_rel"] == 0.5


def test_sparse_labels_survive_shrinking():
    depth = np.full((40, 40), np.nan, np.float32)
    depth[0, 0], depth[39, 21] = 2, 5
    label = resize_label(depth, (4, 4))
    assert (label[0, 0], label[3, 2], np.isfinite(label).sum()) == (2, 5, 2)


def test_as_spikes_takes_the_central_view(street):
    image = np.asarray(Image.fromarray(street.image).resize((640, 480)))
    example = Example(np.ones((480, 640)), sd.Camera.from_focal((480, 640), 512), image)
    shown, view = as_spikes(example, "x", Conditions(light=0.03))
    assert view.pixels((480, 640)) == (slice(40, 440), slice(0, 640))
    assert (shown.camera.focal_px, shown.spikes.size, len(shown.spikes)) == (320, (250, 400), 128)
    assert shown.spikes.mean_rate() == pytest.approx(0.0347, rel=0.03)


def test_dense_protocol_is_the_authors_scorer(cli, tmp_path):
    dense_sequence(tmp_path / "data/a", [0, 1, 2, 3], [0, 1, 2, 3], (260, 346))
    truth = np.full((260, 346), 50.0)
    truth[18:130, 61:285], truth[130:242, 61:285] = 0, 5000  # clipped to 3.346 and 1000
    np.save(tmp_path / "data/a/depth/data/depth_0000000003.npy", truth)
    maps = saved(tmp_path / "p", {"a/0000000003": np.full((260, 346), 10.0)})
    scores = cli("evaluate", tmp_path / "data", "--predictions", maps, "--protocol", "dense", "--json").json()
    near = 10 / (1000 * math.exp(-5.7)) - 1
    assert scores["frames"] == 1
    assert scores["spike_t_sq_rel"] == pytest.approx((near**2 + 0.99**2) / 2, rel=1e-5)
    assert scores["spike_t_abs_rel_under_10m"] == pytest.approx(near, rel=1e-5)


@pytest.mark.parametrize(("protocol", "abs_rel"), [("make3d", 1), ("make3d-c2", 0.2 * 0.75 + 0.8)])
def test_make3d_c1_and_c2(cli, tmp_path, protocol, abs_rel):
    grid = np.full((55, 305, 4), 10.0)
    grid[:11, :, 3] = 80
    for folder in ("Test134", "Gridlaserdata"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    savemat(tmp_path / "data/Gridlaserdata/depth_sph_corr-10.21op.mat", {"Position3DGrid": grid})
    Image.new("RGB", (69, 92)).save(tmp_path / "data/Test134/img-10.21op.jpg")
    maps = saved(tmp_path / "p", {"img-10.21op": np.full((92, 69), 20.0)})
    scores = cli("evaluate", tmp_path / "data", "--predictions", maps, "--protocol", protocol, "--json").json()
    assert scores["abs_rel"] == pytest.approx(abs_rel)


def test_spike_stereo_layout(cli, tmp_path, street, street_spikes):
    clip = tmp_path / "outdoor/left/0001/0000"
    sd.write_dat(clip / "0000.dat", street_spikes)
    np.save(clip / "0000_gt.npy", street.depth[::-1])
    (example,) = (sample.load() for sample in open_samples(tmp_path, DatasetOptions(), "test"))
    assert np.array_equal(example.spikes.unpack(), street_spikes[136:264])
    scores = cli("evaluate", tmp_path, "--model", "tiny", "--focal", 400, "--json").json()
    assert scores["input"] == "spikes" and scores["delta3"] > 0.5


def test_models_and_their_saved_predictions_score_alike(cli, tmp_path, pairs):
    for part, suffix in (("rgb", "png"), ("depth", "npy")):
        (pairs / f"{part}/0.{suffix}").rename(pairs / f"{part}/<b>$x^$.{suffix}")
    cli("predict", pairs / "rgb", "-o", tmp_path / "p", "--model", "tiny", "--interval")
    command = "evaluate", pairs, "--model", "tiny", "--model", "nrf", "--predictions", tmp_path / "p"
    direct, forest, from_files = cli(*command, "--json", "--report", tmp_path / "r.html").json()
    for name in ("abs_rel", "interval_coverage"):
        assert direct[name] == pytest.approx(from_files[name], abs=1e-3)
    assert forest["abs_rel"] != direct["abs_rel"]
    page = (tmp_path / "r.html").read_text()
    assert "alignment: none" in page and "<b>" not in page and page.count("<img") == 1 + 8 * page.count("<h3>") > 1
    assert "crop: none; depth cap: 1000 m" in cli(*command).out


def test_a_labels_sky_does_not_count_by_default(cli, tmp_path, pairs):
    for label in (pairs / "depth").iterdir():
        sd.write_depth(tmp_path / "saved" / label.name, depth := np.load(label))
        np.save(label, np.where(depth > 5, 1000, depth))
    assert cli("evaluate", pairs, "--predictions", tmp_path / "saved", "--json").json()["abs_rel"] == 0


def test_the_garg_and_eigen_crops():
    assert PROTOCOLS["kitti"].crop.pixels((375, 1242)) == (slice(153, 371), slice(44, 1197))
    assert PROTOCOLS["kitti"].crop.pixels((352, 1216)) == (slice(143, 349), slice(43, 1172))
    assert PROTOCOLS["nyu"].crop.pixels((480, 640)) == (slice(45, 471), slice(41, 601))


def test_max_depth(cli, tmp_path, pairs):
    maps = saved(tmp_path / "p", {str(index): np.full((48, 64), 9.0) for index in range(8)})
    scores = cli("evaluate", pairs, "--predictions", maps, "--max-depth", 5, "--json").json()
    assert (scores["abs_rel"], scores["depth_cap_m"]) == (1.5, 5)  # 9 m is clipped to 5, where the truth is 2
    assert "--max-depth" in cli("evaluate", pairs, "--predictions", maps, "--max-depth", 0, status=1).err


def with_training_frames(path, samples):
    with safe_open(SHIPPED / "nrf.safetensors", "np") as file:
        card = json.loads(file.metadata()[METADATA_KEY])
    card["training"] = {"training_frames": [sample.fingerprint for sample in samples]}
    save_file(load_file(SHIPPED / "nrf.safetensors"), path, {METADATA_KEY: json.dumps(card)})
    return path


def test_training_frames_are_left_out_unless_asked_for(cli, tmp_path, pairs):
    samples = open_samples(pairs, DatasetOptions(), "train")
    tuned = with_training_frames(tmp_path / "some.safetensors", samples[:6])
    overfitted = with_training_frames(tmp_path / "all.safetensors", samples)
    moved = shutil.copytree(pairs, tmp_path / "moved", copy_function=shutil.copy)
    for part, suffix in (("rgb", "png"), ("depth", "npy")):
        (moved / f"{part}/0.{suffix}").rename(moved / f"{part}/renamed.{suffix}")
    columns = cli("evaluate", moved, "-m", "nrf", "-m", tuned, "--json").json()
    assert [(column["frames"], column["training_frames_left_out"]) for column in columns] == [(2, 6), (2, 6)]
    assert "2 frames (6 training frames left out)" in cli("evaluate", moved, "-m", tuned).out
    asked = cli("evaluate", moved, "-m", tuned, "--include-training-frames")
    assert "8 frames (including 6 training frames)" in asked.out
    assert "--include-training-frames" in cli("evaluate", moved, "-m", overfitted, status=1).err


def test_a_report_replaces_no_label_and_no_file_of_the_users(cli, tmp_path, pairs):
    command = "evaluate", pairs, "--predictions", pairs / "depth", "--report"
    assert "is an input" in cli(*command, pairs / "rgb/3.png", "--overwrite", status=1).err
    (tmp_path / "notes.html").write_text("mine")
    assert "--overwrite" in cli(*command, tmp_path / "notes.html", status=1).err
    assert (tmp_path / "notes.html").read_text() == "mine"
