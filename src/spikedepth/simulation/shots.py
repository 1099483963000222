"""Random cameras in random worlds, and folders of labelled stills from them."""

import json
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context, parent_process
from pathlib import Path

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.camera import Camera, Size
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.depth_files import write_depth
from spikedepth.formats.images import write_image
from spikedepth.simulation.rendering import Shot, render, trace
from spikedepth.simulation.viewpoints import random_fov, random_viewpoint
from spikedepth.simulation.worlds import World, build_world

STILL_SIZE = (336, 560)
STILLS_NOTE = "stills.json"
_PROBE_SIZE = (18, 32)
_TRIES_IN_A_WORLD = 6
_MOST_WORLDS = 20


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
        depth, _ = trace(replace(shot, size=_PROBE_SIZE, focal_px=_PROBE_SIZE[1] * 0.8))
        if np.quantile(depth, 0.15) > 0.03 * world.viewpoint.shadow_reach_m:
            return shot


def random_still(seed: int, size: Size, kind: str | None = None, focal_px: float | None = None) -> Shot:
    """As `random_shot`, through any lens and from anywhere, at any roll."""
    rng = np.random.default_rng(seed)
    camera = Camera.from_focal(size, focal_px) if focal_px else Camera.from_fov(size, random_fov(rng))
    probe_focal_px = camera.focal_px * _PROBE_SIZE[1] / size[1]
    for _ in range(_MOST_WORLDS):
        world = _smoothed(build_world(int(rng.integers(2**62)), kind), rng)
        for _ in range(_TRIES_IN_A_WORLD):
            shot = Shot(
                replace(world, viewpoint=random_viewpoint(world, camera.fov_deg, rng)),
                size,
                camera.focal_px,
                roll=rng.normal(0, rng.choice([0.015, 0.12, 0.5], p=[0.7, 0.24, 0.06])),
                exposure=float(np.exp(rng.normal(0.7 if world.indoors else 0.25, 0.45))),
            )
            if _shows_a_scene(*trace(replace(shot, size=_PROBE_SIZE, focal_px=probe_focal_px)), world):
                return shot
    # Through a telescope hardly any view shows a scene.
    return shot


def _smoothed(world: World, rng: np.random.Generator) -> World:
    """Often with less grain indoors. If only the sky were ever plain, a white wall would be taken for it."""
    if not world.indoors or rng.random() < 0.4:
        return world
    solids = world.solids.copy()
    solids["material"]["grain"] *= rng.uniform(0.05, 0.6)
    return replace(world, solids=solids)


def _shows_a_scene(depth: np.ndarray, hit: np.ndarray, world: World) -> bool:
    """Not if the camera is inside or right behind something, outside its room, or facing one bare surface."""
    nearest = 0.2 if world.indoors else 0.5
    fewest, barest = (4, 0.93) if world.kind == "worktop" else (12, 0.85)
    counts = np.unique(hit, return_counts=True)[1]
    varied = len(counts) >= fewest and counts.max() < barest * hit.size
    return bool(np.quantile(depth, 0.05) > nearest and varied and (hit.min() >= 0 or not world.indoors))


def _write_still(
    folder: Path, size: Size, kind: str | None, seed: int, focal_px: float | None, baseline_m: float | None, index: int
) -> None:
    camera_path, depth_path, image_path = (
        folder / part / f"{index:06d}.{suffix}"
        for part, suffix in (("camera", "json"), ("depth", "png"), ("rgb", "jpg"))
    )
    if camera_path.exists() and depth_path.exists() and image_path.exists():
        return
    shot = random_still(seed * 2**32 + index, size, kind, focal_px)
    rendering = render(shot)
    with atomic_path(camera_path) as unfinished:
        unfinished.write_text(json.dumps({"focal_px": shot.focal_px}))
    write_depth(depth_path, rendering.depth)
    if baseline_m:
        write_image(folder / "right" / image_path.name, render(replace(shot, offset_m=baseline_m)).image)
    write_image(image_path, rendering.image)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however that is."""

    def watch() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def write_stills(
    folder: Path,
    count: int,
    size: Size = STILL_SIZE,
    kind: str | None = None,
    seed: int = 0,
    focal_px: float | None = None,
    baseline_m: float | None = None,
) -> Iterator[None]:
    """Fill rgb/, depth/ and camera/ with one still from each of `count` worlds, yielding after each.

    Stills that an earlier, equal call finished are kept. Without `focal_px`, each has its own lens.
    With `baseline_m`, right/ gets the views of a second camera.
    """
    note = folder / STILLS_NOTE
    rig = {"baseline_m": baseline_m} if baseline_m else {}
    request = json.dumps({"simulated": True, "size": size, "scene": kind, "seed": seed, "focal_px": focal_px} | rig)
    if not any(folder.glob("[!.]*")):
        with atomic_path(note) as unfinished:
            unfinished.write_text(request)
    if not note.exists() or note.read_text() != request:
        raise SpikeDepthError(f"{folder} holds other data. Choose another output folder.")
    pool = ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=_follow_parent)
    try:
        yield from pool.map(partial(_write_still, folder, size, kind, seed, focal_px, baseline_m), range(count))
    finally:
        pool.shutdown(cancel_futures=True)
