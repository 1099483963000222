import io
import math
import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import SHARED, STILL, needs_shared
from PIL import Image

import spikedepth as sd
from spikedepth.formats.images import grey
from spikedepth.geometry.borders import Borders, find_borders
from spikedepth.geometry.pinhole_view import pinhole_view
from spikedepth.simulation.motion import simulate_window
from spikedepth.spikes.packing import pack

SIZE = (120, 161)
PINHOLE = sd.Camera(SIZE, 130, 132, 77, 62)
LENSES = {
    "barrel": replace(PINHOLE, distortion=(-0.28, 0.07, 0.002, -0.001)),
    "pincushion": replace(PINHOLE, distortion=(0.2, 0.05, 0, 0, 0.01)),
    "rational": replace(PINHOLE, distortion=(0.6, -2.6, 0.0005, -0.0003, 1.5, 0.5, -2.4, 1.4)),
    "fisheye": replace(PINHOLE, fx=85, fy=85, distortion=(-0.03, 0.02, -0.01, 0.002), fisheye=True),
}


def noise(*shape):
    return np.random.default_rng(0).integers(60, 256, shape, np.uint8)


def landing(camera, points):
    """The published formulas of the rational and the equidistant models."""
    x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
    r2 = x * x + y * y
    if camera.fisheye:
        angle = np.arctan(np.sqrt(r2))
        bent = angle * (1 + sum(k * angle ** (2 * n + 2) for n, k in enumerate(camera.distortion)))
        x, y = np.array([x, y]) * bent / np.sqrt(r2 + 1e-20)
    else:
        k1, k2, p1, p2, k3, k4, k5, k6 = (*camera.distortion, 0, 0, 0, 0)[:8]
        radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        x, y = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
    return np.array([camera.fy * y + camera.cy, camera.fx * x + camera.cx])


@pytest.mark.parametrize("size", [SIZE, (480, 644)])
@pytest.mark.parametrize("lens", LENSES)
def test_points_lie_on_the_true_rays(lens, size):
    camera = LENSES[lens].resized(size)
    points = camera.points(np.full(size, 3, np.float32))
    assert (points[..., 2] == 3).all()
    assert np.abs(landing(camera, points) - np.indices(size)).max() < 0.02


def test_a_fisheyes_field_of_view_and_its_blind_rim():
    camera = replace(sd.Camera.from_focal((100, 200), 100 / math.radians(55)), fisheye=True)
    assert camera.fov_deg == pytest.approx(110)
    wider = replace(camera, fx=60, fy=60)  # 191 degrees
    view = pinhole_view(wider)
    depth = view.to_input(np.ones((1, 20, 30), np.float32), sharp=True)[0]
    off_axis = np.degrees(np.hypot(*(np.indices((100, 200)) - [[[49.5]], [[99.5]]])) / 60)
    assert np.isnan(depth[off_axis > 80.1]).all() and (depth[off_axis < 79.9] == 1).all()


def test_cameras_with_masks_compare_hash_and_pickle():
    mask = noise(*SIZE) > 100
    camera = replace(PINHOLE, mask=mask)
    assert {camera, pickle.loads(pickle.dumps(camera)), replace(PINHOLE, mask=mask * 255)} == {camera}
    assert camera != replace(PINHOLE, mask=~mask) and camera != PINHOLE


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rotate": 45}, "rotate is 0, 90"),
        ({"distortion": (0.1, 0.2, 0.3)}, "not 3"),
        ({"distortion": (0.1, 0, 0, 0, 0), "fisheye": True}, "fisheye 4"),
        ({"mask": np.zeros(SIZE)}, "whole frame"),
        ({"mask": np.ones((3, 4))}, r"\(3, 4\)"),
    ],
)
def test_impossible_cameras(fields, cause):
    with pytest.raises(sd.SpikeDepthError, match=cause):
        replace(PINHOLE, **fields)


def test_a_plain_pinhole_is_left_alone():
    image = noise(*SIZE, 3)
    view = pinhole_view(replace(PINHOLE, distortion=np.zeros(5)), image)
    assert view.is_identity and view.image(image) is image and view.camera == PINHOLE


@pytest.mark.parametrize("rotate", [90, 180, 270])
def test_rotation_is_exact(rotate):
    view = pinhole_view(replace(PINHOLE, rotate=rotate))
    code = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}[rotate]
    image, spikes = noise(*SIZE, 3), (noise(35, *SIZE) > 200).astype(np.uint8)
    assert np.array_equal(view.image(image), cv2.rotate(image, code))
    assert np.array_equal(view.spikes(pack(spikes)).bits, pack([cv2.rotate(frame, code) for frame in spikes]).bits)
    ranges = np.linalg.norm(view.camera.points(np.ones(view.camera.size, np.float32)), axis=2)
    assert view.to_input(ranges[None], False)[0] == pytest.approx(np.linalg.norm(PINHOLE.points(np.ones(SIZE)), axis=2))


def corridor(camera):
    """Depth in a square corridor that is 2 m wide and ends after 8 m."""
    x, y = camera.rays()
    return 1 / np.maximum(np.maximum(np.abs(x), np.abs(y)), 1 / 8)


@pytest.mark.parametrize("rotate", [0, 90])
@pytest.mark.parametrize("lens", LENSES)
def test_a_perfect_network_is_right_on_every_pixel(lens, rotate):
    camera = replace(LENSES[lens], rotate=rotate)
    view = pinhole_view(camera)
    depth = view.to_input(corridor(view.camera)[None], sharp=True, sky_m=100)[0]
    assert np.abs(depth / corridor(camera) - 1).max() < 0.035
    label = view.label(corridor(camera))
    assert np.nanmax(np.abs(label / corridor(view.camera) - 1)) < 0.06 and np.isnan(label).mean() < 0.3


@pytest.mark.parametrize("lens", LENSES)
def test_pictures_planes_and_spikes_share_one_view(lens):
    view = pinhole_view(LENSES[lens])
    x, y = LENSES[lens].rays()
    in_square = ((np.abs(x - 0.1) < 0.25) & (np.abs(y) < 0.25)).astype(np.uint8)
    x, y = view.camera.rays()
    expected = (np.abs(x - 0.1) < 0.25) & (np.abs(y) < 0.25)
    for seen in (
        view.image(np.dstack([in_square * 255] * 3))[..., 0] > 127,
        view.planes(in_square[None].astype(np.float32))[0] > 0.5,
        view.spikes(pack(np.stack([in_square] * 9))).unpack()[8],
    ):
        assert (seen != expected).sum() < 0.05 * expected.sum()


def test_no_point_is_strung_across_an_edge():
    step = np.where(np.arange(30) < 13, 2, 20).astype(np.float32) * np.ones((1, 20, 1), np.float32)
    depth = pinhole_view(LENSES["fisheye"]).to_input(step, sharp=True)
    assert ((depth < 2.07) | (depth > 19.4)).all() and depth.min() == 2 and depth.max() == 20


@pytest.mark.parametrize("camera", [PINHOLE, LENSES["barrel"]])
def test_masked_pixels_are_unseen_and_get_no_depth(camera):
    mask = np.ones(SIZE, bool)
    mask[100:] = mask[70:, 40:90] = False
    view = pinhole_view(replace(camera, mask=mask))
    spikes = pack(np.stack([~mask] * 8))
    assert not view.spikes(spikes).bits.any() and not view.planes(np.float32([~mask])).any()
    assert view.camera.size[0] < 0.9 * pinhole_view(camera).camera.size[0]
    assert np.array_equal(np.isnan(view.to_input(np.ones((1, 9, 12), np.float32), True)[0]), ~mask)


def jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=70)
    return np.asarray(Image.open(file))


def barred(image, top, bottom, left, right, black=0):
    return np.pad(image, ((top, bottom), (left, right), (0, 0)), constant_values=black)


@pytest.mark.parametrize("bars", [(45, 45, 0, 0), (0, 0, 301, 301), (20, 21, 35, 35), (0, 60, 0, 0), (9, 30, 0, 0)])
@pytest.mark.parametrize("light", [1, 0.15])
def test_bars_are_found(street, bars, light):
    picture = barred((street.image * light).astype(np.uint8), *bars)
    assert find_borders(picture, False) == find_borders(jpeg(picture), False) == Borders(*bars)


def test_bars_of_video_black_with_subtitles_and_in_spikes(street):
    assert find_borders(jpeg(barred(street.image, 45, 45, 0, 0, black=16)), False) == Borders(45, 45)
    picture = barred(street.image, 45, 45, 0, 0)
    assert find_borders(simulate_window(grey(picture), STILL), False) == Borders(45, 45)
    cv2.putText(picture, "a subtitle under the picture", (40, 325), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (255, 255, 255), 2)
    assert find_borders(picture, False) == Borders(45, 45)


def test_dark_scenes_are_not_borders(street):
    night_sky = np.where(street.depth[..., None] > 100, 0, street.image).astype(np.uint8)
    dark_top = (street.image * np.where(np.arange(250) < 80, 0.04, 1)[:, None, None]).astype(np.uint8)
    falloff = np.exp(-np.square(np.hypot(*(np.indices((250, 400)) - [[[125]], [[200]]])) / 45))
    torch_lit = (street.image * falloff[..., None]).astype(np.uint8)
    for picture in (night_sky, dark_top, torch_lit, street.image // 30, street.image * 0):
        assert find_borders(picture, False) == find_borders(picture, True) == Borders()


def test_a_field_of_view_spans_the_picture_and_not_its_bars(street):
    view = pinhole_view(sd.Camera.from_fov((250, 600), 90), barred(street.image, 0, 0, 100, 100))
    assert (view.camera.size, view.camera.fx, view.input_camera.fx) == ((250, 400), *[pytest.approx(200)] * 2)


@pytest.mark.parametrize("light", [0.2, 0.03, 0.01])
def test_dark_ground_under_a_level_horizon_is_no_bar_in_spikes(light):
    scene = np.where(np.arange(60)[:, None] < 40, 1, 0.12) * np.ones(96, np.float32)
    assert find_borders(simulate_window(scene.astype(np.float32), STILL, light), False) == Borders()


@pytest.mark.parametrize("light", [None, 0.2, 0.03])
def test_the_image_circle_is_found(street, light):
    radius = np.hypot(*(np.indices((250, 400)) - [[[120]], [[205]]]))
    picture = jpeg(np.where(radius[..., None] < 170, street.image, 3).astype(np.uint8))
    frame = simulate_window(grey(picture), STILL, light) if light else picture
    valid = pinhole_view(replace(sd.Camera.from_focal((250, 400), 170), fisheye=True), frame).valid
    assert valid[radius < 163].all() and not valid[radius > 174].any()


@needs_shared
def test_real_nights_and_dim_recordings_have_no_bars():
    for path in sorted((SHARED / "data/photos/night").glob("*.jpg")):
        assert find_borders(sd.read_image(path), False) == Borders(), path.name
    for name in ("board-and-trees.npz", "dim-helicopter.npz", "rocks.dat", "crowd.dat"):
        assert find_borders(sd.open_recording(SHARED / "data/spikes" / name).packed(0, 128), False) == Borders(), name
