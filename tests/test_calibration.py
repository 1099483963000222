import io
import json
import struct

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

import spikedepth as sd
from spikedepth.errors import for_command_line
from spikedepth.formats.calibration import Lens, read_calibration
from spikedepth.sidecars import read_sidecar, write_sidecar

SIZE = (480, 640)
K = np.array([[430.0, 0, 318], [0, 432, 242], [0, 0, 1]])
D = [-0.2, 0.05, 0.001, -0.002]
ROWS = K.ravel().tolist()
COLUMNS = K.T.ravel().tolist()
LARGE = [1290.0, 0, 955, 0, 1296, 727, 0, 0, 1]  # the same camera at 1440x1920
P = [296.0, 0, 320, 0, 0, 296, 240, 0, 0, 0, 1, 0]
KITTI_P = "430 0 318 44.8 0 432 242 0.2 0 0 1 0.003"
REALSENSE = {"width": 640, "height": 480, "fx": 430, "fy": 432, "ppx": 318, "ppy": 242}


def spaced(numbers):
    return " ".join(map(str, numbers))


def from_opencv(suffix, **fields):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.writeComment("flags: +fix_k3")
    for key, value in fields.items():
        storage.write(key, value)
    return storage.releaseAndGetString()


def kalibr(model, focal=430, name="cam0"):
    return (
        f"{name}:\n  T_cam_imu:\n  - [1, 0, 0, 0]\n  camera_model: pinhole\n  distortion_coeffs: {D}\n"
        f"  distortion_model: {model}\n  intrinsics: [{focal}, 432, 318, 242]\n  resolution: [640, 480]\n"
    )


def ros(projection, model="plumb_bob", distortion=D):
    return (
        f"image_width: 640\nimage_height: 480\ncamera_matrix:\n  rows: 3\n  cols: 3\n  data: {ROWS}\n"
        f"distortion_model: {model}\ndistortion_coefficients:\n  data: {distortion}\n"
        f"projection_matrix:\n  rows: 3\n  cols: 4\n  data: {projection}\n"
    )


OPENCV = {"image_width": 640, "image_height": 480, "camera_matrix": K, "distortion_coefficients": np.array([D])}
PINHOLES = {
    "plain": "430 0 318\n0 432 242\n0 0 1\n",
    "csv": "\ufeff430,0,318\r\n0,432,242\r\n0,0,1\r\n",
    "quoted": '"430","0","318"\n"0","432","242"\n"0","0","1"\n',
    "scannet": "430 0 318 0\n0 432 242 0\n0 0 1 0\n0 0 0 1\n",
    "kitti": "".join(f"P{camera}: {KITTI_P}\n" for camera in range(4)) + "Tr: 1 0 0 0 0 1 0 0 0 0 1 0\n",
    "kitti-raw": f"calib_time: 09-Jan-2012 13:57:47\nS_02: 1392 512\nK_02: 960 0 696 0 957 224 0 0 1\n"
    f"D_02: -0.37 0.2 0 0 -0.07\nS_rect_02: 6.4e+02 4.8e+02\nP_rect_02: {KITTI_P}\n",
    "middlebury": "cam0=[430 0 318; 0 432 242; 0 0 1]\ndoffs=0\nwidth=640\nheight=480\n",
    "open3d": json.dumps({"height": 480, "intrinsic_matrix": COLUMNS, "width": 640}, indent="\t"),
    "open3d-view": json.dumps({"extrinsic": [1] * 16, "intrinsic": {"intrinsic_matrix": COLUMNS}}),
    "realsense-viewer": json.dumps(
        {f"rectified.0.{key}": 2 * value for key, value in REALSENSE.items()}
        | {f"rectified.1.{key}": value for key, value in REALSENSE.items()}
        | {f"rectified.10.{key}": value for key, value in (REALSENSE | {"height": 0}).items()}
    ),
    "float-size": json.dumps({"width": 1920.0, "height": 1440.0, "K": LARGE}),
    "resolution-list": f"cameraResolution: [1920, 1440]\ncameraMatrix: {LARGE}",
    "resolution-mapping": json.dumps({"cameraResolution": {"width": 1920, "height": 1440}, "intrinsics": LARGE}),
    "image-size": f'<?xml version="1.0"?>\n<opencv_storage>\n<imageSize>\n  1920 1440</imageSize>\n'
    f"<K>{spaced(LARGE)}</K>\n</opencv_storage>\n",
}
DISTORTED = {
    **{f"opencv{suffix}": from_opencv(suffix, **OPENCV) for suffix in (".xml", ".json", ".yaml")},
    "kalibr": kalibr("radtan") + kalibr("radtan", 431, "cam1"),
    "ros": ros([431, 0, 318, 0, 0, 431, 242, 0, 0, 0, 1, 0]),
    "realsense": json.dumps(REALSENSE | {"model": "distortion.inverse_brown_conrady", "coeffs": D}),
    "realsense-nested": json.dumps({"color": {"intrinsics": REALSENSE | {"coeffs": D}}, "depth": REALSENSE}),
    "matlab": json.dumps(
        {
            "ImageSize": [480, 640],
            "IntrinsicMatrix": K.T.tolist(),
            "RadialDistortion": D[:2],
            "TangentialDistortion": D[2:],
        }
    ),
    "colmap": f"# Camera list with one line of data per camera:\n1 OPENCV 640 480 430 432 318 242 {spaced(D)}\n",
    "nerfstudio": json.dumps(
        {"w": 640, "h": 480, "fl_x": 430, "fl_y": 432, "cx": 318, "cy": 242}
        | dict(zip(("k1", "k2", "p1", "p2"), D, strict=True))
    ),
}
FISHEYES = {
    "opencv": from_opencv(".xml", **OPENCV, fisheye_model=1),
    "kalibr": kalibr("equidistant"),
    "ros": ros([0] * 12, "equidistant", [*D, 0]),
    "orb-slam": '%YAML:1.0\nCamera.type: "KannalaBrandt8"\nCamera1.fx: 430\nCamera1.fy: 432\nCamera1.cx: 318\n'
    + "Camera1.cy: 242\nCamera.width: 640\nCamera.height: 480\n"
    + "".join(f"Camera1.k{index + 1}: {k}\n" for index, k in enumerate(D)),
}


@pytest.fixture
def read(tmp_path):
    def read_text(text, size=SIZE, camera="", **options):
        (tmp_path / "lens").write_bytes(text.encode())
        return read_calibration(tmp_path / f"lens{camera}", size, **options)

    return read_text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "distortion", "fisheye"),
    [
        pytest.param(text, distortion, fisheye, id=name + "-fisheye" * fisheye)
        for texts, distortion, fisheye in ((PINHOLES, [], False), (DISTORTED, D, False), (FISHEYES, D, True))
        for name, text in texts.items()
    ],
)
def test_the_common_tools_files(read, text, distortion, fisheye):
    camera = read(text)
    assert camera.matrix == pytest.approx(K)
    assert (np.trim_zeros(list(camera.distortion)), camera.fisheye) == (distortion, fisheye)


def test_arrays_saved_from_python(tmp_path):
    np.savez(tmp_path / "lens.npz", mtx=K, dist=[D], rvecs=np.zeros((9, 3)))
    assert read_calibration(tmp_path / "lens.npz", SIZE).as_json() == {
        **{"fx": 430, "fy": 432, "cx": 318, "cy": 242},
        **{"distortion_model": "plumb_bob", "distortion": D},
    }


def test_raw_or_rectified(read):
    raw = read(ros(P), rectified=False)
    rectified = read(ros(P), rectified=True)
    assert (raw.fx, list(raw.distortion), rectified.fx, rectified.distortion) == (430, D, 296, ())
    with pytest.raises(sd.SpikeDepthError, match=r"430 px.*296 px.*rectified=True") as caught:
        read(ros(P))
    assert "--raw or --rectified" in for_command_line(caught.value)
    assert read(PINHOLES["kitti-raw"], (512, 1392)).distortion[0] == -0.37  # the size says which
    assert read(DISTORTED["kalibr"], rectified=True) == read(PINHOLES["plain"])


def test_one_of_several_cameras(read):
    rig = kalibr("radtan") + kalibr("radtan", 600, "cam1")
    with pytest.warns(sd.SpikeDepthWarning, match=r"cam0 is used.*lens:cam1"):
        assert read(rig).fx == 430
    assert read(rig, camera=":cam1").fx == 600


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"K: {LARGE}", "far from the middle.*1454x1910"),
        (f"width: 640\nheight: 480\nK: {LARGE}", "far from the middle"),
        ("K: [215, 0, 160, 0, 215, 120, 0, 0, 1]", "far from the middle"),
        (f"width: 1920\nheight: 1080\nK: {LARGE}", "1080x1920.*another shape"),
        (kalibr("radtan").replace("pinhole", "omni"), "lens model, omni"),
        (f"K: {[0] * 9}", "no camera matrix"),
        (json.dumps(REALSENSE | {"coeffs": [None, *D]}), "'null' is not a number"),
        ("1 2 3\n4 5 6\n7 8 9", "not a camera matrix"),
    ],
)
def test_calibrations_that_cannot_be_this_frames(read, text, cause):
    with pytest.raises(sd.SpikeDepthError, match=cause):
        read(text)


def test_a_sidecars_focal_length_follows_its_size(tmp_path):
    (tmp_path / "camera.json").write_text('{"focal_px": 400, "height": 250, "width": 400}')
    assert Lens().camera((500, 800), tmp_path / "a.mp4").fx == 800
    with pytest.raises(sd.SpikeDepthError, match=r"250x400.*960x1280"):
        Lens().camera((960, 1280), tmp_path / "a.mp4")
    (tmp_path / "a.camera.json").write_text('{"focal_px": 1000}')
    assert Lens().camera((960, 1280), tmp_path / "a.mp4").fx == 1000


def test_a_sidecar_names_a_calibration_a_mask_and_a_rotation(tmp_path):
    (tmp_path / "lens.yaml").write_text(ros(P))
    Image.fromarray(np.uint8(np.arange(48)[:, None] < 40) * np.ones(64, np.uint8)).save(tmp_path / "bonnet.png")
    facts = {"calibration": "lens.yaml", "rectified": True, "mask": "bonnet.png", "rotate": 180}
    (tmp_path / "camera.json").write_text(json.dumps(facts))
    path = tmp_path / "a.mp4"
    camera = Lens().camera(SIZE, path)
    assert (camera.fx, camera.rotate, camera.mask.sum(axis=0)[0]) == (296, 180, 400)
    overridden = Lens(focal_px=500, rotate=0).camera(SIZE, path)
    assert (overridden.fx, overridden.rotate, overridden.mask.sum(axis=0)[0]) == (500, 0, 400)
    assert {file.name for file in Lens().files(path)} == {"camera.json", "lens.yaml", "bonnet.png"}


def test_two_files_with_one_stem_keep_their_own_sidecars(tmp_path):
    (tmp_path / "room.jpg").touch()
    write_sidecar(tmp_path / "room.jpg", focal_px=518, rotate=90)
    write_sidecar(tmp_path / "room.dat", focal_px=324)
    assert json.loads((tmp_path / "room.camera.json").read_text()) == read_sidecar(tmp_path / "room.jpg")
    assert (read_sidecar(tmp_path / "room.jpg")["focal_px"], read_sidecar(tmp_path / "room.dat")) == (
        518,
        {"focal_px": 324},
    )


TAKEN = {Tag.ExifImageWidth: 360, Tag.ExifImageHeight: 240}
EQUIVALENT = {Tag.FocalLengthIn35mmFilm: 50}
DENSITY = {Tag.FocalLength: 50.0, Tag.FocalPlaneXResolution: 100.0, Tag.FocalPlaneResolutionUnit: 3}
EDITS = {
    "none": lambda image: image,
    "turned": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "halved": lambda image: image.resize((180, 120)),
    "cropped": lambda image: image.crop((90, 60, 270, 180)),
    "squared": lambda image: image.crop((60, 0, 300, 240)),
}


def exif_bytes(tags, thumbnail):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update(tags)
    tiff = bytearray(exif.tobytes()[6:])
    if thumbnail:  # Pillow does not write one
        thumbnail.resize((160, 107)).save(jpeg := io.BytesIO(), "JPEG")
        struct.pack_into(">I", tiff, 10 + 12 * struct.unpack_from(">H", tiff, 8)[0], len(tiff))
        entries = (Tag.JpegIFOffset, 4, 1, len(tiff) + 30, Tag.JpegIFByteCount, 4, 1, jpeg.tell())
        tiff += struct.pack(">HHHIIHHIII", 2, *entries, 0) + jpeg.getvalue()
    return b"Exif\0\0" + tiff


@pytest.mark.parametrize(
    ("tags", "edit", "has_thumbnail", "focal_px"),
    [
        (TAKEN | DENSITY, "none", False, 500),
        (TAKEN | DENSITY | EQUIVALENT, "turned", False, 500),
        (TAKEN | DENSITY, "halved", True, 250),
        (TAKEN | EQUIVALENT, "halved", True, 250),
        (TAKEN | EQUIVALENT, "cropped", True, None),
        (TAKEN | EQUIVALENT, "cropped", False, None),
        (EQUIVALENT, "squared", False, None),
        (DENSITY, "halved", False, None),
        ({Tag.ExifImageWidth: 180, Tag.ExifImageHeight: 120} | DENSITY | EQUIVALENT, "halved", False, None),
        (TAKEN | EQUIVALENT | {Tag.DigitalZoomRatio: 2.0}, "none", False, None),
    ],
)
def test_exif_is_right_or_unknown(tmp_path, street, tags, edit, has_thumbnail, focal_px):
    taken = Image.fromarray(street.image[:240, :360])
    image = EDITS[edit](taken)
    image.save(tmp_path / "x.jpg", exif=exif_bytes(tags, has_thumbnail and taken))
    camera = Lens().camera(image.size[::-1], tmp_path / "x.jpg")
    assert (camera.fx if camera.source == "exif" else None) == pytest.approx(focal_px)
