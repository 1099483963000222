import json
from functools import partial

import h5py
import numpy as np
import pytest
import trimesh
from conftest import run_python
from PIL import Image

import spikedepth as sd
from spikedepth.formats.video import read_video, video_writer
from spikedepth.jobs import prediction


@pytest.fixture
def predict(cli, tmp_path):
    return partial(cli, "predict", "-o", tmp_path / "out", "--model", "tiny")


def meta(folder):
    return json.loads((folder / "meta.json").read_text())


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def test_a_recording_with_no_flags(predict, tmp_path, tiny, street_dat):
    assert "60 degree field of view assumed" in predict(street_dat).out
    folder = tmp_path / "out/street"
    assert listing(folder) == [*(f"depth/00000{k}.npy" for k in range(3)), "meta.json", "preview.mp4"]
    assert np.array_equal(np.load(folder / "depth/000002.npy"), list(tiny.stream(street_dat))[2].depth)
    assert meta(folder).items() >= {"frames": 3, "rate_assumed": True, "focal_source": "assumed"}.items()
    assert [image.shape[1] for _, image in read_video(folder / "preview.mp4")] == [800] * 3


def test_options_reach_the_results(predict, tmp_path, street_dat):
    frames = "--start", 50, "--stop", 250, "--window", 64, "--stride", 100, "--rate", 40000
    result = predict(street_dat, *frames, "--format", "h5", "--cloud", "--fov", 90, "--known-distance", 200, 240, 3.5)
    folder = tmp_path / "out/street"
    with h5py.File(folder / "depth.h5") as file:
        assert file["time_s"][:] == pytest.approx([82 / 40000, 182 / 40000])
        assert (file["depth"][0, 240, 200], file.attrs["fx"]) == pytest.approx((3.5, 200))
        assert (file["low"][:] <= file["depth"][:]).all()
        assert np.isin(trimesh.load(folder / "cloud/000001.ply").vertices[:, 2], file["depth"][1]).all()
    assert "is at 3.5 m" in result.out and "assumed" not in result.out


def test_images_whose_names_collide(predict, tmp_path, street):
    names = ["a/x.png", "b/x.png", "b/y.png", "b/y.jpg", "b/[red]z.PNG"]
    for name in names:
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(street.image[:, :333]).save(tmp_path / "in" / name)
    (tmp_path / "in/a/._x.png").write_bytes(b"resource fork")
    assert "[red]z" in predict(tmp_path / "in", "--format", "png").out
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["[red]z", "a_x", "b_x", "y.jpg", "y.png"]
    assert listing(tmp_path / "out/a_x") == ["depth/000000.png", "meta.json", "preview.png"]
    assert sd.read_depth(tmp_path / "out/a_x/depth/000000.png").shape == (250, 333)
    assert predict(tmp_path, "--format", "png").out.count("already finished") == 5  # results are not taken for inputs


def test_earlier_results_are_neither_overwritten_nor_mixed_in(predict, tmp_path, street_dat):
    predict(street_dat, "--cloud")
    folder = tmp_path / "out/street"
    (folder / "notes.txt").write_text("mine")
    assert "--overwrite" in predict(street_dat, "--stop", 128, status=1).err
    assert meta(folder)["frames"] == 3
    predict(street_dat, "--stop", 128, "--overwrite")
    assert listing(folder) == ["depth/000000.npy", "meta.json", "notes.txt", "preview.mp4"]


def test_a_folder_of_the_users_own_is_left_alone(predict, tmp_path, street_dat):
    sd.write_depth(tmp_path / "out/street/depth/000000.npy", np.ones((2, 2)))
    assert "not a folder of results" in predict(street_dat, "--overwrite", status=1).err
    assert np.load(tmp_path / "out/street/depth/000000.npy").shape == (2, 2)


def test_a_failed_run_cannot_pass_for_whole_and_is_redone(predict, monkeypatch, tmp_path, street_dat):
    def full_disk(path, *_):
        if path.stem == "000001":
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(prediction, "write_cloud", full_disk)
        assert "No space" in predict(street_dat, "--cloud", status=1).err
    assert listing(tmp_path / "out/street") == ["depth/000000.npy", "depth/000001.npy", "unfinished.json"]
    predict(street_dat, "--cloud")
    assert meta(tmp_path / "out/street")["frames"] == 3


def test_bad_inputs_are_reported_and_the_rest_finish(predict, tmp_path, street_dat, street_spikes):
    sd.write_dat(tmp_path / "short.dat", street_spikes[:100])
    sd.write_dat(tmp_path / "dark.dat", 0 * street_spikes[:128])
    for name in ("broken.jpg", "broken.mp4", "notes.txt"):
        (tmp_path / name).write_text("x")
    errors = predict(*sorted(tmp_path.iterdir()), tmp_path / "gone.dat", street_dat, status=1).err
    for cause in (
        "short.dat is too short",
        "no picture",
        "not an image",
        "not a video",
        "not a kind",
        "does not exist",
    ):
        assert cause in errors
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["dark", "street"]


def test_video_input_keeps_one_colour_scale(predict, tmp_path, street):
    with video_writer(tmp_path / "clip.mp4", 10) as add:
        for index in range(5):
            add(street.image if index < 4 else street.image[::-1].copy())
    predict(tmp_path / "clip.mp4", "--stride", 2, "--interval", "--smooth", 0.5, "--range", 2, 50)
    facts = meta(tmp_path / "out/clip")
    assert (facts["time_s"], facts["colour_range_m"]) == (pytest.approx([0, 0.2, 0.4]), [2, 50])
    assert (tmp_path / "out/clip/high/000002.npy").is_file()


def test_a_pipe_gives_the_files_metres(tmp_path, tiny, street_dat):
    command = "-m", "spikedepth", "predict", "-", "-o", tmp_path, "--model", "tiny", "--stride", 90, "--device", "cpu"
    run_python(*command, input=street_dat.read_bytes(), check=True)
    piped = [np.load(path) for path in sorted((tmp_path / "stdin/depth").iterdir())]
    assert np.array_equal(piped, [frame.depth for frame in tiny.stream(street_dat, stride=90)])


def test_demo(cli, tmp_path):
    printed = cli("demo", "-o", tmp_path, "--windows", 2).out
    assert float(printed.partition("Abs Rel ")[2][:5]) < 0.2
    assert [image.shape[1] for _, image in read_video(tmp_path / "street.mp4")] == [1200] * 2
