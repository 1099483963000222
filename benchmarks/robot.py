"""Prints the tables in docs/robots.md. Run it on an idle machine: `python benchmarks/robot.py`.

All inputs are generated, and files go to the temporary folder.
"""

import argparse
import itertools
import shutil
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
from generated_drives import write_drive
from speed import Rows, print_table

import spikedepth as sd
from spikedepth.formats.calibration import Lens
from spikedepth.frames import Frame
from spikedepth.jobs.prediction import PredictionJob
from spikedepth.readers import reader_for
from spikedepth.readers.source import Selection
from spikedepth.simulation.rendering import render
from spikedepth.simulation.shots import random_shot
from spikedepth.sinks.fused_cloud import FusedCloud
from spikedepth.sinks.sink import Outputs, Run, Step
from spikedepth.spikes.packing import WINDOW

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from bags import Messages

BAGS = {"ROS 1 bag": "ros1", "ROS 2 bag, SQLite": "sqlite", "MCAP": "mcap"}
SINKS = {
    "`--format npy`": Outputs("npy", ()),
    "`--format mcap`": Outputs("mcap", ()),
    "`--format mcap`, with the preview": Outputs("mcap", ("preview",)),
    "`--format mcap --cloud`": Outputs("mcap", ("cloud",)),
    "`--format npy --save-view`": Outputs("npy", ("save_view",)),
}


def best_seconds(work: Callable[[], object], repeats: int = 2) -> float:
    """The first run also pays for imports and compilation."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return min(seconds)


def reading(folder: Path, count: int) -> Rows:
    yield "Reading 640x480 colour", "Image, frames a second", "JPEG CompressedImage"
    picture = cv2.resize(render(random_shot(1, (240, 320), "room")).image, (640, 480))
    for title, kind in BAGS.items():
        messages = Messages(kind)
        for tick in range(count):
            messages.image("/raw/image_raw", tick, picture, "bgr8")
            messages.compressed("/jpeg/image_raw/compressed", tick, picture, "jpeg")
            messages.info("/raw/camera_info", tick, (480, 640), 500.0)
        path = messages.write(folder / kind)

        def rate(topic: str, path: Path = path) -> str:
            chosen = Selection(topic=topic)
            return f"{count / best_seconds(lambda: deque(reader_for(path, chosen).open(path, chosen).frames, 0)):.0f}"

        yield title, rate("/raw/image_raw"), rate("/jpeg/image_raw/compressed")


def writing(folder: Path, count: int) -> Rows:
    yield "`base` on a street as spikes", "Maps a second", "Of the library's rate"
    model = sd.load_model(device="cpu")
    drive = write_drive(folder, "street", 1, min(count, 64))
    windows = list(sd.open_recording(drive.path).chunks(WINDOW))
    there_and_back = itertools.cycle(windows + [window[::-1] for window in reversed(windows)])
    sd.write_dat(path := folder / "street.dat", itertools.islice(there_and_back, count))
    library_s = best_seconds(lambda: deque(model.stream(path, drive.focal_px), 0))
    yield "`stream`, writing nothing", f"{count / library_s:.0f}", "100%"

    def predict(outputs: Outputs) -> None:
        job = PredictionJob(model, Selection(Lens(drive.focal_px)), outputs)
        (outcome,) = job.run([(path, Path(tempfile.mkdtemp(dir=results)))])
        if outcome.error:
            raise outcome.error

    for title, outputs in SINKS.items():
        (results := folder / "results").mkdir()
        seconds = best_seconds(lambda outputs=outputs: predict(outputs))
        shutil.rmtree(results)
        yield title, f"{count / seconds:.0f}", f"{library_s / seconds:.0%}"


def fusing(folder: Path, count: int) -> Rows:
    yield "`--fused-cloud` alone", "Views a second", "Points"
    shot = random_shot(6, (250, 400), "room")
    camera = sd.Camera.from_focal(shot.size, shot.focal_px)

    def walk() -> Iterator[Step]:
        for index in range(count):
            view = render(shot, index / 5)
            result = sd.DepthMap(view.depth, 0.95 * view.depth, 1.05 * view.depth, camera)
            frame = Frame(view.image, index / 5, camera, pose=shot.camera_to_world(index / 5))
            yield Step(index, frame, result, frame.picture)

    steps = list(walk())
    facts = {}

    def fuse() -> None:
        sink = FusedCloud(Run(folder, Outputs(), "video", steps[0].result))
        deque(map(sink.write, steps), 0)
        facts.update(sink.finish())

    seconds = best_seconds(fuse)
    yield "A walk through a room", f"{facts['fused_views'] / seconds:.0f}", f"{facts['fused_points']:,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--maps", type=int, default=384, help="The length of each run.")
    maps = parser.parse_args().maps
    with tempfile.TemporaryDirectory() as folder:
        print_table(reading(Path(folder), maps // 3))
        print_table(writing(Path(folder), maps))
        print_table(fusing(Path(folder), max(3, maps // 16)))


if __name__ == "__main__":
    main()
