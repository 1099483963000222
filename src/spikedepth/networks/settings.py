"""What describes an architecture: its input, its sizes and its network. Nothing here imports PyTorch."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from spikedepth.camera import Size
from spikedepth.depth import FAR_M
from spikedepth.errors import SpikeDepthError
from spikedepth.networks import pretrained
from spikedepth.resampling import resize
from spikedepth.spikes.kernels import slice_rates
from spikedepth.spikes.packing import WINDOW, PackedFrames

if TYPE_CHECKING:
    from spikedepth.networks.network import DepthNetwork

PATCH = 14
UPSAMPLING = 4
SHORTEST_WINDOW = 32
INTERVAL = 0.9
"""The share of true depths that should lie between `low` and `high`."""
SKY_SHARE = 0.6
"""Depths beyond this share of a model's greatest mean sky."""
SPIKE_T_RANGE_M = (FAR_M * math.exp(-5.7), FAR_M)
# A checkpoint's settings decide how much memory is taken before its tensors can be checked, so each has a limit.
Count = Annotated[int, Field(gt=0, le=64)]
Width = Annotated[int, Field(gt=0, le=384)]
OptionalWidth = Annotated[int, Field(ge=0, le=384)]
Extent = Annotated[int, Field(gt=0, le=8192)]
_MOST_FOREST_WEIGHTS = 1 << 29


class ModelSettings(BaseModel):
    """Each architecture has a subclass, named in `architectures.py`. A checkpoint stores its fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    takes_images: ClassVar[bool] = True
    takes_spikes: ClassVar[bool] = True
    takes_events: ClassVar[bool] = False
    recurrent: ClassVar[bool] = False
    uses_focal: ClassVar[bool] = True
    """Whether depth is learnt for the canonical camera and rescaled by the user's focal length."""
    any_size: ClassVar[bool] = True
    """Whether frames are resized for the network, so that one graph serves them all. If not, it sees raw frames."""
    format_1_values: ClassVar[dict[str, Any]] = {}
    """What a checkpoint means by the fields that it lacks, as one of format 1 does."""

    architecture: str
    near_m: PositiveFloat = 0.15
    far_m: PositiveFloat = 200.0

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not self.near_m < self.far_m < math.inf:
            raise ValueError("near_m must be less than far_m")
        return self

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        """An untrained network, whose `loss` is the objective. `backbone` is as for `backbone_file`."""
        raise NotImplementedError

    def backbone_file(self, folder: Path | None = None) -> Path | None:
        """The pretrained weights that the checkpoint leaves out, if any: from `folder`, or else from the hub."""
        return None

    @property
    def cell(self) -> int:
        """The sides of the network's input are multiples of this."""
        return 16

    @property
    def output_cell(self) -> int:
        """The side of a cell in the network's output."""
        return self.cell

    @property
    def sharp(self) -> bool:
        """Whether the output has sharp edges, which resizing must not blur."""
        return False

    @property
    def usual_window(self) -> int:
        """How many spike frames make one depth map, unless the user says otherwise."""
        return WINDOW

    @property
    def gives_metres(self) -> bool:
        return True

    @property
    def greatest_depth(self) -> float:
        return max(FAR_M, self.far_m)

    def cells(self, spikes: bool) -> int:
        """About how many cells a frame is resized to."""
        return 192

    def fitted(self, size: Size, cells: float) -> Size:
        """The input size with about this many cells that is closest to the shape of `size`."""
        rows = min(max(2, round(math.sqrt(cells * size[0] / size[1]))), round(cells / 2))
        columns = max(2, min(round(rows * size[1] / size[0]), round(cells)))
        return rows * self.cell, columns * self.cell

    def input_size(self, size: Size, spikes: bool) -> Size:
        """The size at which the network sees a frame of `size`. Refuses a kind of input that it does not take."""
        if spikes and not self.takes_spikes:
            if not self.takes_images:
                raise SpikeDepthError("This model takes events.")
            raise SpikeDepthError(
                "This model takes photographs, not spikes. Use the model base, or put tfstp+ before this one's "
                "name to reconstruct a picture first."
            )
        if not spikes and not self.takes_images:
            taken = "spikes" if self.takes_spikes else "events"
            raise SpikeDepthError(
                f"This model takes {taken}, not photographs. Use the model base, or simulate {taken}."
            )
        return self.fitted(size, self.cells(spikes)) if self.any_size else size

    def output_size(self, size: Size) -> Size:
        return size[0] // self.cell * self.output_cell, size[1] // self.cell * self.output_cell

    def check_window(self, frames: int) -> None:
        if frames < SHORTEST_WINDOW:
            raise SpikeDepthError(f"A window of {frames} frames is too short: it needs at least {SHORTEST_WINDOW}.")

    def spike_input(self, window: PackedFrames, size: Size) -> np.ndarray:
        """(slices, *size) float32 firing rates, or without `any_size` the raw (T, H, W) uint8 spikes."""
        return resize(slice_rates(window), size) if self.any_size else window.unpack()


class PictureSettings(ModelSettings):
    """`base` and `tiny`, which make a picture of a window and then treat it as they do a photograph."""

    format_1_values = {"upsampler_width": 0, "focal_input": False, "scale_uncertainty": False}

    spike_cells: Extent
    image_cells: Extent
    upsampler_width: OptionalWidth
    """With 0 there is no learnt upsampling and no estimate of the sky."""
    focal_input: bool = True
    """Whether the decoder is told the field of view."""
    scale_uncertainty: bool = True
    """Whether the interval has a term for the scale of the whole picture."""

    @property
    def sharp(self) -> bool:
        return self.upsampler_width > 0

    @property
    def output_cell(self) -> int:
        return 4 * UPSAMPLING if self.sharp else 4

    def cells(self, spikes: bool) -> int:
        return self.spike_cells if spikes else self.image_cells


class DinoForestSettings(PictureSettings):
    """`base`: spike front end, DINOv2 with LoRA, light decoder, forest head, guided upsampling."""

    architecture: Literal["base"] = "base"
    backbone: str = pretrained.DINOV2_SMALL
    backbone_sha256: str = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    backbone_width: Extent = 384
    backbone_blocks: Count = 12
    adapted_blocks: int = 9
    adapter_rank: Count = 16
    trees: Count = 2
    tree_height: int = Field(default=6, ge=1, le=8)
    spike_cells: Extent = 360
    image_cells: Extent = 760
    upsampler_width: OptionalWidth = 16

    @property
    def cell(self) -> int:
        # The upsampler needs the picture at its output's size. The backbone gets a smaller copy.
        return self.output_cell if self.sharp else PATCH

    def backbone_file(self, folder: Path | None = None) -> Path:
        return pretrained.checked_weights(self.backbone, self.backbone_sha256, folder)

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        from spikedepth.networks.base import DinoForestNetwork

        return DinoForestNetwork(self, self.backbone_file(backbone))


class TinySettings(PictureSettings):
    """`tiny`: spike front end, three stages of ResNet-18, light decoder, guided upsampling."""

    architecture: Literal["tiny"] = "tiny"
    spike_cells: Extent = 160
    image_cells: Extent = 192
    upsampler_width: OptionalWidth = 8

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        from spikedepth.networks.tiny import TinyNetwork

        return TinyNetwork(self)


class ForestSettings(ModelSettings):
    """The Neural Regression Forest. Every size here is our choice: the poster gives none."""

    takes_spikes = False
    uses_focal = False
    format_1_values = {"node_layout": "uniform"}

    architecture: Literal["nrf"] = "nrf"
    near_m: PositiveFloat = 0.7
    far_m: PositiveFloat = 10.0
    trees: PositiveInt = 2
    tree_height: int = Field(default=4, ge=2, le=12)
    node_layout: Literal["tapered", "uniform"] = "tapered"
    """Whether nodes grow narrower and shallower towards the leaves."""
    channels: Width = 64
    """Of the widest nodes."""
    image_cells: Extent = 252
    bilateral_radius: int = Field(default=1, ge=0, le=8)
    bilateral_colour_sigma: PositiveFloat = 0.15

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        if self.trees * 2**self.tree_height * 18 * self.channels**2 > _MOST_FOREST_WEIGHTS:
            raise ValueError(f"the forest would have more than {_MOST_FOREST_WEIGHTS:,} weights")
        return self

    @property
    def cell(self) -> int:
        return 8

    @property
    def output_cell(self) -> int:
        return 1

    def cells(self, spikes: bool) -> int:
        return self.image_cells

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        from spikedepth.networks.nrf import ForestNetwork

        return ForestNetwork(self)


class FullFrameSettings(ModelSettings):
    """Spike-T and its baselines, which see frames at their own size."""

    takes_images = False
    uses_focal = False
    any_size = False

    near_m: PositiveFloat = SPIKE_T_RANGE_M[0]
    far_m: PositiveFloat = SPIKE_T_RANGE_M[1]
    window: Extent = WINDOW

    @property
    def cell(self) -> int:
        return 8

    @property
    def usual_window(self) -> int:
        return self.window

    def check_window(self, frames: int) -> None:
        if not self.takes_spikes:
            super().check_window(frames)
        elif frames != self.window:
            raise SpikeDepthError(f"This model takes windows of exactly {self.window} frames, not {frames}.")


class SpikeTSettings(FullFrameSettings):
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

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        from spikedepth.networks.spike_t import SpikeTNetwork

        return SpikeTNetwork(self)


class UNetSettings(FullFrameSettings):
    architecture: Literal["unet", "e2depth"] = "unet"
    width: Width = 32

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        from spikedepth.networks.unet import UNet

        return UNet(self)


class E2DepthSettings(UNetSettings):
    recurrent = True

    architecture: Literal["e2depth"] = "e2depth"


class RamNetSettings(FullFrameSettings):
    takes_spikes = False
    takes_images = True
    takes_events = True
    recurrent = True

    architecture: Literal["ramnet", "ramnet-image", "ramnet-events"] = "ramnet"
    width: Width = 32

    def build(self, backbone: Path | None = None) -> DepthNetwork:
        from spikedepth.networks.ramnet import RamNet

        return RamNet(self)


class ImageBaselineSettings(RamNetSettings):
    takes_events = False

    architecture: Literal["ramnet-image"] = "ramnet-image"


class EventBaselineSettings(RamNetSettings):
    takes_images = False

    architecture: Literal["ramnet-events"] = "ramnet-events"


class TransformersSettings(ModelSettings):
    """A model from the transformers library. It has no checkpoint of ours."""

    takes_spikes = False
    uses_focal = False
    any_size = False

    architecture: Literal["transformers"] = "transformers"
    far_m: PositiveFloat = FAR_M
    family: str
    metric: bool
    """If not, it gives inverse depth of unknown scale and shift."""

    @property
    def gives_metres(self) -> bool:
        return self.metric
