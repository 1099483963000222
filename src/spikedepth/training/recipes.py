"""Everything that decides a training run, apart from its data."""

from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from spikedepth.errors import SpikeDepthError
from spikedepth.networks.settings import (
    BaseSettings,
    E2DepthSettings,
    EventBaselineSettings,
    ForestSettings,
    ImageBaselineSettings,
    RamNetSettings,
    Settings,
    SpikeTSettings,
    TinySettings,
    UNetSettings,
)


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    settings: Settings
    seed: int = Field(default=0, ge=0)
    steps: PositiveInt = 1000
    epochs: PositiveInt | None = None
    """If set, replaces `steps` with this many passes over the training data."""
    batch_size: PositiveInt = 6
    optimizer: Literal["muon", "adam"] = "muon"
    learning_rate: PositiveFloat = 1e-3
    backbone_rate: float = 1.0
    """The pretrained part's learning rate, as a share of the rest's."""
    weight_decay: float = 0.05
    schedule: Literal["linear", "halving"] = "linear"
    """Warm up and fall to zero, or halve after every 100 epochs."""
    gradient_clip: float | None = 1.0
    loss: Literal["metric", "published"] = "metric"
    """Spike-T and its baselines: the published loss leaves the global scale free."""
    validations: PositiveInt = 5
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    data_share: float = Field(default=1.0, gt=0, le=1)
    """Train on this share of the training frames, drawn by the seed."""
    best_by: Literal["abs_rel", "loss"] = "abs_rel"
    store_half: bool = False
    freeze_norms: bool = False
    """Keep BatchNorm's stored statistics, which a few frames from one rig would only spoil."""

    extra_share: float = Field(default=0.45, ge=0, le=1)
    """How much of each batch comes from the extra data, if there is any."""
    spike_share: float = Field(default=0.5, ge=0, le=1)
    """The share of batches given as spikes, for models that take both kinds of input."""
    vary_shape: bool = False
    """Draw each batch's aspect ratio, rather than keep the data's own."""
    cells: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """Input area at the start and the end, as shares of that used for prediction."""
    image_area: PositiveFloat = 1.0
    """A further factor on that area for photographs, which gain from being predicted larger than they are trained."""
    zoom: float = Field(default=1.3, ge=1)
    tone: float = 0.6
    """The strength of photometric changes. The extra data always gets at least 1."""
    teacher_share: float = Field(default=0.5, ge=0, le=1)
    """How many of the main data's views are blends labelled by the teacher, if there is one."""
    crop: PositiveInt = 224
    """Spike-T and its baselines: the side of the random crop."""
    unroll: PositiveInt = 10
    """Recurrent networks: how many consecutive frames make one example."""


_SPIKE_T = Recipe(
    settings=SpikeTSettings(),
    epochs=201,
    batch_size=4,
    optimizer="adam",
    learning_rate=3e-4,
    validations=50,
    spike_share=1,
)
AS_PUBLISHED: dict[str, Any] = {
    "loss": "published",
    "schedule": "halving",
    "weight_decay": 0.0,
    "gradient_clip": None,
    "seed": 111,
    "best_by": "loss",
    "validations": 201,
}
"""Where the Spike-T authors' training differs from ours."""
_SHIPPED: dict[str, Any] = {"validation_share": 0.08, "store_half": True}
_TINY = Recipe(
    settings=TinySettings(),
    steps=6000,
    batch_size=8,
    learning_rate=2e-3,
    backbone_rate=0.5,
    vary_shape=True,
    cells=(0.5, 1.0),
    validations=1,
    zoom=1.5,
    extra_share=0.4,
    spike_share=0.6,
    teacher_share=0.25,
    **_SHIPPED,
)

RECIPES: dict[str, Recipe] = {
    "base": Recipe(
        settings=BaseSettings(),
        steps=6400,
        backbone_rate=0.7,
        vary_shape=True,
        cells=(0.5, 1.0),
        image_area=560 / 760,
        zoom=1.8,
        extra_share=0.4,
        **_SHIPPED,
    ),
    "tiny": _TINY,
    "tiny-refine": _TINY.model_copy(
        update={
            "seed": 1,
            "steps": 3500,
            "learning_rate": 1e-3,
            "cells": (1.0, 1.0),
            "extra_share": 0.45,
            "spike_share": 0.5,
            "teacher_share": 0.35,
        }
    ),
    "nrf": Recipe(
        settings=ForestSettings(),
        steps=3000,
        batch_size=8,
        learning_rate=3e-3,
        weight_decay=0.1,
        validations=3,
        zoom=1.4,
        **_SHIPPED,
    ),
    "spike-t": _SPIKE_T,
    "spike-t-published": _SPIKE_T.model_copy(update=AS_PUBLISHED),
    **{
        str(settings.architecture): _SPIKE_T.model_copy(update={"settings": settings})
        for settings in (
            UNetSettings(),
            E2DepthSettings(),
            RamNetSettings(),
            ImageBaselineSettings(),
            EventBaselineSettings(),
        )
    },
}


FINE_TUNING = Recipe(
    settings=BaseSettings(),
    steps=240,
    batch_size=4,
    learning_rate=3e-4,
    validations=6,
    freeze_norms=True,
    cells=(0.85, 0.85),
    image_area=0.85,
    zoom=1.25,
)
"""A short, gentle run for a few dozen labelled frames. The settings become those of the starting model."""


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise SpikeDepthError(f"There is no recipe called {name!r}. Choose from {', '.join(RECIPES)}.")
    return RECIPES[name]


def adjusted(recipe: Recipe, changes: list[str]) -> Recipe:
    """Apply NAME=VALUE changes. A name may be the recipe's or one of its network's settings."""
    fields = recipe.model_dump()
    try:
        for change in changes:
            name, _, text = change.partition("=")
            target = fields["settings"] if name in fields["settings"] else fields
            target[name] = text if isinstance(target.get(name), str) else yaml.safe_load(text)
            if name == "steps":
                fields["epochs"] = None
        return Recipe.model_validate(fields)
    except yaml.YAMLError as error:
        raise SpikeDepthError(f"Could not read the value in --set {change}.") from error
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        raise SpikeDepthError(f"The recipe is not valid. {faults}.") from error
