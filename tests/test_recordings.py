import pickle

import h5py
import numpy as np
import pytest
from conftest import SHARED, STILL, needs_shared
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays as arrays_of
from PIL import Image

import spikedepth as sd
from spikedepth.formats.images import grey
from spikedepth.simulation.motion import simulate_window
from spikedepth.spikes import arrays
from spikedepth.spikes.windows import windows_of


def stored(frames, width=None):
    """Camera bytes for upright frames, packed without the product's help."""
    padded = np.pad(frames[:, ::-1], [(0, 0), (0, 0), (0, (width or frames.shape[2]) - frames.shape[2])])
    return (padded.reshape(-1, 8) << np.arange(8)).sum(1).astype(np.uint8).tobytes()


def test_first_bit_is_the_bottom_left_pixel(tmp_path):
    (tmp_path / "one.dat").write_bytes(b"\x01" + bytes(12_499))
    recording = sd.open_recording(tmp_path / "one.dat")
    assert (len(recording), recording.size) == (1, (250, 400))
    assert np.argwhere(recording[0]).tolist() == [[249, 0]]


@pytest.mark.parametrize(("width", "count"), [(400, 26), (416, 25), (416, 130), (400, 131)])
def test_content_tells_the_row_width(tmp_path, street_spikes, width, count):
    path = tmp_path / "路 面.DAT"
    path.write_bytes(stored(street_spikes[:count], width))
    assert np.array_equal(sd.open_recording(path)[:], street_spikes[:count])


def test_noise_of_ambiguous_size_names_the_option(tmp_path):
    (tmp_path / "x.dat").write_bytes(np.random.default_rng(0).bytes(325_000))
    with pytest.raises(sd.SpikeDepthError, match="stored_width"):
        sd.open_recording(tmp_path / "x.dat")
    assert len(sd.open_recording(tmp_path / "x.dat", stored_width=416)) == 25


@pytest.mark.parametrize("size", [(1000, 1000), (260, 346)])
def test_size_from_spikecv_config_and_flip_option(tmp_path, size):
    frames = (np.random.default_rng(0).random((2, *size)) < 0.3).astype(np.uint8)
    (tmp_path / "config.yaml").write_text(f"filename: x\r\nspike_h: {size[0]}\r\nspike_w: {size[1]}\r\n")
    sd.write_dat(tmp_path / "x.dat", frames)
    assert (tmp_path / "x.dat").read_bytes() == stored(frames)
    assert np.array_equal(sd.open_recording(tmp_path / "x.dat")[:], frames)
    assert np.array_equal(sd.open_recording(tmp_path / "x.dat", flip=False)[:], frames[:, ::-1])


def test_another_sensor_is_not_misread_as_the_usual_one(tmp_path, street):
    picture = np.asarray(Image.fromarray(grey(street.image)).resize((1000, 1000)))
    sd.write_dat(tmp_path / "x.dat", [simulate_window(picture, STILL, frames=40)])
    with pytest.raises(sd.SpikeDepthError, match=r"size=\(1000, 1000\)"):
        sd.open_recording(tmp_path / "x.dat")


@pytest.mark.parametrize("width", [400, 416])
def test_cut_off_file_gives_whole_frames_and_one_warning(tmp_path, street_spikes, width):
    (tmp_path / "x.dat").write_bytes(stored(street_spikes[:40], width)[:-777])
    with pytest.warns(sd.SpikeDepthWarning, match="mid-frame") as caught:
        assert np.array_equal(sd.open_recording(tmp_path / "x.dat")[:], street_spikes[:39])
    assert len(caught) == 1


def save(path, array):
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix == ".npz":
        np.savez_compressed(path, label=3, note=np.array({}, object), spk=array)
    else:
        with h5py.File(path, "w") as file:
            file["rate"] = 5
            file.create_dataset("group/spikes", data=array, compression="gzip" if array.dtype == bool else None)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".h5"])
@pytest.mark.parametrize("time_last", [False, True])
@pytest.mark.parametrize(("dtype", "top", "order"), [(bool, 1, "C"), (np.uint8, 255, "F"), (np.float32, 1, "C")])
def test_arrays_give_the_same_frames(tmp_path, monkeypatch, street_spikes, suffix, time_last, dtype, top, order):
    monkeypatch.setattr(arrays, "_CHUNK_BYTES", 20_000)
    frames = street_spikes[:70, 100:170, 150:225]
    array = (frames.transpose(1, 2, 0) if time_last else frames) * np.uint8(top)
    save(tmp_path / f"x{suffix}", array.astype(dtype, order=order))
    recording = sd.open_recording(tmp_path / f"x{suffix}")
    assert np.array_equal(recording[:], frames)
    assert np.array_equal(recording[11:30], frames[11:30])


@pytest.mark.parametrize("suffix", [".dat", ".npy", ".npz", ".h5"])
def test_recordings_pickle(tmp_path, street_spikes, suffix):
    path = tmp_path / f"x{suffix}"
    (sd.write_dat if suffix == ".dat" else save)(path, street_spikes[:40].transpose(1, 2, 0))
    recording = sd.open_recording(path, rate_hz=40_000)
    assert np.array_equal(recording[:], street_spikes[:40])
    copy = pickle.loads(pickle.dumps(recording))
    assert copy.rate_hz == 40_000 and np.array_equal(copy[:], street_spikes[:40])


def test_ambiguous_arrays_are_named(tmp_path):
    rng = np.random.default_rng(0)
    noise = rng.random((40, 50, 60)) < rng.random((50, 60))
    np.savez(tmp_path / "two.npz", left=noise, right=~noise)
    with pytest.raises(sd.SpikeDepthError, match=r"left, right.* key"):
        sd.open_recording(tmp_path / "two.npz")
    with pytest.raises(sd.SpikeDepthError, match="time_axis"):
        sd.open_recording(tmp_path / "two.npz", key="right")
    assert np.array_equal(sd.open_recording(tmp_path / "two.npz", key="right", time_axis="last")[7], ~noise[..., 7])


def test_grey_values_are_not_spikes(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).integers(0, 256, (4, 250, 400), np.uint8))
    with pytest.raises(sd.SpikeDepthError, match="0/1"):
        sd.open_recording(tmp_path / "x.npy")[:]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.dat", None, "does not exist"),
        ("x.dat", b"", "empty"),
        ("x.dat", b"\x05\x07" * 20, "too short"),
        ("x.dat", b"\xff\xd8\xff\xe0" + bytes(25_000), "JPEG"),
        ("x.dat", b"% Data file containing CD events\n" + bytes(25_000), "event camera"),
        ("x.dat", pickle.dumps(np.zeros(25_000)), "pickle"),
        ("x.npy", pickle.dumps(np.zeros(25_000)), "not a .npy"),
        ("x.npz", b"PK\x03\x04" + bytes(100), "truncated"),
        ("x.h5", bytes(100), "not a .h5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_name_their_cause(cli, tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    assert cause in cli("info", tmp_path / name, status=1).err


@given(arrays_of(bool, st.tuples(st.integers(1, 5), st.just(8), st.integers(1, 20))))
def test_dat_round_trips_at_any_width(tmp_path_factory, spikes):
    sd.write_dat(path := tmp_path_factory.getbasetemp() / "any.dat", spikes)
    assert path.read_bytes() == np.packbits(spikes[:, ::-1], bitorder="little").tobytes()
    assert np.array_equal(sd.open_recording(path, size=spikes.shape[1:])[:], spikes)


def test_truncated_npy(tmp_path, street_spikes):
    np.save(tmp_path / "x.npy", street_spikes[:3])
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-5])
    with pytest.raises(sd.SpikeDepthError, match="truncated"):
        sd.open_recording(tmp_path / "x.npy")


@pytest.mark.parametrize("index", [-1, slice(390, 999), slice(5, 5), slice(20, 2, -7), slice(-3, None)])
def test_indexing_is_numpys(street_dat, street_spikes, index):
    assert np.array_equal(sd.open_recording(street_dat)[index], street_spikes[index])


@given(st.lists(st.integers(0, 90)), st.integers(1, 20), st.integers(1, 30), st.integers(0, 20), st.integers(45, 99))
def test_windows_do_not_depend_on_the_chunks(cuts, window, stride, start, stop):
    frames = (np.random.default_rng(0).random((90, 2, 11)) < 0.5).astype(np.uint8)
    found = list(windows_of(np.split(frames, sorted(cuts)), window, stride, start, stop))
    assert [first for first, _ in found] == list(range(start, min(stop, 90) - window + 1, stride))
    assert all(np.array_equal(spikes.unpack(), frames[first : first + window]) for first, spikes in found)


@needs_shared
@pytest.mark.parametrize("name", ["rocks", "crowd"])
def test_real_dat_files_are_upright(name):
    mean = sd.open_recording(SHARED / f"data/spikes/{name}.dat")[140:161].mean(0)
    sharp = grey(sd.read_image(SHARED / f"data/spikes/{name}.png"))
    assert np.corrcoef(mean.ravel(), sharp.ravel())[0, 1] > 0.9


@needs_shared
@pytest.mark.parametrize(("name", "shape"), [("board-and-trees", (500, 250, 400)), ("dim-helicopter", (200, 250, 250))])
def test_real_arrays_find_their_time_axis(name, shape):
    recording = sd.open_recording(SHARED / f"data/spikes/{name}.npz")
    assert (len(recording), *recording.size) == shape
