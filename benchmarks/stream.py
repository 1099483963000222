"""Prints the tables of streams in docs/performance.md. Run it on an idle machine: `python benchmarks/stream.py`.

That runs the sections drives, commands, large and fixed_camera. Name sections to run only those. The slower ones run
only when they are named: live (a minute), avx2 and exported. `--seed` gives other worlds.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from generated_drives import SPEEDS_KMH, Drive, write_drive
from speed import Rows, command, print_table
from yardstick import yardstick_seconds

import spikedepth as sd
from spikedepth.formats.video import video_writer
from spikedepth.geometry.flow import warp
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, WINDOW, PackedFrames, pack

FIXED_CAMERA = Path(__file__).parents[2] / "shared/data/fixed-camera.mp4"
WINDOWS = 96
SCORED_M = 80


@dataclass
class Bench:
    folder: Path
    seed: int
    model_name: str

    def __post_init__(self) -> None:
        self.model = sd.load_model(self.model_name, device="cpu")
        self._drives: dict[str, Drive] = {}

    def drive(self, scene: str) -> Drive:
        if scene not in self._drives:
            self._drives[scene] = write_drive(self.folder, scene, self.seed + list(SPEEDS_KMH).index(scene), WINDOWS)
        return self._drives[scene]

    def windows(self, scene: str) -> list[PackedFrames]:
        return list(sd.open_recording(self.drive(scene).path).chunks(WINDOW))

    def there_and_back(self, scene: str) -> Iterator[PackedFrames]:
        """The drive without end, and with no cut."""
        windows = self.windows(scene)
        return itertools.cycle(windows + [window[::-1] for window in reversed(windows)])

    def recording(self, name: str, windows: Iterator[PackedFrames], count: int) -> Path:
        sd.write_dat(path := self.folder / f"{name}.dat", itertools.islice(windows, count))
        return path


def timed(model: sd.Model, source: Any, focal_px: float | None = None, **options: Any) -> float:
    """Seconds a map, from the file to full-size depth and interval, once the model is loaded."""
    warm_up = model.stream(source, focal_px, **options)
    deque(itertools.islice(warm_up, 3), 0)
    del warm_up
    start = time.perf_counter()
    count = sum(1 for _ in model.stream(source, focal_px, **options))
    return (time.perf_counter() - start) / count


def scores(model: sd.Model, drive: Drive, every_window: bool) -> tuple[float, float]:
    """Abs Rel, and flicker: how much the typical point's error in log depth changes from one window to the next."""
    results = model.stream(drive.path, drive.focal_px, every_window=every_window)
    ratios = np.minimum([result.depth for result in results], SCORED_M) / drive.depth
    scored = drive.depth < SCORED_M
    errors = np.log(ratios)
    changes = [
        np.median(np.abs(warp(later, flow, cv2.INTER_NEAREST) - error)[where])
        for error, later, flow, where in zip(errors, errors[1:], drive.flow, scored, strict=False)
    ]
    return float(np.abs(ratios - 1)[scored].mean()), float(np.mean(changes))


def rate_cells(each: float, yardstick: float) -> tuple[str, str]:
    return f"{1 / each:.0f}", f"{yardstick / each:.1f}"


def drives(bench: Bench) -> Rows:
    yield "Drive", "Windows a second", "Times the yardstick", "Abs Rel", "`every_window`", "Flicker", "`every_window`"
    tiny = sd.load_model("tiny", device="cpu")
    all_drives = [bench.drive(scene) for scene in SPEEDS_KMH]
    before = yardstick_seconds()
    times = [timed(bench.model, drive.path, drive.focal_px) for drive in all_drives]
    tiny_each = float(np.mean([timed(tiny, drive.path, drive.focal_px) for drive in all_drives]))
    cuts = itertools.chain.from_iterable(zip(bench.windows("room"), bench.windows("street"), strict=True))
    worst = timed(bench.model, bench.recording("cuts", cuts, 24))
    network_alone = timed(bench.model, all_drives[1].path, every_window=True, stop=24 * WINDOW)
    yardstick = (before + yardstick_seconds()) / 2
    figures = np.array([[scores(bench.model, drive, every) for every in (False, True)] for drive in all_drives])
    titles = [f"{scene.title()}, {speed} km/h" for scene, speed in SPEEDS_KMH.items()]
    for title, each, (tracked, alone) in zip(
        [*titles, "All three"], [*times, float(np.mean(times))], [*figures, figures.mean(0)], strict=True
    ):
        accuracy = f"{tracked[0]:.3f}", f"{alone[0]:.3f}", f"{tracked[1]:.1%}", f"{alone[1]:.1%}"
        yield title, *rate_cells(each, yardstick), *accuracy
    for title, each in {
        "A cut at every window, so all are keyframes": worst,
        "The street, with `every_window`": network_alone,
        "`tiny`, all three": tiny_each,
        "The yardstick": yardstick,
    }.items():
        yield title, *rate_cells(each, yardstick), "", "", "", ""


def _both_interfaces(
    bench: Bench, path: Path, maps: int, map_frames: int, *flags: str, **layout: Any
) -> tuple[str, ...]:
    arguments = "predict", path, "-o", bench.folder / "out", "--overwrite", "--model", bench.model_name, *flags
    source = sd.open_recording(path, **layout) if layout else path
    few = 2 * map_frames  # one map alone would load another compiled model
    library = (maps * timed(bench.model, source) - 2 * timed(bench.model, source, stop=few)) / (maps - 2)
    command(*arguments, "--stop", few)  # fills the caches
    start_up, _ = min(command(*arguments, "--stop", few) for _ in range(3))
    whole, megabytes = min(command(*arguments) for _ in range(3))
    each = (whole - start_up) / (maps - 2)
    return f"{1 / library:.0f}", f"{1 / each:.0f}", f"{library / each:.0%}", f"{whole:.1f} s", f"{megabytes:.0f} MB"


_INTERFACES = "`stream`, maps a second", "`predict`, once started", "Share", "Whole process", "Peak memory"


def commands(bench: Bench) -> Rows:
    yield "The street", *_INTERFACES
    for frames in (5000, 20_000):
        path = bench.recording(f"street-{frames}", bench.there_and_back("street"), frames // WINDOW)
        yield f"{frames:,} frames", *_both_interfaces(bench, path, frames // WINDOW, WINDOW)


def large(bench: Bench) -> Rows:
    yield "Large input", *_INTERFACES
    squares = (pack(window.unpack()[:, :, 75:325].repeat(4, 1).repeat(4, 2)) for window in bench.windows("street"))
    path = bench.recording("wide", squares, 20)
    yield (
        "2,560 frames of 1000x1000",
        *_both_interfaces(bench, path, 20, WINDOW, "--size", "1000x1000", size=(1000, 1000)),
    )
    shot = random_shot(bench.seed, (180, 320), "room")
    with video_writer(path := bench.folder / "walk.mp4") as add:
        for index in range(40):
            add(cv2.resize(render(shot, index / 30).image, (1920, 1080)))
    yield "40 frames of a room in 1080p video", *_both_interfaces(bench, path, 40, 1)


def fixed_camera(bench: Bench) -> Rows:
    yield "Fixed camera", "The wall's largest move in two seconds"
    if FIXED_CAMERA.exists():
        results = bench.model.stream(FIXED_CAMERA)
        wall = np.array([np.median(result.depth[20:150, 120:260]) for result in results])
        spans = np.lib.stride_tricks.sliding_window_view(wall, 21)  # at 10 frames a second
        yield "`stream`", f"{(spans.max(1) / spans.min(1)).max() - 1:.1%}"


def live(bench: Bench, duration_s: float = 60) -> Rows:
    yield "Live, the street at 20 kHz", "Maps a second", "Skipped", "Median age", "95% are younger than"
    drive = bench.drive("street")
    windows = bench.there_and_back("street")
    deque(bench.model.stream(drive.path, drive.focal_px, live=True), 0)
    window_s = WINDOW / DEFAULT_RATE_HZ
    start = time.perf_counter()

    def camera() -> Iterator[PackedFrames]:
        for index, window in enumerate(itertools.islice(windows, round(duration_s / window_s))):
            time.sleep(max(0, start + (index + 1) * window_s - time.perf_counter()))
            yield window

    results = bench.model.stream(camera(), drive.focal_px, live=True)
    time_s, age_s, skipped = np.array(
        [(r.time_s, time.perf_counter() - start - r.time_s, r.skipped) for r in results]
    ).T
    for title, (first, last) in {
        "The first second": (0, 1),
        "The last second": (duration_s - 1, duration_s),
        "The whole minute": (0, duration_s),
    }.items():
        within = (first <= time_s) & (time_s < last)
        share = skipped[within].sum() / (skipped[within] + 1).sum()
        ages = (f"{age * 1e3:.0f} ms" for age in np.quantile(age_s[within], [0.5, 0.95]))
        yield title, f"{within.sum() / (last - first):.0f}", f"{share:.0%}", *ages


def rates(bench: Bench) -> Rows:
    yield bench.model.engine.description, "Windows a second", "Times the yardstick"
    all_drives = [bench.drive(scene) for scene in SPEEDS_KMH]
    yardstick = yardstick_seconds()
    for model in (bench.model, sd.load_model("tiny", device="cpu")):
        each = float(np.mean([timed(model, drive.path, drive.focal_px) for drive in all_drives]))
        yield f"`{model.name}`, all three drives", *rate_cells(each, yardstick)
        each = timed(model, all_drives[1].path, every_window=True, stop=16 * WINDOW)
        yield f"`{model.name}`, `every_window`", *rate_cells(each, yardstick)


def avx2(bench: Bench) -> Rows:
    """OpenVINO reads its limit once, so this needs a process of its own."""
    line = [sys.executable, __file__, "rates", "--seed", str(bench.seed), "--model", bench.model_name]
    subprocess.run(line, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)
    yield from ()


def exported(bench: Bench) -> Rows:
    yield "The network on every window", "Windows a second", "Times the yardstick"
    models = {"The library": bench.model}
    models["The library, in float32"] = sd.load_model(bench.model_name, device="cpu", precision="float32")
    for kind in ("packed", "spikes"):
        command("export", "-o", path := bench.folder / f"{kind}.onnx", "--input", kind, "--model", bench.model_name)
        models[f"Exported with `--input {kind}`"] = sd.load_model(path)
    recording = bench.drive("street").path
    yardstick = yardstick_seconds()
    for title, model in models.items():
        yield title, *rate_cells(timed(model, recording, every_window=True, stop=16 * WINDOW), yardstick)


def main() -> None:
    usual = [drives, commands, large, fixed_camera]
    sections = {section.__name__: section for section in (*usual, live, rates, avx2, exported)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=[section.__name__ for section in usual])
    parser.add_argument("--seed", type=int, default=1_000_300)
    parser.add_argument("--model", default="base")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), arguments.seed, arguments.model)
        for name in arguments.sections:
            print_table(sections[name](bench))


if __name__ == "__main__":
    main()
