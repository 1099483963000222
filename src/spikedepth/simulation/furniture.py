"""Furniture at its real size, with things on it. Each stands on the origin and faces +z."""

import math
from collections.abc import Sequence

from spikedepth.simulation import household
from spikedepth.simulation.materials import pick
from spikedepth.simulation.solids import BALL, BOX, SIDES, TUBE, Builder, Material, Prop

TABLE_HEIGHT_M = 0.75


def _put(b: Builder, things: Sequence[Prop], count: float, width: float, height: float, depth: float) -> None:
    for _ in range(int(count)):
        x, z = b.between(-0.42, 0.42) * width, b.between(-0.35, 0.35) * depth
        with b.within(x, height, z, b.rng.normal(0, 0.8)):
            b.one_of(things)(b)


def legs_and_top(b: Builder, width: float, height: float, depth: float, material: Material) -> None:
    thickness = b.between(0.02, 0.05)
    b.add(BOX, (0, height - thickness / 2, 0), (width, thickness, depth), material)
    metal = b.chance(0.35)
    leg = b.between(0.02, 0.035) if metal else b.between(0.035, 0.065)
    legs = pick(b, "metal") if metal else material
    for x in SIDES:
        for z in SIDES:
            foot = (x * width * 0.45, height / 2 - 0.01, z * depth * 0.42)
            b.add(TUBE if metal else BOX, foot, (leg, height, leg), legs)
        if height < 0.6:
            b.add(BOX, (x * width * 0.45, height * 0.4, 0), (0.02, 0.025, depth * 0.84), legs)


def chair(b: Builder, width: float | None = None) -> None:
    width = width or b.between(0.4, 0.5)
    material = pick(b, "furniture")
    top = b.between(0.8, 1)
    legs_and_top(b, width, 0.45, 0.44, material)
    for side in SIDES:
        b.rod((side * width * 0.45, 0.43, -0.19), (side * width * 0.45, top, -0.25), 0.035, material)
    b.add(BOX, (0, top - 0.04, -0.245), (width, b.between(0.06, 0.25), 0.025), material)
    slats = int(width * b.between(0, 14))
    for slat in range(slats):
        x = width * 0.9 * ((slat + 1) / (slats + 1) - 0.5)
        b.add(BOX, (x, (top + 0.45) / 2, -0.22), (0.03, top - 0.45, 0.012), material, turn=(0, -0.12, 0))
    if b.chance(0.3):
        for side in SIDES:
            b.add(BOX, (side * width / 2, 0.66, 0), (0.06, 0.025, 0.46), material)
            b.rod((side * width / 2, 0.45, 0.18), (side * width / 2, 0.66, 0.18), 0.03, material)
    _put(b, [household.heap_of_cloth, household.book_pile, household.bag], b.chance(0.25), 0.1, 0.45, 0.1)


def bench(b: Builder) -> None:
    chair(b, b.between(1.2, 1.8))


def office_chair(b: Builder) -> None:
    frame = pick(b, "rubber")
    cloth = pick(b, "fabric")
    for spoke in range(5):
        end = (0.3 * math.sin(1.26 * spoke), 0.06, 0.3 * math.cos(1.26 * spoke))
        b.rod((0, 0.12, 0), end, 0.035, frame)
        b.add(BALL, (end[0], 0.03, end[2]), (0.06, 0.06, 0.06), frame)
    b.rod((0, 0.1, 0), (0, 0.45, 0), 0.05, pick(b, "metal"))
    b.add(BOX, (0, 0.47, 0), (0.48, 0.07, 0.46), cloth, (0.08, 0.08))
    b.rod((0, 0.44, -0.22), (0, 0.8, -0.29), 0.05, frame)
    b.add(BOX, (0, 0.84, -0.26), (0.45, 0.48, 0.05), cloth, (0.15, 0.1), (0, -0.12, 0))
    for side in SIDES:
        b.rod((side * 0.27, 0.45, 0), (side * 0.28, 0.67, 0), 0.03, frame)
        b.add(BALL, (side * 0.28, 0.68, 0), (0.07, 0.035, 0.3), frame)


def table(b: Builder) -> None:
    width = b.between(0.9, 2)
    depth = b.between(0.65, 1.05)
    legs_and_top(b, width, TABLE_HEIGHT_M, depth, pick(b, "furniture"))
    _put(b, household.ON_TABLES, width * b.between(1, 8), width, TABLE_HEIGHT_M, depth)
    seat = b.one_of([chair, chair, office_chair])
    for side in SIDES:
        if b.chance(0.55):
            with b.within(
                b.between(-0.3, 0.3) * width, 0, side * (depth / 2 + 0.2), b.rng.normal(1.57 * (1 + side), 0.4)
            ):
                seat(b)


def low_table(b: Builder) -> None:
    width = b.between(0.4, 1.1)
    height = b.between(0.38, 0.65)
    legs_and_top(b, width, height, 0.5, pick(b, "furniture"))
    _put(b, household.ON_TABLES, b.between(1, 4), width, height, 0.4)


def sofa(b: Builder) -> None:
    seats = int(b.between(1, 4))
    width = 0.62 * seats
    cloth = pick(b, "fabric")
    b.add(BOX, (0, 0.22, 0), (width, 0.3, 0.85), cloth)
    b.add(BOX, (0, 0.48, -0.35), (width + 0.3, 0.75, 0.2), cloth, (0.02, 0.3))
    for side in SIDES:
        b.add(BOX, (side * (width / 2 + 0.08), 0.3, 0), (0.18, 0.5, 0.85), cloth)
        b.add(TUBE, (side * (width / 2 + 0.08), 0.55, 0), (0.21, 0.85, 0.18), cloth, turn=(0, math.pi / 2, 0))
    for seat in range(seats):
        x = 0.62 * (seat + 0.5) - width / 2
        b.add(BOX, (x, 0.42, 0.08), (0.6, 0.12, 0.66), cloth, (0.07, 0.07))
        b.add(BALL, (x, 0.68, -0.22), (0.68, 0.52, 0.24), cloth)
        if b.chance(0.4):
            b.add(BALL, (x, 0.62, -0.05), (0.44, 0.4, 0.15), pick(b, "fabric"), turn=(b.between(-0.5, 0.5), -0.4, 0))


def bed(b: Builder) -> None:
    width = b.between(0.9, 1.8)
    wood = pick(b, "furniture")
    with b.within(0, 0, 0.7):
        b.add(BOX, (0, 0.2, 0), (width, 0.25, 2), wood)
        b.add(BOX, (0, 0.5, -1), (width + 0.06, 1, 0.05), wood)
        b.add(BOX, (0, 0.42, 0.1), (width + 0.08, 0.26, 1.85), pick(b, "fabric"), (0.06, 0.03))
        b.add(BALL, (0, 0.58, -0.7), (0.7, 0.18, 0.45), pick(b, "marking"))
        _put(b, [household.heap_of_cloth, household.cuddly_toy], b.between(0, 3), width, 0.55, 1.5)


def cabinet(b: Builder) -> None:
    doors = int(b.between(1, 5))
    width = doors * b.between(0.4, 0.6)
    height = b.between(1.7, 2.1) if b.chance(0.25) else b.between(0.65, 1.15)
    drawers = int(height / 0.22) if height < 1.5 and b.chance(0.4) else 1
    body = pick(b, "furniture")
    handle = pick(b, "metal")
    b.add(BOX, (0, height / 2, 0), (width, height, 0.48), body)
    b.add(BOX, (0, height, 0), (width + 0.03, 0.03, 0.53), pick(b, "furniture"))
    b.add(BOX, (0, height / 2, 0.24), (width - 0.02, height - 0.02, 0.004), pick(b, "rubber"))
    for door in range(doors):
        for drawer in range(drawers):
            x = width * ((door + 0.5) / doors - 0.5)
            y = 0.07 + (height - 0.09) * (drawer + 0.5) / drawers
            b.add(BOX, (x, y, 0.25), (width / doors - 0.01, (height - 0.09) / drawers - 0.01, 0.02), body)
            b.add(BOX, (x, y + 0.04, 0.275), (0.12, 0.014, 0.02), handle)
    _put(b, household.ON_TABLES, doors * b.between(0, 3), width, height + 0.015, 0.4)


def shelves(b: Builder) -> None:
    width = b.between(0.7, 1.8)
    gap = b.between(0.3, 0.42)
    levels = int(b.between(2, 6))
    lowest = b.between(0.7, 1.1) if levels < 4 and b.chance(0.5) else 0.06
    wood = pick(b, "furniture")
    for side in SIDES:
        depth = 0.32 if lowest < 0.5 else 0.03
        b.add(BOX, (side * width / 2, lowest + levels * gap / 2, depth / 2 - 0.26), (0.022, levels * gap, depth), wood)
    for level in range(levels + 1):
        b.add(BOX, (0, lowest + level * gap, -0.1), (width, 0.022, 0.32), wood)
        across = b.between(0.15, 0.3) - width / 2
        while across < width / 2 - 0.12:
            with b.within(across, lowest + level * gap + 0.011, -0.1, b.rng.normal(0, 0.1)):
                b.one_of(household.ON_SHELVES)(b)
            across += b.between(0.12, 0.42)


def floor_lamp(b: Builder) -> None:
    household.lamp(b, b.between(1.3, 1.8))


def floor_plant(b: Builder) -> None:
    household.potted_plant(b, b.between(0.6, 1.8))


def door(b: Builder) -> None:
    width = b.between(0.76, 0.92)
    frame = pick(b, "furniture")
    b.add(BOX, (0, 1.05, 0), (width + 0.16, 2.1, 0.04), frame)
    b.add(BOX, (0, 1.015, 0), (width + 0.015, 2.03, 0.045), pick(b, "rubber"))
    b.add(BOX, (0, 1.015, 0), (width, 2.01, 0.06), frame if b.chance(0.5) else pick(b, "furniture"))
    b.rod((width / 2 - 0.06, 1.02, 0.08), (width / 2 - 0.19, 1.02, 0.08), 0.02, pick(b, "metal"))
    b.add(BOX, (width / 2 + 0.22, 1.15, 0), (0.085, 0.085, 0.02), pick(b, "marking"))


def window(b: Builder) -> None:
    width = b.between(0.8, 2)
    paint = pick(b, "marking")
    b.add(BOX, (0, 1.55, 0), (width, 1.25, 0.02), pick(b, "daylight"))
    for x in (-0.5, 0, 0.5):
        b.add(BOX, (x * width, 1.55, 0), (0.06, 1.3, 0.08), paint)
    b.add(BOX, (0, 2.2, 0), (width, 0.06, 0.08), paint)
    b.add(BOX, (0, 0.9, 0), (width + 0.15, 0.04, 0.3), paint)
    if b.chance(0.5):
        for rib in range(int(width * 14)):
            b.add(TUBE, (rib * 0.055 - width * 0.38, 0.45, 0.09), (0.035, 0.58, 0.1), paint)
    if b.chance(0.5):
        curtain(b)


def curtain(b: Builder) -> None:
    cloth = pick(b, "fabric")
    across = b.between(-1, 0.3)
    for _ in range(int(b.between(5, 22))):
        fold = b.between(0.06, 0.16)
        b.add(TUBE, (across, 1.2, 0.13), (fold * 1.4, 2.3, fold), cloth, (0.2, 0.2), (0, 0, b.between(-0.03, 0.03)))
        across += fold


def picture(b: Builder) -> None:
    centre = (0, b.between(1.2, 1.8), 0)
    width = b.between(0.25, 1.1)
    height = b.between(0.3, 0.85)
    b.add(BOX, centre, (width + 0.05, height + 0.05, 0.03), pick(b, "furniture"))
    b.add(BOX, centre, (width, height, 0.035), pick(b, b.one_of(["print", "print", "label", "text", "glass"])))


AGAINST_WALLS: list[Prop] = [cabinet, cabinet, shelves, shelves, sofa, bed, table, low_table, floor_plant, floor_lamp]
FREE_STANDING: list[Prop] = [table, table, chair, chair, office_chair, low_table, sofa, floor_plant]
ON_WALLS: list[Prop] = [door, door, window, picture, picture, picture, curtain]
