"""What the viewer shows, and where."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import rerun as rr
import rerun.blueprint as layout

from spikedepth.depth import DepthMap
from spikedepth.formats.clouds import surface_points
from spikedepth.formats.images import resize_image
from spikedepth.formats.preview import ColourScale
from spikedepth.resampling import resize_nearest
from spikedepth.sinks.sink import Run, Step

_MOST_PIXELS = 100_000
_CAMERA = "world/camera"
_PATH_COLOUR = (255, 170, 0)
_UP = {0: (0, -1, 0), 90: (-1, 0, 0), 180: (0, 1, 0), 270: (1, 0, 0)}
"""In the camera's axes, for each turn that makes its frames upright."""


def _reduced(result: DepthMap, picture: np.ndarray) -> tuple[DepthMap, np.ndarray]:
    factor = math.sqrt(_MOST_PIXELS / result.depth.size)
    if factor >= 1:
        return result, picture
    height, width = (max(1, round(side * factor)) for side in result.depth.shape)
    size = height, width
    planes: dict[str, Any] = {name: resize_nearest(plane, size) for name, plane in result.planes().items()}
    return replace(result, camera=result.camera.resized(size), **planes), resize_image(picture, size)


class Scene:
    """One run's recording."""

    def __init__(self, recording: rr.RecordingStream, run: Run) -> None:
        self._recording = recording
        self._run = run
        self._colours: ColourScale | None = None
        self._frustum_m = 1.0
        self._stretch: list[np.ndarray] = []

    def _arrange(self, result: DepthMap, colours: ColourScale) -> None:
        """The pictures in a column, beside the cloud as seen from behind and above the camera, which it follows."""
        solid = result.depth[result.depth < result.sky_m]
        distance_m = float(np.median(solid)) if solid.size else 1.0
        up = np.array(_UP[result.camera.rotate])
        ahead = np.array([0, 0, distance_m])
        eye = 0.25 * distance_m * (up + 0.6 * np.cross([0, 0, 1], up)) - 0.5 * ahead
        so_far = rr.VisibleTimeRange(
            "time", start=rr.TimeRangeBoundary.infinite(), end=rr.TimeRangeBoundary.cursor_relative(seconds=0)
        )
        cloud = layout.Spatial3DView(
            name="Cloud",
            origin=_CAMERA,
            contents="/world/**",
            background=(24, 24, 24),
            line_grid=False,
            eye_controls=layout.EyeControls3D(position=eye, look_target=0.8 * ahead, eye_up=up),
            overrides={"/world/path": layout.VisibleTimeRanges([so_far])},
        )
        titles = {"scene": "Scene", "depth": f"Depth: {colours.low:g} m (blue) to {colours.high:g} m (red)"}
        if result.low is not None:
            titles["interval"] = f"Width of the 90% interval: 0 to {colours.high / 2:g} m"
        pictures = layout.Vertical(*(layout.Spatial2DView(name=title, origin=name) for name, title in titles.items()))
        views = layout.Horizontal(pictures, cloud, column_shares=[1, 2])
        timeline = layout.TimePanel(timeline="time", state="collapsed")
        self._recording.send_blueprint(layout.Blueprint(views, timeline, collapse_panels=True))
        self._recording.log(_CAMERA, rr.ViewCoordinates.RDF, static=True)
        self._frustum_m = distance_m / 20

    def _log_pictures(self, result: DepthMap, picture: np.ndarray, colours: ColourScale) -> None:
        """Numbers, and not colours, so that pointing at a pixel reads its value."""
        log = self._recording.log
        turns = -result.camera.rotate // 90
        log("scene", rr.Image(np.rot90(picture, turns)))
        depth = np.rot90(result.depth, turns)
        log("depth", rr.DepthImage(depth, meter=1, colormap="turbo", depth_range=(colours.low, colours.high)))
        if result.low is not None and result.high is not None:
            width = np.rot90(result.high - result.low, turns)
            log("interval", rr.DepthImage(width, meter=1, colormap="magma", depth_range=(0, colours.high / 2)))

    def _log_pose(self, pose: np.ndarray, travelled: list[np.ndarray]) -> None:
        self._recording.log(_CAMERA, rr.Transform3D(translation=pose[:3, 3], mat3x3=pose[:3, :3]))
        self._stretch = self._stretch[-1:] + travelled
        if len(self._stretch) > 1:
            stretch = rr.LineStrips3D([np.array(self._stretch)], colors=_PATH_COLOUR, radii=rr.Radius.ui_points(2))
            self._recording.log("world/path", stretch)

    def show(self, step: Step, travelled: list[np.ndarray]) -> None:
        """`travelled` has the camera's positions since the last frame that was shown."""
        result, picture = _reduced(step.result, step.picture())
        if self._colours is None:
            colours = self._run.outputs.colours or ColourScale.around(result)
            self._arrange(result, colours)
            self._colours = None if step.is_blank else colours  # a video may fade in from black
        else:
            colours = self._colours
        self._recording.set_time("time", duration=result.time_s - self._run.first.time_s)
        self._recording.set_time("frame", sequence=step.index)
        self._log_pictures(result, picture, colours)
        points, shades = surface_points(result, picture)
        self._recording.log(f"{_CAMERA}/cloud", rr.Points3D(points, colors=shades, radii=rr.Radius.ui_points(1.2)))
        lens = rr.Pinhole(
            image_from_camera=result.camera.matrix,
            resolution=result.camera.size[::-1],
            image_plane_distance=self._frustum_m,
        )
        self._recording.log(f"{_CAMERA}/lens", lens)
        if step.frame.pose is not None:
            self._log_pose(step.frame.pose, travelled)
