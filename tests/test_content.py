"""The check that an input holds a picture, laid out as we think, for files, pipes and arrays."""

import io

import cv2
import numpy as np
import pytest
from conftest import SHARED, STILL, needs_shared
from test_pictures import COLOUR, encoded, error

import spikedepth as sd
from spikedepth.errors import for_command_line
from spikedepth.formats.images import grey, image_holds_picture
from spikedepth.formats.pipes import open_pipe
from spikedepth.simulation.motion import simulate_window
from spikedepth.spikes.content import holds_picture
from spikedepth.spikes.packing import join, pack
from spikedepth.spikes.windows import as_window, windows_of

SENSOR = (250, 400)


@pytest.fixture(scope="module")
def film(street):
    """A function that gives (T, H, W) spikes of the street."""

    def spikes(size=SENSOR, frames=64, light=0.2, contrast=1.0, speed=0, charge=True):
        picture = cv2.resize(grey(street.image), size[::-1], interpolation=cv2.INTER_AREA)
        picture = picture.mean() + contrast * (picture - picture.mean())
        if charge:
            return simulate_window(picture, STILL + speed, light=light, frames=frames).unpack()
        chance = np.random.default_rng(0).random((frames, *size), np.float32)
        return (chance < picture * (light / picture.mean())).view(np.uint8)

    return spikes


def camera_bytes(spikes, bitorder="little"):
    return np.packbits(spikes[:, ::-1], bitorder=bitorder).tobytes()


class Pipe(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture(params=["file", "pipe"])
def read(request, tmp_path):
    """A function from a .dat's bytes to its frames."""

    def frames(content, **options):
        if request.param == "pipe":
            return join(list(open_pipe(Pipe(content), **options).chunks)).unpack()
        (tmp_path / "x.dat").write_bytes(content)
        return sd.open_recording(tmp_path / "x.dat", **options)[:]

    return frames


def refusal(read, content, **options):
    with pytest.raises(sd.SpikeDepthError) as caught:
        read(content, **options)
    return for_command_line(caught.value)


@pytest.mark.parametrize(
    ("size", "scene"),
    [
        ((500, 800), {"frames": 16}),
        ((480, 640), {"frames": 16, "speed": 5}),
        ((480, 640), {"frames": 32, "light": 0.05}),
        ((400, 250), {}),
        ((500, 400), {"frames": 32}),
        ((260, 346), {}),
        ((125, 200), {"frames": 128}),
        ((480, 640), {"frames": 16, "charge": False}),
    ],
)
def test_another_frame_size_is_named(read, film, size, scene):
    spikes = film(size, **scene)
    assert f"--size {size[0]}x{size[1]}" in refusal(read, camera_bytes(spikes))
    assert np.array_equal(read(camera_bytes(spikes), size=size), spikes)


@pytest.mark.parametrize("size", [(400, 250), (500, 800)])
def test_a_wrong_size_is_refused_unless_the_whole_layout_is_given(read, film, size):
    content = camera_bytes(film())
    assert "--size 250x400" in refusal(read, content, size=size)
    assert read(content, size=size, stored_width=size[1], bit_order="little").shape[1:] == size


@pytest.mark.parametrize("light", [0.2, 0.01])
def test_the_other_bit_order_is_named(read, film, light):
    spikes = film(light=light, frames=128)
    assert "--bit-order big" in refusal(read, camera_bytes(spikes, "big"))
    assert "--bit-order little" in refusal(read, camera_bytes(spikes), bit_order="big")
    assert np.array_equal(read(camera_bytes(spikes, "big"), bit_order="big"), spikes)


@pytest.mark.parametrize("top", [1, 255])
def test_a_byte_a_pixel_is_named(read, film, top):
    spikes = film(frames=16)
    content = (spikes[:, ::-1] * top).tobytes()
    assert "--bit-order unpacked" in refusal(read, content)
    assert np.array_equal(read(content, bit_order="unpacked"), spikes)


def test_the_bit_order_from_a_sidecar(tmp_path, film):
    (tmp_path / "x.dat").write_bytes(camera_bytes(film(), "big"))
    (tmp_path / "camera.json").write_text('{"bit_order": "big"}')
    assert np.array_equal(sd.open_recording(tmp_path / "x.dat")[:], film())


def test_a_dark_start_does_not_hide_a_wrong_layout(read, film):
    assert "--bit-order big" in refusal(read, bytes(150 * 12_500) + camera_bytes(film(frames=128), "big"))


@pytest.mark.parametrize("padding", [0, 16])
def test_a_dim_recording_whose_length_fits_both_row_widths(read, film, padding):
    spikes = film(light=0.01, frames=125 if padding else 130)
    assert np.array_equal(read(camera_bytes(np.pad(spikes, [(0, 0), (0, 0), (0, padding)]))), spikes)


@pytest.mark.parametrize(
    "scene",
    [
        {"light": 0.01, "frames": 32},
        {"light": 0.01, "frames": 32, "size": (24, 32)},
        {"light": 0.9},
        {"contrast": 0.05, "frames": 32},
        {"contrast": 0.05, "light": 0.02, "size": (64, 96)},
        {"speed": 60},
        {"size": (8, 8)},
        {"size": (32, 45), "frames": 32},
        {"charge": False},
    ],
    ids=str,
)
def test_hard_pictures_pass(read, film, scene):
    spikes = film(**scene)
    assert holds_picture(as_window(spikes))
    assert np.array_equal(read(camera_bytes(spikes), size=spikes.shape[1:]), spikes)


@pytest.mark.parametrize("period", [3, 5, 8, 15, 16, 50])
@pytest.mark.parametrize("slant", [0, 1, 1000])
def test_railings_and_blinds_are_not_taken_for_scrambling(tmp_path, period, slant):
    rows, columns = np.mgrid[:96, :160]
    picture = 0.2 + 0.6 * ((rows if slant > 1 else columns + slant * rows) % period < period / 2)
    window = simulate_window(picture.astype(np.float32), STILL, frames=64)
    sd.write_dat(tmp_path / "x.dat", [window])
    assert holds_picture(as_window(sd.open_recording(tmp_path / "x.dat", size=(96, 160))[:]))


@pytest.mark.parametrize("scene", ["street", "halves", "ramp"])
@pytest.mark.parametrize("light", [0.05, 0.4, 1])
def test_noiseless_pixels_that_start_in_step_pass(tmp_path, street, scene, light):
    ramp = np.linspace(0.1, 1, 160) * np.ones((96, 1))
    picture = {"street": grey(street.image)[80:176, :160], "halves": 0.25 + 0.5 * (ramp > 0.4), "ramp": ramp}[scene]
    spikes = np.diff(np.floor(np.arange(129)[:, None, None] * light * picture), axis=0).astype(np.uint8)
    sd.write_dat(tmp_path / "x.dat", spikes)
    window = as_window(sd.open_recording(tmp_path / "x.dat", size=(96, 160))[:])
    assert holds_picture(window) and np.array_equal(window.unpack(), spikes)


def without_picture(kind, film):
    rng = np.random.default_rng(0)
    spikes = np.zeros((64, *SENSOR), np.uint8)
    match kind:
        case "random bytes":
            spikes = rng.integers(0, 2, spikes.shape, np.uint8)
        case "sparse noise":
            spikes[:] = rng.random(spikes.shape, np.float32) < 0.03
        case "a hot pixel":
            spikes[::5, 100, 200] = 1
        case "a hot column":
            spikes[:, :, 200] = 1
        case "many hot pixels":
            spikes[:, rng.random(SENSOR) < 0.02] = 1
        case "a covered lens":
            spikes = simulate_window(np.zeros(SENSOR, np.float32), STILL, frames=64).unpack()
        case "98% saturated":
            spikes[:] = 1
            spikes[:, 100:140, 200:250] = film((40, 50))
    return spikes


@pytest.mark.parametrize(
    "kind",
    [
        "zeros",
        "random bytes",
        "sparse noise",
        "a hot pixel",
        "a hot column",
        "many hot pixels",
        "a covered lens",
        "98% saturated",
    ],
)
def test_recordings_with_no_picture_open_and_are_known_as_such(tmp_path, film, kind):
    spikes = without_picture(kind, film)
    (tmp_path / "x.dat").write_bytes(camera_bytes(spikes))
    assert not holds_picture(sd.open_recording(tmp_path / "x.dat").packed(0, 64))
    assert not holds_picture(as_window(spikes[:32]))


def test_photographs_with_and_without_a_picture(street):
    rng = np.random.default_rng(0)
    black = np.zeros_like(street.image)
    hot = black.copy()
    hot[::50, ::50] = 255
    for empty in (black, black + 255, hot, *(rng.integers(0, top, black.shape, np.uint8) for top in (12, 256))):
        assert not image_holds_picture(empty)
    covered = cv2.GaussianBlur(rng.normal(5, 6, (480, 640, 3)).clip(0).astype(np.uint8), (3, 3), 0)
    assert not image_holds_picture(cv2.imdecode(cv2.imencode(".jpg", covered)[1], cv2.IMREAD_COLOR))
    for picture in (street.image, street.image // 20, 120 + street.image // 20, street.image[::20, ::20]):
        assert image_holds_picture(picture)
    assert image_holds_picture(street.image * np.array([1, 0, 0], np.uint8))


@pytest.mark.parametrize("scene", [{}, {"light": 0.01, "size": (200, 300)}, {"size": (40, 56)}, {"charge": False}])
def test_arrays_and_chunks_may_have_time_last(film, scene):
    spikes = film(**scene)
    last = np.ascontiguousarray(spikes.transpose(1, 2, 0))
    assert np.array_equal(as_window(last).unpack(), spikes)
    assert np.array_equal(as_window(spikes).unpack(), spikes)
    [(_, window)] = windows_of(np.split(last, [50], axis=2), 64, 64)
    assert np.array_equal(window.unpack(), spikes)


def test_arrays_that_were_unpacked_wrongly(tmp_path, film):
    reversed_bits = np.unpackbits(pack(film()).bits, axis=2)
    np.save(tmp_path / "x.npy", reversed_bits)
    for attempt in (
        lambda: as_window(reversed_bits),
        lambda: next(windows_of(reversed_bits, 64, 64)),
        lambda: sd.open_recording(tmp_path / "x.npy")[:1],
    ):
        with pytest.raises(sd.SpikeDepthError, match="bitorder"):
            attempt()
    with pytest.raises(sd.SpikeDepthError, match="should be 800"):
        as_window(film((500, 800), 16).reshape(-1, *SENSOR))


@pytest.mark.parametrize("container", ["matroska", "mp4", "avi", "mpegts", "flv", "h264", "nut"])
def test_piped_video_is_read_as_video(tmp_path, container):
    picture = np.tile(COLOUR, (3, 3, 1))  # FFmpeg needs 2 KB to know a transport stream
    video = encoded(picture, container)
    times, pictures = zip(*open_pipe(Pipe(video)).frames, strict=True)
    assert times == pytest.approx([0, 0.04, 0.08]) and error(pictures[2], picture) < 4
    (tmp_path / "x.dat").write_bytes(video)
    with pytest.raises(sd.SpikeDepthError, match="is a video"):
        sd.open_recording(tmp_path / "x.dat")


def test_pipes_that_cannot_be_read():
    with pytest.raises(sd.SpikeDepthError, match="damaged or truncated"):
        list(open_pipe(Pipe(encoded(COLOUR, "mp4")[:300])).frames)
    with pytest.raises(sd.SpikeDepthError, match="NumPy"):
        open_pipe(Pipe(b"\x93NUMPY" + bytes(25_000)))


@needs_shared
@pytest.mark.parametrize("name", ["board-and-trees.npz", "dim-helicopter.npz", "rocks.dat", "crowd.dat"])
def test_real_recordings_pass_and_their_scramblings_do_not(tmp_path, name):
    recording = sd.open_recording(SHARED / "data/spikes" / name)
    spikes = recording[:][:, :248]
    assert all(holds_picture(as_window(spikes[start : start + 32])) for start in range(0, len(spikes) - 32, 32))
    size = spikes.shape[1:]
    (tmp_path / "x.dat").write_bytes(camera_bytes(spikes))
    assert np.array_equal(sd.open_recording(tmp_path / "x.dat", size=size)[:], spikes)
    with pytest.raises(sd.SpikeDepthError, match=rf"size=\(248, {size[1]}\)"):
        sd.open_recording(tmp_path / "x.dat")
    with pytest.raises(sd.SpikeDepthError, match='bit_order="little"'):
        sd.open_recording(tmp_path / "x.dat", size=size, bit_order="big")


@needs_shared
def test_real_night_photographs_pass():
    paths = sorted((SHARED / "data/photos/night").glob("*.jpg"))
    assert paths and all(image_holds_picture(sd.read_image(path)) for path in paths)
