import json

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import ExifTags, Image, PngImagePlugin

import spikedepth as sd
from spikedepth.errors import for_command_line
from spikedepth.formats.calibration import Lens
from spikedepth.formats.clouds import write_cloud
from spikedepth.formats.preview import ColourScale
from spikedepth.formats.video import read_video, video_writer

T = Image.Transpose
STORED_AS = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}
RAMP = (np.arange(33)[:, None] * 5 + np.arange(51)).astype(np.uint8)


@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(RAMP).transpose(STORED_AS[orientation]).save(tmp_path / "x.jpg", exif=exif, quality=98)
    assert np.allclose(sd.read_image(tmp_path / "x.jpg")[..., 0], RAMP, atol=3)


@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "CMYK", "16-bit", "12-bit"])
def test_image_modes(tmp_path, mode):
    gain = {"16-bit": 257, "12-bit": 16}.get(mode)
    image = Image.fromarray(RAMP.astype(np.uint16) * gain) if gain else Image.fromarray(RAMP).convert(mode)
    image.save(tmp_path / "x.tiff")
    assert np.allclose(sd.read_image(tmp_path / "x.tiff"), RAMP[..., None], atol=1)


@pytest.mark.parametrize(("suffix", "step"), [("npy", 0), ("tiff", 0), ("png", 1 / 64)])
def test_depth_files_record_their_scale(tmp_path, suffix, step):
    depth = np.array([[0.5, 5, 70, 900, np.nan]], np.float32)
    sd.write_depth(tmp_path / f"x.{suffix}", depth)
    wrong_scale = None if suffix == "npy" else 5000
    assert np.allclose(sd.read_depth(tmp_path / f"x.{suffix}", wrong_scale), depth, 0, step, equal_nan=True)


def test_a_given_scale_applies_to_floats_and_a_protocols_does_not(cli, tmp_path, pairs):
    np.save(tmp_path / "millimetres.npy", np.full((2, 2), 1500.0))
    assert sd.read_depth(tmp_path / "millimetres.npy", 1000).mean() == 1.5
    assert cli("evaluate", pairs, "--predictions", pairs / "depth", "--protocol", "nyu", "--json").json()["mae"] == 0


@given(arrays(np.float32, (3, 5), elements=st.floats(0.125, 1000, width=32) | st.sampled_from([0, -1, np.nan, np.inf])))
def test_png_depth_round_trips_with_its_holes(tmp_path_factory, depth):
    sd.write_depth(path := tmp_path_factory.getbasetemp() / "depth.png", depth)
    expected = np.where(np.isfinite(depth) & (depth > 0), depth, np.nan)
    assert sd.read_depth(path) == pytest.approx(expected, abs=1 / 127, nan_ok=True)


def test_integer_depth_needs_a_scale(tmp_path):
    Image.fromarray(np.array([[0, 512]], np.uint16)).save(tmp_path / "x.png")
    with pytest.raises(sd.SpikeDepthError, match="units_per_metre") as caught:
        sd.read_depth(tmp_path / "x.png")
    assert "--depth-scale" in for_command_line(caught.value)
    assert np.array_equal(sd.read_depth(tmp_path / "x.png", 256), [[np.nan, 2]], equal_nan=True)


@pytest.mark.parametrize("suffix", ["png", "tiff", "pgm", "npy"])
def test_65535_in_a_label_is_a_hole(tmp_path, suffix):
    path = tmp_path / f"x.{suffix}"
    units = np.array([[65535, 1500, 65534]], np.uint16)
    np.save(path, units) if suffix == "npy" else Image.fromarray(units).save(path)
    assert sd.read_depth(path, 1000)[0] == pytest.approx([np.nan, 1.5, 65.534], nan_ok=True)


def test_65535_in_a_png_of_format_1_is_a_depth(tmp_path):
    text = PngImagePlugin.PngInfo()
    text.add_text("Description", "spikedepth units_per_metre=32.7675")
    Image.fromarray(np.array([[65535]], np.uint16)).save(tmp_path / "x.png", pnginfo=text)
    assert sd.read_depth(tmp_path / "x.png")[0, 0] == pytest.approx(2000)


def test_pgm_and_pfm_labels(tmp_path):
    (tmp_path / "x.pgm").write_bytes(b"P5 2 1 10000\n" + np.array([1500, 0], ">u2").tobytes())
    assert np.array_equal(sd.read_depth(tmp_path / "x.pgm", 1000), [[1.5, np.nan]], equal_nan=True)
    (tmp_path / "x.pfm").write_bytes(b"Pf\n1 3\n-1.0\n" + np.array([1.5, np.inf, 4], "<f4").tobytes())
    assert np.array_equal(sd.read_depth(tmp_path / "x.pfm"), [[4], [np.nan], [1.5]], equal_nan=True)  # bottom row first


def test_a_png_takes_the_scale_that_it_is_given(tmp_path):
    sd.write_depth(tmp_path / "x.png", np.array([[2, 900, np.nan]]), units_per_metre=256)
    assert np.asarray(Image.open(tmp_path / "x.png")).tolist() == [[512, 0, 0]]
    assert sd.read_depth(tmp_path / "x.png")[0, 0] == 2


def test_order_of_trust_for_the_focal_length(tmp_path):
    path, exif = tmp_path / "x.jpg", Image.Exif()
    Image.new("RGB", (360, 240)).save(path)
    assumed = Lens().camera((240, 360), path)
    assert (assumed.source, assumed.fov_deg) == ("assumed", pytest.approx(60))
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 50
    Image.new("RGB", (360, 240)).save(path, exif=exif)
    assert Lens().camera((240, 360), path).focal_px == pytest.approx(500)
    (tmp_path / "x.camera.json").write_text('{"focal_px": 321}')
    assert Lens().camera((240, 360), path).focal_px == 321
    (tmp_path / "camera.json").write_text('{"focal_px": 999}')
    (tmp_path / "x.camera.json").write_text('{"fov_deg": 90}')
    assert Lens().camera((240, 360), path).focal_px == pytest.approx(180)
    (tmp_path / "x.camera.json").unlink()
    assert Lens(fov_deg=90).camera((240, 360), path).focal_px == pytest.approx(180)
    assert Lens(focal_mm=8, pixel_pitch_um=20).camera((240, 360), path).focal_px == 400


def test_millimetres_typed_as_pixels():
    with pytest.raises(sd.SpikeDepthError, match=r"179\.0 degrees"):
        Lens(focal_px=18).camera((3000, 4000))


MATRIX = [500.0, 0, 319.5, 0, 520.0, 199.5, 0, 0, 1]
SIZE = "image_width: 640\nimage_height: 400\n"


@pytest.mark.parametrize(
    "text",
    [
        f"%YAML:1.0\n---\n{SIZE}camera_matrix: !!opencv-matrix\n   rows: 3\n   cols: 3\n   dt: d\n   data: {MATRIX}\n",
        f"\ufeff{SIZE}camera_name: left\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {MATRIX}\n".replace(
            "\n", "\r\n"
        ),
        f"height: 400\nwidth: 640\nk: {MATRIX}\n---\n",
        json.dumps({"width": 640, "height": 400, "K": np.reshape(MATRIX, (3, 3)).tolist()}, indent="\t"),
    ],
    ids=["opencv", "ros", "topic", "json"],
)
def test_calibration_files(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text.encode())
    camera = Lens(calibration=tmp_path / "c.yaml").camera((200, 320))
    assert (camera.fx, camera.fy, camera.cx, camera.cy) == (250, 260, 159.5, 99.5)
    with pytest.raises(sd.SpikeDepthError, match="400x640"):
        Lens(calibration=tmp_path / "c.yaml").camera((300, 320))


def cloud_of(tmp_path, depth, camera):
    result = sd.DepthMap(depth.astype(np.float32), None, None, camera, sky_m=100)
    write_cloud(tmp_path / "x.ply", result, np.full((*depth.shape, 3), (10, 20, 30), np.uint8))
    return trimesh.load(tmp_path / "x.ply")


def test_cloud_follows_the_pinhole_formula(tmp_path):
    cloud = cloud_of(tmp_path, np.full((3, 4), 2.0), sd.Camera((3, 4), 10, 20, 0.5, 2))
    assert np.allclose(cloud.vertices, [[(x - 0.5) / 5, (y - 2) / 10, 2] for y in range(3) for x in range(4)])
    assert (cloud.colors[:, :3] == (10, 20, 30)).all()


def test_cloud_has_no_sky_and_no_flying_pixels(tmp_path):
    depth = np.interp(np.arange(90), [25, 31, 60, 64], [2, 6, 6, 200]) * np.ones((10, 1))
    depths = cloud_of(tmp_path, depth, sd.Camera.from_focal((10, 90), 400)).vertices[:, 2]
    assert set(depths) == {2, 6} and len(depths) > 500


def test_colour_scale_is_logarithmic_and_marks_holes():
    scale = ColourScale(1, 100)
    colours = scale.colours(np.array([0.1, 1, 100, 5000, np.nan]))
    assert scale.position(np.array(10)) == pytest.approx(0.5)
    assert (
        (colours[0] == colours[1]).all() and (colours[2] == colours[3]).all() and len(np.unique(colours, axis=0)) == 3
    )


def test_an_interrupted_video_leaves_no_file(tmp_path):
    with pytest.raises(KeyboardInterrupt), video_writer(tmp_path / "x.mp4") as add:
        add(np.zeros((11, 15, 3), np.uint8))
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


def test_video_times_and_rotation(tmp_path):
    import av

    with av.open(tmp_path / "x.mp4", "w") as container:
        stream = container.add_stream("libx264", 10)
        stream.codec_context.height, stream.codec_context.width = 16, 32
        stream.set_display_rotation(90)
        bright_on_right = np.zeros((16, 32, 3), np.uint8)
        bright_on_right[:, 16:] = 255
        for _ in range(3):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(bright_on_right, "rgb24")))
        container.mux(stream.encode())
    times, images = zip(*read_video(tmp_path / "x.mp4"), strict=True)
    assert times == pytest.approx([0, 0.1, 0.2])
    assert images[0].shape == (32, 16, 3) and images[0][:12].min() > 200  # a quarter turn anticlockwise
