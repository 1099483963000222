"""Which pixels of a benchmark count, and what its files leave unsaid."""

import math
from dataclasses import dataclass, field, replace

from spikedepth.camera import Size
from spikedepth.datasets import dense, nyu
from spikedepth.datasets.samples import DatasetOptions
from spikedepth.datasets.views import View
from spikedepth.depth import FAR_M, NEAREST_M
from spikedepth.errors import SpikeDepthError, option
from spikedepth.formats.calibration import Lens
from spikedepth.networks.settings import SPIKE_T_RANGE_M
from spikedepth.spikes.packing import WINDOW

_SPIKE_T_CROP = 224


@dataclass(frozen=True)
class EvaluationProtocol:
    """Truth counts if it is inside `crop` and between the limits. Predictions are clipped to the limits."""

    name: str
    crop_name: str = "none"
    crop: View = field(default_factory=View)
    near_m: float = NEAREST_M
    far_m: float = FAR_M
    depth_scale: float | None = None
    lens: Lens | None = None
    truth_limit_m: float | None = None
    """Where the truth stops counting, if not at `far_m`."""
    spike_t_scorer: bool = False
    """Score the central 224x224 pixels as the Spike-T authors do, clipping the truth instead of dropping it."""

    def dataset_options(
        self, lens: Lens | None = None, depth_scale: float | None = None, window: int = WINDOW
    ) -> DatasetOptions:
        """How to read this benchmark's files, where the user says nothing else."""
        return DatasetOptions(lens or Lens(), depth_scale, self.depth_scale, self.lens, window, self.spike_t_scorer)

    def capped(self, max_depth_m: float) -> EvaluationProtocol:
        """The same protocol with another depth cap."""
        if not self.near_m < max_depth_m < math.inf:
            name = option("The depth cap", "--max-depth")
            raise SpikeDepthError(f"{name} must be above {self.near_m:g} m and finite, not {max_depth_m:g}.")
        return replace(self, far_m=max_depth_m, truth_limit_m=None)


def spike_t_view(size: Size) -> View:
    """The central 224x224 pixels, which are all that the Spike-T authors score."""
    height, width = (min(side, _SPIKE_T_CROP) for side in size)
    top = round((size[0] - height) / 2)
    left = round((size[1] - width) / 2)
    return View(top / size[0], left / size[1], height / size[0], width / size[1])


class _Crop(View):
    """The usual evaluation code truncates a crop's edges to whole pixels, where a view rounds them."""

    @classmethod
    def between(cls, top: float, bottom: float, left: float, right: float) -> _Crop:
        return cls(top, left, bottom - top, right - left)

    def pixels(self, size: tuple[int, ...]) -> tuple[slice, slice]:
        rows, columns = (
            slice(int(start * side + 1e-6), int((start + length) * side + 1e-6))
            for start, length, side in ((self.top, self.height, size[0]), (self.left, self.width, size[1]))
        )
        return rows, columns


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        EvaluationProtocol("all"),
        EvaluationProtocol(
            "nyu",
            "Eigen",
            _Crop.between(45 / 480, 471 / 480, 41 / 640, 601 / 640),
            far_m=10,
            depth_scale=1000,
            lens=nyu.LENS,
        ),
        EvaluationProtocol(
            "kitti",
            "Garg",
            _Crop.between(0.40810811, 0.99189189, 0.03594771, 0.96405229),
            far_m=80,
            depth_scale=256,
            lens=Lens(focal_px=721.5),
        ),
        EvaluationProtocol("make3d", far_m=80, truth_limit_m=70),
        EvaluationProtocol("make3d-c2", far_m=80, truth_limit_m=math.inf),
        EvaluationProtocol("dense", "central 224x224", View(), *SPIKE_T_RANGE_M, lens=dense.LENS, spike_t_scorer=True),
    )
}


def protocol_named(name: str | None) -> EvaluationProtocol:
    if (name := name or "all") not in PROTOCOLS:
        raise SpikeDepthError(f"There is no protocol called {name!r}. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]
