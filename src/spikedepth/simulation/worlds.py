"""Seeded worlds: where the props stand, how they are lit, and where the camera starts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from spikedepth.errors import SpikeDepthError
from spikedepth.simulation import furniture, props, rooms
from spikedepth.simulation.materials import pick
from spikedepth.simulation.shading import Light
from spikedepth.simulation.solids import BALL, BOX, SIDES, Builder, Prop, Viewpoint

LANE_M = 3.2
PIECE_M = 8.0
_INDOORS = ("room", "table", "worktop")
_SPEEDS: dict[Prop, float] = {props.person: 1.4, props.cyclist: 5.0}


@dataclass(frozen=True)
class World:
    solids: np.ndarray
    light: Light
    viewpoint: Viewpoint
    kind: str

    @property
    def indoors(self) -> bool:
        return self.kind in _INDOORS

    def at_speed(self, speed: float) -> World:
        """With the camera at `speed` metres a second. Traffic on its side keeps pace, or the two would collide."""
        solids = self.solids.copy()
        velocity = solids["velocity"]
        speeds = np.linalg.norm(velocity, axis=1)
        alongside = np.isclose(speeds, self.viewpoint.speed) & (velocity[:, 2] > 0)
        velocity[alongside] *= speed / speeds[alongside, None]
        return replace(self, solids=solids, viewpoint=replace(self.viewpoint, speed=speed))


def along_curve(curvature: float, across: float, along: float) -> tuple[float, float, float]:
    """x, z and heading of a point `across` metres right of an arc that starts at the origin along z."""
    heading = curvature * along
    chord = along if heading == 0 else 2 * math.sin(heading / 2) / curvature
    x, z = chord * math.sin(heading / 2), chord * math.cos(heading / 2)
    return x + across * math.cos(heading), z - across * math.sin(heading), heading


class _Road:
    """Lays things out by their distance across and along a curved road."""

    def __init__(self, builder: Builder, curvature: float, length: float) -> None:
        self.b = builder
        self.curvature = curvature
        self.length = length

    def go(self, across: float, along: float, yaw: float = 0, speed: float = 0) -> None:
        x, z, heading = along_curve(self.curvature, across, along)
        self.b.place(x, 0, z, heading + yaw, speed=speed)

    def strip(self, across: float, width: float, top: float, height: float, look: str, cover: float = 1.1) -> None:
        """A band along the road: a surface, line, rail, wall or hedge. `cover` below 1 leaves gaps."""
        material = pick(self.b, look)
        for along in np.arange(-PIECE_M, self.length, PIECE_M).tolist():
            if height < 0.5 or self.b.chance(0.8):
                self.go(across, along)
                piece = PIECE_M * (cover + abs(self.curvature) * (abs(across) + width))
                self.b.add(BOX, (0, top - height / 2, 0), (width, height, piece), material)

    def row(self, prop: Prop, across: float, gap: float, wander: float = 0.2, yaw: float = 0, speed: float = 0) -> None:
        along = self.b.between(0, gap) + (6 if speed else 0)
        while along < min(self.length, 30 * gap):
            self.go(across + self.b.between(-wander, wander), along, yaw + self.b.between(-0.04, 0.04), speed)
            prop(self.b)
            along += gap * (1 + self.b.rng.exponential(0.5))

    def houses(self, side: int, across: float, tallest: int) -> None:
        along, gap = self.b.between(-10, 10), self.b.between(0, 1) ** 2 * 20
        while along < self.length:
            width, length = self.b.between(8, 14), self.b.between(8, 22)
            self.go(side * (across + width / 2 + self.b.between(0, gap / 3)), along + length / 2)
            props.building(self.b, width, length, int(self.b.rng.integers(1, tallest + 1)))
            along += length + self.b.between(0, gap)


def _vehicle(b: Builder) -> None:
    (props.lorry if b.chance(0.13) else props.car)(b)


def _scatter(
    b: Builder, choices: Sequence[Prop], count: int, near: float, far: float, height: float = 0, scale: float = 1
) -> None:
    """Props ahead of the origin, evenly spread in log distance."""
    for _ in range(count):
        distance, bearing = near * (far / near) ** b.rng.random(), b.between(-0.9, 0.9)
        prop = b.one_of(choices)
        speed = _SPEEDS.get(prop, 0.0)
        b.place(distance * math.sin(bearing), height, distance * math.cos(bearing), b.between(0, 6.3), scale, speed)
        prop(b)


def _house(b: Builder) -> None:
    props.building(b, b.between(7, 14), b.between(8, 25), int(b.rng.integers(1, 5)))


def _tower(b: Builder) -> None:
    props.building(b, b.between(18, 35), b.between(18, 45), int(b.rng.integers(8, 32)))


def _hill(b: Builder) -> None:
    b.add(BALL, (0, 0, 0), (b.between(100, 300), b.between(15, 90), b.between(100, 300)), pick(b, "land"))


def _landscape(b: Builder, ground: str, clear_m: float) -> None:
    b.place(0, 0, 0)
    b.add(BOX, (0, -1.02, 0), (1400, 2, 1400), pick(b, ground))
    _scatter(b, [props.tree] * 4 + [_house], int(b.between(5, 45)), clear_m, 260)
    _scatter(b, [_hill], int(b.between(0, 4)), 350, 600)


def _roadside(road: _Road, side: int, edge: float, urban: bool) -> None:
    """Fill one side, from the carriageway outwards."""
    b = road.b
    if urban and b.chance(0.55):
        angled = b.chance(0.2)
        bay = 4.8 if angled else 2.1
        road.strip(side * (edge + bay / 2), bay, 0.004, 0.1, "pavement")
        road.row(
            _vehicle,
            side * (edge + bay / 2),
            b.between(2.4, 4) if angled else b.between(4.8, 8),
            yaw=1.4 * angled + math.pi * (side < 0),
        )
        edge += bay
    verge = b.between(1.2, 4.5)
    if urban and b.chance(0.85):
        road.strip(side * (edge + verge / 2), verge, 0.1, 0.2, "pavement")
        road.strip(side * edge, 0.18, 0.11, 0.2, "metal")
        for prop, share in ((props.person, 0.45), (props.clutter, 0.45), (props.cyclist, 0.25)):
            if b.chance(share):
                road.row(prop, side * (edge + verge / 2), b.between(3, 25), verge / 2, b.between(0, 6.3))
    elif b.chance(0.5):
        road.strip(side * (edge + 0.6), 0.08, 0.75, 0.3, "metal", 1.0)
        road.row(props.bollard, side * (edge + 0.7), 4, 0)
    for prop, share, gap in (
        (props.pole, 0.6, 22),
        (props.sign, 0.6, 28),
        (props.bollard, 0.25, 6),
        (props.board, 0.1, 30),
        (props.tree, 0.35, 9),
    ):
        if b.chance(share):
            road.row(prop, side * (edge + b.between(0.4, verge)), gap * b.between(0.6, 1.6))
    edge += verge
    if b.chance(0.6 if urban else 0.25):
        look, thickness = (("fence", 0.03), ("wall", 0.3), ("hedge", 1.0))[b.rng.integers(3)]
        height = b.between(0.7, 2.2)
        road.strip(side * (edge + thickness / 2), thickness, height, height, look, 1.0)
    garden = b.between(0, 1) ** 2 * 14 if urban else b.between(3, 25)
    for prop, gap in ((props.bush, 3), (props.tree, 7)):
        if garden > 1.5 and b.chance(0.7):
            road.row(prop, side * (edge + 1 + garden / 2), gap * b.between(0.6, 2.5), garden / 2)
    if b.chance(0.8 if urban else 0.1):
        road.houses(side, edge + garden, int(b.between(2, 7)))
    elif b.chance(0.7):
        road.row(props.tree, side * (edge + garden + 6), b.between(2.5, 6), 5)
    else:
        road.go(side * (edge + 14), 45)
        b.add(BALL, (0, 0, 0), (24, b.between(1, 9), 130), pick(b, "land"))


def _city(road: _Road, edge: float) -> None:
    """What a wide road has besides: gantries, and tower blocks beyond the houses."""
    road.row(props.gantry, edge + 0.6, 60)
    _scatter(road.b, [_tower], int(road.b.between(2, 14)), 130, 500)


def _carriageway(b: Builder, urban: bool, wide: bool = False) -> Viewpoint:
    curvature = b.between(-1, 1) ** 3 * (0.014 if urban else 0.005)
    road = _Road(b, curvature, b.between(50, 150) if urban and not wide else 170)
    lanes = int(b.rng.choice([1, 2, 2, 2, 3, 4] if urban else [2, 2, 3, 4, 5])) + 3 * wide
    own_lane, edge = int(b.rng.integers(lanes)), lanes * LANE_M / 2 + b.between(0.1, 0.8)
    speed = b.between(5, 17) if urban else b.between(17, 120 / 3.6)
    road.strip(0, 2 * edge, 0, 0.1, "road")
    marked, gap = b.chance(0.7), 9 * 12 ** b.rng.random()
    for lane in range(lanes + 1):
        across = (lane - lanes / 2) * LANE_M
        if marked:
            road.strip(across, 0.14, 0.006, 0.1, "marking", 0.4 if 0 < lane < lanes else 1.0)
        if lane < lanes:
            road.row(_vehicle, across + LANE_M / 2, gap, 0.3, math.pi * (lane < own_lane), speed)
    for side in SIDES:
        _roadside(road, side, edge, urban)
    if wide:
        _city(road, edge)
    if urban and b.chance(0.3):
        road.go(0, b.between(12, 40), math.pi / 2)
        b.add(BOX, (0, -0.045, 0), (b.between(7, 14), 0.11, 120), pick(b, "road"))
        _scatter(b, [props.person, props.cyclist, props.car], int(b.between(1, 7)), 7, 40)
    if b.chance(0.08):
        road.go(0, b.between(20, 80))
        b.add(BOX, (0, 5.8, 0), (80, 1.6, b.between(0.5, 12)), pick(b, "wall"))
    _landscape(b, "pavement" if urban and b.chance(0.4) else "land", road.length)
    across = (own_lane + 0.5 - lanes / 2) * LANE_M + b.between(-0.6, 0.6)
    raised = b.chance(0.06)
    height = b.between(2.5, 9) if raised else float(np.clip(b.rng.normal(1.6, 0.18), 0.8, 2.4))
    pitch = b.between(0.05, 0.5) if raised else b.rng.normal(0.01, 0.04)
    return Viewpoint((across, height, 0), b.rng.normal(0, 0.5 if b.chance(0.25) else 0.06), pitch, speed, curvature)


def _open_ground(b: Builder, ground: str, small: list[Prop], large: list[Prop]) -> Viewpoint:
    _landscape(b, ground, 50)
    b.place(b.between(-3, 3), 0, 0, b.between(-0.7, 0.7))
    b.add(BOX, (0, -0.05, 0), (b.between(1.5, 6), 0.1, 200), pick(b, "pavement"))
    _scatter(b, small, int(b.between(4, 22)), b.between(1.8, 6), 35)
    _scatter(b, large, int(b.between(4, 25)), b.between(5, 12), 60)
    _scatter(b, [_house], int(b.between(0, 6)), 24, 70)
    for _ in range(int(b.between(0, 3))):
        height, look = b.between(0.9, 2.2), ("fence", "fence", "wall", "hedge")[b.rng.integers(4)]
        b.place(0, 0, b.between(4, 25), b.between(-1, 1))
        b.add(BOX, (b.between(-8, 8), height / 2, 0), (b.between(6, 30), height, 0.08), pick(b, look))
    flying = b.chance(0.15)
    height, pitch = (
        (b.between(3, 20), b.between(0.1, 0.9)) if flying else (b.between(0.7, 1.9), b.rng.normal(0.04, 0.1))
    )
    return Viewpoint((0, height, 0), 0, pitch, b.between(0, 12 if flying else 3), shadow_reach_m=30)


LAYOUTS: dict[str, tuple[float, Callable[[Builder], Viewpoint]]] = {
    "street": (0.17, partial(_carriageway, urban=True)),
    "highway": (0.08, partial(_carriageway, urban=False)),
    "park": (
        0.075,
        partial(
            _open_ground,
            ground="land",
            small=[props.person, props.bush, furniture.bench, props.cyclist, props.sign, props.board],
            large=[props.tree, props.tree, props.bush, props.pole],
        ),
    ),
    "yard": (
        0.075,
        partial(
            _open_ground,
            ground="pavement",
            small=[props.person, props.clutter, props.bollard, props.cone, props.sign, props.cyclist, props.board],
            large=[_vehicle, _vehicle, props.tree, props.pole],
        ),
    ),
    "avenue": (0.07, partial(_carriageway, urban=True, wide=True)),
    "room": (0.31, rooms.room),
    "table": (0.09, rooms.table_top),
    "worktop": (0.13, rooms.worktop),
}
"""Each kind of world, with its share when the kind is left to chance."""


def _light(b: Builder, indoors: bool) -> Light:
    dusk, overcast = b.chance(0.12), b.chance(0.25)
    elevation, bearing = b.between(0.08, 0.25) if dusk else b.between(0.35, 1.15), b.between(0, 2 * math.pi)
    towards = (math.cos(elevation) * math.sin(bearing), math.sin(elevation), math.cos(elevation) * math.cos(bearing))
    power, warmth = b.between(0, 0.4) if overcast else b.between(1, 3.2), 0.5 if dusk else b.between(0, 0.15)
    blue, glow = 0.05 if overcast or indoors else b.between(0.3, 0.75), b.between(0.9, 2.2)
    return Light(
        towards_sun=towards,
        sun=(power, power * (1 - 0.6 * warmth), power * (1 - 1.3 * warmth)),
        zenith=(glow * (1 - blue), glow * (1 - 0.6 * blue), glow),
        horizon=(glow * (0.92 + 0.3 * warmth), glow * 0.98, glow * (1.05 - 0.6 * warmth)),
        ambient=b.between(0.4, 0.9) / glow,
        cloud=b.between(0.5, 0.9) if overcast else b.between(0, 0.5),
        visibility_m=400 * 25 ** b.rng.random(),
    )


def build_world(seed: int, kind: str | None = None) -> World:
    """The world that `seed` gives, of one of the kinds in LAYOUTS or of a random one."""
    builder = Builder(np.random.default_rng(seed))
    drawn = str(builder.rng.choice(list(LAYOUTS), p=[share for share, _ in LAYOUTS.values()]))
    kind = kind or drawn
    if kind not in LAYOUTS:
        raise SpikeDepthError(f"There is no scene called {kind!r}. Choose from {', '.join(LAYOUTS)}.")
    viewpoint = LAYOUTS[kind][1](builder)
    return World(builder.solids(), _light(builder, kind in _INDOORS), viewpoint, kind)
