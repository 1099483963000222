"""Simulating a recording into files. Each method yields after every piece of work, for a progress bar."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spikedepth.camera import Camera, Size, same_aspect
from spikedepth.datasets.views import View
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.calibration import Lens
from spikedepth.formats.depth_files import read_depth, write_depth
from spikedepth.formats.images import grey, read_image
from spikedepth.formats.video import VIDEO_SUFFIXES, read_video
from spikedepth.resampling import resize_nearest
from spikedepth.sidecars import write_sidecar
from spikedepth.simulation import recordings
from spikedepth.simulation.motion import camera_flow, shift_flow
from spikedepth.simulation.rendering import Shot
from spikedepth.simulation.shots import random_shot
from spikedepth.spikes.dat import dat_writer
from spikedepth.spikes.packing import WINDOW, PackedFrames

_DRIVE_WINDOWS = 60


def truth_folder(recording: Path) -> Path:
    """Where a generated drive's true depth goes: one file per window."""
    return recording.with_name(f"{recording.stem}.truth")


@dataclass(frozen=True)
class Simulation:
    output: Path
    size: Size
    lens: Lens
    exposure: recordings.Exposure
    rate_hz: float

    def _record(self, chunks: Iterable[PackedFrames], camera: Camera) -> Iterator[None]:
        lens = {} if camera.source == "assumed" else {"focal_px": camera.focal_px}
        with dat_writer(self.output) as write:
            for chunk in chunks:
                write(chunk)
                yield
            height, width = self.size
            write_sidecar(self.output, height=height, width=width, stored_width=width, rate_hz=self.rate_hz, **lens)

    def from_file(
        self,
        path: Path,
        frames: int | None,
        motion_px: float,
        depth_path: Path | None,
        depth_scale: float | None,
        travel_m: Sequence[float],
        turn_rad: Sequence[float],
    ) -> Iterator[None]:
        """From the largest central view of an image or video. The lens describes that file, not the sensor."""
        is_video = path.suffix.lower() in VIDEO_SUFFIXES
        if is_video and (motion_px or depth_path):
            raise SpikeDepthError("A video brings its own motion: --motion and --depth are for images.")
        images = (image for _, image in read_video(path)) if is_video else iter([read_image(path)])
        if (first := next(images, None)) is None:
            raise SpikeDepthError(f"{path} has no frames.")
        view = View.largest(first.shape[:2], self.size)
        camera = view.camera(self.lens.camera(first.shape[:2], path), self.size)
        pictures = (grey(view.image(image, self.size)) for image in itertools.chain([first], images))
        if is_video:
            return self._record(recordings.video_spikes(pictures, frames or WINDOW, self.exposure), camera)
        flow = shift_flow(motion_px, np.random.default_rng(self.exposure.seed))
        if depth_path:
            depth = read_depth(depth_path, depth_scale)
            if not same_aspect(depth.shape, first.shape[:2]) or np.isnan(depth).all():
                raise SpikeDepthError(
                    f"{depth_path} is not a depth map of {path}: it is empty or has another aspect ratio."
                )
            depth = resize_nearest(depth[view.pixels(depth.shape)], self.size)
            flow = flow + camera_flow(depth, camera, np.array(travel_m), np.array(turn_rad))
        return self._record(recordings.picture_spikes(next(pictures), flow, frames or WINDOW, self.exposure), camera)

    def shot(self, scene: str | None, speed_kmh: float | None) -> Shot:
        shot = random_shot(self.exposure.seed, self.size, scene, self.lens.camera(self.size).focal_px)
        if speed_kmh is None:
            return shot
        viewpoint = replace(shot.world.viewpoint, speed=speed_kmh / 3.6)
        return replace(shot, world=replace(shot.world, viewpoint=viewpoint))

    @staticmethod
    def windows_for(frames: int | None) -> int:
        return math.ceil(frames / WINDOW) if frames else _DRIVE_WINDOWS

    def drive(self, shot: Shot, windows: int) -> Iterator[None]:
        def chunks() -> Iterator[PackedFrames]:
            for earlier in truth_folder(self.output).glob("[0-9]" * 6 + ".npy"):
                earlier.unlink()
            for index, (view, spikes) in enumerate(recordings.drive(shot, windows, self.exposure, self.rate_hz)):
                write_depth(truth_folder(self.output) / f"{index:06d}.npy", view.depth)
                yield spikes

        return self._record(chunks(), Camera.from_focal(self.size, shot.focal_px))

    def dense_sequence(self, shot: Shot, windows: int) -> Iterator[None]:
        return recordings.write_dense_sequence(self.output, shot, windows, self.exposure, self.rate_hz)
