"""Things that stand outdoors, at their real sizes. Each stands on the origin and faces +z."""

import math

from spikedepth.simulation.materials import pick
from spikedepth.simulation.solids import BALL, BOX, SIDES, TUBE, Builder, Material, Vector

ON_ITS_SIDE = (0, 0, math.pi / 2)


def _running_gear(b: Builder, width: float, length: float, wheel: float, lamp_height: float) -> None:
    rubber, hub, red, white = pick(b, "rubber"), pick(b, "metal"), pick(b, "lamp"), pick(b, "marking")
    b.add(BOX, (0, 0.27, 0), (width * 0.96, 0.22, length * 0.99), rubber)
    b.add(BOX, (0, 0.02, 0), (width * 0.85, 0.01, length * 0.85), rubber)
    for end in SIDES:
        b.add(BOX, (0, 0.52, end * length / 2), (0.52, 0.11, 0.05), white)
        for side in SIDES:
            axle = (side * (width / 2 - 0.1), wheel / 2, end * length * 0.31)
            b.add(TUBE, axle, (wheel * 1.08, 0.23, wheel * 1.08), rubber, turn=ON_ITS_SIDE)
            b.add(TUBE, axle, (wheel * 0.6, 0.25, wheel * 0.6), hub, turn=ON_ITS_SIDE)
            lamp = (side * width * 0.35, lamp_height, end * (length / 2 - 0.1))
            b.add(BALL, lamp, (0.45, 0.2, 0.26), red if end < 0 else white)
    b.add(BOX, (0, lamp_height - 0.05, length / 2 - 0.05), (width * 0.4, 0.15, 0.1), rubber)


def car(b: Builder) -> None:
    width, length, height = b.between(1.65, 1.9), b.between(3.7, 4.8), b.between(1.38, 1.75)
    paint, glass, waist = pick(b, "paint"), pick(b, "glass"), height * 0.62
    b.add(BOX, (0, 0.47, 0), (width, 0.36, length), paint, (-0.01, 0))
    b.add(BOX, (0, (0.65 + waist) / 2, -0.04), (width, waist - 0.65, length - 0.1), paint, (0.07, 0.06))
    cabin, slope = length * b.between(0.58, 0.74), b.between(0.32, 0.48)
    back = -(length - cabin) * b.between(0.15, 0.4)
    b.add(BOX, (0, (waist + height) / 2, back), (width * 0.91, height - waist, cabin), glass, (0.22, slope))
    b.add(BALL, (0, height, back), (width * 0.8, 0.14, cabin * (1.2 - slope)), paint)
    for side in SIDES:
        b.add(BALL, (side * width * 0.54, waist + 0.06, back + cabin * 0.38), (0.22, 0.13, 0.1), paint)
        for along in (-0.5, 0, 0.5):
            foot = (side * width * 0.445, waist, back + along * cabin)
            b.rod(foot, (side * width * 0.35, height, back + along * cabin * (1 - slope)), 0.1, paint)
    _running_gear(b, width, length, 0.63, waist - 0.14)


def lorry(b: Builder) -> None:
    size = b.between(0, 1) ** 2
    width, length, height = 1.95 + 0.55 * size, 4.8 + 7 * size, 2 + 1.8 * size
    paint, glass = pick(b, "paint"), pick(b, "glass")
    b.add(BOX, (0, height / 2 + 0.17, 0), (width, height - 0.35, length), paint, (0.06, 0.03))
    b.add(BOX, (0, height * 0.72, length / 2 - 0.6), (width * 0.98, height * 0.26, 1.2), glass, (0.04, 0.1))
    band = (width * (0.985 if b.chance(0.5) else 0.75), height * 0.24, length * 0.99)
    b.add(BOX, (0, height * 0.7, 0), band, glass if b.chance(0.6) else pick(b, "print"))
    _running_gear(b, width, length, 0.7 + 0.3 * size, 0.9)


def person(b: Builder, riding: bool = False) -> None:
    top, legs, skin, dark = pick(b, "cloth"), pick(b, "cloth"), pick(b, "skin"), pick(b, "bark")
    tall, stride, lean = b.between(0.9, 1.08), b.between(-0.35, 0.35), 0.3 if riding else 0.02
    hip, shoulder = 0.92 * tall, 1.44 * tall
    b.add(BALL, (0, hip + 0.03, 0), (0.38, 0.34, 0.27), legs)
    b.add(
        TUBE, (0, (hip + shoulder) / 2, lean / 2), (0.36, shoulder - hip, 0.25), top, (-0.1, -0.1), (0, lean * 1.7, 0)
    )
    b.add(BALL, (0, shoulder, lean), (0.48, 0.18, 0.25), top)
    b.add(BALL, (0, shoulder + 0.19, lean + 0.02), (0.16, 0.25, 0.19), skin)
    b.add(BALL, (0, shoulder + 0.24, lean - 0.01), (0.18, 0.19, 0.2), dark)
    for side in SIDES:
        knee = (side * 0.1, hip * 0.55, side * stride * 0.6 + lean)
        foot = (side * 0.11, 0.05 + lean, side * stride)
        b.rod((side * 0.09, hip, 0), knee, 0.19, legs, 0.25)
        b.rod(knee, foot, 0.14, legs, 0.25)
        b.add(BALL, (foot[0], foot[1], foot[2] + 0.05), (0.11, 0.11, 0.28), dark)
        elbow = (side * 0.26, shoulder - 0.3, lean * 1.3 - side * stride * 0.4)
        hand = (side * 0.25, shoulder - 0.58 + lean / 2, lean * 2 + b.between(-0.1, 0.2))
        b.rod((side * 0.2, shoulder, lean), elbow, 0.11, top)
        b.rod(elbow, hand, 0.09, top if tall > 0.97 else skin, 0.2)


def cyclist(b: Builder) -> None:
    rubber, frame = pick(b, "rubber"), pick(b, "paint")
    for axle in (-0.45, 0.62):
        rim = [(0, 0.34 + 0.33 * math.cos(k * math.pi / 5), axle + 0.33 * math.sin(k * math.pi / 5)) for k in range(11)]
        for k in range(10):
            b.rod(rim[k], rim[k + 1], 0.05, rubber)
        b.rod((0, 0.34, axle), (0, 0.95, axle * 0.7), 0.04, frame)
        b.rod((0, 0.3, 0), (0, 0.85, axle * 0.7), 0.05, frame)
    b.rod((-0.28, 1, 0.5), (0.28, 1, 0.5), 0.03, frame)
    if b.chance(0.7):
        person(b, riding=True)


def _clump(b: Builder, centre: Vector, width: float, height: float, count: int, leaves: Material) -> list[Vector]:
    """Fill an ellipsoid with balls of leaves, and return their centres."""
    centres = []
    for x, y, z in b.rng.normal(0, 1, (count, 3)).tolist():
        reach, size = b.between(0.2, 0.42) / math.hypot(x, y, z), min(width, height) * b.between(0.25, 0.55)
        centres.append((centre[0] + x * reach * width, centre[1] + y * reach * height, centre[2] + z * reach * width))
        b.add(BALL, centres[-1], (size * 1.15, size * 0.85, size), leaves, turn=(x, y, z))
    return centres


def tree(b: Builder) -> None:
    height, bark, leaves = b.between(4.5, 16), pick(b, "bark"), pick(b, "foliage")
    clear, width = b.between(1.2, 2.2) + height * b.between(0, 0.15), height * b.between(0.45, 0.85)
    fork = (b.between(-0.3, 0.3), clear + height * 0.12, b.between(-0.3, 0.3))
    b.rod((0, -0.5, 0), fork, height * b.between(0.025, 0.05), bark, 0.25)
    if b.chance(0.15):
        for tier in range(7):
            spread = width * 0.7 * (1 - tier / 8)
            level = clear + (height - clear) * (tier + 0.5) / 7
            b.add(TUBE, (0, level, 0), (spread, height * 0.3, spread), leaves._replace(fill=0.56), (0.9, 0.9))
        return
    if b.chance(0.1):
        leaves = leaves._replace(fill=0.27, colour=bark.colour)
    for tip in _clump(b, (0, (height + clear) / 2, 0), width, height - clear, 20, leaves)[:6]:
        b.rod(fork, tip, height * 0.018, bark, 0.75)


def bush(b: Builder) -> None:
    height = b.between(0.6, 3.6)
    _clump(
        b,
        (0, height * 0.4, 0),
        height * b.between(1, 1.6),
        height,
        18,
        pick(b, "hedge")._replace(fill=b.between(0.45, 0.6)),
    )


def pole(b: Builder) -> None:
    height, metal = b.between(3.5, 9), pick(b, "metal")
    b.rod((0, 0, 0), (0, height, 0), b.between(0.1, 0.24), metal, 0.35)
    arm = b.between(-2, 2)
    b.rod((0, height, 0), (arm, height + 0.2, 0), 0.07, metal)
    b.add(BALL, (arm, height + 0.15, 0), (0.7, 0.2, 0.3), metal)
    if b.chance(0.3):
        b.add(BOX, (0, 2.8, -0.2), (0.32, 0.95, 0.25), pick(b, "rubber"))
        b.add(BALL, (0, 3.1, -0.3), (0.2, 0.2, 0.1), pick(b, "lamp"))


def sign(b: Builder) -> None:
    height, size = b.between(1.6, 3), b.between(0.45, 0.9)
    b.rod((0, 0, 0), (0, height, 0), 0.07, pick(b, "metal"))
    if b.chance(0.5):
        b.add(BOX, (0, height, -0.05), (size * b.between(0.7, 2), size, 0.03), pick(b, "print"), (b.chance(0.3), 0))
    else:
        for disc, thickness, look in ((size, 0.03, "lamp"), (size * 0.72, 0.05, "marking")):
            b.add(TUBE, (0, height, -0.06), (disc, thickness, disc), pick(b, look), turn=(0, math.pi / 2, 0))


def gantry(b: Builder) -> None:
    """A mast with signs and signals over the road, to its left."""
    metal = pick(b, "metal")
    arm = b.between(4, 11)
    b.rod((0, 0, 0), (0, 7, 0), 0.3, metal, 0.3)
    b.rod((0, 6.4, 0), (-arm, 6.6, 0), 0.18, metal, 0.4)
    if b.chance(0.5):
        b.add(BOX, (-arm * 0.6, 6.6, -0.15), (b.between(2, 4.5), b.between(1.2, 2.5), 0.06), pick(b, "print"))
    else:
        for share in (0.55, 0.95):
            b.add(BOX, (-arm * share, 6.2, -0.15), (0.35, 1.05, 0.3), pick(b, "rubber"))


def cone(b: Builder) -> None:
    b.add(TUBE, (0, 0.35, 0), (0.28, 0.7, 0.28), pick(b, "lamp"), (0.85, 0.85))
    b.add(TUBE, (0, 0.42, 0), (0.165, 0.14, 0.165), pick(b, "marking"), (0.28, 0.28))
    b.add(BOX, (0, 0.02, 0), (0.38, 0.04, 0.38), pick(b, "rubber"))


def bollard(b: Builder) -> None:
    b.rod((0, 0, 0), (0, 1, 0), 0.11, pick(b, "marking" if b.chance(0.5) else "metal"))
    b.rod((0, 0.7, 0), (0, 0.85, 0), 0.12, pick(b, "rubber"))


def clutter(b: Builder) -> None:
    """A bin, crate or rock, up to about a metre."""
    width, height, depth = b.between(0.3, 1.1), b.between(0.3, 1.3), b.between(0.1, 0.8)
    shape, taper = (BOX, BOX, TUBE, BALL)[b.rng.integers(4)], b.between(0, 0.5) * b.chance(0.3)
    b.add(shape, (0, height / 2, 0), (width, height, depth), pick(b, "anything"), (taper, taper))
    if b.chance(0.5):
        b.add(shape, (0, height, 0), (width * 0.8, height * 0.15, depth * 0.8), pick(b, "anything"))


def board(b: Builder) -> None:
    """A hoarding or panel, on the ground or on posts."""
    width, height, lift = b.between(0.8, 4), b.between(0.6, 2), b.between(0, 1.2) * b.chance(0.6)
    b.add(BOX, (0, lift + height / 2, 0), (width, height, 0.05), pick(b, "anything"))
    metal = pick(b, "metal")
    for side in SIDES:
        b.rod((side * width * 0.4, 0, 0.05), (side * width * 0.4, lift + height / 2, 0.05), 0.07, metal)


def building(b: Builder, width: float, length: float, storeys: int) -> None:
    facade = pick(b, "facade")
    storey = facade.cell[1]
    height = storeys * storey
    b.add(BOX, (0, height / 2, 0), (width, height, length), facade)
    b.add(BOX, (0, -0.7, 0), (width + 0.1, 2.5, length + 0.1), pick(b, "wall"))
    rise, taper = (b.between(2, 4.5), ((1, 0), (0, 1), (1, 0.6))[b.rng.integers(3)]) if b.chance(0.7) else (0.3, (0, 0))
    b.add(BOX, (0, height + rise / 2, 0), (width + 0.8, rise, length + 0.8), pick(b, "roof"), taper)
    trim, along = pick(b, "anything"), b.between(-0.3, 0.3) * length
    b.add(BOX, (0, 1.1, -along), (width + 0.2, 2.2, 1.1), pick(b, "anything"))
    b.rod((width / 2 + 0.1, 0, length / 2), (width / 2 + 0.1, height, length / 2), 0.12, trim)
    if b.chance(0.3):
        b.add(BOX, (0, 1.5, 0), (width + 0.15, 2, length * 0.7), pick(b, "glass"))
        b.add(BOX, (0, 2.9, 0), (width + b.between(0.3, 2.5), 0.55, length * 0.75), pick(b, "print"))
    if b.chance(0.4):
        for level in range(1, storeys):
            b.add(BOX, (0, level * storey + 0.4, along), (width + 2.2, 1, 3), trim)
