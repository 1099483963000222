"""Real cameras, from the input to the metres."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import STILL
from PIL import Image

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions
from spikedepth.formats.images import grey
from spikedepth.simulation.motion import simulate_window
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot

SIZE = (250, 400)
PINHOLE = sd.Camera.from_fov(SIZE, 110)
FISHEYE = replace(sd.Camera.from_focal(SIZE, 200 / math.radians(55)), fisheye=True)
WIDE = sd.Camera.from_focal((440, 720), 190)


@pytest.fixture(scope="module")
def wide_streets():
    return [render(random_shot(seed, WIDE.size, "street", WIDE.fx)) for seed in (7, 8, 9)]


def through(camera, street):
    """The picture and the depth, by the lens's own formula: r = f * angle for the fisheye."""
    y, x = (np.indices(SIZE) - [[[camera.cy]], [[camera.cx]]]) / camera.fx
    stretch = np.tan(np.hypot(x, y)) / np.hypot(x, y) if camera.fisheye else 1
    places = np.dstack([x * stretch * WIDE.fx + WIDE.cx, y * stretch * WIDE.fy + WIDE.cy]).astype(np.float32)
    image = cv2.remap(street.image, places, None, cv2.INTER_LINEAR)
    return image, cv2.remap(street.depth, places, None, cv2.INTER_NEAREST)


def abs_rel(predict, camera, streets):
    errors = []
    for image, truth in (through(camera, street) for street in streets):
        errors.append(np.abs(predict(image, camera).depth / truth - 1)[truth < 80].mean())
    return np.mean(errors)


@pytest.mark.parametrize("as_spikes", [False, True])
def test_a_110_degree_fisheye_scores_as_a_pinhole_does(wide_streets, as_spikes):
    model = sd.load_model("base", device="cpu")

    def predict(image, camera):
        if as_spikes:
            return model.predict_spikes(simulate_window(grey(image), STILL), camera)
        return model.predict_image(image, camera)

    assert abs_rel(predict, FISHEYE, wide_streets) < abs_rel(predict, PINHOLE, wide_streets) + 0.03


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_a_turned_camera_gives_the_upright_ones_metres(tiny, street, street_spikes, rotate):
    turns = rotate // 90
    image = np.rot90(street.image, turns)
    camera = replace(sd.Camera.from_focal(image.shape[:2], None), rotate=rotate)
    upright = tiny.predict_image(street.image).depth
    assert np.allclose(tiny.predict_image(image, camera).depth, np.rot90(upright, turns), rtol=1e-4)
    spikes = np.rot90(street_spikes[:128], turns, (1, 2))
    upright = tiny.predict_spikes(street_spikes[:128]).depth
    assert np.allclose(tiny.predict_spikes(spikes, camera).depth, np.rot90(upright, turns), rtol=1e-4)


def test_bars_change_nothing_and_get_no_depth(tiny, street):
    result = tiny.predict_image(np.pad(street.image, ((30, 30), (50, 50), (0, 0))))
    clean = tiny.predict_image(street.image)
    assert np.allclose(result.depth[30:-30, 50:-50], clean.depth, rtol=1e-4)
    assert np.isfinite(result.depth).sum() == np.isfinite(result.high).sum() == clean.depth.size
    assert np.allclose(result.camera.points(result.depth)[30:-30, 50:-50], clean.camera.points(clean.depth), rtol=1e-4)


def labelled(folder, image, depth, **facts):
    (folder / "rgb").mkdir(parents=True)
    Image.fromarray(image).save(folder / "rgb/a.png")
    sd.write_depth(folder / "depth/a.npy", depth)
    (folder / "camera.json").write_text(json.dumps(facts))
    return folder


def test_evaluate_takes_a_rotation(cli, tmp_path, street):
    upright = labelled(tmp_path / "upright", street.image, street.depth, focal_px=400)
    sideways = labelled(tmp_path / "sideways", np.rot90(street.image), np.rot90(street.depth), focal_px=400)
    expected = cli("evaluate", upright, "-m", "tiny", "--json").json()["abs_rel"]
    turned = cli("evaluate", sideways, "-m", "tiny", "--rotate", 90, "--json").json()["abs_rel"]
    assert turned == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["image", "spikes"])
def test_evaluate_scores_a_masked_fisheye_where_it_sees(cli, tmp_path, wide_streets, kind):
    image, depth = through(FISHEYE, wide_streets[0])
    seen = np.arange(250)[:, None] + np.zeros(400) < 220
    circle = np.hypot(*(np.indices(SIZE) - [[[124.5]], [[199.5]]])) < 200
    nonsense = np.where(seen & circle, depth, 0.01)[1::2, 1::2]
    data = labelled(tmp_path, image * circle[..., None], nonsense, calibration="lens.json", mask="mask.png")
    (data / "lens.json").write_text(json.dumps({"K": FISHEYE.matrix.tolist(), "distortion_model": "equidistant"}))
    Image.fromarray(seen).save(data / "mask.png")
    scores = cli("evaluate", data, "-m", "tiny", "--input", kind, "--json").json()
    assert scores["abs_rel"] < 0.35 and scores["focal_source"] == "calibration"
    example = open_samples(data, DatasetOptions(), "train")[0].load().as_pinhole()
    assert example.depth.shape == example.image.shape[:2] == example.camera.size
    assert not example.camera.distortion and np.nanmin(example.depth) > 1
