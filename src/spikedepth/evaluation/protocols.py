"""Which pixels of a benchmark count, and what its files leave unsaid."""

import math
from dataclasses import dataclass, field

from spikedepth.camera import Size
from spikedepth.datasets import nyu
from spikedepth.datasets.samples import Reading
from spikedepth.datasets.views import View
from spikedepth.depth import FAR_M, NEAREST_M
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.calibration import Lens
from spikedepth.networks.settings import SPIKE_T_RANGE_M
from spikedepth.spikes.packing import WINDOW

_SPIKE_T_CROP = 224


@dataclass(frozen=True)
class Protocol:
    """Truth counts if it is inside `crop` and between the limits. Predictions are clipped to the limits."""

    name: str
    crop_name: str = "none"
    crop: View = field(default_factory=View)
    near_m: float = NEAREST_M
    far_m: float = FAR_M
    depth_scale: float | None = None
    focal_px: float | None = None
    truth_limit_m: float | None = None
    """Where the truth stops counting, if not at `far_m`."""
    spike_t_scorer: bool = False
    """Score the central 224x224 pixels as the Spike-T authors do, clipping the truth instead of dropping it."""

    def reading(self, lens: Lens | None = None, depth_scale: float | None = None, window: int = WINDOW) -> Reading:
        """How to read this benchmark's files, where the user says nothing else."""
        return Reading(
            lens or Lens(),
            depth_scale,
            self.depth_scale,
            self.focal_px,
            window,
            self.spike_t_scorer,
        )


def spike_t_view(size: Size) -> View:
    """The central 224x224 pixels, which are all that the Spike-T authors score."""
    height, width = (min(side, _SPIKE_T_CROP) for side in size)
    top, left = round((size[0] - height) / 2), round((size[1] - width) / 2)
    return View(top / size[0], left / size[1], height / size[0], width / size[1])


def _crop(top: float, bottom: float, left: float, right: float) -> View:
    return View(top, left, bottom - top, right - left)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol("all"),
        Protocol(
            "nyu",
            "Eigen",
            _crop(45 / 480, 471 / 480, 41 / 640, 601 / 640),
            far_m=10,
            depth_scale=1000,
            focal_px=nyu.FOCAL_PX,
        ),
        Protocol(
            "kitti",
            "Garg",
            _crop(0.40810811, 0.99189189, 0.03594771, 0.96405229),
            far_m=80,
            depth_scale=256,
            focal_px=721.5,
        ),
        Protocol("make3d", far_m=80, truth_limit_m=70),
        Protocol("make3d-c2", far_m=80, truth_limit_m=math.inf),
        Protocol("dense", "central 224x224", View(), *SPIKE_T_RANGE_M, spike_t_scorer=True),
    )
}


def protocol_named(name: str | None) -> Protocol:
    if (name := name or "all") not in PROTOCOLS:
        raise SpikeDepthError(f"There is no protocol called {name!r}. Choose from {', '.join(PROTOCOLS)}.")
    return PROTOCOLS[name]
