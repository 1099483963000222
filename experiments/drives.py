"""The data and budget of the Spike-T experiments: DENSE-spike as published, or small generated drives."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

from study import Study
from typer import Option

from spikedepth.camera import Camera, Size
from spikedepth.simulation.recordings import Exposure, write_dense_sequence
from spikedepth.simulation.rendering import Shot
from spikedepth.simulation.shots import random_shot
from spikedepth.spikes.packing import DEFAULT_RATE_HZ
from spikedepth.training.recipes import AS_PUBLISHED, recipe_named

SMALL_SIZE = (48, 80)
UNSEEN_WORLDS = 10**6
"""Seeds from here on are in no shipped model's training data."""
METRICS = {
    "Abs Rel": "spike_t_abs_rel",
    "Sq Rel": "spike_t_sq_rel",
    "RMS log": "spike_t_rms_log",
    "SI log": "spike_t_si_log",
    **{f"δ{power}": f"spike_t_delta{power}" for power in (1, 2, 3)},
}
DRAWN = {name: METRICS[name] for name in ("Abs Rel", "RMS log", "δ1")}
_FRAMES = 7
_SMALL_DRIVES = {"train": (240, _FRAMES), "validation": (16, _FRAMES), "test": (60, _FRAMES)}
_DENSE_FOV_DEG = 83

Data = Annotated[Path | None, Option(help="DENSE-spike's folder, for a run at the published size.")]
Output = Annotated[Path, Option("--output", "-o")]
Steps = Annotated[int, Option(min=1, help="For each model that is trained on generated drives.")]
FOLDER, SEEDS, STEPS = Path("runs/experiments"), 2, 1000


def road(index: int, size: Size) -> Shot:
    scene = "highway" if index % 4 == 3 else "street"
    return random_shot(UNSEEN_WORLDS + index, size, scene, Camera.from_fov(size, _DENSE_FOV_DEG).focal_px)


def write_drive(folder: Path, index: int, frames: int = _FRAMES, size: Size = SMALL_SIZE) -> None:
    if not (folder / "spike/r128/timestamps.txt").exists():
        list(write_dense_sequence(folder, road(index, size), frames, Exposure(seed=index), DEFAULT_RATE_HZ))


def write_splits(folder: Path, drives: dict[str, tuple[int, int]], size: Size) -> Path:
    """`drives` gives each split's number of drives, and the frames in each. No two drives share a world."""
    sequences = [folder / split / f"{index:03d}" for split, (count, _) in drives.items() for index in range(count)]
    frames = [drives[sequence.parent.name][1] for sequence in sequences]
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(write_drive, sequences, range(len(sequences)), frames, repeat(size)))
    return folder


@dataclass(frozen=True)
class DriveStudy(Study):
    steps: int | None = None
    """None for the published size and schedule."""

    @classmethod
    def open(cls, data: Path | None, output: Path, steps: int) -> DriveStudy:
        if data:
            return cls(data, "dense", output / "dense")
        return cls(write_splits(output / "drives/data", _SMALL_DRIVES, SMALL_SIZE), "dense", output / "drives", steps)

    @property
    def caption(self) -> str:
        if self.steps is None:
            return f"{self.data.name}, at the published size."
        return f"Simulated drives at {SMALL_SIZE[0]}x{SMALL_SIZE[1]}, narrow networks, {self.steps} steps each."

    def model(self, architecture: str, seed: int, **settings: int) -> Path:
        name = "-".join([architecture, *(f"{key}{value}" for key, value in settings.items())])
        changes = [f"{key}={value}" for key, value in settings.items()]
        if self.steps is None:
            changes += [f"{key}={'null' if value is None else value}" for key, value in AS_PUBLISHED.items()]
            return self.trained(name, architecture, changes, seed)
        # Every model sees six labelled frames a step, and all have the same decoder.
        changes += [f"steps={self.steps}", "optimizer=muon", "learning_rate=0.004", "validations=1"]
        changes += ["width=24", "depths=[2,2,2]"] if architecture == "spike-t" else ["width=12"]
        changes += ["batch_size=3", "unroll=2"] if recipe_named(architecture).settings.recurrent else ["batch_size=6"]
        return self.trained(name, architecture, changes, seed)
