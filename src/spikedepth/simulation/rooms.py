"""Furnished rooms, table tops and worktops."""

import math

from spikedepth.simulation import furniture, household, props
from spikedepth.simulation.materials import pick
from spikedepth.simulation.solids import BOX, Builder, Viewpoint, log_uniform

_BEHIND_M = 2.0  # of the room, behind the camera's start


def _wall(b: Builder, length: float, height: float) -> None:
    """A wall through the origin that faces +z, with what stands and hangs along it."""
    b.add(BOX, (0, height / 2, -0.1), (length + 7, height + 1, 0.2), pick(b, "inner wall"))
    b.add(BOX, (0, 0.04, 0), (length, 0.09, 0.03), pick(b, "furniture"))
    for things, out, gap in ((furniture.ON_WALLS, 0, 1.6), (furniture.AGAINST_WALLS, 0.3, 1.5)):
        along = b.between(0.3, 1.2) - length / 2
        while along < length / 2:
            with b.within(along, 0, out):
                b.one_of(things)(b)
            along += gap * b.between(0.7, 1.7)


def _shell(b: Builder, width: float, length: float) -> None:
    height = b.between(2.4, 3.4)
    b.add(BOX, (0, -0.5, 0), (40, 1, 40), pick(b, "floor"))
    b.add(BOX, (0, height + 0.5, 0), (40, 1, 40), pick(b, "marking"))
    b.add(BOX, (0, 1.5, -_BEHIND_M), (40, 5, 0.2), pick(b, "inner wall"))
    for x, z, yaw, extent in (
        (0, length, math.pi, width),
        (-width / 2, length / 2, math.pi / 2, length),
        (width / 2, length / 2, -math.pi / 2, length),
    ):
        b.place(x, 0, z, yaw)
        _wall(b, extent, height)


def room(b: Builder) -> Viewpoint:
    width = b.between(3, 8)
    length = b.between(3, 9)
    _shell(b, width, length)
    area = width * length
    for things, count in (
        (furniture.FREE_STANDING, 1 + area * b.between(0.03, 0.15)),
        (household.ON_FLOORS, area * b.between(0, 0.45)),
        ([props.person], b.between(0, 1.6) ** 2),
    ):
        for _ in range(int(count)):
            b.place(b.between(-0.42, 0.42) * width, 0, b.between(1.8, length - 0.4), b.between(0, 6.3))
            b.one_of(things)(b)
    return Viewpoint((0, b.between(1, 1.7), 0), b.between(-0.6, 0.6), b.between(0, 0.4), b.between(0, 1.5), 0, 6)


def table_top(b: Builder) -> Viewpoint:
    _shell(b, b.between(2.6, 5), b.between(1.5, 4))
    b.place(0, 0, 0.75)
    furniture.table(b)
    for _ in range(int(b.between(1, 6))):
        b.place(b.between(-0.35, 0.35), furniture.TABLE_HEIGHT_M, b.between(0.5, 1), b.between(0, 6.3))
        b.one_of(household.ON_TABLES)(b)
    above = b.between(0.12, 0.7)
    pitch = math.atan2(above, 0.75) + b.between(-0.15, 0.1)
    return Viewpoint((0, furniture.TABLE_HEIGHT_M + above, 0), 0, pitch, b.between(0, 0.3), 0, 2.5)


def worktop(b: Builder) -> Viewpoint:
    """A few things on a broad, bare surface, as a robot's arm or a still life sees them."""
    top = b.between(0.7, 0.95)
    width = b.between(0.9, 2.6)
    depth = b.between(0.7, 1.8)
    _shell(b, width + b.between(0.3, 3), depth + (0.15 if b.chance(0.4) else b.between(0.5, 3)))
    b.place(b.between(-0.25, 0.25) * width, 0, depth / 2, b.rng.normal(0, 0.25))
    furniture.legs_and_top(b, width, top, depth, pick(b, "worktop"))
    ahead = min(log_uniform(b.rng, 0.3, 1.1), 0.7 * depth)
    if b.chance(0.25):
        b.place(0, top, min(depth, ahead + b.between(0.2, 0.7)), b.rng.normal(0, 0.2))
        b.add(BOX, (0, 0.7, 0), (2.5, 1.4, 0.02), pick(b, "fabric" if b.chance(0.5) else "inner wall"))
    spread = b.between(0.05, 0.2)
    for _ in range(int(log_uniform(b.rng, 1, 12))):
        b.place(b.rng.normal(0, 1.3 * spread), top, ahead + b.rng.normal(0, spread), b.between(0, 6.3))
        b.one_of(household.ON_TABLES)(b)
    above = b.between(0.15, 0.85)
    pitch = math.atan2(above - 0.06, ahead) + b.rng.normal(0, 0.06)
    return Viewpoint((0, top + above, 0), b.rng.normal(0, 0.08), pitch, b.between(0, 0.2), 0, 1.8)
