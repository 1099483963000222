import json
import sys
from functools import partial

import cv2
import h5py
import numpy as np
import pytest
import trimesh
from conftest import run_python
from PIL import Image

import spikedepth as sd
from spikedepth.formats.video import read_video, video_writer
from spikedepth.readers import reader_for
from spikedepth.readers.source import Selection
from spikedepth.sinks import clouds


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
        patch.setattr(clouds, "write_cloud", full_disk)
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
    imports = run_python("-X", "importtime", *command, input=street_dat.read_bytes(), check=True).stderr.decode()
    assert not {"torch", "matplotlib", "scipy.linalg", "h5py"} & set(imports.split())  # each would slow the start
    piped = [np.load(path) for path in sorted((tmp_path / "stdin/depth").iterdir())]
    assert np.array_equal(piped, [frame.depth for frame in tiny.stream(street_dat, stride=90)])


def test_a_piped_video_is_read_as_video(predict, monkeypatch, tmp_path, street):
    with video_writer(tmp_path / "clip.mkv", 10) as add:
        for _ in range(3):
            add(street.image[:64, :96].copy())
    with (tmp_path / "clip.mkv").open("rb") as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        predict("-", tmp_path / "clip.mkv", "--no-preview")
    assert meta(tmp_path / "out/stdin")["time_s"] == pytest.approx([0, 0.1, 0.2])
    assert np.array_equal(*(np.load(tmp_path / f"out/{name}/depth/000002.npy") for name in ("stdin", "clip")))


def test_the_bit_order_reaches_every_verb(cli, predict, tmp_path, tiny, street_spikes):
    np.packbits(street_spikes[:128, ::-1], bitorder="big").tofile(path := tmp_path / "big.dat")
    assert "--bit-order" in predict(path, status=1).err
    predict(path, "--bit-order", "big", "--no-preview")
    expected = tiny.predict_spikes(street_spikes[:128]).depth
    assert np.load(tmp_path / "out/big/depth/000000.npy") == pytest.approx(expected, rel=1e-4)
    assert cli("info", path, "--bit-order", "big", "--json").json()["frames"] == 128
    cli("reconstruct", path, "--bit-order", "big", "-o", tmp_path / "big.png")


def test_a_folder_with_an_animation_and_files_that_are_no_inputs(predict, tmp_path, street):
    (folder := tmp_path / "in").mkdir()
    first, *rest = (Image.fromarray(street.image[100:164, left : left + 96]) for left in (0, 50, 100))
    first.save(folder / "moving.gif", save_all=True, append_images=rest, duration=50)
    for name in ("a.txt", "b.txt", "c.cr2"):
        (folder / name).write_text("x")
    (line,) = predict(folder).err.splitlines()
    assert "3 files" in line and ".cr2" in line
    assert meta(tmp_path / "out/moving")["time_s"] == pytest.approx([0, 0.05, 0.1])


def test_a_sequence_has_one_known_distance_factor(predict, tmp_path, tiny, street):
    (folder := tmp_path / "walk.1").mkdir()
    images = {2: street.image, 10: street.image[60:190, 100:308].repeat(2, 0).repeat(2, 1)[:250, :400]}
    for number, image in images.items():
        Image.fromarray(image).save(folder / f"{number}.png")
    predict(folder, "--sequence", "--known-distance", 200, 240, 3.5, "--rate", 10)
    first, second = (tiny.predict_image(image).depth for image in images.values())
    results = tmp_path / "out/walk.1"
    assert np.load(results / "depth/000001.npy") == pytest.approx(second * 3.5 / first[240, 200], rel=1e-3)
    assert (meta(results)["pictures"], meta(results)["time_s"]) == (["2.png", "10.png"], [0, 0.1])
    Image.fromarray(street.image[:100]).save(folder / "11.png")
    assert "11.png is 100x400" in predict(folder, "--sequence", "--overwrite", status=1).err


def test_a_sequences_levels_are_steady(tmp_path, street):
    counts = (50_000 + 4 * street.image[..., 1].astype(np.uint16))[100:164, :96]
    Image.fromarray(counts).save(tmp_path / "0.png")
    counts[:16] += 300
    Image.fromarray(counts).save(tmp_path / "1.png")
    first, second = (frame.data for frame in reader_for(tmp_path, Selection()).open(tmp_path, Selection()).frames)
    jumps = [
        np.abs(first[16:].astype(int) - later[16:]).mean() for later in (second, sd.read_image(tmp_path / "1.png"))
    ]
    assert np.ptp(first) > 150 and jumps[0] < jumps[1] / 4


def test_no_picture_is_nan_and_said_so(predict, tmp_path):
    Image.new("RGB", (96, 64)).save(tmp_path / "black.png")
    assert "1 with no picture" in predict(tmp_path / "black.png", "--cloud", "--format", "png", status=1).out
    assert np.isnan(sd.read_depth(tmp_path / "out/black/depth/000000.png")).all()


def test_info_describes_pictures_and_videos(cli, tmp_path, street):
    Image.fromarray(street.image).save(tmp_path / "x.jpg")
    with video_writer(tmp_path / "x.mp4") as add:
        add(street.image)
    for name in ("x.jpg", "x.mp4"):
        assert cli("info", tmp_path / name, "--json").json().items() >= {"height": 250, "width": 400}.items()


def test_control_bytes_in_names_are_shown_as_text(predict, tmp_path, street):
    good, bad = tmp_path / "a\x1b[2J\udcff.png", tmp_path / "b\x1b]0;title\x07\x9b.png"
    Image.fromarray(street.image[100:164, :96]).save(good)
    bad.write_text("x")
    printed = predict(good, bad, status=1)
    assert r"a\x1b[2J\udcff" in printed.out and r"b\x1b]0;title\x07\x9b" in printed.err
    assert (printed.out + printed.err).replace("\n", "").isprintable()


def test_demo(cli, tmp_path):
    printed = cli("demo", "-o", tmp_path, "--windows", 2).out
    assert float(printed.partition("Abs Rel ")[2][:5]) < 0.2
    assert [image.shape[1] for _, image in read_video(tmp_path / "street.mp4")] == [1200] * 2


def test_a_turned_and_masked_camera_gets_depth_on_its_own_pixels(predict, tmp_path, tiny, street):
    (folder := tmp_path / "in").mkdir()
    mask = np.zeros((250, 400), np.uint8)
    mask[:200] = 255
    Image.fromarray(np.rot90(street.image)).save(folder / "x.png")
    Image.fromarray(np.rot90(mask)).save(folder / "mask.png")
    predict(folder, "--rotate", 90, "--mask", folder / "mask.png", "--focal", 400, "--cloud", "--interval")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["x"]
    upright = np.rot90(np.load(tmp_path / "out/x/depth/000000.npy"), -1)
    assert upright[:200] == pytest.approx(tiny.predict_image(street.image[:200], 400).depth, rel=1e-3)
    assert np.isnan(upright[200:]).all() and meta(tmp_path / "out/x")["frames_without_picture"] == 0
    assert np.isfinite(trimesh.load(tmp_path / "out/x/cloud/000000.ply").vertices).all()
    assert np.array_equal(sd.read_image(tmp_path / "out/x/preview.png")[:250, :400], street.image)


def test_raw_takes_k_with_its_distortion_and_rectified_takes_p(predict, tmp_path, street):
    matrix, distortion = np.array([[430, 0, 200], [0, 430, 125], [0, 0, 1.0]]), np.array([-0.3, 0.1, 0, 0, 0])
    projection = [296, 0, 200, 0, 0, 296, 125, 0, 0, 0, 1, 0]
    info = {"height": 250, "width": 400, "K": matrix.ravel().tolist(), "D": distortion.tolist(), "P": projection}
    (tmp_path / "info.yaml").write_text(json.dumps(info | {"distortion_model": "plumb_bob"}))
    Image.fromarray(street.image).save(tmp_path / "x.png")
    command = tmp_path / "x.png", "--calibration", tmp_path / "info.yaml", "--overwrite", "--no-preview"
    assert "--rectified" in predict(*command, status=1).err
    assert "296.0 px" in predict(*command, "--rectified").out
    assert "430.0 px" in predict(*command, "--raw", "--cloud").out
    points = np.asarray(trimesh.load(tmp_path / "out/x/cloud/000000.ply").vertices)
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, distortion)[0][:, 0]
    columns, rows = pixels.round().astype(int).T
    assert len(points) > 30_000 and np.abs(pixels - pixels.round()).max() < 0.1
    assert np.array_equal(np.load(tmp_path / "out/x/depth/000000.npy")[rows, columns], points[:, 2])


def test_a_video_that_fades_in_takes_its_colours_from_its_first_picture(predict, tmp_path, street):
    for name, frames in (("plain", [street.image]), ("faded", [0 * street.image, street.image])):
        (tmp_path / "in" / name).mkdir(parents=True)
        for number, image in enumerate(frames):
            Image.fromarray(image).save(tmp_path / f"in/{name}/{number}.png")
    assert "1 with no picture" in predict(tmp_path / "in", "--sequence", "--focal", 4000).out
    assert meta(tmp_path / "out/faded")["colour_range_m"] == meta(tmp_path / "out/plain")["colour_range_m"] != [1, 100]
