"""Every way into an 8-bit picture: files, PIL images, arrays, video and folders."""

import io
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, TiffImagePlugin

import spikedepth as sd
from spikedepth.formats.folders import describe_skipped, list_folder
from spikedepth.formats.images import as_rgb, describe_image, is_image
from spikedepth.formats.levels import Levels
from spikedepth.formats.video import describe_video, is_video, read_video

ROWS, COLUMNS = np.mgrid[:48, :64]
GREY = (ROWS * 2 + COLUMNS * 2.5).astype(np.uint8)
COLOUR = np.dstack([GREY, GREY[::-1], 255 - GREY])


def error(picture, expected):
    assert picture.dtype == np.uint8 and picture.shape == (*expected.shape[:2], 3)
    return np.abs(picture - np.atleast_3d(expected).astype(float)).mean()


@pytest.mark.parametrize(("mode", "allowed"), [("P", 4), ("YCbCr", 2), ("HSV", 2), ("CMYK", 0), ("RGBA", 0)])
def test_pil_images_give_their_colours(mode, allowed):
    assert error(as_rgb(Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)), COLOUR) <= allowed


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
def test_a_pil_image_is_turned_as_its_file_is(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(COLOUR)).save(tmp_path / f"x.{suffix}", exif=exif, lossless=True)
    assert error(sd.read_image(tmp_path / f"x.{suffix}"), COLOUR) == 0
    with Image.open(tmp_path / f"x.{suffix}") as image:
        assert error(as_rgb(image), COLOUR) == error(as_rgb(image), COLOUR) == 0


@pytest.mark.parametrize(
    ("dtype", "black", "white", "stray"),
    [
        (np.float32, 0, 1, 1.02),
        (np.float32, 0, 1, np.inf),
        (np.float32, 0, 255, np.nan),
        (np.float32, -1, 1, -9999),
        (np.float32, 0, 1e-4, 1),
        (np.uint16, 0, 1023, 65535),
        (np.uint16, 0, 4095, 30000),
        (np.uint16, 51241, 52181, 0),
        (np.int32, 0, 1 << 20, -1),
    ],
)
def test_levels_keep_the_contrast(tmp_path, dtype, black, white, stray):
    samples = (black + GREY / 255 * (white - black)).astype(dtype)
    samples[5, 7] = stray
    Image.fromarray(samples).save(tmp_path / "x.tiff")
    picture = sd.read_image(tmp_path / "x.tiff")
    assert error(picture, GREY) < 6
    assert np.array_equal(as_rgb(samples), picture)


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [
        ("png", np.uint16, 1023),
        ("tiff", np.uint16, 4095),
        ("ppm", np.uint16, 1023),
        ("tiff", "f4", 1),
        ("pfm", "f4", 1),
    ],
)
def test_colour_of_over_8_bits(tmp_path, suffix, dtype, white):
    cv2.imwrite(tmp_path / f"x.{suffix}", (COLOUR[..., ::-1] / 255 * white).astype(dtype))
    assert error(sd.read_image(tmp_path / f"x.{suffix}"), COLOUR) < 1


def test_16_bit_colour_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    stored = np.rot90(COLOUR[..., ::-1]).astype(np.uint16) * 4
    tags = np.frombuffer(exif.tobytes().removeprefix(b"Exif\0\0"), np.uint8)
    cv2.imwriteWithMetadata(tmp_path / "x.png", stored, [cv2.IMAGE_METADATA_EXIF], [tags])
    assert error(sd.read_image(tmp_path / "x.png"), COLOUR) < 1


def test_brightness_does_not_jump_where_another_bit_comes_into_use():
    means = [as_rgb((GREY / GREY.max() * top).astype(np.uint16)).mean() for top in range(1000, 1200, 10)]
    assert np.abs(np.diff(means)).max() < 3


def test_levels_are_steady_over_a_sequence_and_follow_a_lasting_change():
    levels = Levels()
    counts = 51_000 + GREY.astype(np.uint16) * 4
    warm = counts.copy()
    warm[:8, :8] = 52_400
    assert np.array_equal(as_rgb(counts, levels)[8:], as_rgb(warm, levels)[8:])
    means = [as_rgb(counts + 600, levels).mean() for _ in range(20)]
    assert np.diff(means).min() > -8 and means[-1] < means[0] - 5
    assert error(as_rgb(counts + 5000, levels), GREY) < 6


@pytest.mark.parametrize("shape", [(3, 48, 64), (48,), (0, 4), (2, 48, 64, 3)])
def test_arrays_that_are_no_image(shape):
    with pytest.raises(sd.SpikeDepthError, match="image"):
        as_rgb(np.zeros(shape, np.uint8))


@pytest.mark.parametrize("name", ["x.tga", "x.jp2", "x.pcx", "x.sgi", "x.JFIF", "no-suffix"])
def test_whatever_pillow_opens(tmp_path, name):
    Image.fromarray(COLOUR).save(tmp_path / name, None if "." in name else "PNG")
    assert is_image(tmp_path / name) and not is_video(tmp_path / name)
    assert error(sd.read_image(tmp_path / name), COLOUR) < 3
    assert describe_image(tmp_path / name)["width"] == 64


def test_heic_is_read_upright_and_leaves_pillow_as_it_was():
    path = Path(__file__).parent / "fixtures/on-its-side.heic"  # COLOUR, stored turned
    assert error(sd.read_image(path), COLOUR) < 3
    assert ".heic" not in Image.registered_extensions()


def test_a_picture_too_large_for_memory(tmp_path, monkeypatch):
    def exhausted(image):
        raise MemoryError

    Image.fromarray(COLOUR).save(tmp_path / "x.png")
    monkeypatch.setattr(Image.Image, "tobytes", exhausted)
    with pytest.raises(sd.SpikeDepthError, match="too large for the memory"):
        sd.read_image(tmp_path / "x.png")


@pytest.mark.parametrize(("suffix", "step_s"), [("gif", 0.1), ("webp", 0.1), ("png", 0.1), ("tiff", 1 / 30)])
def test_files_of_several_frames_are_video(tmp_path, suffix, step_s):
    path = tmp_path / f"x.{suffix}"
    frames = [np.roll(GREY, 9 * index, 1) for index in range(3)]
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, duration=100, lossless=True)
    assert is_video(path) and describe_video(path)["frames"] == 3
    times, pictures = zip(*read_video(path), strict=True)
    assert times == pytest.approx([0, step_s, 2 * step_s])
    assert max(map(error, pictures, frames, strict=True)) == 0
    with pytest.warns(sd.SpikeDepthWarning, match="3 frames"):
        assert error(sd.read_image(path), GREY) == 0


def test_pages_of_12_bit_colour_share_their_levels(tmp_path):
    pages = [COLOUR.astype(np.uint16) * 16, COLOUR.astype(np.uint16) * 7]
    cv2.imwritemulti(tmp_path / "x.tiff", [page[..., ::-1] for page in pages])
    _, (bright, dim) = zip(*read_video(tmp_path / "x.tiff"), strict=True)
    assert error(bright, COLOUR) < 1 and error(dim, COLOUR * (7 / 16)) < 2


def test_previews_inside_a_photograph_do_not_make_it_a_video(tmp_path):
    image = Image.fromarray(COLOUR)
    image.save(tmp_path / "x.jpg", "MPO", save_all=True, append_images=[image.reduce(2)])
    with TiffImagePlugin.AppendingTiffWriter(tmp_path / "x.tiff", new=True) as file:
        image.save(file, "TIFF")
        file.newFrame()
        image.reduce(2).save(file, "TIFF", tiffinfo={254: 1})
    for name in ("x.jpg", "x.tiff"):
        assert not is_video(tmp_path / name) and error(sd.read_image(tmp_path / name), COLOUR) < 3


def encoded(stored, container_format, codec="libx264", prepare=lambda stream: None):
    """Three frames of `stored` as a video's bytes."""
    with av.open(file := io.BytesIO(), "w", container_format) as container:
        stream = container.add_stream(codec, 25)
        stream.codec_context.height, stream.codec_context.width = stored.shape[:2]
        prepare(stream)
        for _ in range(3):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(stored), "rgb24" if stored.ndim == 3 else "gray16le"
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file.getvalue()


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirror", ["hflip", "vflip"])
def test_mirrored_video(tmp_path, degrees, mirror):
    video = encoded(COLOUR, "mp4", prepare=lambda stream: stream.set_display_rotation(degrees, **{mirror: True}))
    (tmp_path / "x.mp4").write_bytes(video)
    shown = np.flip(np.rot90(COLOUR, degrees // 90), 1 if mirror == "hflip" else 0)
    assert error(next(read_video(tmp_path / "x.mp4"))[1], shown) < 4


@pytest.mark.parametrize(("suffix", "container_format"), [("mp4", "mp4"), ("mkv", "matroska")])
def test_video_with_wide_pixels(tmp_path, suffix, container_format):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    path = tmp_path / f"x.{suffix}"
    path.write_bytes(encoded(COLOUR[:, ::2], container_format, prepare=widen))
    assert error(next(read_video(path))[1], COLOUR) < 4
    assert [describe_video(path)[fact] for fact in ("frames", "height", "width")] == [3, 48, 64]


def test_video_of_10_bits_in_16(tmp_path):
    def deepen(stream):
        stream.codec_context.pix_fmt = "gray16le"

    (tmp_path / "x.mkv").write_bytes(encoded(GREY.astype(np.uint16) * 4, "matroska", "ffv1", deepen))
    assert error(next(read_video(tmp_path / "x.mkv"))[1], GREY) < 1


def test_folders_follow_links_without_loops_and_count_the_rest(tmp_path):
    for name in ("in/10.png", "in/2.png", "in/._2.png", "in/2.camera.json", "in/a.txt", "in/b.CR2", "far/c.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    for link, target in (("in/linked", "far"), ("far/back", "in"), ("in/up", "."), ("in/self.txt", "in/self.txt")):
        (tmp_path / link).symlink_to(tmp_path / target)
    listing = list_folder(tmp_path / "in", {".png"})
    assert listing.files == [tmp_path / "in" / name for name in ("2.png", "10.png", "linked/c.png")]
    assert describe_skipped(listing.skipped) == "Skipped 3 files that are not inputs: 2 .txt, 1 .cr2."
