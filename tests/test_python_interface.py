"""What docs/python.md promises beyond prediction itself."""

import inspect
import io
import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from PIL import Image

import spikedepth as sd
from spikedepth.networks.checkpoints import build_network, save_network
from spikedepth.networks.settings import E2DepthSettings


@pytest.fixture(scope="module")
def result(tiny, street):
    return tiny.predict_image(street.image, 400)


@pytest.fixture(scope="module")
def recurrent_checkpoint(tmp_path_factory):
    path = tmp_path_factory.mktemp("recurrent") / "model.safetensors"
    save_network(build_network(E2DepthSettings(width=2, window=32)), path)
    return path


def test_every_public_name_exists():
    assert all(getattr(sd, name).__name__ == name for name in sd.__all__)


@pytest.mark.parametrize("name", [name for name in sd.__all__ if not name.startswith("SpikeDepth")])
def test_public_signatures_can_be_inspected(name):
    # Annotations are evaluated only now, and fail if they use a name imported just for the type checker.
    public = getattr(sd, name)
    assert inspect.signature(public).parameters
    for _, method in inspect.getmembers(public, inspect.isfunction):
        inspect.signature(method)


def test_a_used_model_pickles(tiny, street, result):
    copy, copied_result = pickle.loads(pickle.dumps((tiny, result)))
    assert np.array_equal(copy.predict_image(street.image, 400).depth, copied_result.depth)


def test_a_recurrent_model_pickles_with_its_memory(recurrent_checkpoint, street_spikes):
    model = sd.load_model(recurrent_checkpoint, device="cpu", precision="float32")
    spikes = street_spikes[:64, 100:132, :48]
    streamed = [frame.depth for frame in model.stream(spikes, time_axis="first")]
    running = model.remembering()
    running.predict_spikes(spikes[:32], time_axis="first")
    second = pickle.loads(pickle.dumps(running)).predict_spikes(spikes[32:], time_axis="first").depth
    assert np.array_equal(second, streamed[1])
    assert not np.array_equal(model.predict_spikes(spikes[32:], time_axis="first").depth, second)


def test_a_depth_map_shows_and_saves_itself(result, street, tmp_path):
    result.save(tmp_path / "depth.tiff")
    assert np.array_equal(sd.read_depth(tmp_path / "depth.tiff"), result.depth)

    result.save_picture(str(tmp_path / "beside.png"), street.image)
    beside = sd.read_image(tmp_path / "beside.png")
    assert np.array_equal(beside[:250, :400], street.image)
    assert np.array_equal(beside[:, 400:], Image.open(io.BytesIO(result._repr_png_())))

    result.save(tmp_path / "cloud.ply")
    points = trimesh.load(tmp_path / "cloud.ply").vertices
    assert len(points) > 20_000 and np.isin(points[:, 2], result.depth).all()


def test_a_depth_map_saves_nothing_wrong(result, street, tmp_path):
    relative = replace(result, depth=result.depth * np.nan, relative=1 / result.depth)
    for call, cause in [
        (lambda: relative.save(tmp_path / "x.npy"), "not metres"),
        (lambda: result.save_cloud(tmp_path / "x.ply", street.image[1:]), "The image is"),
        (lambda: result.save_cloud(tmp_path / "x.pcd"), "PLY"),
        (lambda: result.save_picture(tmp_path / "x"), "kind of picture"),
    ]:
        with pytest.raises(sd.SpikeDepthError, match=cause):
            call()
    assert not any(tmp_path.iterdir())


def test_a_missing_extra_gives_the_install_command(monkeypatch, tmp_path, recurrent_checkpoint):
    (tmp_path / "config.json").write_text('{"model_type": "dpt"}')
    monkeypatch.setitem(sys.modules, "torch", None)
    for call, extra in [
        (lambda: sd.load_network("tiny"), "torch"),
        (lambda: sd.load_model(recurrent_checkpoint), "torch"),
        (lambda: sd.load_model("tiny", device="cuda"), "gpu"),
        (lambda: sd.load_model(tmp_path), "transformers"),
    ]:
        with pytest.raises(sd.SpikeDepthError, match=rf'pip install "\.\[{extra}\]"'):
            call()


def test_arrays_with_time_last_and_pil_images_give_the_same_metres(tiny, street, street_spikes, result):
    window = street_spikes[:128]
    expected = tiny.predict_spikes(window).depth
    time_last = np.ascontiguousarray(window.transpose(1, 2, 0))
    assert np.array_equal(tiny.predict_spikes(time_last).depth, expected)
    assert np.array_equal(next(tiny.stream(time_last)).depth, expected)
    from_pil = tiny.predict_image(Image.fromarray(street.image).convert("RGBA"), 400)
    assert np.array_equal(from_pil.depth, result.depth)


def test_noise_and_a_black_photograph_have_no_depth(tiny):
    noise = np.random.default_rng(0).integers(0, 2, (128, 250, 400), np.uint8)
    for call in (lambda: tiny.predict_spikes(noise), lambda: tiny.predict_image(np.zeros((48, 64, 3), np.uint8))):
        with pytest.warns(sd.SpikeDepthWarning, match="no picture"):
            assert np.isnan(list(call().planes().values())).all()
