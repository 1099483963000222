import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import spikedepth as sd
from spikedepth.cli.app import main
from spikedepth.formats.images import grey
from spikedepth.networks.pretrained import sha256
from spikedepth.simulation.motion import simulate_window
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot

SHARED = Path(__file__).parents[2] / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data is not beside the checkout")
STILL = np.zeros((2, 1, 1))
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_graph_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPIKEDEPTH_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def street():
    """A rendered street at the sensor's size, with a focal length of 400 px."""
    return render(random_shot(5021, (250, 400), "street", 400))


@pytest.fixture(scope="session")
def street_spikes(street):
    return simulate_window(grey(street.image), STILL, frames=400).unpack()


@pytest.fixture(scope="session")
def street_dat(street_spikes, tmp_path_factory):
    path = tmp_path_factory.mktemp("recording") / "street.dat"
    sd.write_dat(path, street_spikes)
    return path


@pytest.fixture(scope="session")
def tiny():
    return sd.load_model("tiny", device="cpu")


@pytest.fixture
def cli(capsys):
    """Run the command in this process. An exception that would have been a traceback fails the test."""

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        assert ending.value.code == status, captured.err
        return SimpleNamespace(out=captured.out, err=captured.err, json=lambda: json.loads(captured.out))

    return run


def run_python(*arguments, env=None, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, env=env or os.environ, timeout=280, **options
    )


def write_pairs(folder, count=8, size=(48, 64)):
    """A task that is learnt in a few steps: a bright half at 2 m and a dark half at 8 m, on either side."""
    rng = np.random.default_rng(0)
    for part in ("rgb", "depth"):
        (folder / part).mkdir(parents=True)
    for index in range(count):
        near = np.broadcast_to((np.arange(size[1]) < size[1] // 2) == index % 2, size)
        image = np.where(near, 200, 50)[..., None] + rng.integers(-20, 20, (*size, 3))
        Image.fromarray(image.astype(np.uint8)).save(folder / "rgb" / f"{index}.png")
        np.save(folder / "depth" / f"{index}.npy", np.where(near, 2.0, 8.0))
    return folder


@pytest.fixture
def pairs(tmp_path):
    return write_pairs(tmp_path / "pairs")


@pytest.fixture(scope="session")
def small_backbone(tmp_path_factory):
    """A two-block DINOv2 from transformers with random weights, its folder, and the settings that describe it."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(
        hidden_size=128, num_hidden_layers=2, num_attention_heads=2, image_size=70, layerscale_value=0.5
    )
    reference = Dinov2Model(config).eval()
    folder = tmp_path_factory.mktemp("backbone")
    reference.save_pretrained(folder)
    fields = {"backbone_sha256": sha256(folder / "model.safetensors"), "backbone_width": 128, "backbone_blocks": 2}
    return SimpleNamespace(reference=reference, folder=folder, fields=fields | {"spike_cells": 24, "image_cells": 24})
