"""The shipped weights through the Python interface. `base` downloads its backbone the first time."""

import threading
from functools import cache

import numpy as np
import pytest
from conftest import SHARED, STILL, needs_shared

import spikedepth as sd
from spikedepth.evaluation.metrics import usual_metrics
from spikedepth.formats.images import grey
from spikedepth.inference.adjustments import Smoother
from spikedepth.inference.gpu_engine import BatchedEngine
from spikedepth.inference.loading import inference_network
from spikedepth.networks.card import find_checkpoint
from spikedepth.simulation.motion import simulate_window

model = cache(sd.load_model)


@cache
def reference(name):
    """The GPU's code path, on the CPU in float32."""
    network = inference_network(find_checkpoint(name))
    return sd.Model(name, "", network.settings, BatchedEngine(network, "float32"))


def log_gap(first, second):
    return np.abs(np.log(first.depth / second.depth))


def abs_rel(result, truth):
    return usual_metrics(truth[truth < 80], result.depth[truth < 80].clip(max=80))["abs_rel"]


@pytest.mark.parametrize(("name", "limit"), [("base", 0.2), ("tiny", 0.3)])
def test_a_street_in_metres(street, street_spikes, name, limit):
    for result in (model(name).predict_spikes(street_spikes[:128], 400), model(name).predict_image(street.image, 400)):
        assert (result.depth.shape, result.depth.dtype) == ((250, 400), np.float32)
        assert (
            (result.low < result.high).all()
            and (result.low <= result.depth).all()
            and (result.depth <= result.high).all()
        )
        assert abs_rel(result, street.depth) < limit
        assert np.median(result.depth[street.depth == 1000]) > result.sky_m


@pytest.mark.parametrize("name", ["base", "tiny", "nrf"])
def test_tuned_path_agrees_with_float32_pytorch(street, name):
    image = street.image[:, 60:311, 1]
    assert log_gap(model(name).predict_image(image), reference(name).predict_image(image)).mean() < 0.02


@pytest.mark.parametrize("name", ["base", "tiny"])
def test_exact_cpu_path_and_gpu_code_path_agree(street_dat, name):
    exact, batched = (
        list(m.stream(street_dat, every_window=True))
        for m in (model(name, device="cpu", precision="float32"), reference(name))
    )
    assert len(exact) == 3 and all(log_gap(*pair).max() < 5e-3 for pair in zip(exact, batched, strict=True))


@pytest.mark.parametrize("frames", [32, 77, 400])
def test_any_window_length(street, street_spikes, frames):
    assert abs_rel(model("base").predict_spikes(street_spikes[:frames], 400), street.depth) < 0.25


def test_metres_follow_the_focal_length_and_not_the_light(street):
    dim, bright = (simulate_window(grey(street.image), STILL, light) for light in (0.1, 0.2))
    usual = model("base").predict_spikes(dim, 400)
    solid = street.depth < 80
    longer = model("base").predict_spikes(dim, 800)
    assert np.median((longer.depth / usual.depth)[solid]) == pytest.approx(2, rel=0.1)
    assert np.median((model("base").predict_spikes(bright, 400).depth / usual.depth)[solid]) == pytest.approx(
        1, abs=0.05
    )
    assert model("base").predict_spikes(dim).camera.fov_deg == pytest.approx(60)


def test_file_array_and_chunks_give_the_same_metres(tiny, street_dat, street_spikes):
    from_file = list(tiny.stream(sd.open_recording(street_dat), stride=100, rate_hz=40_000))
    assert [frame.time_s for frame in from_file] == pytest.approx([0.0016, 0.0041, 0.0066])
    for source in (street_spikes, np.array_split(street_spikes, 7), iter(street_spikes)):
        assert np.array_equal([f.depth for f in tiny.stream(source, stride=100)], [f.depth for f in from_file])
    alone = list(tiny.stream(street_dat, stride=100, every_window=True))
    assert np.array_equal(tiny.predict_spikes(street_spikes[100:228]).depth, alone[1].depth)


def test_results_come_before_the_input_ends_and_its_errors_after(tiny, street_spikes):
    first_seen = threading.Event()

    def camera():
        yield street_spikes[:130]
        raise OSError("unplugged" if first_seen.wait(60) else "no result came")

    stream = tiny.stream(camera())
    next(stream)
    first_seen.set()
    with pytest.raises(OSError, match="unplugged"):
        next(stream)


@pytest.mark.parametrize("value", [0, 1])
def test_no_picture_gives_no_depth(tiny, value):
    with pytest.warns(sd.SpikeDepthWarning, match="no picture"):
        assert np.isnan(tiny.predict_spikes(np.full((128, 250, 400), value, np.uint8)).depth).all()


def test_wrong_inputs_are_explained(tiny, street, street_spikes):
    for call, cause in [
        (lambda: tiny.predict_spikes(street_spikes[:31]), "at least 32"),
        (lambda: tiny.predict_spikes(street_spikes[0]), r"\(T, H, W\)"),
        (lambda: tiny.predict_image(street.image[None]), r"\(H, W"),
        (lambda: tiny.predict_image(street.image, -1), "positive"),
        (lambda: list(tiny.stream([street_spikes[:100]])), "too short"),
        (lambda: list(tiny.stream([street_spikes[:100], street_spikes[:100, 1:]])), "size changes"),
        (lambda: model("nrf").predict_spikes(street_spikes), "takes photographs"),
        (lambda: sd.load_model("bsae"), "base, nrf, tiny"),
    ]:
        with pytest.raises(sd.SpikeDepthError, match=cause):
            call()


def test_smoothing_calms_flicker_and_follows_a_jump():
    smoother = Smoother(0.8)
    camera = sd.Camera.from_focal((1, 1), 1)
    depths = [*(5 + 0.1 * (-1) ** np.arange(20)), 2]
    smoothed = [smoother(sd.DepthMap(np.full((1, 1), d, np.float32), None, None, camera)).depth.item() for d in depths]
    assert np.std(smoothed[10:20]) < 0.03 and smoothed[-1] == pytest.approx(2, rel=0.01)


@needs_shared
def test_the_real_trees_are_behind_the_board_and_stay_there():
    depths = np.array(
        [frame.depth for frame in model("base").stream(SHARED / "data/spikes/board-and-trees.npz", every_window=True)]
    )
    assert np.median(depths[:, :60]) > 2 * np.median(depths[:, 120:190])
    assert np.median(np.log(depths).std(0)) < 0.02
