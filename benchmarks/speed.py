"""Prints the tables in docs/performance.md. Run it on an idle machine: `make benchmark`.

Name sections (models, precisions, papers, commands, scale, kernels, gpu) to run only those. The section zoedepth,
which downloads 1.3 GB, runs only when it is named. All inputs are simulated.
Set SPIKEZOO_PYTHON to an interpreter that has the spikezoo package to time that too.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil
import torch
from PIL import Image
from yardstick import seconds, yardstick_seconds

import spikedepth as sd
from spikedepth.formats.images import grey
from spikedepth.inference.loading import inference_network
from spikedepth.inference.torch_engine import TorchEngine
from spikedepth.networks.card import find_checkpoint
from spikedepth.networks.checkpoints import network_to_train, save_network
from spikedepth.networks.settings import SpikeTSettings
from spikedepth.simulation.motion import shift_flow, simulate_window
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot
from spikedepth.spikes.reconstruction import METHODS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from literal_forest import literal_reach
from plain_reconstruction import PLAIN

Rows = Iterator[tuple[str, ...]]
SHOT = random_shot(1, (250, 400), "street")
STREET = render(SHOT).image


def recording(folder: Path, frames: int) -> Path:
    path = folder / f"{frames}.dat"
    if not path.exists():
        picture = grey(STREET)
        window = simulate_window(picture, shift_flow(4, np.random.default_rng(0)))
        sd.write_dat(path, (window[: frames - start] for start in range(0, frames, 128)))
    return path


def spike_t(folder: Path) -> Path:
    save_network(network_to_train(SpikeTSettings(), 0), path := folder / "spike-t.safetensors")
    return path


def per_window(model: sd.Model, path: Path, every_window: bool = True) -> float:
    """From the file to metres at full size. stream.py times tracking on moving scenes."""
    windows = len(sd.open_recording(path)) // model.window
    return seconds(lambda: deque(model.stream(sd.open_recording(path), every_window=every_window), 0)) / windows


def command(*arguments: object, empty_cache: Path | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes of one `spikedepth` process."""
    start = time.perf_counter()
    peak = 0
    caches = dict.fromkeys(["SPIKEDEPTH_CACHE", "NUMBA_CACHE_DIR"], str(empty_cache)) if empty_cache else {}
    line = [sys.executable, "-m", "spikedepth", *map(str, arguments)]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, env=os.environ | caches)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        raise RuntimeError(f"spikedepth {arguments} failed")
    return time.perf_counter() - start, peak / 1e6


def models(folder: Path) -> Rows:
    yield "Python call", "Time each", "A second", "Times the yardstick"
    window = sd.open_recording(recording(folder, 128))[:]
    for name, frames in (("base", 6400), ("tiny", 20_000), ("nrf", 0)):
        model = sd.load_model(name, device="cpu")
        before = yardstick_seconds()
        times = {"predict_image": seconds(lambda model=model: model.predict_image(STREET), 15)}
        if frames:
            times["predict_spikes"] = seconds(lambda model=model: model.predict_spikes(window), 15)
            times["every_window"] = per_window(model, recording(folder, frames))
        yardstick = (before + yardstick_seconds()) / 2
        for call, each in reversed(times.items()):
            yield f"`{name}`, `{call}`", f"{each * 1e3:.1f} ms", f"{1 / each:.0f}", f"{yardstick / each:.1f}"
    yield "The yardstick", f"{yardstick * 1e3:.0f} ms", f"{1 / yardstick:.1f}", "1"


def precisions(folder: Path) -> Rows:
    yield "`base`, `predict_spikes`", "Time each", "Times the yardstick"
    window = sd.open_recording(recording(folder, 128))[:]
    save_network(sd.load_network("base"), uncalibrated := folder / "uncalibrated.safetensors")
    for name, precision in (("base", "auto"), (uncalibrated, "auto"), ("base", "float32")):
        model = sd.load_model(name, device="cpu", precision=precision)
        each = seconds(lambda model=model: model.predict_spikes(window), 15)
        yield model.engine.description, f"{each * 1e3:.1f} ms", f"{yardstick_seconds() / each:.1f}"


def zoedepth(folder: Path) -> Rows:
    yield "One 480x640 photograph", "Time each"
    image = Image.fromarray(STREET).resize((640, 480))
    for name in ("Intel/zoedepth-nyu-kitti", "base", "tiny"):
        model = sd.load_model(name, device="cpu")
        yield f"`{name}`", f"{seconds(lambda model=model: model.predict_image(image)) * 1e3:.0f} ms"


def papers(folder: Path) -> Rows:
    yield "Published model", "Time", "Comparison"
    window = sd.open_recording(recording(folder, 128))[:][:, :224, :224]
    for precision in ("auto", "float32"):
        model = sd.load_model(spike_t(folder), device="cpu", precision=precision)
        each = seconds(lambda model=model: model.predict_spikes(window))
        yield (
            f"Spike-T at 224x224, precision {precision}",
            f"{each:.2f} s",
            f"{each / yardstick_seconds():.2f} yardsticks",
        )
    forest = inference_network(find_checkpoint("nrf"))
    picture = torch.rand(1, 3, 96, 128)
    together = seconds(lambda: forest.leaf_probabilities(forest.features(picture, torch.ones(1), False)), 9)
    literal = seconds(lambda: literal_reach(forest, picture), 1, warm_up=False)
    yield "Forest, one window and node at a time, eager float32", f"{literal:.1f} s", ""
    yield "Forest, all at once, eager float32", f"{together * 1e3:.1f} ms", f"{literal / together:.0f} times as fast"


def commands(folder: Path) -> Rows:
    yield "Command", "Time", "Peak memory"
    one = recording(folder, 128)
    out = ("-o", folder / "out", "--overwrite")
    for title, arguments in {
        "`--help`": ["--help"],
        "`info`, a recording": ["info", one],
        "`info base`": ["info", "base"],
        "`predict`, one window": ["predict", one, *out],
    }.items():
        taken, megabytes = sorted(command(*arguments) for _ in range(3))[1]
        yield title, f"{taken:.2f} s", f"{megabytes:.0f} MB"
    taken, megabytes = sorted(command("predict", one, *out, empty_cache=folder / f"cache-{k}") for k in range(3))[1]
    yield "`predict`, one window, empty caches", f"{taken:.2f} s", f"{megabytes:.0f} MB"


def scale(folder: Path) -> Rows:
    yield "Large input", "Time", "Peak memory"
    Image.fromarray(STREET).resize((6000, 4000)).save(folder / "large.jpg")
    (folder / "many").mkdir()
    Image.fromarray(STREET).save(folder / "many/0.jpg")
    for index in range(1, 2000):
        shutil.copy(folder / "many/0.jpg", folder / f"many/{index}.jpg")
    predict = ("predict", "-o", folder / "large")
    for title, arguments in {
        "`predict`, `tiny`, 200,000 frames": [*predict, recording(folder, 200_000), "-m", "tiny"],
        "`predict`, `base`, a 24-megapixel photograph": [*predict, folder / "large.jpg"],
        "`predict`, `tiny`, 2,000 photographs": [*predict, folder / "many", "-m", "tiny"],
        "`reconstruct`, 20,000 frames to video": ["reconstruct", recording(folder, 20_000), "-o", folder / "x.mp4"],
        "`simulate`, a street of 7,680 frames": ["simulate", "-o", folder / "street.dat", "--scene", "street"],
        "`export`, `base`": ["export", "-o", folder / "base.onnx"],
    }.items():
        taken, megabytes = command(*arguments)
        yield title, f"{taken:.1f} s", f"{megabytes:.0f} MB"


def kernels(folder: Path) -> Rows:
    yield "From the file, 250x400", "Ours", "Plain NumPy", "spikezoo"
    source = sd.open_recording(recording(folder, 2000))
    theirs = {}
    if python := os.environ.get("SPIKEZOO_PYTHON"):
        script = Path(__file__).with_name("spikezoo_times.py")
        theirs = json.loads(subprocess.check_output([python, script, recording(folder, 41)]))

    def beside(other: float | None, ours: float) -> str:
        return f"{other * 1e3:.1f} ms, {other / ours:.1f} times ours" if other else ""

    ours = seconds(lambda: source[:41], 15)
    yield "Reading and unpacking 41 frames", f"{ours * 1e3:.2f} ms", "", beside(theirs.get("read"), ours)
    for name, (method, window) in METHODS.items():
        ours = seconds(lambda method=method, window=window: method(source.packed(0, window)), 15)
        plain = seconds(lambda name=name, window=window: PLAIN[name](source[:window]))
        yield name.upper(), f"{ours * 1e3:.2f} ms", beside(plain, ours), beside(theirs.get(name), ours)
    yield "Rendering a street, one core", f"{seconds(lambda: render(SHOT), 9) * 1e3:.0f} ms", "", ""


def gpu(folder: Path) -> Rows:
    yield torch.cuda.get_device_name(), "`every_window`, a second", "Eager float32", "Tracked", "One window"
    path = recording(folder, 40_000)
    window = sd.open_recording(path)[:128]
    for name in ("base", "tiny", spike_t(folder)):
        network = inference_network(find_checkpoint(name)).cuda()
        eager = sd.Model("eager", "", network.settings, TorchEngine(network, "float32"))
        model = sd.load_model(name, device="cuda")
        timed = path if network.settings.any_size else recording(folder, 6400)
        each = per_window(model, timed), per_window(eager, recording(folder, 2560)), per_window(model, timed, False)
        alone = seconds(lambda model=model: model.predict_spikes(window), 15)
        yield f"`{Path(name).stem}`", *(f"{1 / time_s:.0f}" for time_s in each), f"{alone * 1e3:.1f} ms"


def print_table(rows: Rows) -> None:
    for index, row in enumerate(rows):
        line = f"| {' | '.join(row)} |"
        print(line if index else f"\n{line}\n{'|---' * len(row)}|", flush=True)


def main() -> None:
    sections = [models, precisions, papers, commands, scale, kernels, *[gpu] * torch.cuda.is_available()]
    print(f"{os.cpu_count()} cores, PyTorch {torch.__version__}, {sd.load_model().engine.description}")
    with tempfile.TemporaryDirectory() as folder:
        for section in (*sections, zoedepth):
            if section.__name__ in sys.argv or (len(sys.argv) == 1 and section in sections):
                print_table(section(Path(folder)))


if __name__ == "__main__":
    main()
