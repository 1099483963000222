"""Random cameras in random worlds, and folders of labelled stills from them."""

import json
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.camera import Camera, Size
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.depth_files import write_depth
from spikedepth.formats.images import write_image
from spikedepth.simulation.rendering import Shot, render
from spikedepth.simulation.worlds import build_world

STILL_SIZE = (360, 704)
STILLS_NOTE = "stills.json"
_PROBE_SIZE = (18, 32)


def random_shot(seed: int, size: Size, kind: str | None = None, focal_px: float | None = None) -> Shot:
    """The shot that `seed` gives. Worlds whose camera starts inside or right behind something are redrawn."""
    rng = np.random.default_rng(seed)
    while True:
        world = build_world(int(rng.integers(2**62)), kind)
        camera = Camera.from_fov(size, rng.triangular(40, 78, 105))
        shot = Shot(
            world,
            size,
            focal_px or camera.focal_px,
            roll=rng.normal(0, 0.12 if rng.random() < 0.15 else 0.015),
            shake=rng.uniform(0, 0.003),
            exposure=float(np.exp(rng.normal(0.1, 0.35))),
        )
        probe = render(replace(shot, size=_PROBE_SIZE, focal_px=_PROBE_SIZE[1] * 0.8), shadows=False)
        if np.quantile(probe.depth, 0.15) > 0.03 * world.viewpoint.shadow_reach_m:
            return shot


def _write_still(folder: Path, size: Size, kind: str | None, seed: int, index: int) -> None:
    name = f"{index:06d}"
    image_path = folder / "rgb" / f"{name}.jpg"
    if image_path.exists():
        return
    shot = random_shot(seed * 2**32 + index, size, kind)
    rendering = render(shot)
    with atomic_path(folder / "camera" / f"{name}.json") as camera_path:
        camera_path.write_text(json.dumps({"focal_px": shot.focal_px}))
    write_depth(folder / "depth" / f"{name}.png", rendering.depth)
    write_image(image_path, rendering.image)


def write_stills(
    folder: Path, count: int, size: Size = STILL_SIZE, kind: str | None = None, seed: int = 0
) -> Iterator[None]:
    """Fill rgb/, depth/ and camera/ with one still from each of `count` worlds, yielding after each.

    Stills that an earlier, equal call finished are kept.
    """
    note, request = folder / STILLS_NOTE, json.dumps({"simulated": True, "size": size, "scene": kind, "seed": seed})
    if not note.exists() and not any(folder.glob("*/*")):
        with atomic_path(note) as unfinished:
            unfinished.write_text(request)
    if not note.exists() or note.read_text() != request:
        raise SpikeDepthError(f"{folder} holds other data. Choose another output folder.")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        yield from pool.map(partial(_write_still, folder, size, kind, seed), range(count))
