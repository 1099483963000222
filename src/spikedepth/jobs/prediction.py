"""Predicting whole inputs into folders: a reader's frames go through an estimator to the sinks."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2

from spikedepth.depth import Evidence
from spikedepth.errors import SpikeDepthError
from spikedepth.inference.adjustments import KnownDistance, Smoother
from spikedepth.inference.model import Model
from spikedepth.inference.pipeline import in_order
from spikedepth.jobs.evidence import describe_evidence
from spikedepth.jobs.output import OutputFolder
from spikedepth.ownership import Inputs, fingerprints, locked
from spikedepth.readers import reader_for
from spikedepth.readers.live_video import Address
from spikedepth.readers.measuring import sensor_files, with_sensors
from spikedepth.readers.pipes import is_pipe
from spikedepth.readers.sequences import is_still
from spikedepth.readers.source import Selection, Source
from spikedepth.sinks.sink import Outputs, Run, Step, sinks_for

Progress = Callable[[Path, int, int | None], None]
"""Told the input, how many of its frames are done, and how many there are if that is known."""


@dataclass(frozen=True)
class Outcome:
    """One input's `meta.json`, or its error; neither if it was finished already."""

    path: Path
    folder: Path
    meta: dict[str, Any] | None = None
    error: Exception | None = None


def _describe(run: Run) -> dict[str, Any]:
    """What meta.json says of a run's unit and camera."""
    camera = run.first.camera
    metric = run.first.relative is None
    colours = run.colours
    return {
        "unit": "metres along the optical axis" if metric else "none: inverse depth of unknown scale and shift",
        "metric": metric,
        "height": camera.size[0],
        "width": camera.size[1],
        "focal_px": camera.focal_px,
        "fov_deg": camera.fov_deg,
        "focal_source": camera.source,
        "focal_assumed": camera.source == "assumed",
        "intrinsics": camera.as_json(),
        "sky_m": run.first.sky_m if metric else None,
        "colour_range_m": [colours.low, colours.high] if metric else None,
    }


@dataclass(frozen=True)
class PredictionJob:
    """One call's settings, applied to each of its inputs."""

    model: Model
    selection: Selection
    outputs: Outputs
    smoothing: float = 0.0
    known: KnownDistance | None = None
    overwrite: bool = False
    progress: Progress = lambda path, done, count: None
    every_window: bool = False
    stopping: Callable[[], bool] = lambda: False
    """Asked after each frame. A live input may have no end, so this gives it one that leaves whole results."""

    def __post_init__(self) -> None:
        needs_metres = set(self.outputs.extras) - {"preview"} or self.outputs.file_format != "npy"
        if not self.model.settings.gives_metres and (needs_metres or self.known or self.smoothing):
            raise SpikeDepthError(
                f"{self.model.name} is relative, and clouds, the viewer, --known-distance, --smooth and --format "
                "need metres."
            )
        if self.known and self.selection.sensors:
            raise SpikeDepthError("--known-distance would rescale measured metres. Give the point with --measured.")

    def _files(self, path: Path) -> list[Path]:
        own = reader_for(path, self.selection).files(path, self.selection)
        return own + sensor_files(path, self.selection.sensors)

    def _record(self, path: Path) -> dict[str, Any]:
        written = [extra for extra in self.outputs.extras if extra != "view"]  # watching a run does not change it
        return {
            "model": self.model.sha256,
            "engine": self.model.engine.description,
            "files": fingerprints(self._files(path)),
            # These never bring the same input twice.
            "pipe_opened_ns": time.time_ns() if is_pipe(path) or isinstance(path, Address) else None,
            "selection": asdict(self.selection),
            "outputs": asdict(self.outputs) | {"extras": written},
            "every_window": self.every_window,
            "smoothing": self.smoothing,
            "known_distance": self.known and asdict(self.known),
        }

    def _write(self, path: Path, source: Source, folder: OutputFolder, inputs: Inputs) -> dict[str, Any]:
        """Write every frame, and return what meta.json should say of them."""
        frames = list(source.frames) if source.count == 1 else source.frames  # one frame gets every core
        live = self.selection.live
        estimator = self.model.estimator()
        results = estimator.stream(frames, stored=source.stored, every_window=self.every_window, live=live)
        if (first := next(results, None)) is None:
            raise SpikeDepthError("The input has no frames in the range asked for.")
        factor = self.known.factor(first[1]) if self.known else 1.0
        run = Run(folder.path, self.outputs, source.kind, first[1].scaled(factor) if self.known else first[1])
        smoother = Smoother(self.smoothing)
        meta = _describe(run) | {"known_distance": self.known and asdict(self.known) | {"factor": factor}}
        meta["tracked"] = estimator.can_track and not self.every_window and source.kind != "image"
        times = []
        evidence: list[Evidence] = []
        skipped = 0
        blank = 0
        with ExitStack() as stack:
            sinks = [stack.enter_context(sink) for sink in sinks_for(run)]
            folder.begin([pattern for sink in sinks for pattern in sink.patterns()], inputs)
            for index, (frame, result) in enumerate(itertools.chain([first], results)):
                result = result.scaled(factor) if self.known else result
                result = smoother(result) if self.smoothing else result
                step = Step(index, frame, result, cache(frame.picture))
                for sink in sinks:
                    sink.write(step)
                times.append(result.time_s)
                evidence += result.evidence
                blank += step.is_blank
                skipped += result.skipped
                self.progress(path, index + 1 + skipped, source.count)
                if self.stopping():
                    break
            for sink in sinks:
                meta |= sink.finish()
        return meta | {
            "frames": len(times),
            "frames_without_picture": blank,
            "frames_skipped": skipped,
            "measured": describe_evidence(self.selection.sensors, evidence),
            "time_s": times,
        }

    def _predict(self, path: Path, folder: Path, inputs: Inputs) -> dict[str, Any] | None:
        record = self._record(path)
        if not self.overwrite and OutputFolder(folder, record).is_finished() and "view" not in self.outputs.extras:
            return None
        with locked(folder):
            output = OutputFolder(folder, record)  # as it is now that nobody else can write it
            output.check_free(self.overwrite)
            source = with_sensors(reader_for(path, self.selection).open(path, self.selection), path, self.selection)
            meta = {"input": str(path), "kind": source.kind, "model": self.model.name, **source.facts}
            meta["model_uses_focal"] = self.model.settings.uses_focal
            meta |= self._write(path, source, output, inputs)
            output.finish(meta)
        return meta

    def _outcome(self, path: Path, folder: Path, inputs: Inputs) -> Outcome:
        try:
            return Outcome(path, folder, self._predict(path, folder, inputs))
        except (SpikeDepthError, OSError) as error:
            return Outcome(path, folder, error=error)
        except (MemoryError, cv2.error) as error:
            if isinstance(error, cv2.error) and error.code != cv2.Error.StsNoMem:
                raise
            return Outcome(path, folder, error=SpikeDepthError(f"There is not enough memory for {path}: shrink it."))

    def _inputs(self, paths: Iterable[Path]) -> Inputs:
        files = []
        for path in paths:
            files.append(path)
            with suppress(SpikeDepthError, OSError):  # reported when this input's turn comes
                files += self._files(path)
        return Inputs(files)

    def run(self, jobs: Sequence[tuple[Path, Path]], share: slice = slice(None)) -> Iterator[Outcome]:
        """Each input into its folder, or this process's `share` of them. A bad one is reported and the rest go on."""
        inputs = self._inputs(path for path, _ in jobs)

        def work(batch: list[tuple[Path, Path]]) -> list[Outcome]:
            return [self._outcome(path, folder, inputs) for path, folder in batch]

        for stills, grouped in itertools.groupby(jobs[share], lambda job: is_still(job[0])):
            group = list(grouped)
            if stills and len(group) > 1:  # a recording keeps every core busy by itself; a photograph does not
                yield from in_order(work, group, self.model.engine.workers)
            else:
                yield from (self._outcome(path, folder, inputs) for path, folder in group)
