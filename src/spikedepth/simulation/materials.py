"""The looks of surfaces, as ranges to draw from."""

import math
from typing import NamedTuple

from spikedepth.simulation.solids import (
    BARS,
    FACADE,
    LEAVES,
    MESH,
    PATCHES,
    PLAIN,
    STRIPES,
    TILES,
    Builder,
    Material,
    Vector,
)

Range = tuple[float, float]


class Look(NamedTuple):
    colour: Vector
    spread: float = 0.3  # of log brightness
    tint: float = 0.08  # of each channel's log
    grain: float = 0.3
    gloss: float = 0.0
    pattern: int = PLAIN
    across: Range = (1, 1)
    up: Range = (1, 1)
    fill: Range = (0.5, 0.5)
    second_colour: Vector = (0.1, 0.1, 0.1)


def _leaves(size: Range, fill: Range) -> Look:
    return Look((0.06, 0.1, 0.03), 0.4, 0.2, 0.9, 0, LEAVES, size, size, fill, (0.11, 0.14, 0.04))


def _tiles(colour: Vector, across: Range, up: Range, gloss: float = 0.0) -> Look:
    return Look(colour, 0.4, 0.08, 0.35, gloss, TILES, across, up, (0.04, 0.16), (0.14, 0.13, 0.12))


_GLASS = (0.025, 0.03, 0.035)
_BRICK = _tiles((0.28, 0.16, 0.11), (0.22, 0.5), (0.08, 0.25))
_PAVING = _tiles((0.26, 0.25, 0.23), (0.15, 0.7), (0.12, 0.7))
_PLASTER = Look((0.52, 0.49, 0.43), 0.35, 0.1, 0.2)
_PRINT = Look((0.4, 0.4, 0.4), 0.5, 0.5, 0.3, 0.1, PATCHES, (0.03, 0.2), (0.03, 0.2), (0.3, 0.55))
_WOOD = Look((0.24, 0.14, 0.07), 0.5, 0.1, 0.5, 0.1, STRIPES, (0.08, 0.25), (9, 99), (0.05, 0.15))
_GRASS = Look((0.11, 0.16, 0.04), 0.3, 0.22, 0.9)
_SOIL = Look((0.22, 0.18, 0.12), 0.4, 0.08, 0.8)
_TIMBER = Look((0.3, 0.17, 0.08), 0.65, 0.1, 0.35, 0.12, STRIPES, (0.01, 0.06), (0.5, 9), (0.05, 0.3), (0.2, 0.1, 0.05))
_PAINTED = Look((0.55, 0.54, 0.5), 0.35, 0.06, 0.08, 0.1)
_VENEER = Look((0.6, 0.48, 0.36), 0.3, 0.07, 0.06, 0.1, STRIPES, (0.004, 0.05), (1, 9), (0.1, 0.5), (0.56, 0.44, 0.32))
_PLASTIC = Look((0.25, 0.22, 0.2), 0.6, 0.9, 0.08, 0.25)
_ASPHALT = Look((0.17, 0.17, 0.17), 0.4, 0.03, 0.22, 0.04)

LOOKS: dict[str, list[Look]] = {
    "road": [_ASPHALT] * 7 + [_PAVING],
    "pavement": [_ASPHALT, _PAVING, _PAVING],
    "land": [_GRASS] * 4 + [_SOIL],
    "marking": [Look((0.7, 0.7, 0.68), 0.2, 0.03, 0.4)],
    "wall": [_PLASTER, _PLASTER, _BRICK, _WOOD],
    "facade": [
        Look(colour, 0.35, 0.12, 0.25, 0, FACADE, (1.8, 3.6), (2.7, 3.4), (0.3, 0.75), _GLASS)
        for colour in [(0.55, 0.52, 0.45), (0.6, 0.6, 0.6), (0.28, 0.17, 0.12)]
    ],
    "roof": [_tiles((0.22, 0.09, 0.06), (0.25, 0.3), (0.25, 0.4)), _tiles((0.08, 0.08, 0.09), (0.3, 1), (0.3, 1))],
    "foliage": [_leaves((0.05, 0.18), (0.42, 0.55))],
    "hedge": [_leaves((0.05, 0.12), (0.55, 0.75))],
    "bark": [Look((0.08, 0.06, 0.045), 0.5, 0.08, 1.2)],
    "metal": [Look((0.3, 0.31, 0.32), 0.6, 0.04, 0.2, 0.2)],
    "fence": [
        Look((0.15, 0.15, 0.14), 0.9, 0.15, 0.3, 0, BARS, (0.1, 0.22), (1, 1), (0.2, 0.8)),
        Look((0.15, 0.16, 0.15), 0.7, 0.1, 0.3, 0, MESH, (0.08, 0.3), (0.1, 0.5), (0.1, 0.25)),
    ],
    "paint": [
        Look(colour, 0.3, tint, 0.08, 0.7)
        for colour, tint in [((0.02,) * 3, 0.2), ((0.35,) * 3, 0.04), ((0.7,) * 3, 0.02), ((0.1,) * 3, 0.9)]
    ],
    "glass": [Look(_GLASS, 0.5, 0.1, 0.8, 0.9)],
    "rubber": [Look((0.015, 0.015, 0.015), 0.3, 0.02)],
    "lamp": [Look((0.45, 0.02, 0.02), 0.3, 0.05, 0.5, 0.4)],
    "skin": [Look((0.4, 0.25, 0.18), 0.45, 0.04, 0.1)],
    "cloth": [Look((0.1, 0.1, 0.11), 1.0, 0.45, 0.7)],
    "print": [_PRINT],
    "floor": [_WOOD, _PAVING, Look((0.2, 0.18, 0.16), 0.6, 0.2, 0.5)],
    "inner wall": [_PAINTED] * 5 + [_PLASTER, _PLASTER, _PLASTIC, _BRICK, _WOOD],
    "furniture": [_TIMBER, _TIMBER, _TIMBER, _PAINTED, _PAINTED, Look((0.08, 0.08, 0.08), 0.8, 0.3, 0.1, 0.15)],
    "worktop": [_VENEER, _VENEER, _PAINTED, _PAINTED, _TIMBER, _PLASTIC],
    "plastic": [_PLASTIC, _PLASTIC, _PAINTED],
    "fabric": [
        Look((0.16, 0.15, 0.14), 0.8, 0.5, 0.4),
        Look((0.2, 0.2, 0.2), 0.7, 0.6, 0.3, 0, PATCHES, (0.01, 0.05), (0.01, 0.05), (0.3, 0.55)),
        Look((0.3, 0.3, 0.3), 0.6, 0.5, 0.3, 0, STRIPES, (0.02, 0.1), (0.02, 0.5), (0.2, 0.5)),
    ],
    "label": [
        Look((0.25, 0.2, 0.2), 0.4, 0.9, 0.4, 0.1, PATCHES, (0.004, 0.03), (0.005, 0.03), (0.25, 0.5), second)
        for second in [(0.6, 0.6, 0.55), (0.2, 0.2, 0.2)]
    ],
    "text": [Look((0.7, 0.7, 0.68), 0.15, 0.03, 0.1, 0, PATCHES, (0.004, 0.008), (0.003, 0.005), (0.25, 0.35))],
    "keys": [Look((0.05, 0.05, 0.05), 0.9, 0.03, 0.1, 0, TILES, (0.019, 0.019), (0.019, 0.019), (0.15, 0.25), _GLASS)],
    "cardboard": [Look((0.36, 0.23, 0.11), 0.25, 0.06, 0.15)],
    "basket": [Look((0.3, 0.3, 0.3), 0.7, 0.6, 0.1, 0, MESH, (0.025, 0.06), (0.025, 0.08), (0.2, 0.4))],
    "leaf": [Look((0.08, 0.17, 0.04), 0.45, 0.25, 0.5, 0.15)],
    "daylight": [Look((0.9, 0.9, 0.9), 0.1, 0.04, 1.5)],
    "anything": [_PRINT, _WOOD, _PLASTER, Look((0.2, 0.2, 0.2), 0.9, 0.5, 0.4, 0.35)],
}


def pick(builder: Builder, kind: str) -> Material:
    """A random material of one of the kinds in LOOKS."""
    rng = builder.rng
    between = builder.between
    look = LOOKS[kind][rng.integers(len(LOOKS[kind]))]
    brightness = rng.normal(0, look.spread)

    def varied(colour: Vector) -> Vector:
        red, green, blue = (min(0.9, value * math.exp(rng.normal(brightness, look.tint))) for value in colour)
        return red, green, blue

    cell = between(*look.across), between(*look.up)
    grain = look.grain * between(0.4, 1.5)
    return Material(
        varied(look.colour), varied(look.second_colour), look.pattern, cell, between(*look.fill), grain, look.gloss
    )
