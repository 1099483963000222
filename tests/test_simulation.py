from dataclasses import replace

import numpy as np
import pytest
from conftest import STILL
from PIL import Image
from scipy.spatial.transform import Rotation

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import DatasetOptions
from spikedepth.formats.images import grey
from spikedepth.formats.video import read_video, video_writer
from spikedepth.simulation.materials import pick
from spikedepth.simulation.motion import camera_flow, moving_pictures, simulate_window
from spikedepth.simulation.rendering import Shot, render
from spikedepth.simulation.sensor import NOISELESS, Noise, SpikeSensor
from spikedepth.simulation.shots import random_shot, random_still
from spikedepth.simulation.solids import BALL, BOX, TUBE, Builder, Viewpoint, rotations
from spikedepth.simulation.worlds import LAYOUTS, build_world


def test_noiseless_sensor_keeps_its_remainder_between_calls():
    light = np.array([[[0, 0.013, 0.37, 0.9, 3.0]]])
    sensor = SpikeSensor((1, 5), NOISELESS)
    counts = sum(sensor.expose(light, 10).unpack().sum(0) for _ in range(100))
    assert np.abs(counts - 1000 * light[0].clip(max=1)).max() <= 1


def test_noise_has_the_stated_sizes():
    def rates(light, noise):
        return SpikeSensor((100, 100), noise).expose(np.full((1, 100, 100), light), 2000).unpack().mean(0)

    plain = Noise(hot_pixel_share=0)
    assert rates(0, plain).mean() == pytest.approx(0.0047, rel=0.05)
    assert rates(0.5, plain).std() / 0.5 == pytest.approx(np.hypot(0.058, 0.045), rel=0.1)
    assert np.mean(rates(0, Noise(hot_pixel_share=0.02)) > 0.03) == pytest.approx(0.02, rel=0.25)
    assert rates(0.5, replace(NOISELESS, electrons_per_spike=4)).std() == pytest.approx(
        (0.5 / 4 / 2000) ** 0.5, rel=0.15
    )


@pytest.mark.parametrize("light", [0.03, 0.2])
def test_light_level_and_seed(street, light):
    first, again, other = (simulate_window(grey(street.image), STILL, light, seed=seed) for seed in (1, 1, 2))
    assert first.mean_rate() == pytest.approx(light + 0.0047, rel=0.02)
    assert np.array_equal(first.bits, again.bits) and not np.array_equal(first.bits, other.bits)


def test_a_shift_is_centred_on_the_picture():
    picture = np.zeros((5, 21), np.float32)
    picture[2, 10] = 1
    views = moving_pictures(picture, np.array([6.0, 0]).reshape(2, 1, 1))
    assert [int(view[2].argmax()) for view in views] == [7, 8, 9, 10, 11, 12, 13]


def test_camera_flow_has_parallax():
    depth = np.where(np.arange(40) < 20, 2.0, 8.0) * np.ones((30, 1))
    flow = camera_flow(depth, sd.Camera.from_focal((30, 40), 100), [0.1, 0, 0], [0, 0, 0])
    assert flow[:, 15, [5, 35]] == pytest.approx(np.array([[-5, -1.25], [0, 0]]))


def shot_of(shape, centre, size, taper=(0, 0), speed=0.0):
    builder = Builder(np.random.default_rng(0))
    builder.add(shape, centre, size, pick(builder, "metal"), taper)
    world = replace(build_world(0, "table"), solids=builder.solids(), viewpoint=Viewpoint((0, 1.5, 0), 0, 0, speed))
    return Shot(world, (101, 101), 100.0)


def test_ground_depth_and_flow_are_analytic():
    view = render(shot_of(BOX, (0, -1, 0), (900, 2, 900), speed=10))
    below = np.arange(1, 51)
    assert view.depth[51:, 7] == pytest.approx(150 / below, rel=1e-5)
    assert (view.depth[:50] == 1000).all()
    assert view.flow[1, 51:, 50] == pytest.approx(below * 10 / (150 / below), rel=1e-2)


@pytest.mark.parametrize(("shape", "taper", "depth"), [(BALL, 0, 9), (TUBE, 0, 9), (TUBE, 1, 9.5), (BOX, 0.5, 9.25)])
def test_solids_are_hit_at_their_surface(shape, taper, depth):
    view = render(shot_of(shape, (0, 1.5, 10), (2, 2, 2), (taper, taper)))
    assert view.depth[50, 50] == pytest.approx(depth)
    assert view.depth[50, 63] == view.depth[37, 50] == 1000


@pytest.mark.parametrize("kind", LAYOUTS)
def test_worlds_are_seeded_and_have_depth(kind):
    first, again, other = (render(random_shot(seed, (50, 80), kind)) for seed in (1, 1, 2))
    assert np.array_equal(first.image, again.image) and not np.array_equal(first.depth, other.depth)
    assert first.image.std() > 10 and 0 < first.depth.min() < first.depth.max() / 2


def test_simulate_from_an_image_and_with_camera_motion(cli, tmp_path, street):
    Image.fromarray(street.image).save(tmp_path / "x.png")
    np.save(tmp_path / "d.npy", street.depth)
    cli("simulate", tmp_path / "x.png", "-o", tmp_path / "still.dat", "--rate", 40000)
    cli(
        "simulate",
        tmp_path / "x.png",
        "-o",
        tmp_path / "moving.dat",
        "--depth",
        tmp_path / "d.npy",
        "--travel",
        0.5,
        0,
        0,
    )
    still, moving = (sd.open_recording(tmp_path / f"{name}.dat") for name in ("still", "moving"))

    def likeness(frames):
        return np.corrcoef(frames.mean(0).ravel(), grey(street.image).ravel())[0, 1]

    assert (len(still), still.rate_hz) == (128, 40000)
    assert likeness(still[:]) > 0.95 and likeness(moving[54:74]) > likeness(moving[:20]) + 0.03
    assert "exists" in cli("simulate", tmp_path / "x.png", "-o", tmp_path / "still.dat", status=1).err


def test_simulate_from_video_then_reconstruct(cli, tmp_path):
    with video_writer(tmp_path / "x.mp4") as add:
        for level in (60, 60, 180, 180):
            add(np.full((40, 64, 3), level, np.uint8))
    cli("simulate", tmp_path / "x.mp4", "-o", tmp_path / "x.dat", "--size", "40x64", "--frames", 50, "--no-noise")
    spikes = sd.open_recording(tmp_path / "x.dat")[:]
    assert [len(spikes), spikes[:50].mean(), spikes[150:].mean()] == pytest.approx([200, 0.2, 0.6], rel=0.05)
    cli("reconstruct", tmp_path / "x.dat", "-o", tmp_path / "back.mp4")
    levels = [image.mean() for _, image in read_video(tmp_path / "back.mp4")]
    assert levels[-1] / levels[0] == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(("layout", "samples"), [("dense", 2), ("stills", 3)])
def test_generated_data_opens_as_a_data_set(cli, tmp_path, layout, samples):
    cli("simulate", "-o", tmp_path, "--layout", layout, "--count", 3, "--size", "40x64", "--scene", "street")
    examples = [sample.load() for sample in open_samples(tmp_path, DatasetOptions(), "test")]
    assert [(e.depth.shape, e.camera.source) for e in examples] == [((40, 64), "sidecar")] * samples


def test_stills_cover_lenses_heights_and_tilts():
    shots = [random_still(seed, (18, 32)) for seed in range(160)]
    fovs = [sd.Camera.from_focal(shot.size, shot.focal_px).fov_deg for shot in shots]
    heights = [shot.world.viewpoint.position[1] for shot in shots]
    assert 15 <= min(fovs) < 25 and 95 < max(fovs) <= 110
    assert 0.2 <= min(heights) < 0.5 and 10 < max(heights) <= 40
    assert max(shot.world.viewpoint.pitch for shot in shots) > 1.2 and max(abs(shot.roll) for shot in shots) > 0.3


@pytest.mark.parametrize("speed", [5.0, 33.0])
def test_a_camera_at_any_speed_keeps_its_distance_from_the_traffic(speed):
    shot = random_shot(1_000_102, (20, 32), "highway")
    shot = replace(shot, world=shot.world.at_speed(speed))
    velocity = shot.world.solids["velocity"]
    alongside = velocity[velocity[:, 2] > 0]
    assert len(alongside) and np.linalg.norm(alongside, axis=1) == pytest.approx(speed)
    assert np.linalg.norm(shot.pose(1)[0] - shot.pose(0)[0]) == pytest.approx(speed, rel=0.01)


def test_rotations_are_scipys():
    angles = np.random.default_rng(0).uniform(-3, 3, (5, 3))
    assert np.allclose(rotations(angles), Rotation.from_euler("YXZ", angles).as_matrix())


def test_a_prop_within_another_turns_with_it():
    builder = Builder(np.random.default_rng(0))
    builder.place(10, 0, 20, np.pi / 2)
    with builder.within(0, 0.75, 2):
        builder.add(BOX, (0, 0, 1), (1, 1, 1), pick(builder, "metal"))
    builder.add(BOX, (0, 0, 0), (1, 1, 1), pick(builder, "metal"))
    assert np.allclose(builder.solids()["centre"], [[13, 0.75, 20], [10, 0, 20]])
