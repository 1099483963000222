"""The solids that worlds are made of, and a builder that places them.

World axes are x right, y up, z forward, in metres.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Vector = tuple[float, float, float]
SIDES = (-1, 1)

BOX, BALL, TUBE = range(3)
# Patterns from LEAVES on have holes that rays pass through.
PLAIN, FACADE, TILES, STRIPES, PATCHES, LEAVES, BARS, MESH = range(8)


class Material(NamedTuple):
    colour: Vector
    second_colour: Vector
    pattern: int
    cell: tuple[float, float]  # the pattern's period across and up, in metres
    fill: float  # the share of a cell that the pattern takes
    grain: float
    gloss: float


MATERIAL = np.dtype(
    [
        ("colour", "f8", 3),
        ("second_colour", "f8", 3),
        ("pattern", "i8"),
        ("cell", "f8", 2),
        ("fill", "f8"),
        ("grain", "f8"),
        ("gloss", "f8"),
    ]
)
SOLID = np.dtype(
    [
        ("shape", "i8"),
        ("prop", "i8"),  # the same for all the parts of one thing
        ("centre", "f8", 3),
        ("half", "f8", 3),
        ("taper", "f8", 2),  # how much narrower the top is, in x and z
        ("velocity", "f8", 3),
        ("material", MATERIAL),
        ("axes", "f8", (3, 3)),  # columns are the solid's own x, y and z
    ]
)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def rotations(angles: np.ndarray) -> np.ndarray:
    """(..., 3, 3) for (..., 3) yaw, pitch and roll: turns about y, then the new x, then the new z."""
    result = np.eye(3)
    for index, (first, second) in enumerate(((2, 0), (1, 2), (0, 1))):
        turn = np.tile(np.eye(3), (*angles.shape[:-1], 1, 1))
        turn[..., first, first] = turn[..., second, second] = np.cos(angles[..., index])
        turn[..., second, first] = np.sin(angles[..., index])
        turn[..., first, second] = -turn[..., second, first]
        result = result @ turn
    return result


@dataclass(frozen=True)
class Viewpoint:
    """A camera that starts at `position` and travels along z, turning by `curvature` radians a metre."""

    position: Vector
    yaw: float
    pitch: float  # positive looks down
    speed: float  # metres a second
    curvature: float = 0.0
    shadow_reach_m: float = 45.0


class Builder:
    """Collects solids, each given in the frame of the prop that `place` last set."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._parts: list[tuple[float, ...]] = []
        self._materials: dict[Material, int] = {}
        self._props = 0
        self.place(0, 0, 0)

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of[Choice](self, choices: Sequence[Choice]) -> Choice:
        return choices[int(self.rng.integers(len(choices)))]

    def place(self, x: float, y: float, z: float, yaw: float = 0, scale: float = 1, speed: float = 0) -> None:
        """Start a prop standing at (x, y, z), moving along its own z at `speed` metres a second."""
        self._props += 1
        self._frame = (x, y, z, yaw, scale, speed, self._props)

    @contextmanager
    def within(self, x: float, y: float, z: float, yaw: float = 0) -> Iterator[None]:
        """Add a prop that stands at this place in the present one's frame."""
        outer = self._frame
        heading = outer[3]
        cos, sin = math.cos(heading), math.sin(heading)
        self.place(outer[0] + x * cos + z * sin, outer[1] + y, outer[2] + z * cos - x * sin, heading + yaw)
        yield
        self._frame = outer

    def add(
        self,
        shape: int,
        centre: Vector,
        size: Vector,
        material: Material,
        taper: tuple[float, float] = (0, 0),
        turn: Vector = (0, 0, 0),
    ) -> None:
        """Add one solid; `turn` is yaw, pitch and roll in radians."""
        index = self._materials.setdefault(material, len(self._materials))
        self._parts.append((shape, index, *centre, *size, *taper, *turn, *self._frame))

    def rod(self, start: Vector, end: Vector, width: float, material: Material, taper: float = 0) -> None:
        """Add a tube between two points."""
        x, y, z = (b - a for a, b in zip(start, end, strict=True))
        middle = (start[0] + x / 2, start[1] + y / 2, start[2] + z / 2)
        turn = (math.atan2(x, z), math.atan2(math.hypot(x, z), y), 0)
        self.add(TUBE, middle, (width, math.hypot(x, y, z), width), material, (taper, taper), turn)

    def solids(self) -> np.ndarray:
        """Everything added so far, in world axes, as an array of SOLID."""
        columns = np.split(np.array(self._parts), [1, 2, 5, 8, 10, 13, 16, 17, 18, 19], axis=1)
        shape, material, centre, size, taper, turn, origin, yaw, scale, speed, prop = columns
        heading = rotations(yaw * [1, 0, 0])
        solids = np.zeros(len(shape), SOLID)
        solids["shape"] = shape[:, 0]
        solids["prop"] = prop[:, 0]
        solids["centre"] = origin + np.einsum("nij,nj->ni", heading, centre * scale)
        solids["half"] = size * scale / 2
        solids["taper"] = taper
        solids["velocity"] = heading[:, :, 2] * speed
        solids["material"] = np.array([tuple(m) for m in self._materials], MATERIAL)[material[:, 0].astype(int)]
        solids["axes"] = heading @ rotations(turn)
        return solids


Prop = Callable[[Builder], None]
