"""The list of architectures."""

from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from spikedepth.errors import SpikeDepthError
from spikedepth.networks.settings import ModelSettings

# Each is imported on first use, so that one whose file imports PyTorch does not bring it in for the others.
ARCHITECTURES = {
    "base": "spikedepth.networks.settings:DinoForestSettings",
    "tiny": "spikedepth.networks.settings:TinySettings",
    "nrf": "spikedepth.networks.settings:ForestSettings",
    "spike-t": "spikedepth.networks.settings:SpikeTSettings",
    "unet": "spikedepth.networks.settings:UNetSettings",
    "e2depth": "spikedepth.networks.settings:E2DepthSettings",
    "ramnet": "spikedepth.networks.settings:RamNetSettings",
    "ramnet-image": "spikedepth.networks.settings:ImageBaselineSettings",
    "ramnet-events": "spikedepth.networks.settings:EventBaselineSettings",
}


def settings_class(architecture: str) -> type[ModelSettings]:
    if architecture not in ARCHITECTURES:
        raise SpikeDepthError(
            f"There is no architecture called {architecture!r}. There are {', '.join(ARCHITECTURES)}."
        )
    return resolve_name(ARCHITECTURES[architecture])


def parse_settings(fields: ModelSettings | dict[str, Any]) -> ModelSettings:
    if isinstance(fields, ModelSettings):
        return fields
    return settings_class(fields["architecture"]).model_validate(fields)


Settings = Annotated[SerializeAsAny[ModelSettings], BeforeValidator(parse_settings)]
"""A field that holds any architecture's settings."""
