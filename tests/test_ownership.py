"""One rule for every verb: an input is never replaced, and another file only by its own command or on request."""

import json
import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import spikedepth as sd
from spikedepth.formats.calibration import Lens
from spikedepth.jobs import simulation
from spikedepth.networks.card import find_checkpoint
from spikedepth.ownership import Claim, differences, fingerprints, locked


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_a_file_is_replaced_by_its_own_command_or_on_request(cli, tmp_path, street_dat):
    picture = tmp_path / "street.png"
    command = "reconstruct", street_dat, "-o", picture
    picture.write_text("the reference")
    assert "--overwrite" in cli(*command, status=1).err
    assert picture.read_text() == "the reference"
    cli(*command, "--overwrite")
    cli(*command)
    assert "--overwrite" in cli(*command, "--method", "tfi", status=1).err
    picture.write_bytes(picture.read_bytes()[::-1])
    assert "--overwrite" in cli(*command, status=1).err
    assert names(tmp_path) == ["street.png"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_replaced(cli, tmp_path, link):
    weights = find_checkpoint("nrf").read_bytes()
    output = checkpoint = tmp_path / "model.safetensors"
    checkpoint.write_bytes(weights)
    if link:
        link(checkpoint, output := tmp_path / "x.onnx")
    assert "is an input" in cli("export", "-o", output, "--model", tmp_path, "--overwrite", status=1).err
    assert output.read_bytes() == weights


def test_a_target_that_is_being_written_is_refused(cli, tmp_path, street_dat):
    with Claim(tmp_path / "x.png", {}).staged() as path:
        assert "Another run" in cli("reconstruct", street_dat, "-o", tmp_path / "x.png", "--overwrite", status=1).err
        path.write_text("first")
    assert (tmp_path / "x.png").read_text() == "first"
    with locked(tmp_path / "a/b"), pytest.raises(sd.SpikeDepthError, match="Another run"), locked(tmp_path / "a/b"):
        pass
    assert names(tmp_path) == ["x.png"]


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(sd.SpikeDepthError, match="overwrite=True"), Claim(tmp_path / "x", {}).staged() as path:
        path.write_text("ours")
        (tmp_path / "x").write_text("theirs")
    assert (tmp_path / "x").read_text() == "theirs"


def test_a_changed_label_is_named_even_with_its_size_and_time_kept(tmp_path):
    label = tmp_path / "0.npy"
    np.save(label, np.ones(9))
    before, status = {"files": fingerprints([label])}, label.stat()
    np.save(label, np.zeros(9))
    os.utime(label, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert differences(before, {"files": fingerprints([label])}) == [str(label.resolve())]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def photo(tmp_path, street):
    Image.fromarray(street.image[100:164, 100:196]).save(tmp_path / "room.png")
    return tmp_path / "room.png"


@pytest.fixture
def predict(cli, tmp_path):
    return partial(cli, "predict", "-o", tmp_path / "out", "--model", "tiny")


@pytest.mark.parametrize("sidecar", [{"focal_px": 150}, None])
def test_simulating_beside_a_photograph_leaves_its_camera(cli, tmp_path, photo, sidecar):
    if sidecar:
        (tmp_path / "room.camera.json").write_text(json.dumps(sidecar))
    before = Lens().camera((64, 96), photo)
    for again in ([], [], ["--overwrite"]):
        cli("simulate", photo, "-o", tmp_path / "room.dat", "--size", "32x48", "--focal", 80, *again)
        assert Lens().camera((64, 96), photo) == before
        assert Lens().camera((32, 48), tmp_path / "room.dat").focal_px == pytest.approx(40)


def test_a_dense_sequence_leaves_a_folders_camera(cli, tmp_path):
    command = "simulate", "-o", tmp_path, "--layout", "dense", "--size", "24x32", "--overwrite", "--count"
    cli(*command, 2)
    cli(*command, 1)
    assert names(tmp_path / "depth/data") == ["depth_0000000000.npy", "timestamps.txt"]
    (tmp_path / "camera.json").write_text('{"focal_px": 150}')
    before = contents(tmp_path)
    assert "camera.json exists" in cli(*command, 1, status=1).err
    assert contents(tmp_path) == before


def test_an_interrupted_simulation_leaves_the_old_spikes_with_the_old_truth(cli, monkeypatch, tmp_path):
    def interrupt(path, depth):
        if path.stem == "000001":
            raise KeyboardInterrupt
        sd.write_depth(path, depth)

    command = "simulate", "-o", tmp_path / "x.dat", "--size", "24x32", "--overwrite", "--frames"
    cli(*command, 256)
    before = contents(tmp_path)
    monkeypatch.setattr(simulation, "write_depth", interrupt)
    cli(*command, 256, "--seed", 1, status=130)
    assert contents(tmp_path) == before
    cli(*command, 128, "--seed", 1)
    assert names(tmp_path) == ["x.camera.json", "x.dat", "x.truth", "x.truth/000000.npy"]


def test_overwriting_removes_only_what_the_run_recorded(predict, tmp_path, photo):
    predict(photo, "--format", "png", "--cloud")
    folder = tmp_path / "out/room"
    own = ["20240131.png", "depth/20240131.png", "depth/000001.png", "depth/000000.tiff", "preview.mp4", "depth.h5"]
    for name in own:
        (folder / name).write_text("mine")
    predict(photo, "--overwrite", "--no-preview")
    assert names(folder) == sorted([*own, "depth", "depth/000000.npy", "meta.json"])


@pytest.mark.parametrize("kind", ["npy", "png", "tiff", "h5"])
def test_a_folder_of_the_first_release_is_recognised(predict, tmp_path, photo, kind):
    folder = shutil.copytree(Path(__file__).parent / "fixtures/format-1" / kind, tmp_path / "out/room")
    (folder / "20240131.png").write_text("mine")
    assert "an earlier version" in predict(photo, status=1).err
    predict(photo, "--overwrite", "--no-preview")
    assert names(folder) == ["20240131.png", "depth", "depth/000000.npy", "meta.json"]


def test_a_result_that_is_now_an_input_is_not_replaced(predict, tmp_path, photo):
    predict(photo)
    (tmp_path / "other").mkdir()
    (link := tmp_path / "other/room.png").symlink_to(tmp_path / "out/room/preview.png")
    before = contents(tmp_path)
    assert "is an input" in predict(link, "--overwrite", status=1).err
    assert contents(tmp_path) == before


def test_a_second_run_into_one_folder_is_refused(predict, tmp_path, photo):
    with locked(tmp_path / "out/room"):
        assert "Another run" in predict(photo, "--overwrite", status=1).err
    assert not (tmp_path / "out").exists()


def test_a_rerun_checks_that_the_results_are_there(predict, tmp_path, photo):
    predict(photo)
    assert "already finished" in predict(photo).out
    (depth := tmp_path / "out/room/depth/000000.npy").unlink()
    assert "1 depth map" in predict(photo).out
    depth.write_bytes(depth.read_bytes()[:100])
    assert "has changed" in predict(photo, status=1).err


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("config.yaml", "spike_h: 250\nspike_w: 400", "spike_h: 400\nspike_w: 250"),
        ("in/camera.json", '{"focal_px": 300}', '{"focal_px": 400}'),
        ("in/x.camera.json", None, '{"flip": false}'),
    ],
)
def test_a_rerun_names_the_file_that_changed(predict, tmp_path, street_spikes, name, before, after):
    sd.write_dat(tmp_path / "in/x.dat", street_spikes[:128])
    if before:
        (tmp_path / name).write_text(before)
    predict(tmp_path / "in/x.dat", "--no-preview")
    (tmp_path / name).write_text(after)
    assert name in predict(tmp_path / "in/x.dat", "--no-preview", status=1).err


def test_stills_take_the_focal_length_and_another_is_another_job(cli, tmp_path):
    command = "simulate", "-o", tmp_path, "--layout", "stills", "--count", 1, "--size", "24x32", "--focal"
    cli(*command, 45)
    assert json.loads((tmp_path / "camera/000000.json").read_text())["focal_px"] == 45
    assert "other data" in cli(*command, 50, status=1).err
