"""Small things that stand on tables, shelves and floors, at their real sizes."""

import math
from itertools import pairwise

import numpy as np

from spikedepth.simulation.materials import pick
from spikedepth.simulation.solids import BALL, BOX, TUBE, Builder, Material, Prop, Vector


def _arc(b: Builder, centre: Vector, radius: float, start: float, stop: float, width: float, look: Material) -> None:
    """A bent rod in the x-y plane."""
    angles = [start + (stop - start) * k / 6 for k in range(7)]
    points = [(centre[0] + radius * math.cos(a), centre[1] + radius * math.sin(a), centre[2]) for a in angles]
    for first, second in pairwise(points):
        b.rod(first, second, width, look)


def _vessel(b: Builder, width: float, height: float, flare: float, look: Material) -> None:
    """A pot that widens by `flare` to its rim, with a dark disc for its opening."""
    b.add(TUBE, (0, height / 2, 0), (width, height, width), look, (-flare, -flare))
    opening = width * (1 + flare) * 0.88
    b.add(TUBE, (0, height, 0), (opening, 0.002, opening), pick(b, "bark"))


def mug(b: Builder) -> None:
    glaze = pick(b, "plastic")
    height = b.between(0.085, 0.11)
    _vessel(b, 0.078, height, b.between(0, 0.15), glaze)
    _arc(b, (0.042, height / 2, 0), 0.028, -1.6, 1.6, 0.01, glaze)


def bottle(b: Builder) -> None:
    height = b.between(0.13, 0.32)
    width = 0.03 + height * b.between(0.12, 0.2)
    body = pick(b, "plastic" if b.chance(0.7) else "glass")
    b.add(TUBE, (0, height * 0.33, 0), (width, height * 0.66, width), body)
    b.add(TUBE, (0, height * 0.35, 0), (width * 1.02, height * 0.3, width * 1.02), pick(b, "label"))
    b.add(TUBE, (0, height * 0.76, 0), (width, height * 0.2, width), body, (0.65, 0.65))
    b.add(TUBE, (0, height * 0.93, 0), (0.028, height * 0.14, 0.028), pick(b, "plastic"))


def tin(b: Builder) -> None:
    width = b.between(0.06, 0.1)
    height = b.between(0.08, 0.2)
    b.add(TUBE, (0, height / 2, 0), (width, height, width), pick(b, "label"))
    b.add(TUBE, (0, height, 0), (width * 1.02, 0.008, width * 1.02), pick(b, "metal"))


def packet(b: Builder) -> None:
    size = b.between(0.09, 0.22), b.between(0.11, 0.3), b.between(0.035, 0.09)
    size = (size[0], size[2], size[1]) if b.chance(0.35) else size
    b.add(BOX, (0, size[1] / 2, 0), size, pick(b, "label"))
    b.add(BOX, (0, size[1] * 0.6, 0), (size[0] * 0.8, size[1] * 0.3, size[2] + 0.001), pick(b, "label"))


def dish(b: Builder) -> None:
    if b.chance(0.5):
        _vessel(b, b.between(0.07, 0.12), b.between(0.05, 0.09), 1.0, pick(b, "plastic"))
    else:
        b.add(TUBE, (0, 0.01, 0), (0.17, 0.02, 0.17), pick(b, "marking"), (-0.45, -0.45))


def fruit(b: Builder) -> None:
    skin = pick(b, "plastic")
    for _ in range(int(b.between(1, 5))):
        size = b.between(0.06, 0.085)
        b.add(BALL, (b.between(-0.08, 0.08), size / 2, b.between(-0.08, 0.08)), (size, size, size), skin)


def book_pile(b: Builder) -> None:
    top = 0.0
    for _ in range(int(b.between(1, 6))):
        width = b.between(0.13, 0.22)
        thickness = b.between(0.012, 0.045)
        centre = (0, top + thickness / 2, 0)
        turn = (b.between(-0.3, 0.3), 0, 0)
        b.add(BOX, centre, (width, thickness, width * 1.4), pick(b, "label"), turn=turn)
        b.add(BOX, (0.003, centre[1], 0), (width, thickness * 0.8, width * 1.41), pick(b, "marking"), turn=turn)
        top += thickness


def book_row(b: Builder) -> None:
    across = -b.between(0.05, 0.17)
    end = -across
    while across < end:
        thickness = b.between(0.012, 0.05)
        height = b.between(0.18, 0.29)
        cover = pick(b, "label" if b.chance(0.5) else "plastic")
        b.add(BOX, (across + thickness / 2, height / 2, 0), (thickness * 0.94, height, height * 0.7), cover)
        across += thickness


def paper(b: Builder) -> None:
    b.add(BOX, (0, 0.001, 0), (0.21, 0.002, 0.297), pick(b, "text"))
    b.rod((0.1, 0.006, -0.05), (0.16, 0.006, 0.08), 0.009, pick(b, "plastic"))


def pen_pot(b: Builder) -> None:
    _vessel(b, 0.075, 0.1, 0, pick(b, "anything"))
    for _ in range(5):
        b.rod((0, 0.03, 0), (b.between(-0.05, 0.05), 0.17, b.between(-0.05, 0.05)), 0.008, pick(b, "plastic"))


def computer(b: Builder) -> None:
    case = pick(b, "rubber" if b.chance(0.6) else "metal")
    laptop = b.chance(0.5)
    width = b.between(0.3, 0.36) if laptop else b.between(0.45, 0.62)
    middle = (0, width * 0.3 + (0 if laptop else 0.13), -0.13)
    tilt = (0, -0.25 if laptop else -0.05, 0)
    b.add(BOX, middle, (width, width * 0.62, 0.015), case, turn=tilt)
    screen = pick(b, "glass" if b.chance(0.5) else "print")
    b.add(BOX, (0, middle[1], -0.127), (width * 0.94, width * 0.56, 0.015), screen, turn=tilt)
    b.add(BOX, (0, 0.008, 0), (width, 0.016, 0.22) if laptop else (0.44, 0.016, 0.14), case)
    b.add(BOX, (0, 0.017, -0.02 * laptop), (0.28 if laptop else 0.42, 0.003, 0.11), pick(b, "keys"))
    if not laptop:
        b.rod((0, 0, -0.16), (0, 0.25, -0.16), 0.05, case)
        b.add(BALL, (0.3, 0.01, 0), (0.06, 0.05, 0.11), case)


def lamp(b: Builder, height: float | None = None) -> None:
    stem = pick(b, "metal")
    height = height or b.between(0.35, 0.6)
    shade = b.between(0.18, 0.3) + 0.08 * height
    b.add(TUBE, (0, 0.01, 0), (shade * 0.65, 0.02, shade * 0.65), stem)
    b.rod((0, 0, 0), (0, height, 0), 0.022, stem)
    if height < 1 and b.chance(0.5):
        b.add(BALL, (0, height * 0.27, 0), (0.16, height * 0.5, 0.16), pick(b, "plastic"))
    b.add(TUBE, (0, height - 0.08, 0), (shade, 0.2, shade), pick(b, "marking"), (b.between(0, 0.5),) * 2)


def potted_plant(b: Builder, height: float | None = None) -> None:
    height = height or b.between(0.2, 0.6)
    pot = 0.07 + 0.15 * height
    _vessel(b, pot * 0.8, pot, 0.35, pick(b, "plastic"))
    green = pick(b, "leaf")
    stalk = pick(b, "bark") if b.chance(0.5) else green
    leaf = b.between(0.04, 0.12) * (1 + 0.6 * height)
    for _ in range(int(b.between(4, 11))):
        spread = 0.45 * height**0.7
        tip = (b.between(-spread, spread), pot + (height - pot) * b.between(0.4, 1), b.between(-spread, spread))
        b.rod((0, pot, 0), tip, 0.005 + 0.008 * height, stalk, 0.4)
        for _ in range(9):
            along = b.between(0.45, 1.05)
            x, y, z = b.rng.normal(along * (np.array(tip) - (0, pot, 0)), 0.35 * leaf).tolist()
            turn = (b.between(0, 6.3), b.between(-1, 1), b.between(-0.8, 0.8))
            b.add(BALL, (x, pot + y, z), (leaf * 0.45, 0.004, leaf), green, turn=turn)


def cuddly_toy(b: Builder) -> None:
    fur = pick(b, "fabric")
    size = b.between(0.1, 0.2)
    b.add(BALL, (0, size * 0.55, 0), (size, size * 1.15, size * 0.9), fur)
    b.add(BALL, (0, size * 1.35, 0), (size * 0.8, size * 0.75, size * 0.8), fur)
    for side in (-1, 1):
        for x, y, z in ((0.3, 1.7, 0), (0.55, 0.8, 0.2), (0.35, 0.18, 0.5)):
            b.add(BALL, (side * x * size, y * size, z * size), (size * 0.33, size * 0.33, size * 0.45), fur)


def blocks(b: Builder) -> None:
    for _ in range(int(b.between(2, 8))):
        size = b.between(0.02, 0.09), b.between(0.015, 0.06), b.between(0.02, 0.14)
        place = (b.between(-0.12, 0.12), size[1] / 2, b.between(-0.12, 0.12))
        b.add((BOX, BOX, TUBE)[b.rng.integers(3)], place, size, pick(b, "plastic"), turn=(b.between(0, 3), 0, 0))


def cable(b: Builder) -> None:
    sheath = pick(b, "rubber" if b.chance(0.6) else "marking")
    point = (0.0, 0.005, 0.0)
    heading = 0.0
    for _ in range(14):
        heading += b.between(-0.5, 0.9)
        following = (point[0] + 0.05 * math.sin(heading), 0.005, point[2] + 0.05 * math.cos(heading))
        b.rod(point, following, 0.007, sheath)
        point = following


def carton(b: Builder) -> None:
    top = 0.0
    for _ in range(int(b.between(1, 2.8))):
        size = b.between(0.25, 0.6), b.between(0.18, 0.45), b.between(0.22, 0.45)
        centre = (0, top + size[1] / 2, 0)
        turn = (b.between(-0.3, 0.3), 0, 0)
        b.add(BOX, centre, size, pick(b, "cardboard"), turn=turn)
        b.add(BOX, centre, (0.05, size[1] + 0.002, size[2] + 0.002), pick(b, "cardboard"), turn=turn)
        b.add(BOX, centre, (size[0] + 0.002, 0.08, 0.12), pick(b, "text"), turn=turn)
        top += size[1]


def bucket(b: Builder) -> None:
    height = b.between(0.24, 0.4)
    if b.chance(0.5):
        _vessel(b, 0.22, height, 0.3, pick(b, "plastic"))
    else:
        b.add(BOX, (0, height / 2, 0), (b.between(0.3, 0.5), height, 0.3), pick(b, "basket"), (-0.15, -0.15))
    _arc(b, (0, height, 0), 0.14, 0, math.pi, 0.008, pick(b, "metal"))


def bag(b: Builder) -> None:
    cloth = pick(b, "fabric")
    height = b.between(0.28, 0.48)
    b.add(BOX, (0, height * 0.45, 0), (0.34, height * 0.9, 0.16), cloth, (0.15, 0.4))
    b.add(BALL, (0, height * 0.45, 0.03), (0.36, height, 0.24), cloth)
    _arc(b, (0, height * 0.88, 0), 0.09, 0, math.pi, 0.018, cloth)


def ball(b: Builder) -> None:
    size = b.between(0.19, 0.25)
    b.add(BALL, (0, size / 2, 0), (size, size, size), pick(b, "print"))


def heap_of_cloth(b: Builder) -> None:
    cloth = pick(b, "fabric")
    for _ in range(9):
        size = b.between(0.06, 0.2), b.between(0.05, 0.2), b.between(0.2, 0.45)
        place = (b.between(-0.12, 0.12), 0.03, b.between(-0.12, 0.12))
        b.add(BALL, place, size, cloth, turn=(b.between(0, 3), b.between(-0.3, 0.3), 0))


def long_handle(b: Builder) -> None:
    """A broom, mop or stand."""
    shaft = pick(b, "anything")
    top = (b.between(-0.2, 0.2), b.between(0.9, 1.5), b.between(-0.2, 0.2))
    if b.chance(0.5):
        b.rod((0, 0, 0), top, 0.025, shaft)
        b.add(BOX, (0, 0.05, 0), (0.3, 0.1, 0.06), pick(b, "plastic"), (0.2, 0.2))
        return
    for leg in range(3):
        b.rod((0.35 * math.sin(2.1 * leg), 0, 0.35 * math.cos(2.1 * leg)), (0, top[1], 0), 0.022, shaft)
    b.add(BOX, (0, top[1] + 0.04, 0), (0.13, 0.09, 0.08), pick(b, "rubber"))


ON_SHELVES: list[Prop] = [*[book_row] * 5, bottle, bottle, packet, packet, tin, mug, dish, book_pile, cuddly_toy]
ON_TABLES: list[Prop] = [
    *[mug, bottle, packet, packet, book_pile] * 2,
    *[tin, dish, fruit, paper, pen_pot, lamp, potted_plant, cuddly_toy, blocks, cable, computer],
]
ON_FLOORS: list[Prop] = [carton, carton, bucket, bag, ball, heap_of_cloth, long_handle, cable, blocks, book_pile]
