"""Labels where there are none: a model's depth, corrected by a second camera, known motion or a range sensor."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from spikedepth.datasets.pairs import image_folder
from spikedepth.datasets.samples import Example, Sample
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import resize_image
from spikedepth.frames import Frame
from spikedepth.geometry.measurement import reduced_size
from spikedepth.geometry.refinement import refine_with_measurements
from spikedepth.inference.model import Model
from spikedepth.readers import input_suffixes
from spikedepth.readers.measuring import with_sensors
from spikedepth.readers.opening import open_source
from spikedepth.readers.source import Selection, Source
from spikedepth.resampling import resize_nearest
from spikedepth.sidecars import SIDECAR_NAME
from spikedepth.spikes.packing import PackedFrames
from spikedepth.training.teaching import Track

_MOST_FRAMES = 256  # they are kept in memory, and a rig's neighbouring frames teach little more than one does
_PICTURE_AREA = 500_000
_LABEL_AREA = 288 * 384
_LEAST_MEASURED = 20  # cells


@dataclass(frozen=True)
class MeasuredFrame:
    taught: Sample
    """With the corrected depth, which has no holes."""
    measured: Sample
    """With the measurements alone, which owe nothing to the model."""


def _inputs(data: Path, chosen: Selection) -> tuple[list[Path], Selection]:
    """The recordings, videos, pictures or folder of frames in `data`, and where their right views are."""
    sensors = chosen.sensors
    if not data.is_dir():
        return [data], chosen
    folder = next((part for part in (data / "spikes", image_folder(data), data / "left") if part.is_dir()), data)
    if sensors.wants_stereo and sensors.right is None and (data / "right").is_dir():
        chosen = replace(chosen, sensors=replace(sensors, right=data / "right"))
    files = files_under(folder, input_suffixes())
    if not files or (folder == data and sensors.wants_stereo and sensors.right is None):
        raise SpikeDepthError(f"{data} has no frames to learn from: rgb/ or spikes/, and for stereo right/ beside it.")
    is_one_sequence = sensors.poses is not None and len(files) > 1
    return [folder] if is_one_sequence else files, chosen


def _labelled(model: Model, frame: Frame, file: Path, entry: int | None) -> MeasuredFrame | None:
    alone = model.estimator().estimate(Frame(frame.data, frame.time_s, frame.camera))
    result, measured = refine_with_measurements(frame, alone)
    if measured is None or np.count_nonzero(measured > 0) < (1 if frame.measured is not None else _LEAST_MEASURED):
        return None
    label = resize_nearest(result.depth, reduced_size(frame.camera.size, _LABEL_AREA))
    label[label >= result.sky_m] = np.inf
    if isinstance(frame.data, PackedFrames):
        example = Example(label, frame.camera, spikes=PackedFrames(frame.data.bits.copy(), frame.data.width))
    else:
        assert isinstance(frame.data, np.ndarray)
        size = reduced_size(frame.camera.size, _PICTURE_AREA)
        example = Example(label, frame.camera.resized(size), resize_image(frame.data, size))
    held_out = replace(example, depth=measured).without_hidden_labels()
    sample = Sample(
        f"{file} {entry or 0:06d}",
        lambda: example,
        has_image=example.image is not None,
        has_spikes=example.spikes is not None,
        files=(file,) if file.is_file() else (),
        entry=entry,
    )
    return MeasuredFrame(sample, replace(sample, load=lambda: held_out))


def _open(path: Path, data: Path, chosen: Selection) -> Source:
    source = open_source(path, chosen)
    sidecar = data / SIDECAR_NAME
    if sidecar.is_file():  # beside rgb/ or spikes/, where a reader does not look
        first = path / source.facts["pictures"][0] if source.facts.get("pictures") else path
        camera_for = cache(lambda size: chosen.lens.camera(size, first, (sidecar,)))
        source = replace(source, frames=(replace(each, camera=camera_for(each.camera.size)) for each in source.frames))
    return with_sensors(source, path, chosen, (sidecar,))


def _frames(opened: Iterable[tuple[Path, Source]]) -> Iterator[tuple[Frame, Path, int | None]]:
    """Each frame with its file, and its place there if the file holds many."""
    for path, source in opened:
        pictures = source.facts.get("pictures")
        for index, frame in enumerate(source.frames):
            file = path / pictures[index] if pictures else path
            yield frame, file, None if pictures or source.count == 1 else index


def measured_frames(model: Model, data: Path, chosen: Selection, track: Track) -> list[MeasuredFrame]:
    """Evenly spaced frames of `data` for which the sensors measured something. Recordings are cut into windows."""
    if not model.settings.gives_metres or model.settings.recurrent:
        raise SpikeDepthError("Tuning on measurements starts from a model that gives metres for a single frame.")
    paths, chosen = _inputs(data, chosen)
    counts = [open_source(path, chosen).count for path in paths[:_MOST_FRAMES]]
    total = None if None in counts else round(np.mean(counts) * len(paths))  # type: ignore[arg-type]
    step = math.ceil(total / _MOST_FRAMES) if total else 1
    opened = ((path, _open(path, data, chosen)) for path in paths)
    kept: dict[int, MeasuredFrame] = {}
    for number, (frame, file, entry) in enumerate(track(_frames(opened), total)):
        if number % step == 0 and (labelled := _labelled(model, frame, file, entry)):
            kept[number] = labelled
        if len(kept) > _MOST_FRAMES:
            step *= 2
            kept = {earlier: labelled for earlier, labelled in kept.items() if earlier % step == 0}
    if len(kept) < 2:
        raise SpikeDepthError(
            f"Depth could be measured in {len(kept)} frames of {data}, and tuning needs at least two. With "
            f"{option('poses', '--poses')}, the camera must move and not only turn."
        )
    return list(kept.values())
