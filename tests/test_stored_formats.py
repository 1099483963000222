"""What a release stored must open in every later one. Never regenerate a folder under fixtures/: add one.

A checkpoint of each architecture would take megabytes, so those are kept as their metadata and tensor shapes, and are
filled with seeded numbers here.
"""

import gzip
import json
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import trimesh
from safetensors.numpy import save_file

import spikedepth as sd
from spikedepth.jobs.output import is_output_folder
from spikedepth.networks.checkpoints import load_network

FORMAT_1 = Path(__file__).parent / "fixtures/format-1"
LAYOUTS = {
    f"{path.parent.name} {architecture}": layout
    for path in sorted(FORMAT_1.parent.glob("format-*/layouts.json.gz"))
    for architecture, layout in json.loads(gzip.decompress(path.read_bytes())).items()
}


def seeded(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape).astype(np.float32)
    if name.endswith(("running_var", "spread", "factor")) or (name.endswith("weight") and len(shape) == 1):
        return np.asarray(0.5 + 0.2 * np.abs(values))
    return np.asarray(values / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.1 * values, np.float32)


def depth_from(layout, path):
    save_file({name: seeded(name, shape) for name, shape in layout["tensors"].items()}, path, layout["metadata"])
    given = np.random.RandomState(0).random_sample((1, *layout["input"])).astype(np.float32)
    network = load_network(path)
    spikes = network.settings.takes_spikes and given.shape[1] != 3
    with torch.no_grad():
        features = network.features(torch.from_numpy(given), torch.ones(1), spikes)
        return network.read_out(features)[0, :, 1::3, 1::3].numpy()


@pytest.mark.parametrize("architecture", LAYOUTS)
def test_every_architectures_checkpoint_means_what_it_meant(tmp_path, architecture):
    layout = LAYOUTS[architecture]
    assert depth_from(layout, tmp_path / "x.safetensors") == pytest.approx(np.array(layout["depth"]), rel=1e-3)


def test_a_trained_checkpoint_and_its_outputs():
    expected = np.load(FORMAT_1 / "npy/depth/000000.npy")
    model = sd.load_model(FORMAT_1 / "model.safetensors", precision="float32")
    assert model.predict_image(sd.read_image(FORMAT_1 / "input.png")).depth == pytest.approx(expected, rel=1e-3)
    for kind in ("npy", "png", "tiff"):
        assert sd.read_depth(FORMAT_1 / f"{kind}/depth/000000.{kind}") == pytest.approx(expected, abs=1e-3)
        assert is_output_folder(FORMAT_1 / kind)
    with h5py.File(FORMAT_1 / "h5/depth.h5") as file:
        assert np.array_equal(file["depth"][0], expected) and set(file) == {"depth", "low", "high", "time_s"}
    assert np.isin(trimesh.load(FORMAT_1 / "npy/cloud/000000.ply").vertices[:, 2], expected).all()
    assert sd.open_recording(FORMAT_1 / "input.dat").size == expected.shape
