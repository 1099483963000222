"""A world seen at one instant: picture, exact depth, and how each pixel is moving."""

import math
from dataclasses import dataclass

import numpy as np

from spikedepth.simulation.caster import cast
from spikedepth.simulation.shading import Shadows, shade
from spikedepth.simulation.solids import rotations
from spikedepth.simulation.worlds import World, along_curve

SHADOW_MAP_SIDE = 400
SHAKE_HZ = np.array([7.0, 11.0, 5.0])


@dataclass(frozen=True)
class Shot:
    """A camera travelling through a world."""

    world: World
    size: tuple[int, int]
    focal_px: float
    roll: float = 0.0
    shake: float = 0.0  # amplitude in radians
    exposure: float = 1.0
    offset_m: float = 0.0  # to the right of the path, for the second camera of a rig

    def pose(self, time_s: float) -> tuple[np.ndarray, np.ndarray]:
        """The camera's position, and its right, up and forward axes as columns."""
        start = self.world.viewpoint
        x, z, heading = along_curve(start.curvature, start.position[0], start.speed * time_s)
        angles = np.array([heading + start.yaw, start.pitch, self.roll])
        angles += self.shake * np.sin(2 * math.pi * SHAKE_HZ * time_s)
        axes = rotations(angles)
        return np.array([x, start.position[1], z]) + self.offset_m * axes[:, 0], axes

    def camera_to_world(self, time_s: float) -> np.ndarray:
        """The pose as a 4x4 matrix, with y down in both the camera and the world, which makes them right-handed."""
        position, axes = self.pose(time_s)
        pose = np.eye(4)
        pose[:3, :3] = axes
        pose[:3, 3] = position
        y_down = np.diag([1.0, -1.0, 1.0, 1.0])
        return y_down @ pose @ y_down


@dataclass(frozen=True)
class Rendering:
    image: np.ndarray  # (H, W, 3) uint8
    depth: np.ndarray  # (H, W) float32 metres along the optical axis; the sky is at FAR_M
    flow: np.ndarray  # (2, H, W) float32 pixels a second, right and down


def _cast_from(
    solids: np.ndarray, eye: np.ndarray, axes: np.ndarray, size: tuple[int, int], focal_px: float, perspective: bool
) -> tuple[np.ndarray, np.ndarray]:
    centres = (solids["centre"] - eye) @ axes
    # Near solids go first, so that the ones they hide are rejected without a ray test.
    order = np.argsort(centres[:, 2] + solids["half"].max(axis=1))
    seen = solids[order]
    seen["centre"], seen["axes"] = centres[order], axes.T @ seen["axes"]
    depth, hit = cast(seen, *size, float(focal_px), perspective)
    return depth, np.append(order, -1)[hit]


def _shadows(world: World, solids: np.ndarray, eye: np.ndarray, forward: np.ndarray) -> Shadows:
    side = SHADOW_MAP_SIDE
    reach = world.viewpoint.shadow_reach_m
    along = -np.array(world.light.towards_sun)
    right = np.cross([0, 1, 0], along)
    right /= np.linalg.norm(right)
    axes = np.column_stack([right, np.cross(along, right), along])
    pixels_per_m = side / (1.5 * reach)
    # Snapping to whole shadow pixels keeps shadow edges still while the camera moves.
    centre = axes @ np.round((eye + forward * 0.65 * reach) @ axes * pixels_per_m) / pixels_per_m
    origin = centre - along * 3 * reach
    # Ground casts no shadow, and a room's shell would block all the light.
    casters = solids[(solids["centre"][:, 1] > 0.01) & (solids["half"].max(axis=1) < 2 * reach)]
    if world.indoors:
        casters = casters[casters["half"].max(axis=1) < 3]
    depth, _ = _cast_from(casters, origin, axes, (side, side), pixels_per_m, False)
    return Shadows(depth, origin, axes, pixels_per_m)


def _develop(radiance: np.ndarray, exposure: float) -> np.ndarray:
    """Auto-expose and compress highlights, as a camera does."""
    middle = np.exp(np.log(radiance[::4, ::4].clip(min=0).mean(axis=2) + 1e-3).mean())
    toned = 1 - np.exp(radiance.clip(min=0) * np.float32(-0.22 * exposure / middle))
    return (255 * toned ** np.float32(0.55) + 0.5).astype(np.uint8)


def trace(shot: Shot) -> tuple[np.ndarray, np.ndarray]:
    """(H, W) depth at the start, and the index of the solid that each pixel sees, or -1."""
    return _cast_from(shot.world.solids, *shot.pose(0), shot.size, shot.focal_px, True)


def render(shot: Shot, time_s: float = 0.0) -> Rendering:
    """Draw what the camera sees `time_s` seconds after the start."""
    height, width = shot.size
    eye, axes = shot.pose(time_s)
    solids = shot.world.solids.copy()
    solids["centre"] += solids["velocity"] * time_s
    depth, hit = _cast_from(solids, eye, axes, shot.size, shot.focal_px, True)

    x, y = np.meshgrid(np.arange(width) + 0.5 - width / 2, height / 2 - 0.5 - np.arange(height))
    rays = np.stack([x / shot.focal_px, y / shot.focal_px, np.ones_like(x)], axis=-1) @ axes.T
    sun_view = _shadows(shot.world, solids, eye, axes[:, 2])
    radiance = shade(solids, depth, hit, rays, eye, float(shot.focal_px), shot.world.light, sun_view)

    step_s = 1e-4
    next_eye, next_axes = shot.pose(time_s + step_s)
    travel = np.vstack([solids["velocity"], np.zeros(3)]) * step_s + eye - next_eye
    moved = (rays * depth[..., None] + travel[hit]) @ next_axes
    zoom = shot.focal_px / moved[..., 2]
    flow = np.stack([moved[..., 0] * zoom - x, y - moved[..., 1] * zoom]) / step_s
    return Rendering(_develop(radiance, shot.exposure), depth.astype(np.float32), flow.astype(np.float32))
