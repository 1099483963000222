"""Generated drives at the sensor's size and rate, with each window's true depth and flow."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikedepth.simulation.recordings import Exposure, drive
from spikedepth.simulation.shots import random_shot
from spikedepth.spikes.dat import dat_writer
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, WINDOW

SIZE = (250, 400)
SPEEDS_KMH = {"room": 5, "street": 50, "highway": 120}


@dataclass(frozen=True)
class Drive:
    path: Path
    focal_px: float
    depth: np.ndarray
    """(windows, H, W) metres."""
    flow: np.ndarray
    """(windows, H, W, 2) pixels a window."""


def write_drive(folder: Path, scene: str, seed: int, windows: int) -> Drive:
    shot = random_shot(seed, SIZE, scene)
    shot = replace(shot, world=shot.world.at_speed(SPEEDS_KMH[scene] / 3.6))
    path = folder / f"{scene}-{seed}.dat"
    depths = []
    flows = []
    with dat_writer(path) as write:
        for view, spikes in drive(shot, windows, Exposure(seed=seed)):
            write(spikes)
            depths.append(view.depth)
            flows.append(view.flow.transpose(1, 2, 0) * (WINDOW / DEFAULT_RATE_HZ))
    return Drive(path, shot.focal_px, np.array(depths), np.array(flows))
