"""What describes each architecture. Nothing here imports PyTorch, so a cached model runs without it."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from spikedepth.camera import Size
from spikedepth.depth import FAR_M
from spikedepth.spikes.packing import WINDOW

PATCH = 14
SHORTEST_WINDOW = 32
INTERVAL = 0.9
"""The share of true depths that should lie between `low` and `high`."""
SPIKE_T_RANGE_M = (FAR_M * math.exp(-5.7), FAR_M)
# A checkpoint's settings decide how much memory is taken before its tensors can be checked, so each has a limit.
Count = Annotated[int, Field(gt=0, le=64)]
Width = Annotated[int, Field(gt=0, le=384)]
Extent = Annotated[int, Field(gt=0, le=8192)]
_MOST_FOREST_WEIGHTS = 1 << 29


class ModelSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    takes_images: ClassVar[bool] = True
    takes_spikes: ClassVar[bool] = True
    takes_events: ClassVar[bool] = False
    recurrent: ClassVar[bool] = False
    uses_focal: ClassVar[bool] = True
    """Whether depth is learnt for the canonical camera and rescaled by the user's focal length."""
    cell: ClassVar[int]
    """The sides of the network's input are multiples of this."""
    outputs_per_cell: ClassVar[int] = 4

    near_m: PositiveFloat = 0.15
    far_m: PositiveFloat = 200.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.near_m < self.far_m < math.inf:
            raise ValueError("near_m must be less than far_m")
        return self

    @property
    def usual_window(self) -> int:
        """How many spike frames make one depth map, unless the user says otherwise."""
        return WINDOW

    @property
    def gives_metres(self) -> bool:
        return True

    def output_size(self, size: Size) -> Size:
        return size[0] // self.cell * self.outputs_per_cell, size[1] // self.cell * self.outputs_per_cell

    def fitted(self, size: Size, cells: float) -> Size:
        """The input size with about this many cells that is closest to the shape of `size`."""
        rows = min(max(2, round(math.sqrt(cells * size[0] / size[1]))), round(cells / 2))
        return rows * self.cell, max(2, min(round(rows * size[1] / size[0]), round(cells))) * self.cell


class BaseSettings(ModelSettings):
    """Spike front end, DINOv2 with low-rank adapters, light decoder, forest head."""

    cell = PATCH
    architecture: Literal["base"] = "base"
    backbone: str = "facebook/dinov2-small"
    backbone_sha256: str = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    backbone_width: Extent = 384
    backbone_blocks: Count = 12
    adapted_blocks: int = 9
    adapter_rank: Count = 16
    trees: Count = 2
    tree_height: int = Field(default=6, ge=1, le=8)
    spike_cells: Extent = 360
    image_cells: Extent = 760


class TinySettings(ModelSettings):
    """Spike front end, three stages of ResNet-18, light decoder."""

    cell = 16
    architecture: Literal["tiny"] = "tiny"
    spike_cells: Extent = 160
    image_cells: Extent = 192


class ForestSettings(ModelSettings):
    """The Neural Regression Forest. Every size here is our choice: the poster gives none."""

    takes_spikes = False
    uses_focal = False
    cell = 8
    outputs_per_cell = 1
    architecture: Literal["nrf"] = "nrf"
    near_m: PositiveFloat = 0.7
    far_m: PositiveFloat = 10.0
    trees: PositiveInt = 2
    tree_height: int = Field(default=5, ge=2, le=12)
    channels: Width = 32
    image_cells: Extent = 192
    bilateral_radius: int = Field(default=1, ge=0, le=8)
    bilateral_colour_sigma: PositiveFloat = 0.15

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        if self.trees * 2**self.tree_height * 18 * self.channels**2 > _MOST_FOREST_WEIGHTS:
            raise ValueError(f"the forest would have more than {_MOST_FOREST_WEIGHTS:,} weights")
        return self


class NativeSettings(ModelSettings):
    """Spike-T and its baselines, which see frames at their own size."""

    takes_images = False
    uses_focal = False
    cell = 8
    near_m: PositiveFloat = SPIKE_T_RANGE_M[0]
    far_m: PositiveFloat = SPIKE_T_RANGE_M[1]
    window: Extent = WINDOW

    @property
    def usual_window(self) -> int:
        return self.window


class SpikeTSettings(NativeSettings):
    """The Spike Transformer. The defaults are the published network."""

    architecture: Literal["spike-t"] = "spike-t"
    slices: Count = 4
    width: Width = 96
    depths: tuple[Count, Count, Count] = (2, 2, 6)

    @model_validator(mode="after")
    def _divisible(self) -> Self:
        if self.window % self.slices or self.width % math.lcm(6, self.slices):
            raise ValueError("slices must divide window and width, and width must be a multiple of 6")
        return self


class BaselineSettings(NativeSettings):
    width: Width = 32


class UNetSettings(BaselineSettings):
    architecture: Literal["unet"] = "unet"


class E2DepthSettings(BaselineSettings):
    recurrent = True
    architecture: Literal["e2depth"] = "e2depth"


class RamNetSettings(BaselineSettings):
    takes_spikes, takes_images, takes_events, recurrent = False, True, True, True
    architecture: Literal["ramnet"] = "ramnet"


class ImageBaselineSettings(BaselineSettings):
    takes_spikes, takes_images, recurrent = False, True, True
    architecture: Literal["ramnet-image"] = "ramnet-image"


class EventBaselineSettings(BaselineSettings):
    takes_spikes, takes_events, recurrent = False, True, True
    architecture: Literal["ramnet-events"] = "ramnet-events"


class TransformersSettings(ModelSettings):
    """A model from the transformers library. It has no checkpoint of ours."""

    takes_spikes = False
    uses_focal = False
    far_m: PositiveFloat = FAR_M
    family: str
    metric: bool
    """If not, it gives inverse depth of unknown scale and shift."""

    @property
    def gives_metres(self) -> bool:
        return self.metric


Settings = Annotated[
    BaseSettings
    | TinySettings
    | ForestSettings
    | SpikeTSettings
    | UNetSettings
    | E2DepthSettings
    | RamNetSettings
    | ImageBaselineSettings
    | EventBaselineSettings,
    Field(discriminator="architecture"),
]
