"""Everything that decides a training run, apart from its data."""

from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from spikedepth.errors import SpikeDepthError
from spikedepth.networks.architectures import ARCHITECTURES, Settings, parse_settings
from spikedepth.networks.settings import ModelSettings


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    settings: Settings

    # The optimiser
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
    freeze_norms: bool = False
    """Keep BatchNorm's stored statistics, which a few frames from one rig would only spoil."""

    # What is kept
    validations: PositiveInt = 5
    validation_share: float = Field(default=0.15, gt=0, lt=1)
    best_by: Literal["abs_rel", "loss", "step"] = "abs_rel"
    """With "step" the last is kept: validation on the main data cannot judge a model that is meant for other data."""
    store_half: bool = False

    # The mix of examples. The main data has what the other sources leave.
    data_share: float = Field(default=1.0, gt=0, le=1)
    """Train on this share of the training frames, drawn by the seed."""
    extra_share: float = Field(default=0.45, ge=0, le=1)
    unlabelled_share: float = Field(default=0.3, ge=0, le=1)
    teacher_share: float | None = Field(default=None, ge=0, le=1)
    """How many examples give way to blends that the teacher labels: half, or none if it has pictures to label."""
    echoes: int = Field(default=0, ge=0, le=8)
    """How many later steps use each batch again. A GPU takes batches far faster than CPUs can simulate spikes."""
    spike_share: float = Field(default=0.5, ge=0, le=1)
    """The share of batches given as spikes, for models that take both kinds of input."""
    tone: float = 0.6
    """The strength of photometric changes and blur. The extra data always gets at least 1."""

    # Networks that resize their input
    vary_shape: bool = False
    """Draw each batch's aspect ratio, rather than keep the data's own."""
    cells: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    """Input area at the start and the end, as shares of that used for prediction."""
    image_area: PositiveFloat = 1.0
    """A further factor on that area for photographs, which gain from being predicted larger than they are trained."""
    zoom: float = Field(default=1.3, ge=1)

    # Spike-T and its baselines
    loss: Literal["metric", "published"] = "metric"
    """The published loss leaves the global scale free."""
    crop: PositiveInt = 224
    """The side of the random crop."""
    unroll: PositiveInt = 10
    """Recurrent networks: how many consecutive frames make one example."""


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
_FULL_FRAME = {"epochs": 201, "batch_size": 4, "optimizer": "adam", "learning_rate": 3e-4, "validations": 50}
_SHIPPED: dict[str, Any] = {"validation_share": 0.08, "store_half": True}
_ANY_CAMERA = _SHIPPED | {"vary_shape": True, "zoom": 3.4, "best_by": "step", "extra_share": 0.36}
_TINY = _ANY_CAMERA | {"batch_size": 8, "backbone_rate": 0.5, "spike_share": 0.6, "validations": 1}
_REFINE = _ANY_CAMERA | {"seed": 1, "spike_share": 0.6, "validations": 1}
_FOREST = _SHIPPED | {"batch_size": 8, "tone": 0.9, "zoom": 1.6, "image_area": 0.76, "best_by": "step"}
_MIXED_FOREST = _FOREST | {"weight_decay": 0.1, "extra_share": 0.25, "unlabelled_share": 0.2}

RECIPES: dict[str, tuple[str, dict[str, Any]]] = {
    "base": ("base", _ANY_CAMERA | {"steps": 6400, "backbone_rate": 0.7, "cells": (0.6, 1.0), "image_area": 0.65}),
    "base-refine": (
        "base",
        _REFINE
        | {"steps": 3600, "learning_rate": 6e-4, "backbone_rate": 0.7, "cells": (0.85, 1.0), "image_area": 0.65}
        | {"extra_share": 0.3, "unlabelled_share": 0.26, "tone": 0.5},
    ),
    "tiny": ("tiny", _TINY | {"steps": 6000, "learning_rate": 2e-3, "cells": (0.5, 1.0), "teacher_share": 0.25}),
    "tiny-refine": (
        "tiny",
        _TINY
        | _REFINE
        | {"steps": 11_000, "learning_rate": 1.4e-3, "weight_decay": 0.08, "cells": (0.7, 1.0), "zoom": 2.4}
        | {"extra_share": 0.34, "unlabelled_share": 0.28, "teacher_share": 0.35},
    ),
    "nrf": ("nrf", _FOREST | {"steps": 7000, "learning_rate": 4e-3, "weight_decay": 0.15}),
    "nrf-mixed": ("nrf", _MIXED_FOREST | {"steps": 15_000, "learning_rate": 4e-3}),
    "nrf-refine": ("nrf", _MIXED_FOREST | {"steps": 600, "learning_rate": 3e-4, "validations": 1}),
    "spike-t-published": ("spike-t", _FULL_FRAME | AS_PUBLISHED),
}
"""Each recipe's architecture, and where it departs from the defaults. Every other architecture is a recipe too."""

_FINE_TUNING = {
    "steps": 240,
    "batch_size": 4,
    "learning_rate": 3e-4,
    "validations": 6,
    "freeze_norms": True,
    "cells": (0.85, 0.85),
    "image_area": 0.85,
    "zoom": 1.25,
}


def fine_tuning_recipe(settings: ModelSettings, measured: bool = False) -> Recipe:
    """A short, gentle run for a few dozen frames. It is longer if sensors' `measured` depth stands in for labels."""
    return Recipe.model_validate({"settings": settings} | _FINE_TUNING | ({"steps": 360} if measured else {}))


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES and name not in ARCHITECTURES:
        raise SpikeDepthError(f"There is no recipe called {name!r}. Choose from {', '.join(ARCHITECTURES | RECIPES)}.")
    architecture, fields = RECIPES.get(name, (name, None))
    settings = parse_settings({"architecture": architecture})
    usual = {} if settings.any_size else _FULL_FRAME
    return Recipe.model_validate({"settings": settings} | (fields or usual))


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
        raise SpikeDepthError(f"Could not read the value in {change}.") from error
    except ValidationError as error:
        faults = "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())
        raise SpikeDepthError(f"The recipe is not valid. {faults}.") from error
