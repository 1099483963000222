"""Predicting whole inputs into folders."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.clouds import write_cloud
from spikedepth.formats.images import write_image
from spikedepth.formats.preview import INTERVAL_SCALE, ColourScale, Panel, depth_panel, side_by_side
from spikedepth.formats.video import PLAYBACK_FPS, video_writer
from spikedepth.inference.adjustments import KnownDistance, Smoother
from spikedepth.inference.model import Model
from spikedepth.inference.pipeline import in_order
from spikedepth.jobs.naming import PIPE
from spikedepth.jobs.output import OutputFolder, depth_writer
from spikedepth.jobs.sources import Selection, Source, is_image, open_source
from spikedepth.sidecars import read_sidecar

Progress = Callable[[Path, int, int | None], None]
"""Told the input, how many of its frames are done, and how many there are if that is known."""


@dataclass(frozen=True)
class Outputs:
    """What to write."""

    file_format: Literal["npy", "png", "tiff", "h5"] = "npy"
    interval: bool = False
    cloud: bool = False
    preview: bool = True
    playback_fps: float = PLAYBACK_FPS
    colours: ColourScale | None = None
    smoothing: float = 0.0
    known: KnownDistance | None = None


@dataclass(frozen=True)
class Outcome:
    """One input's `meta.json`, or its error; neither if it was finished already."""

    path: Path
    folder: Path
    meta: dict[str, Any] | None = None
    error: Exception | None = None


def _panels(result: DepthMap, picture: np.ndarray, scale: ColourScale, interval: bool) -> list[Panel]:
    panels = [Panel("scene", picture), depth_panel("depth", result, scale)]
    if interval and result.low is not None and result.high is not None:
        width = 100 * (result.high - result.low) / result.depth
        panels.append(Panel("width of the 90% interval, relative to depth", width, INTERVAL_SCALE))
    return panels


def _write(source: Source, folder: OutputFolder, outputs: Outputs, progress: Callable[[int], None]) -> dict[str, Any]:
    """Write every frame, and return what meta.json should say of them."""
    smoother, first = Smoother(outputs.smoothing), next(source.frames, None)
    if first is None:
        raise SpikeDepthError("The input has no frames in the range asked for.")
    factor = outputs.known.factor(first[0]) if outputs.known else 1.0
    scale, times, blank = outputs.colours or ColourScale.around(first[0].scaled(factor)), [], 0
    folder.begin()
    with ExitStack() as stack:
        store = stack.enter_context(depth_writer(folder.path, outputs.file_format, outputs.interval))
        if outputs.preview and source.kind != "image":
            show = stack.enter_context(video_writer(folder.path / "preview.mp4", outputs.playback_fps))
        else:
            show = lambda sheet: write_image(folder.path / "preview.png", sheet)  # noqa: E731
        for index, (result, get_picture) in enumerate(itertools.chain([first], source.frames)):
            result = result.scaled(factor) if outputs.known else result
            result = smoother(result) if outputs.smoothing else result
            store(index, result)
            picture = get_picture() if outputs.preview or outputs.cloud else np.empty(0)
            if outputs.cloud:
                write_cloud(folder.path / "cloud" / f"{index:06d}.ply", result, picture)
            if outputs.preview:
                show(side_by_side(_panels(result, picture, scale, outputs.interval)))
            times.append(result.time_s)
            blank += bool(np.isnan((result.depth if result.relative is None else result.relative)[0, 0]))
            progress(index + 1)
    camera, metric = first[0].camera, first[0].relative is None
    return {
        "unit": "metres along the optical axis" if metric else "none: inverse depth of unknown scale and shift",
        "metric": metric,
        "frames": len(times),
        "frames_without_picture": blank,
        "height": camera.size[0],
        "width": camera.size[1],
        "focal_px": camera.focal_px,
        "fov_deg": camera.fov_deg,
        "focal_source": camera.source,
        "focal_assumed": camera.source == "assumed",
        "intrinsics": {"fx": camera.fx, "fy": camera.fy, "cx": camera.cx, "cy": camera.cy},
        "known_distance": outputs.known and asdict(outputs.known) | {"factor": factor},
        "sky_m": first[0].sky_m * factor if metric else None,
        "colour_range_m": [scale.low, scale.high] if metric else None,
        "time_s": times,
    }


@dataclass(frozen=True)
class Prediction:
    """One call's settings, applied to each of its inputs."""

    model: Model
    selection: Selection
    outputs: Outputs
    overwrite: bool = False
    progress: Progress = lambda path, done, count: None

    def __post_init__(self) -> None:
        wanted = self.outputs
        if not self.model.settings.gives_metres and (
            wanted.cloud or wanted.known or wanted.smoothing or wanted.file_format != "npy"
        ):
            raise SpikeDepthError(
                f"{self.model.name} is relative, and --cloud, --known-distance, --smooth and --format need metres."
            )

    def _job(self, path: Path) -> dict[str, Any]:
        job = {"model": self.model.sha256, "engine": self.model.engine.description}
        files = [file for file in (path, self.selection.lens.calibration) if file and file.is_file()]
        stamps = [[file.resolve(), file.stat().st_size, file.stat().st_mtime_ns] for file in files]
        # A pipe never brings the same input twice.
        origin = {"started_ns": time.time_ns()} if path == PIPE else {"files": stamps, "sidecar": read_sidecar(path)}
        return job | origin | {"selection": asdict(self.selection), "outputs": asdict(self.outputs)}

    def run_one(self, path: Path, folder: Path, alone: bool = True) -> Outcome:
        try:
            output = OutputFolder(folder, self._job(path))
            if not self.overwrite and output.is_finished():
                return Outcome(path, folder)
            source = open_source(self.model, path, self.selection, alone)
            output.check_free(self.overwrite)
            meta = {"input": str(path), "kind": source.kind, "model": self.model.name, **source.facts}
            meta["model_uses_focal"] = self.model.settings.uses_focal
            meta |= _write(source, output, self.outputs, lambda done: self.progress(path, done, source.count))
            output.finish(meta)
        except (SpikeDepthError, OSError) as error:
            return Outcome(path, folder, error=error)
        return Outcome(path, folder, meta)

    def run(self, jobs: Sequence[tuple[Path, Path]]) -> Iterator[Outcome]:
        """Each input into its folder. A bad one is reported and the rest go on."""
        for images, group in itertools.groupby(jobs, lambda job: is_image(job[0])):
            if images and len(jobs) > 1:  # a recording keeps every core busy by itself; a photograph does not
                yield from in_order(
                    lambda batch: [self.run_one(*batch[0], alone=False)], list(group), self.model.engine.workers
                )
            else:
                yield from itertools.starmap(self.run_one, group)
