"""Kills, full disks and races, on real processes."""

import json
import subprocess
import sys
import time
from contextlib import contextmanager

import h5py
import numpy as np
import psutil
import pytest
from conftest import run_python
from PIL import Image

import spikedepth as sd

resource = pytest.importorskip("resource")


def start(*arguments):
    return subprocess.Popen([sys.executable, "-m", "spikedepth", *map(str, arguments)], stdin=subprocess.PIPE)


def kill_when(process, ready):
    with process:
        try:
            while not ready():
                assert process.poll() is None
                time.sleep(0.02)
        finally:
            process.kill()


@contextmanager
def fill_disk(size):
    """No file can grow past `size` bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_killed_live_run_keeps_its_frames(tmp_path, tiny, street_dat):
    expected = [frame.depth for frame in tiny.stream(street_dat)]
    process = start("predict", "-", "-o", tmp_path, "--model", "tiny", "--device", "cpu", "--format", "h5", "--cloud")
    process.stdin.write(street_dat.read_bytes())
    process.stdin.flush()
    kill_when(process, (tmp_path / "stdin/cloud/000002.ply").exists)
    assert not (tmp_path / "stdin/meta.json").exists() and not (tmp_path / "stdin/depth.h5").exists()
    with h5py.File(tmp_path / "stdin/unfinished.h5") as file:
        assert np.array_equal(file["depth"], expected)


def test_a_killed_simulation_leaves_no_recording_and_can_be_repeated(cli, tmp_path):
    command = "simulate", "-o", tmp_path / "x.dat", "--size", "24x32"
    kill_when(start(*command, "--frames", 10**7), lambda: any(tmp_path.glob("**/x.truth/000002.npy")))
    assert not (tmp_path / "x.dat").exists()
    cli(*command, "--frames", 128)
    assert len(sd.open_recording(tmp_path / "x.dat")) == 128 and len(list(tmp_path.glob("x.truth/0*"))) == 1
    assert not list(tmp_path.glob(".*"))


def test_sigterm_leaves_no_child(tmp_path):
    with start("simulate", "-o", tmp_path, "--layout", "stills", "--count", 10**4, "--size", "24x32") as process:
        try:
            while not any(tmp_path.glob("rgb/0*")):
                assert process.poll() is None
                time.sleep(0.05)
            children = psutil.Process(process.pid).children()
            process.terminate()
            assert process.wait(60) == 143
        finally:
            process.kill()
    _, left = psutil.wait_procs(children, 10)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in left)


def test_a_full_disk_is_reported_and_the_rerun_finishes(cli, tmp_path, tiny, pairs, street_dat):
    next(tiny.stream(street_dat))
    for command in (
        ["predict", street_dat, "-o", tmp_path / "npy", "--model", "tiny"],
        ["predict", street_dat, "-o", tmp_path / "h5", "--model", "tiny", "--format", "h5"],
        ["simulate", pairs / "rgb/0.png", "-o", tmp_path / "x.dat"],
        ["train", pairs, "-o", tmp_path / "mine", "--from", "nrf", "--steps", 1],
    ):
        with fill_disk(300_000):
            assert "Error" in cli(*command, status=1).err
        cli(*command)
    assert json.loads((tmp_path / "h5/street/meta.json").read_text())["frames"] == 3
    assert not list(tmp_path.rglob(".partial*")) and not list(tmp_path.rglob("unfinished*"))


def test_a_full_disk_leaves_the_hdf5_frames_so_far_readable(cli, tmp_path, tiny, street_dat):
    expected = [frame.depth for frame in tiny.stream(street_dat)]
    with fill_disk(3_000_000):
        cli("predict", street_dat, "-o", tmp_path, "--model", "tiny", "--format", "h5", status=1)
    with h5py.File(tmp_path / "street/unfinished.h5") as file:
        assert np.array_equal(file["depth"], expected[:2])


@pytest.mark.parametrize("room", [3_000, 100_000, 1_250_000])
def test_a_disk_that_is_full_from_the_start_gets_one_message_from_hdf5(cli, tmp_path, street_dat, room):
    command = "predict", street_dat, "--model", "tiny", "--format", "h5", "--stop", 128, "-o"
    cli(*command, tmp_path / "with room")  # fills the cache, which would otherwise have a warning of its own
    with fill_disk(room):
        (line,) = cli(*command, tmp_path / "full", status=1).err.splitlines()
    assert "too large" in line


@pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap")
def test_a_photograph_too_large_for_memory_gets_a_message_and_the_rest_finish(tmp_path, street):
    picture = Image.fromarray(street.image).convert("L")
    picture.resize((9000, 9000), Image.Resampling.NEAREST).save(tmp_path / "huge.jpg")
    picture.save(tmp_path / "usual.jpg")
    command = "-m", "spikedepth", "predict", tmp_path, "-o", tmp_path / "out", "--model", "tiny", "--device", "cpu"
    ended = run_python(*command, text=True, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2))
    assert ended.returncode == 1 and "memory" in ended.stderr and "Traceback" not in ended.stderr
    assert [path.parent.name for path in tmp_path.glob("out/*/meta.json")] == ["usual"]
