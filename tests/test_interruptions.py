"""Kills, full disks and races, on real processes."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
from conftest import run_python

import spikedepth as sd
from spikedepth.inference.graph_cache import CACHE_VARIABLE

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
    kill_when(start(*command, "--frames", 10**7), (tmp_path / "x.truth/000002.npy").exists)
    assert not (tmp_path / "x.dat").exists()
    cli(*command, "--frames", 128)
    assert len(sd.open_recording(tmp_path / "x.dat")) == 128 and len(list(tmp_path.glob("x.truth/0*"))) == 1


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


def test_a_cache_that_cannot_be_written_costs_only_time(monkeypatch, tmp_path, street):
    expected = sd.load_model("nrf", device="cpu").predict_image(street.image).depth
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    with fill_disk(300_000), pytest.warns(sd.SpikeDepthWarning, match="Could not cache"):
        assert np.allclose(sd.load_model("nrf", device="cpu").predict_image(street.image).depth, expected, 1e-5)
    assert np.array_equal(sd.load_model("nrf", device="cpu").predict_image(street.image).depth, expected)


def test_two_first_runs_share_the_cache(monkeypatch, tmp_path, pairs):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path / "cache"))
    command = "-m", "spikedepth", "predict", pairs / "rgb/0.png", "--model", "nrf", "--device", "cpu", "-o"
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda name: run_python(*command, tmp_path / name, check=True), "ab"))
    assert not any(run.stderr for run in runs) and len(list(tmp_path.rglob("checksums.json"))) == 1
    assert np.array_equal(*(np.load(tmp_path / name / "0/depth/000000.npy") for name in "ab"))
