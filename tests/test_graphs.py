"""The graphs without weights that ship, those that are converted on first use, and an install without PyTorch."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import run_python
from safetensors.numpy import save_file

import spikedepth as sd
from spikedepth.formats.images import resize_image
from spikedepth.inference import cache, conversion
from spikedepth.inference.checkpoint import Checkpoint
from spikedepth.inference.cpu_engine import CpuEngine
from spikedepth.inference.engine import Inputs
from spikedepth.inference.graph_sources import find_graph
from spikedepth.inference.graphs import SHIPPED_GRAPHS, Graph, graph_name, shipped_variants
from spikedepth.inference.torch_engine import TorchEngine
from spikedepth.networks.card import find_checkpoint, read_card
from spikedepth.networks.checkpoints import build_network, save_network
from spikedepth.networks.settings import ForestSettings
from spikedepth.ownership import CACHE_VARIABLE
from spikedepth.spikes.kernels import SLICES

VARIANTS = {graph_name(*variant): variant for variant in shipped_variants()}


def perturbed_checkpoint(settings):
    """No tensor keeps its initial value, as after tuning, so one that a graph holds as a constant would show."""
    rng = np.random.default_rng(0)
    tensors = {name: tensor.numpy() for name, tensor in build_network(settings, seed=1).state_dict().items()}
    for name, tensor in tensors.items():
        if tensor.dtype == np.float32:
            tensors[name] = np.asarray(tensor + rng.normal(0, 0.01, tensor.shape), np.float32)
    return Checkpoint(Path("perturbed"), "perturbed", settings, tensors, None)


def test_the_folder_holds_the_graph_of_each_variant_and_no_other():
    assert {path.stem for path in SHIPPED_GRAPHS.glob("*.zip")} == set(VARIANTS), "run `make graphs`"


@pytest.mark.parametrize("name", VARIANTS)
def test_each_shipped_graph_equals_its_network(name):
    """If this fails after a change to a network, run `make graphs`."""
    settings, kind = VARIANTS[name]
    checkpoint = perturbed_checkpoint(settings)
    engines = CpuEngine(checkpoint, "float32"), TorchEngine(checkpoint.network(), "float32")
    rows, columns = (2, 9) if kind == "image" else (6, 3)  # it was made at 5 by 7
    shape = (1, 3 if kind == "image" else SLICES, rows * settings.cell, columns * settings.cell)
    inputs = Inputs(kind, np.random.default_rng(1).random(shape, np.float32), np.float32([1.7]))
    from_graph, from_network = (engine.run(inputs, None)[0] for engine in engines)
    assert from_graph == pytest.approx(from_network, rel=1e-3)


def test_attention_stays_one_operation():
    settings = read_card(find_checkpoint("base")).settings
    xml, _ = Graph.from_bytes(find_graph(settings, "spikes", None, None)).stages["features"]
    assert xml.count(b'type="ScaledDotProductAttention"') == settings.backbone_blocks


def test_a_checkpoint_that_lacks_a_tensor_is_refused(tmp_path, street):
    checkpoint = Checkpoint.read(find_checkpoint("nrf"))
    del checkpoint.tensors["leaves.mean"]
    card = read_card(checkpoint.path).model_dump_json()
    save_file(checkpoint.tensors, tmp_path / "x.safetensors", {"spikedepth": card})
    with pytest.raises(sd.SpikeDepthError, match=r"not a whole checkpoint.*leaves\.mean"):
        sd.load_model(tmp_path / "x.safetensors", device="cpu").predict_image(street.image)


@pytest.fixture(scope="module")
def unshipped(tmp_path_factory):
    """A checkpoint whose graph does not ship, and that graph."""
    settings = ForestSettings(tree_height=2, channels=2, bilateral_radius=0)
    path = tmp_path_factory.mktemp("unshipped") / "model.safetensors"
    save_network(build_network(settings), path)
    return path, conversion.convert(settings, "image")


@pytest.fixture
def conversions(monkeypatch, tmp_path, unshipped):
    """Counts conversions, into an empty cache, without the seconds that each takes."""
    made = []
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setattr(conversion, "convert", lambda *arguments: made.append(arguments) or unshipped[1])
    return made


def depth_of(path, image):
    return sd.load_model(path, device="cpu", precision="float32").predict_image(image).depth


def test_other_settings_are_converted_once_and_again_if_damaged(unshipped, conversions, tmp_path, street):
    with torch.no_grad():
        expected = sd.load_network(unshipped[0])(images=torch.tensor(street.image).permute(2, 0, 1)[None] / 255).depth
    for _ in range(2):
        assert np.allclose(depth_of(unshipped[0], street.image), expected[0], rtol=1e-3)
    assert len(conversions) == 1
    for entry in tmp_path.rglob("*.entry"):
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.write_bytes(content)
    assert np.allclose(depth_of(unshipped[0], street.image), expected[0], rtol=1e-3)
    assert len(conversions) == 2


def refuse(*_, **__):
    raise PermissionError("read-only file system")


@pytest.mark.filterwarnings("error::spikedepth.SpikeDepthWarning")
def test_a_cache_that_cannot_be_written_costs_only_time_and_is_still_read(unshipped, conversions, street):
    def read_only_run():
        with pytest.MonkeyPatch.context() as patch:  # permissions would not bind root
            for method in ("mkdir", "touch"):
                patch.setattr(Path, method, refuse)
            return depth_of(unshipped[0], street.image)

    with pytest.warns(sd.SpikeDepthWarning, match="Could not cache"):
        uncached = read_only_run()
    assert np.array_equal(depth_of(unshipped[0], street.image), uncached)
    assert np.array_equal(read_only_run(), uncached)
    assert len(conversions) == 2


@pytest.mark.filterwarnings("error::spikedepth.SpikeDepthWarning")
def test_first_runs_share_the_cache(unshipped, conversions, tmp_path, street):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(depth_of, [unshipped[0]] * 2, [street.image] * 2)
    assert np.array_equal(first, second)
    assert len(conversions) == len(list(tmp_path.rglob("nrf-*"))) == 1


def test_a_later_start_loads_the_compiled_model_of_the_same_weights_only(monkeypatch, tmp_path, street):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    first = depth_of("nrf", street.image)
    network = sd.load_network("nrf")
    network.leaves.mean += np.log(2)
    save_network(network, tmp_path / "doubled.safetensors")
    assert np.allclose(depth_of(tmp_path / "doubled.safetensors", street.image), 2 * first, rtol=1e-3)
    monkeypatch.setattr(Graph, "bind", refuse)
    assert np.array_equal(depth_of("nrf", street.image), first)


def test_photographs_of_many_shapes_share_one_compiled_model(monkeypatch, tmp_path, street):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    compiled, compile_model = [], CpuEngine._compile
    monkeypatch.setattr(CpuEngine, "_compile", lambda *given: compiled.append(given) or compile_model(*given))
    model, network = sd.load_model("tiny", device="cpu", precision="float32"), sd.load_network("tiny")
    for size in ((100, 100), (120, 60), (50, 150)):
        image = resize_image(street.image, size)
        with torch.no_grad():
            expected = network(torch.tensor(image).permute(2, 0, 1)[None] / 255).depth[0].numpy()
        assert np.median(np.abs(model.predict_image(image).depth / expected - 1)) < 0.02
    assert len(compiled) == 1


def test_the_cache_keeps_the_entries_that_were_used_last(monkeypatch, tmp_path):
    monkeypatch.setenv(CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setattr(cache, "_MOST_BYTES", 250)
    for age, name in enumerate("ab"):
        cache.store(name, bytes(100))
        os.utime(tmp_path / f"graphs/{name}.entry", (age, age))
    cache.load("a")
    cache.store("c", bytes(100))
    assert [cache.load(name) is not None for name in "abc"] == [True, False, True]


PLAIN_INSTALL = """
import os, sys, warnings
sys.addaudithook(lambda event, _: print(event) if event in ("socket.connect", "socket.getaddrinfo", "os.fork") else 0)
import spikedepth as sd
from spikedepth.cli.app import main

recording, picture, folder = sys.argv[1:]
for name in ("base", "tiny", "tfi+nrf"):
    assert len(list(sd.load_model(name, device="cpu").stream(recording, stop=128))) == 1
for arguments in (
    ["predict", recording, picture, "-o", f"{folder}/out", "-m", "tiny", "--device", "cpu", "--cloud"],
    ["reconstruct", recording, "-o", f"{folder}/scene.png"],
    ["info", recording],
    ["info", "base"],
):
    try:
        main(arguments)
    except SystemExit as ending:
        assert ending.code == 0
extras = {"torch", "accelerate", "transformers", "onnx", "onnxruntime", "openvino_telemetry", "matplotlib"}
print("imported:", sorted(extras & {name.partition(".")[0] for name in sys.modules}))
"""


def test_predicting_from_an_empty_cache_imports_no_extra_and_opens_no_connection(street_dat, pairs, tmp_path):
    read_card(find_checkpoint("base")).settings.backbone_file()
    env = {name: value for name, value in os.environ.items() if name != "CI"} | {CACHE_VARIABLE: str(tmp_path)}
    run = run_python("-c", PLAIN_INSTALL, street_dat, pairs / "rgb/0.png", tmp_path, env=env, text=True)
    assert run.stdout.splitlines()[-1] == "imported: []", run.stderr
    assert "socket." not in run.stdout and "os.fork" not in run.stdout
