"""Damaged and hostile files end in a result or a message: never a traceback, a hang or a huge allocation."""

import contextlib
import json
import sys
import zipfile

import h5py
import numpy as np
import pytest
from conftest import run_python
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file

import spikedepth as sd
from spikedepth.datasets.dense import read_timestamps
from spikedepth.formats.calibration import read_calibration
from spikedepth.networks.card import read_card
from spikedepth.sidecars import read_sidecar

SPIKES = (np.random.default_rng(0).random((40, 8, 16)) < 0.2).astype(np.uint8)


def frames(path):
    return sd.open_recording(path, time_axis="first")[:50]


def write_card(path, **settings):
    save_file({}, path, {"spikedepth": json.dumps({"format_version": 1, "settings": settings})})


def beside_a_dat(path):
    sd.write_dat(path.with_name("x.dat"), SPIKES)
    return sd.open_recording(path.with_name("x.dat"))[:50]


def text(content):
    return lambda path: path.write_text(content)


PARSERS = {
    "a.npy": (lambda path: np.save(path, SPIKES), frames),
    "a.npz": (lambda path: np.savez_compressed(path, spk=SPIKES), frames),
    "a.dat": (lambda path: path.write_bytes(bytes(25_000)), frames),
    "depth.npy": (lambda path: np.save(path, np.ones((3, 4))), sd.read_depth),
    "depth.png": (lambda path: sd.write_depth(path, np.ones((3, 4))), sd.read_depth),
    "events.npy": (lambda path: np.save(path, np.ones((3, 4), int)), sd.read_events),
    "events.txt": (text("t x y p\n0.5 3 1 1\n0.75 0 2 0\n"), sd.read_events),
    "timestamps.txt": (text("0 0.0\n1 0.033\n"), read_timestamps),
    "camera.json": (text('{"height": 8, "width": 16, "rate_hz": 4e4}'), beside_a_dat),
    "x.camera.json": (text('{"focal_px": 300}'), lambda path: read_sidecar(path.with_name("x.png"))),
    "config.yaml": (text("spike_h: 8\nspike_w: 16\n"), beside_a_dat),
    "lens.yaml": (
        text("image_width: 40\nimage_height: 25\nK: [40, 0, 20, 0, 40, 12, 0, 0, 1]\n"),
        lambda path: read_calibration(path, (250, 400)),
    ),
    "card.safetensors": (lambda path: write_card(path, architecture="nrf", trees=2), read_card),
}
SPLICES = st.binary(max_size=4) | st.sampled_from([b"0", b"-1", b"9" * 30, b"e999", b"nan", b"\n", b",", b"0.5"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", PARSERS)
def test_fuzzed_files(tmp_path, name):
    write, read = PARSERS[name]
    path = tmp_path / name
    write(path)
    clean = path.read_bytes()
    read(path)

    @given(
        st.lists(st.tuples(st.integers(0, min(len(clean), 200)), st.integers(0, 4), SPLICES), min_size=1, max_size=3)
    )
    def survives(edits):
        content = bytearray(clean)
        for start, length, splice in edits:
            content[start : start + length] = splice
        path.write_bytes(content)
        with contextlib.suppress(sd.SpikeDepthError):
            read(path)

    survives()


CAPPED = """
import pathlib, resource, sys
import spikedepth as sd
from spikedepth.networks.card import read_card
resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        {".safetensors": read_card, ".pgm": sd.read_image}.get(path.suffix, sd.open_recording)(path)
    except sd.SpikeDepthError as error:
        print(path.name, " ".join(str(error).split()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_huge_declared_sizes_are_refused_under_a_memory_cap(tmp_path):
    for name, shape in (("long", (10**12, 250, 400)), ("rows", (250, 400, 10**7)), ("wide", (9000, 9000, 9))):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("spikes", shape, np.uint8, chunks=(1, 8, 8))
    with (tmp_path / "header.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (10**9, 250, 400)})
    with zipfile.ZipFile(tmp_path / "zipped.npz", "w") as archive:
        archive.write(tmp_path / "header.npy", "spk.npy")
    (tmp_path / "picture.pgm").write_bytes(b"P5 60000 60000 255 ")
    write_card(tmp_path / "forest.safetensors", architecture="nrf", trees=10**6)
    write_card(tmp_path / "spike-t.safetensors", architecture="spike-t", width=6 * 10**6)
    lines = run_python("-c", CAPPED, tmp_path, text=True, check=True).stdout.splitlines()
    causes = ["more than", "truncated", "at most", "exceeds limit", "at most", "less than", "at most", "truncated"]
    assert [cause for cause, line in zip(causes, lines, strict=True) if cause not in line] == []
