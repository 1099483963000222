import json

import h5py
import numpy as np
import pytest
from conftest import SHARED, needs_shared, run_python, write_pairs
from PIL import Image
from scipy.io import savemat

import spikedepth as sd
from spikedepth.datasets.dataset import open_dataset
from spikedepth.datasets.dense import read_timestamps
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions, hold_out
from spikedepth.evaluation.protocols import PROTOCOLS


def names(folder, split, layout=None):
    return [sample.name for sample in open_samples(folder, DatasetOptions(), split, layout)]


def dense_sequence(folder, spike_times, depth_times, size=(8, 8)):
    for part, times in (("spike/r128", spike_times), ("depth/data", depth_times)):
        (folder / part).mkdir(parents=True)
        (folder / part / "timestamps.txt").write_text("".join(f"{k} {time}\n" for k, time in enumerate(times)))
    for k in range(len(spike_times)):
        np.save(folder / f"spike/r128/spike_{k:010d}.npy", np.ones((128, *size), bool))
    for k in range(len(depth_times)):
        np.save(folder / f"depth/data/depth_{k:010d}.npy", np.full((*size, 1), k + 1.0))


def test_pairing_faults_are_named(pairs):
    np.save(pairs / "depth/0.npy", np.ones((48, 48)))
    with pytest.raises(sd.SpikeDepthError, match="aspect"):
        open_samples(pairs, DatasetOptions(), "test")[0].load()
    (pairs / "depth/3.npy").unlink()
    with pytest.raises(sd.SpikeDepthError, match=r"3\.png"):
        open_samples(pairs, DatasetOptions(), "test")


def test_validation_is_held_out_in_runs():
    training, validation = hold_out(list(range(100)), 0.1)
    assert sorted(training + validation) == list(range(100))
    assert len(validation) == 10 and (np.diff(validation) > 1).sum() == 1


@pytest.mark.parametrize(
    "text", ["0 0.5\n1 0.75", "\ufeffindex,time\r\n0,0.5\r\n\r\n1,0.75\r\n", "# x\n0\t0.5\n1\t7.5e-1\n"]
)
def test_timestamps_as_people_save_them(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    numbers, seconds = read_timestamps(tmp_path / "t.txt")
    assert (numbers, seconds.tolist()) == ([0, 1], [0.5, 0.75])


def test_dense_pairs_by_timestamp(tmp_path):
    dense_sequence(tmp_path / "DENSE/train/a", [0, 0.1, 0.25], [0, 0.05, 0.1, 0.2, 0.3])
    assert [s.load().depth[0, 0] for s in open_samples(tmp_path, DatasetOptions(), "train")] == [3, 4]
    dense_sequence(tmp_path / "DENSE/test/a", [0, 0.1], [0, 0.105])
    with pytest.raises(sd.SpikeDepthError, match="stamped"):
        open_samples(tmp_path, DatasetOptions(), "test")


def test_official_nyu_files(tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (3, 3, 640, 480), np.uint8)
    with h5py.File(tmp_path / "nyu_depth_v2_labeled.mat", "w") as file:
        file["images"], file["depths"] = images, np.arange(1, 4.0)[:, None, None] * np.ones((640, 480))
    savemat(tmp_path / "splits.mat", {"trainNdxs": [[1], [3]], "testNdxs": [[2]]})
    (example,) = (sample.load() for sample in open_samples(tmp_path, DatasetOptions(), "test"))
    assert (example.depth.shape, example.depth[0, 0], example.camera.fx) == ((480, 640), 2, 518.86)
    assert (example.image[5, 9] == images[1, :, 9, 5]).all()
    assert len(open_samples(tmp_path / "nyu_depth_v2_labeled.mat", DatasetOptions(), "train")) == 2


@needs_shared
def test_real_make3d_has_the_ground_at_the_bottom():
    for sample in open_samples(SHARED / "data/make3d", PROTOCOLS["make3d"].dataset_options(), "test"):
        depth = sample.load().depth
        assert np.median(depth[-40:]) < np.median(depth[:200]) / 2


def test_dense_has_a_lens_of_83_degrees(tmp_path):
    dense_sequence(tmp_path, range(4), range(4))
    for options in (PROTOCOLS["dense"].dataset_options(), DatasetOptions()):
        assert open_samples(tmp_path, options, "test")[0].load().camera.fov_deg == pytest.approx(83)


def test_color_folders_and_splits(tmp_path):
    for split, count in (("train", 3), ("val", 2)):
        (write_pairs(tmp_path / split, count) / "rgb").rename(tmp_path / split / "color")
    (tmp_path / "camera.json").write_text('{"focal_px": 70}')
    assert (names(tmp_path, "train"), names(tmp_path, "validation")) == (["0", "1", "2"], ["0", "1"])
    assert open_samples(tmp_path, DatasetOptions(), "train")[0].load().camera.fx == 70
    with pytest.raises(sd.SpikeDepthError, match=r"to test on. It has train and validation"):
        names(tmp_path, "test")


def test_a_named_layout_overrides_detection(pairs):
    dense_sequence(pairs / "sequence", [0, 1], [0, 1])
    assert (len(names(pairs, "test")), len(names(pairs, "test", "pairs"))) == (1, 8)
    with pytest.raises(sd.SpikeDepthError, match=r"NAME_gt.npy"):
        names(pairs, "test", "spike-stereo")
    with pytest.raises(sd.SpikeDepthError, match="layout is one of"):
        names(pairs, "test", "kitti")


def test_tum_pairs_by_the_nearest_time(tmp_path):
    times = {"rgb": [0.175304, 0.211214, 0.243211, 0.375329], "depth": [0.160407, 0.194330, 0.226738, 0.262886]}
    for part, seconds in times.items():
        (tmp_path / part).mkdir()
        stamps = [f"{1305031102 + second:.6f}" for second in seconds]
        for index, stamp in enumerate(stamps):
            values = np.full((48, 64), 5000 * (index + 1), np.uint16)
            Image.fromarray(values if part == "depth" else values.astype(np.uint8)).save(
                tmp_path / part / f"{stamp}.png"
            )
        lines = ["# files", "# timestamp filename", *(f"{stamp} {part}/{stamp}.png" for stamp in stamps), ""]
        (tmp_path / f"{part}.txt").write_bytes("\r\n".join(lines).encode())
    samples = open_samples(tmp_path, DatasetOptions(), "test")
    assert [sample.load().depth[0, 0] for sample in samples] == [1, 3, 3]
    assert (samples[2].position, samples[2].load().camera.fx) == (2, pytest.approx(52.5))
    (tmp_path / "rgb.txt").unlink()
    with pytest.raises(sd.SpikeDepthError, match="records no scale"):
        open_samples(tmp_path, DatasetOptions(), "test")[0].load()
    assert open_samples(tmp_path, DatasetOptions(depth_scale=1000), "test")[1].load().depth[0, 0] == 15


def spike_stereo(root, *clips):
    """Each clip's path has SIDE where the camera's folder goes."""
    root.mkdir(exist_ok=True)
    (root / "config.yaml").write_text("spike_h: 8\nspike_w: 16\n")
    for clip in clips:
        for side in ("left", "right"):
            sd.write_dat(root / clip.replace("SIDE", side) / "0000.dat", np.ones((4, 8, 16), bool))
        np.save(root / clip.replace("SIDE", "left") / "0000_gt.npy", np.arange(1, 9.0)[:, None] * np.ones(16))
    return root


def test_spike_stereo_with_split_folders(tmp_path):
    root = spike_stereo(
        tmp_path, "train/0034/indoor/SIDE/0000", "validation/0035/outdoor/SIDE/0000", "test/0036/indoor/SIDE/0000"
    )
    assert [names(root, split) for split in ("train", "validation", "test")] == [
        ["train/0034/indoor/left/0000/0000"],
        ["validation/0035/outdoor/left/0000/0000"],
        ["test/0036/indoor/left/0000/0000"],
    ]
    (root / "test/config.yaml").write_text("spike_h: 8\nspike_w: 16\n")
    (sample,) = open_samples(root, DatasetOptions(), "test")
    assert sample.load().depth[:, 0].tolist() == [8, 7, 6, 5, 4, 3, 2, 1]


@pytest.mark.parametrize("pattern", ["{scene}/{kind}/SIDE/0000", "{kind}/SIDE/{scene}/0000"])
def test_spike_stereo_without_them_holds_out_whole_scenes(tmp_path, pattern):
    clips = [pattern.format(scene=f"00{scene}0", kind=kind) for scene in range(1, 6) for kind in ("indoor", "outdoor")]
    root = spike_stereo(tmp_path, *clips)
    assert len(names(root, "train")) == 8 and not any("0050" in name for name in names(root, "train"))
    assert ["0050" in name for name in names(root, "test")] == [True, True]
    next(root.rglob("*_gt.npy")).unlink()
    with pytest.raises(sd.SpikeDepthError, match=r"No NAME_gt.npy for .*left"):
        names(root, "test")


def test_items_are_upright_and_of_one_size(pairs):
    Image.open(pairs / "rgb/1.png").resize((96, 128)).save(pairs / "rgb/1.png")
    np.save(pairs / "depth/1.npy", np.arange(1, 65.0)[:, None] * np.ones(48))
    (pairs / "camera").mkdir()
    (pairs / "camera/1.json").write_text(json.dumps({"focal_px": 100, "rotate": 90}))
    with pytest.warns(sd.SpikeDepthWarning, match="focal_px"):
        first, second, *_ = open_dataset(pairs)
    assert (first["image"].shape, first["image"].dtype, first["depth"].shape) == ((3, 48, 64), np.float32, (48, 64))
    assert np.array_equal(first["image"] * 255, sd.read_image(pairs / "rgb/0.png").transpose(2, 0, 1))
    assert (second["image"].shape, second["focal_px"], second["valid"].all()) == ((3, 48, 64), 50, True)
    assert second["depth"][0].tolist() == list(range(64, 0, -1))
    assert (
        second["image"][0, :20].mean() > 0.7 > 0.3 > second["image"][0, -20:].mean()
    )  # the bright left is now the top


LOADER = """
import sys
from spikedepth.datasets.dataset import open_dataset
data = open_dataset(sys.argv[1], window=16, focal_px=9)
assert "torch" not in sys.modules
from torch.utils.data import DataLoader
for batch in DataLoader(data, batch_size=3, num_workers=1, multiprocessing_context="spawn"):
    print(*batch["spikes"].shape, batch["depth"][:, 0, 0].tolist(), batch["focal_px"].tolist(), batch["name"][0])
"""


def test_a_data_loader_with_spawned_workers(tmp_path):
    dense_sequence(tmp_path / "a", range(4), range(4))
    printed = run_python("-c", LOADER, tmp_path, text=True)
    assert printed.stdout == "3 16 8 8 [2.0, 3.0, 4.0] [9.0, 9.0, 9.0] a/0000000001\n", printed.stderr
