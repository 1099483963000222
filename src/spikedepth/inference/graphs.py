"""A network's two stages as OpenVINO graphs without weights, so that one file serves every checkpoint of its kind."""

import hashlib
import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.frames import InputKind
from spikedepth.inference.openvino_import import core, openvino
from spikedepth.inference.weight_plans import Plan
from spikedepth.networks.architectures import parse_settings, settings_class
from spikedepth.networks.card import find_checkpoint, read_card, shipped_names
from spikedepth.networks.settings import ModelSettings

SHIPPED_GRAPHS = Path(__file__).parent.parent / "graphs"
STAGES = ("features", "read_out")
_MANIFEST = "manifest.json"


def graph_name(settings: ModelSettings, kind: InputKind, *details: object) -> str:
    described = json.dumps([settings.model_dump(), *details], sort_keys=True)
    return f"{settings.architecture}-{kind}-{hashlib.sha256(described.encode()).hexdigest()[:12]}"


def shipped_variants() -> list[tuple[ModelSettings, InputKind]]:
    """What a graph ships for: the settings of the shipped weights, of new training and of earlier releases."""
    variants = [read_card(find_checkpoint(name)).settings for name in shipped_names()]
    variants += [parse_settings({"architecture": settings.architecture}) for settings in variants]
    for fields in json.loads((SHIPPED_GRAPHS / "format-1.json").read_bytes()):
        variants.append(parse_settings(fields | settings_class(fields["architecture"]).format_1_values))
    kinds: list[InputKind] = ["image", "spikes"]
    return [
        (settings, kind)
        for settings in dict.fromkeys(variants)
        for kind in kinds
        if (settings.takes_spikes if kind == "spikes" else settings.takes_images)
    ]


@dataclass(frozen=True)
class Graph:
    stages: dict[str, tuple[bytes, bytes]]
    """Each stage's XML and constants in OpenVINO's format. Every weight is an input, named as in `plans`."""
    plans: dict[str, Plan]
    checkpoint_shapes: dict[str, list[int]]
    """All that a checkpoint must hold."""

    @classmethod
    def from_bytes(cls, content: bytes) -> Graph:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            stages = {stage: (archive.read(f"{stage}.xml"), archive.read(f"{stage}.bin")) for stage in STAGES}
            return cls(stages, **json.loads(archive.read(_MANIFEST)))

    def to_bytes(self) -> bytes:
        """A zip file."""
        members = {_MANIFEST: json.dumps({"plans": self.plans, "checkpoint_shapes": self.checkpoint_shapes}).encode()}
        for stage, (xml, constants) in self.stages.items():
            members |= {f"{stage}.xml": xml, f"{stage}.bin": constants}
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in members.items():
                archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)  # undated, so repeatable
        return content.getvalue()

    def bind(self, stage: str, weights: Mapping[str, np.ndarray]) -> Any:
        """The stage as an `openvino.Model` whose weights are constants. They share the arrays' memory."""
        model = core().read_model(*self.stages[stage])
        for parameter in model.get_parameters():
            if (name := parameter.get_friendly_name()) in self.plans:
                constant = openvino().op.Constant(weights[name], shared_memory=True)
                constant.set_friendly_name(name)
                parameter.output(0).replace(constant.output(0))
                model.remove_parameter(parameter)
        return model
