"""Any lens from anywhere: the cameras of stills."""

import math
from dataclasses import replace

import numpy as np

from spikedepth.simulation.solids import Viewpoint, log_uniform
from spikedepth.simulation.worlds import World

FOV_RANGE_DEG = (15.0, 110.0)
_HEIGHT_RANGE_M = (0.2, 40.0)
_SUBJECT_SIZES_M = (0.1, 7.0)
_AIMED_SHARES = {"room": 0.68, "table": 0.68, "worktop": 0.1}


def random_fov(rng: np.random.Generator) -> float:
    return log_uniform(rng, *FOV_RANGE_DEG) if rng.random() < 0.5 else rng.triangular(35, 70, FOV_RANGE_DEG[1])


def _subject(world: World, rng: np.random.Generator) -> tuple[np.ndarray, float] | None:
    """The centre and size of one prop not far from the camera's start."""
    solids = world.solids
    distances = np.linalg.norm(solids["centre"] - world.viewpoint.position, axis=1)
    near = np.unique(solids["prop"][distances < world.viewpoint.shadow_reach_m])
    for prop in rng.permutation(near)[:20]:
        parts = solids[solids["prop"] == prop]
        extents = np.einsum("nij,nj->ni", np.abs(parts["axes"]), parts["half"])
        low = (parts["centre"] - extents).min(0)
        high = (parts["centre"] + extents).max(0)
        size = float((high - low).max())
        # A room has far more small things than large ones, so small ones are often passed over.
        if _SUBJECT_SIZES_M[0] < size < _SUBJECT_SIZES_M[1] and rng.random() < size + 0.1:
            return (low + high) / 2, size
    return None


def _aimed(world: World, fov_deg: float, rng: np.random.Generator) -> Viewpoint:
    """Framing one prop, from about the side that the camera started on."""
    start = world.viewpoint
    if not (subject := _subject(world, rng)):
        return start
    centre, size = subject
    breadth = (size + 0.15) * log_uniform(rng, 0.9, 3.5)
    distance = max(0.2 + size / 2, breadth / 2 / math.tan(math.radians(fov_deg) / 2))
    towards = centre - start.position
    yaw = math.atan2(towards[0], towards[2]) + rng.normal(0, 0.4)
    eye_level = math.asin(np.clip((rng.uniform(0.5, 1.9) - centre[1]) / distance, -0.3, 0.9))
    pitch = rng.uniform(0.6, math.pi / 2) if rng.random() < 0.1 else eye_level
    forward = np.array([math.sin(yaw) * math.cos(pitch), -math.sin(pitch), math.cos(yaw) * math.cos(pitch)])
    x, y, z = centre - distance * forward + rng.normal(0, 0.12 * breadth, 3) * [1, 0.5, 1]
    reach = float(np.clip(2.5 * distance, 1.5, 9)) if world.indoors else start.shadow_reach_m
    return Viewpoint((x, max(y, _HEIGHT_RANGE_M[0]), z), yaw, pitch, 0, 0, reach)


def random_viewpoint(world: World, fov_deg: float, rng: np.random.Generator) -> Viewpoint:
    """The world's own, or one that frames a prop, or a small robot's, or a drone's."""
    start = world.viewpoint
    x, _, z = start.position
    kind = rng.random()
    if kind < _AIMED_SHARES.get(world.kind, 0.15):
        return _aimed(world, fov_deg, rng)
    if kind > 0.93:
        return replace(start, position=(x, rng.uniform(_HEIGHT_RANGE_M[0], 0.6), z), pitch=rng.normal(0, 0.08))
    if kind > 0.83 and not world.indoors:
        height = log_uniform(rng, 3, _HEIGHT_RANGE_M[1])
        pitch = min(rng.uniform(0.15, 1.8), math.pi / 2)
        return replace(start, position=(x, height, z + 20 * pitch), pitch=pitch, shadow_reach_m=30 + height)
    return start
