"""The labelled frames that the accuracy tables are measured on."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from spikedepth.camera import Size
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import Example, Sample
from spikedepth.evaluation.protocols import PROTOCOLS, EvaluationProtocol


def _central(sample: Sample, size: Size) -> Example:
    example = sample.load()
    rows, columns = (
        slice((side - kept) // 2, (side + kept) // 2) for side, kept in zip(example.camera.size, size, strict=True)
    )
    return Example(example.depth[rows, columns], example.camera.cropped(rows, columns), example.image[rows, columns])


@dataclass(frozen=True)
class BenchmarkSet:
    folder: str
    protocol: EvaluationProtocol
    central: Size | None = None
    """Keep only this many pixels from the middle, as a longer lens would."""

    def samples(self, data: Path) -> list[Sample]:
        samples = open_samples(data / self.folder, self.protocol.dataset_options(), "test")
        return [replace(s, load=partial(_central, s, self.central)) for s in samples] if self.central else samples


_MILLIMETRES = EvaluationProtocol("all", depth_scale=1000)
NYU = BenchmarkSet("nyu-v2/test", PROTOCOLS["nyu"])
KITTI = BenchmarkSet("kitti", PROTOCOLS["kitti"])
LONG_LENSES = {
    title: BenchmarkSet(NYU.folder, replace(NYU.protocol, crop=_MILLIMETRES.crop), size)
    for title, size in (("34° view", (200, 320)), ("22° view", (125, 200)))
}
OTHER_CAMERAS = {
    "Middlebury": BenchmarkSet("middlebury", _MILLIMETRES),
    "Table tops": BenchmarkSet("table-tops", _MILLIMETRES),
    "Office walk": BenchmarkSet("office-walk", _MILLIMETRES),
    "DrivingStereo": BenchmarkSet("driving-stereo", EvaluationProtocol("all", far_m=80, depth_scale=256)),
}
