"""Tracking, with a stand-in network that reads depth from a picture's brightness, so that the truth is known."""

import threading
import time

import cv2
import numpy as np
import pytest

import spikedepth as sd
from spikedepth.frames import Frame
from spikedepth.inference.engine import Inputs
from spikedepth.networks.settings import TinySettings
from spikedepth.spikes.packing import PackedFrames, pack
from spikedepth.tracking.matching import Match
from spikedepth.tracking.thumbnails import Thumbnail, thumbnail
from spikedepth.tracking.warping import Keyframe, interpolated

SIZE = (96, 160)
FOCAL_PX = float(np.sqrt(np.prod(SIZE)))  # the canonical camera's, so that metres are the network's own
CAMERA = sd.Camera.from_focal(SIZE, FOCAL_PX)
NEAR_M = 2.0
WALL_M = 8.0


class BrightIsNear:
    """An engine. `scale` is given each picture's near pixels and the number of the call, and returns its error."""

    description = "stand-in"
    form = "raw"
    workers = 1
    batch = 1

    def __init__(self, scale=lambda near, call: 1.0, far_m=WALL_M):
        self.scale = scale
        self.far_m = far_m
        self.calls = 0

    def run(self, inputs: Inputs, state):
        (raw,) = inputs.values
        near = (raw.mean(0) * 255 if inputs.kind == "spikes" else raw[..., 0]) > 170
        depth = np.where(near, NEAR_M, self.far_m) * self.scale(near, self.calls)
        self.calls += 1
        return (np.stack([depth, 0.8 * depth, np.where(near, 1.1, 1.5) * depth])[None]).astype(np.float32), None


def model_with(engine):
    return sd.Model("stand-in", "", TinySettings(), engine)


def texture(seed, low, high, size=(96, 400)):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).random(size, np.float32), (0, 0), 2)
    return cv2.normalize(noise, None, low, high, cv2.NORM_MINMAX, cv2.CV_8U)


WALL = texture(0, 30, 140)
BOX = texture(1, 185, 255)


def scene(box_x=None, pan=0, side=36, wall=WALL):
    grey = wall[:, pan : pan + SIZE[1]].copy()
    if box_x is not None:
        grey[40 : 40 + side, box_x : box_x + side] = BOX[:side, :side]
    return np.dstack([grey] * 3)


def spikes_of(picture, frames=32):
    charge = picture[..., 0] / 255 * np.arange(frames + 1)[:, None, None] + np.random.default_rng(0).random(SIZE)
    return np.diff(np.floor(charge), axis=0).astype(np.uint8)


def results_for(pictures, engine, camera=CAMERA, **options):
    frames = (Frame(picture, index / 30, camera) for index, picture in enumerate(pictures))
    return [result for _, result in model_with(engine).estimator().stream(frames, **options)]


def truth(picture, far_m=WALL_M):
    return np.where(picture[..., 0] > 170, NEAR_M, far_m)


def wrong_share(result, picture):
    return np.mean(np.abs(result.depth / truth(picture) - 1) > 0.05)


@pytest.mark.parametrize("far_m", [WALL_M, 200.0])
def test_each_frame_gets_depth_that_follows_its_picture_with_nothing_between_near_and_far(far_m):
    places = np.round(60 + 8 * np.sin(np.arange(37) / 4)).astype(int)  # so that even steps would be wrong
    pictures = [scene(x) for x in places]
    engine = BrightIsNear(far_m=far_m)
    results = results_for(pictures, engine)
    assert engine.calls <= 12
    assert [result.time_s for result in results] == pytest.approx(np.arange(37) / 30)
    for result, x in zip(results, places, strict=True):
        near = result.depth < 1.1 * NEAR_M
        assert (near | (result.depth > 0.9 * far_m)).all()
        assert np.nonzero(near)[1].mean() == pytest.approx(x + 17.5, abs=2)
        assert np.allclose(result.high / result.depth, np.where(near, 1.1, 1.5), rtol=0.01)


def test_things_come_nearer_between_keyframes():
    pictures = [scene(60, pan=index) for index in range(9)]
    results = results_for(pictures, BrightIsNear(lambda near, call: 1 - 0.1 * call))
    assert (np.diff([np.median(result.depth) for result in results]) < 0).all()


@pytest.mark.parametrize("pan", [0, 1])
def test_a_thing_that_appears_for_one_frame_shows_in_that_frame_alone(pan):
    pictures = [scene(70 if index == 5 else None, pan * index, side=12) for index in range(10)]
    results = results_for(pictures, BrightIsNear())
    assert [result.depth[46, 76] < 1.1 * NEAR_M for result in results] == [index == 5 for index in range(10)]


def test_nothing_is_carried_across_a_cut():
    other = texture(2, 30, 140)
    pictures = [scene(20)] * 5 + [scene(100, wall=other)] * 5
    engine = BrightIsNear(lambda near, call: 1.2 if near[50, 110] else 1.0)
    results = results_for(pictures, engine)
    assert np.allclose(results[4].depth, truth(pictures[4]))
    assert np.allclose(results[5].depth, 1.2 * truth(pictures[5]))


def test_a_wall_stays_put_while_the_network_changes_its_mind():
    pictures = [scene()] * 5 + [scene(x) for x in range(120, 60, -3)] + [scene(60)] * 45 + [scene()] * 5
    engine = BrightIsNear(lambda near, call: 1.5 if near.any() else 1.0)
    results = results_for(pictures, engine)
    assert np.allclose([result.depth[:30, :40] for result in results], WALL_M, rtol=0.03)
    assert results[40].depth[58, 78] == pytest.approx(NEAR_M, rel=0.05)
    assert wrong_share(results[-5], pictures[-5]) == 0


def test_keyframes_are_averaged_and_a_long_run_does_not_drift():
    pans = np.abs(np.arange(200) * 3 % 400 - 200)
    errors = np.exp(0.08 * (-1.0) ** np.arange(200))
    errors[0] = 1.3
    results = results_for([scene(pan=pan) for pan in pans], BrightIsNear(lambda near, call: errors[call]))
    later = np.log([np.median(result.depth) / WALL_M for result in results[50:]])
    assert np.abs(later).max() < 0.04


def test_a_frame_with_no_picture_has_no_depth_and_spoils_no_other():
    pictures = [scene(60)] * 3 + [np.zeros((*SIZE, 3), np.uint8)] * 2 + [scene(60)] * 3
    with pytest.warns(sd.SpikeDepthWarning, match="no picture"):
        results = results_for(pictures, BrightIsNear())
    assert [np.isnan(result.depth).mean() for result in results] == [0, 0, 0, 1, 1, 0, 0, 0]


def test_a_mask_stays_where_it_is():
    mask = np.ones(SIZE, bool)
    mask[70:, 50:90] = False
    camera = sd.Camera(SIZE, FOCAL_PX, FOCAL_PX, 79.5, 47.5, mask=mask)
    for result in results_for([scene(pan=index) for index in range(6)], BrightIsNear(), camera):
        assert np.array_equal(np.isfinite(result.depth), mask) and np.array_equal(np.isfinite(result.low), mask)


def test_changing_a_result_changes_no_later_one():
    frames = (Frame(scene(60), index, CAMERA) for index in range(30))
    for _, result in model_with(BrightIsNear()).estimator().stream(frames):
        assert wrong_share(result, scene(60)) == 0
        result.depth[:] = 0


@pytest.mark.parametrize("size", [(8, 12), (20, 300), (301, 19)])
def test_frames_of_any_shape_are_tracked(size):
    wall = texture(3, 30, 140, (size[0], size[1] + 4))
    pictures = [np.dstack([wall[:, pan : pan + size[1]]] * 3) for pan in range(4)]
    results = results_for(pictures, BrightIsNear(), sd.Camera.from_focal(size, max(size)))
    assert np.allclose([result.depth for result in results], results[0].depth, rtol=0.1)


@pytest.mark.parametrize("width", [400, 403])
def test_a_thumbnail_of_spikes_is_that_of_their_counts(width):
    picture = cv2.resize(texture(4, 20, 250, (30, 50)), (width, 248))
    spikes = np.diff(np.floor(picture / 255 * np.arange(131)[:, None, None]), axis=0)
    stored = pack(spikes[:, ::-1])
    found = thumbnail(PackedFrames(stored.bits[:, ::-1], width))
    assert cv2.absdiff(found.pixels, thumbnail(np.dstack([picture] * 3)).pixels).mean() < 2


@pytest.fixture(scope="module")
def windows():
    return [spikes_of(scene(40 + index // 2)) for index in range(40)]


def test_a_file_and_chunks_of_any_length_at_any_rate_give_the_same_depth(windows, tmp_path):
    spikes = np.concatenate(windows)
    np.save(tmp_path / "x.npy", spikes)
    engine = BrightIsNear()
    model = model_with(engine)
    expected = [result.depth for result in model.stream(tmp_path / "x.npy", window=32, time_axis="first")]
    assert engine.calls < 10
    chunks = iter(np.array_split(spikes, 17))
    assert np.array_equal([r.depth for r in model.stream(chunks, window=32, rate_hz=99, time_axis="first")], expected)
    engine.calls = 0
    assert len(list(model.stream(windows, window=32, every_window=True))) == engine.calls == 40


def test_an_unchanged_picture_waits_for_no_later_keyframe(windows):
    camera = Camera([windows[0]] * 5)
    engine = BrightIsNear()
    stream = model_with(engine).stream(camera.chunks, FOCAL_PX, window=32)
    for _ in range(5):
        camera.allow(1)
        assert wrong_share(next(stream), scene(40)) < 0.01
    assert engine.calls == 1


def test_frames_before_an_error_get_their_depth(windows):
    def camera():
        yield from windows[:5]
        raise OSError("unplugged")

    results = []
    with pytest.raises(OSError, match="unplugged"):
        results.extend(model_with(BrightIsNear()).stream(camera(), window=32))
    assert len(results) == 5


@pytest.mark.parametrize("closed", [True, False])
def test_a_stream_that_is_left_loses_nothing_for_the_next(windows, closed):
    source = (chunk for chunk in np.array_split(np.concatenate(windows), 23))
    model = model_with(BrightIsNear())
    first = model.stream(source, FOCAL_PX, window=32, time_axis="first")
    for _ in range(3):
        next(first)
    if closed:
        first.close()
    rest = list(model.stream(source, FOCAL_PX, window=32, time_axis="first"))
    assert len(rest) == 37
    assert np.array_equal(rest[0].depth, model.predict_spikes(windows[3], FOCAL_PX).depth)


class Camera:
    """Gives windows only when it is told to."""

    def __init__(self, windows):
        self._asked = threading.Semaphore(0)
        self._given = threading.Semaphore(0)
        self.chunks = self._chunks(windows)

    def _chunks(self, windows):
        for window in windows:
            assert self._asked.acquire(timeout=60)
            yield window
            self._given.release()

    def allow(self, count):
        self._asked.release(count)

    def wait(self, count):
        assert all(self._given.acquire(timeout=60) for _ in range(count))


@pytest.mark.parametrize("every_window", [False, True])
def test_live_takes_the_newest_window_needs_no_later_one_and_counts_the_rest(windows, every_window):
    camera = Camera(windows[:10])
    engine = BrightIsNear()
    stream = model_with(engine).stream(camera.chunks, FOCAL_PX, window=32, live=True, every_window=every_window)
    camera.allow(1)
    results = [next(stream)]
    camera.wait(1)
    for count in (1, 5, 3):
        camera.allow(count)
        camera.wait(count)
        results.append(next(stream))
    assert next(stream, None) is None
    assert [result.skipped for result in results] == [0, 0, 4, 2]
    assert [result.time_s * 20_000 / 32 for result in results] == pytest.approx([0.5, 1.5, 6.5, 9.5])
    assert (engine.calls == 4) == every_window
    assert wrong_share(results[-1], scene(44)) < 0.01


def test_a_live_stream_can_be_begun_again_while_the_source_is_stalled(windows):
    camera = Camera(windows)
    model = model_with(BrightIsNear())
    camera.allow(1)
    for _ in model.stream(camera.chunks, window=32, live=True):
        break
    again = model.stream(camera.chunks, FOCAL_PX, window=32, live=True)
    threading.Timer(0.2, camera.allow, [39]).start()
    assert wrong_share(list(again)[-1], scene(59)) < 0.01


def test_a_recording_is_played_live_at_its_own_rate(windows, monkeypatch):
    waits = []
    wait = threading.Event.wait
    monkeypatch.setattr(time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(
        threading.Event, "wait", lambda self, timeout=None: waits.append(timeout) if timeout else wait(self)
    )
    results = list(model_with(BrightIsNear()).stream(np.concatenate(windows[:4]), window=32, rate_hz=32, live=True))
    assert list(filter(None, waits)) == [1, 2, 3]
    assert sum(result.skipped + 1 for result in results) == 4


def test_a_post_that_sweeps_out_of_view_keeps_its_depth_until_then():
    camera = sd.Camera.from_focal((32, 64), 64)
    pixels = np.zeros((8, 16), np.uint8)
    sky = np.full(camera.size, 150, np.float32)
    with_post = sky.copy()
    with_post[:, 20:24] = 4
    earlier, later = (
        Keyframe(Thumbnail(pixels, 1), sd.DepthMap(depth, None, None, camera)) for depth in (with_post, sky)
    )
    to_earlier, to_later = (
        Match(np.tile(np.float32([shift, 0]), (8, 16, 1)), np.zeros((8, 16), np.float32), pixels, pixels)
        for shift in (3, 0)
    )
    depth = interpolated(earlier, to_earlier, later, to_later, 0.5)[0]
    assert (depth[:, 8:12] == 4).all()
    assert (np.delete(depth, range(8, 12), 1) == 150).all()
