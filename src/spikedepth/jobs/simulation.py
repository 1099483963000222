"""Simulating a recording into files."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.camera import Camera, Size, same_aspect
from spikedepth.datasets.recording import right_recording, truth_folder
from spikedepth.datasets.views import View
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.calibration import Lens
from spikedepth.formats.depth_files import read_depth, write_depth
from spikedepth.formats.images import grey, read_image
from spikedepth.formats.trajectories import write_trajectory
from spikedepth.formats.video import is_video, read_video
from spikedepth.geometry.pinhole_view import pinhole_view
from spikedepth.jobs.output import files_of
from spikedepth.ownership import Claim
from spikedepth.readers import input_suffixes
from spikedepth.resampling import resize_nearest
from spikedepth.sidecars import SIDECAR_NAME, sidecar_path, write_sidecar
from spikedepth.simulation import recordings
from spikedepth.simulation.motion import camera_flow, shift_flow
from spikedepth.simulation.rendering import Shot
from spikedepth.simulation.shots import random_shot
from spikedepth.sinks.sink import NUMBER
from spikedepth.spikes.dat import dat_writer
from spikedepth.spikes.packing import WINDOW, PackedFrames

_DRIVE_WINDOWS = 60
_RIGHT_SEED = 2**20


def truth_files(recording: Path) -> list[Path]:
    return files_of(truth_folder(recording), f"{NUMBER}.npy")


def poses_file(recording: Path) -> Path:
    return recording.with_name(f"{recording.stem}.poses.txt")


def world_camera(lens: Lens, size: Size) -> Camera:
    camera = lens.camera(size)
    if camera.distortion:
        raise SpikeDepthError(f"Generated worlds are drawn through a pinhole, and {lens.calibration} has distortion.")
    return camera


@contextmanager
def staged_recording(claim: Claim, others: Iterable[Path] = ()) -> Iterator[Path]:
    """Where to simulate so that spikes, truth and sidecar arrive together, and no other file's camera changes."""
    target = claim.target
    shared_name = Path(f"{target.with_suffix('')}.{SIDECAR_NAME}")
    is_ours = shared_name in claim.earlier_files() and not sidecar_path(target, full_name=True).exists()
    sidecar = shared_name if is_ours else sidecar_path(target, full_name=shared_name.exists())
    with claim.staged([sidecar, *truth_files(target), *others]) as recording:
        yield recording
        recording.with_name(shared_name.name).replace(recording.with_name(sidecar.name))


@contextmanager
def staged_sequence(claim: Claim) -> Iterator[Path]:
    """Where to simulate a DENSE-spike sequence. Its camera.json must describe nothing but the sequence."""
    folder = claim.target
    suffixes = input_suffixes()
    described = [path for path in folder.glob("*") if path.name == SIDECAR_NAME or path.suffix.lower() in suffixes]
    sequences = folder.glob("[!.]*/**/timestamps.txt")
    if foreign := sorted({*described, *sequences} - set(claim.earlier_files())):
        raise SpikeDepthError(f"{folder} holds other data: {foreign[0]} exists. Choose another output folder.")
    with claim.staged() as staged:
        yield staged


@dataclass(frozen=True)
class Simulation:
    """Each way to simulate yields after every piece of work, for a progress bar."""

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
        # Stated in full, so that nothing is inherited from the folder's camera.json.
        layout = {"height": height, "width": width, "stored_width": width, "flip": True, "bit_order": "little"}
        facts: dict[str, Any] = {**layout, "rate_hz": self.rate_hz, "rotate": 0, **lens}
        write_sidecar(self.output, **facts)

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
        moving = is_video(path)
        if moving and (motion_px or depth_path):
            raise SpikeDepthError("A video brings its own motion: --motion and --depth are for images.")
        images = (image for _, image in read_video(path)) if moving else iter([read_image(path)])
        if (first := next(images, None)) is None:
            raise SpikeDepthError(f"{path} has no frames.")
        pinhole = pinhole_view(self.lens.camera(first.shape[:2], path), first)
        view = View.largest(pinhole.camera.size, self.size)
        camera = view.camera(pinhole.camera, self.size)
        pictures = (grey(view.image(pinhole.image(image), self.size)) for image in itertools.chain([first], images))
        if moving:
            return self._record(recordings.video_spikes(pictures, frames or WINDOW, self.exposure), camera)
        flow = shift_flow(motion_px, np.random.default_rng(self.exposure.seed))
        if depth_path:
            depth = read_depth(depth_path, depth_scale)
            if not same_aspect(depth.shape, first.shape[:2]) or np.isnan(depth).all():
                raise SpikeDepthError(
                    f"{depth_path} is not a depth map of {path}: it is empty or has another aspect ratio."
                )
            depth = pinhole.label(depth)
            depth = resize_nearest(depth[view.pixels(depth.shape)], self.size)
            flow = flow + camera_flow(depth, camera, np.array(travel_m), np.array(turn_rad))
        return self._record(recordings.picture_spikes(next(pictures), flow, frames or WINDOW, self.exposure), camera)

    def shot(self, scene: str | None, speed_kmh: float | None) -> Shot:
        shot = random_shot(self.exposure.seed, self.size, scene, world_camera(self.lens, self.size).focal_px)
        return shot if speed_kmh is None else replace(shot, world=shot.world.at_speed(speed_kmh / 3.6))

    @staticmethod
    def windows_for(frames: int | None) -> int:
        return math.ceil(frames / WINDOW) if frames else _DRIVE_WINDOWS

    def drive(self, shot: Shot, windows: int) -> Iterator[None]:
        def chunks() -> Iterator[PackedFrames]:
            for index, (view, spikes) in enumerate(recordings.drive(shot, windows, self.exposure, self.rate_hz)):
                write_depth(truth_folder(self.output) / f"{index:06d}.npy", view.depth)
                yield spikes

        return self._record(chunks(), Camera.from_focal(self.size, shot.focal_px))

    def right_drive(self, shot: Shot, windows: int, baseline_m: float) -> Iterator[None]:
        """The same drive from a second sensor, which has noise of its own."""
        exposure = replace(self.exposure, seed=self.exposure.seed + _RIGHT_SEED)
        views = recordings.drive(replace(shot, offset_m=baseline_m), windows, exposure, self.rate_hz)
        job = replace(self, output=right_recording(self.output))
        return job._record((spikes for _, spikes in views), Camera.from_focal(self.size, shot.focal_px))

    def write_poses(self, shot: Shot, windows: int) -> None:
        """At the start, middle and end of each window."""
        times = np.arange(2 * windows + 1) * WINDOW / 2 / self.rate_hz
        write_trajectory(poses_file(self.output), ((time_s, shot.camera_to_world(time_s)) for time_s in times))

    def dense_sequence(self, shot: Shot, windows: int) -> Iterator[None]:
        return recordings.write_dense_sequence(self.output, shot, windows, self.exposure, self.rate_hz)
