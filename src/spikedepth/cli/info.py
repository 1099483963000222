import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from spikedepth.cli import options
from spikedepth.cli.terminal import out

_SAMPLED_FRAMES = 512


def _recording_facts(path: Path, layout: dict[str, Any]) -> dict[str, Any]:
    from spikedepth.spikes.content import holds_picture
    from spikedepth.spikes.recording import open_recording

    recording = open_recording(path, **layout)
    sampled = recording.middle(_SAMPLED_FRAMES)
    return {
        "format": recording.description,
        "frames": len(recording),
        "height": recording.size[0],
        "width": recording.size[1],
        "rate_hz": recording.rate_hz,
        "rate_assumed": recording.rate_assumed,
        "duration_s": len(recording) / recording.rate_hz,
        "spikes_per_frame": round(sampled.mean_rate(), 4),
    } | ({} if holds_picture(sampled) else {"note": "It holds no picture, so its depth would be NaN."})


def _model_facts(model: str) -> dict[str, Any]:
    from spikedepth.networks.card import AUTHORS_SUFFIXES, Card, find_checkpoint, read_card

    path = find_checkpoint(model)
    if path.suffix in AUTHORS_SUFFIXES:
        from spikedepth.networks.published import load_published

        card = Card(settings=load_published(path).settings)
    else:
        card = read_card(path)
    takes = [kind for kind in ("spikes", "images", "events") if getattr(card.settings, f"takes_{kind}")]
    about = {"file": str(path), "megabytes": round(path.stat().st_size / 1e6, 1), "takes": " and ".join(takes)}
    about |= {"uses_focal_length": card.settings.uses_focal, "int8_layers": len(card.input_peaks)}
    return about | card.model_dump(exclude={"input_peaks"})


def _exported_facts(path: Path) -> dict[str, Any]:
    from spikedepth.inference.onnx_engine import OnnxEngine

    engine = OnnxEngine(path)
    return {"file": str(path), "takes": engine.kind, "shape": engine.shape, "settings": engine.settings.model_dump()}


def _facts(subject: str, layout: dict[str, Any]) -> dict[str, Any]:
    from spikedepth.formats.bags import Bag, is_bag
    from spikedepth.formats.images import describe_image, is_image
    from spikedepth.formats.video import describe_video, is_video
    from spikedepth.spikes.recording import RECORDING_SUFFIXES

    path = Path(subject)
    if path.suffix.lower() in RECORDING_SUFFIXES:
        return _recording_facts(path, layout)
    if is_bag(path):
        from spikedepth.formats.ros_cameras import describe_bag

        return describe_bag(Bag(path))
    if path.suffix.lower() == ".onnx":
        return _exported_facts(path)
    if is_video(path):
        return describe_video(path)
    return describe_image(path) if is_image(path) else _model_facts(subject)


def _print(facts: dict[str, Any], indent: str = "") -> None:
    for name, value in facts.items():
        if isinstance(value, dict):
            out.print(f"{indent}{name}:")
            _print(value, indent + "  ")
        else:
            out.print(f"{indent}{name}: {value:g}" if isinstance(value, float) else f"{indent}{name}: {value}")


def info(
    context: typer.Context,
    subject: Annotated[str, Argument(metavar="FILE|MODEL")] = "base",
    as_json: options.Json = False,
    rate: options.Rate = None,
    size: options.FrameSize = None,
    stored_width: options.StoredWidth = None,
    flip: options.Flip = None,
    bit_order: options.BitOrder = None,
    key: options.Key = None,
    time_axis: options.TimeAxis = None,
) -> None:
    """Describe a recording, a picture, a video, a bag or a model."""
    facts = _facts(subject, options.recording_options(context))
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        _print(facts)
