"""A spike camera against a conventional one with a 1/60 s exposure, from standstill to 120 km/h and under shake."""

import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from drives import FOLDER, Output, road
from matplotlib.figure import Figure
from tables import CONSTANT, write_table

import spikedepth as sd
from spikedepth.atomic import atomic_path
from spikedepth.evaluation.alignment import aligned
from spikedepth.evaluation.metrics import Scores, usual_metrics
from spikedepth.evaluation.scoring import average
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import grey, write_image
from spikedepth.formats.preview import ColourScale, Panel, depth_panel, side_by_side
from spikedepth.simulation.motion import simulate_window, warped
from spikedepth.simulation.rendering import Shot, render, trace
from spikedepth.spikes.layout import SENSOR_SIZE
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, WINDOW, PackedFrames
from spikedepth.spikes.picture import window_picture

EXPOSURE_S, CAP_M = 1 / 60, 80
SPEEDS_KMH, SHAKES_DEG = (0, 30, 60, 90, 120), (0, 2)
_RENDERS, _WARPS, _GAMMA = 4, 6, 2.2
_FIRST_SCENE, _GROUPS = 2000, 3
_SCALE = ColourScale(2, 100)


def long_exposure(shot: Shot) -> np.ndarray:
    """The light of the whole exposure: a few renders, each carried along its flow for its share of the time."""
    part_s, offsets = EXPOSURE_S / _RENDERS, (np.arange(_WARPS) + 0.5) / _WARPS - 0.5
    light = np.zeros((3, *shot.size), np.float32)
    for index in range(_RENDERS):
        view = render(shot, (index + 0.5) * part_s - EXPOSURE_S / 2)
        for total, channel in zip(light, np.moveaxis(view.image, 2, 0), strict=True):
            total += warped((channel / 255) ** _GAMMA, view.flow * part_s, offsets).mean(0) / _RENDERS
    return np.rint(255 * np.moveaxis(light, 0, 2) ** (1 / _GAMMA)).clip(0, 255).astype(np.uint8)


def _pair(spikes: PackedFrames, photograph: np.ndarray, results: list[sd.DepthMap], scale: ColourScale) -> list[Panel]:
    return [
        Panel("spikes", window_picture(spikes)),
        depth_panel("from spikes", results[0], scale),
        Panel("photograph", photograph),
        depth_panel("from the photograph", results[1], scale),
    ]


def _scene(index: int, speed_kmh: float, shake_deg: float, models: list[sd.Model]) -> tuple[Scores, list[Panel]]:
    shot = road(_FIRST_SCENE + index, SENSOR_SIZE)
    world = replace(shot.world, viewpoint=replace(shot.world.viewpoint, speed=speed_kmh / 3.6))
    shot = replace(shot, world=world, shake=math.radians(shake_deg))
    view, photograph = render(shot), long_exposure(shot)
    spikes = simulate_window(grey(view.image), view.flow * WINDOW / DEFAULT_RATE_HZ, seed=index)
    results = [models[0].predict_spikes(spikes, shot.focal_px), models[1].predict_image(photograph, shot.focal_px)]
    # A relative model needs fitting to the truth, and then both sides get that help.
    alignment, counted = ("none" if models[1].settings.gives_metres else "scale-shift"), view.depth < CAP_M
    scores, truth = {}, view.depth[counted]
    for side, result in zip(("spikes", "photograph"), results, strict=True):
        planes = np.stack([plane[counted] for plane in result.planes().values()])
        depth = aligned(planes, truth, alignment, result.relative is not None)[0]
        scores[side] = usual_metrics(truth, depth.clip(max=CAP_M))["abs_rel"]
    return scores, [*_pair(spikes, photograph, results, _SCALE), Panel("truth", view.depth, _SCALE)]


def _constant(scenes: int) -> float:
    """Abs Rel of the median depth map of other scenes."""
    size = (SENSOR_SIZE[0] // 5, SENSOR_SIZE[1] // 5)
    median = np.median([trace(road(index, size))[0] for index in range(40)], 0).clip(max=CAP_M)
    truths = (trace(road(_FIRST_SCENE + index, size))[0] for index in range(scenes))
    return average(usual_metrics(truth[truth < CAP_M], median[truth < CAP_M]) for truth in truths)["abs_rel"]


def _rows(scores: dict[tuple[int, int], list[Scores]], scenes: int) -> dict[str, list[Scores]]:
    """Each side's error, and their difference in each of a few groups of the scenes, which gives it a spread."""
    rows, groups = {}, min(_GROUPS, scenes)
    for shake in SHAKES_DEG:
        by_speed = {str(speed): scores[speed, shake] for speed in SPEEDS_KMH}
        for side in ("spikes", "photograph"):
            rows[f"{side.capitalize()}, shake of {shake}°"] = [{k: average(v)[side] for k, v in by_speed.items()}]
        gaps = {speed: [s["photograph"] - s["spikes"] for s in frames] for speed, frames in by_speed.items()}
        rows[f"Difference, shake of {shake}°"] = [
            {speed: float(np.mean(values[group::groups])) for speed, values in gaps.items()} for group in range(groups)
        ]
    return rows


def _draw(path: Path, scores: dict[tuple[int, int], list[Scores]], caption: str) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, shake in zip(figure.subplots(1, 2, sharey=True), SHAKES_DEG, strict=True):
        for side in ("spikes", "photograph"):
            axes.plot(SPEEDS_KMH, [average(scores[speed, shake])[side] for speed in SPEEDS_KMH], "o-", label=side)
        axes.set(title=f"shake of {shake}°", xlabel="km/h", ylabel="Abs Rel")
    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
    axes.legend()
    figure.suptitle(caption, parse_math=False)
    figure.savefig(path)


def main(
    image_model: Annotated[str, typer.Option(help="Any image model, such as Intel/dpt-hybrid-midas.")] = "base",
    spike_model: str = "base",
    scenes: int = 24,
    own: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="RECORDING PHOTOGRAPH", help="Compare these instead.")
    ] = None,
    output: Output = FOLDER,
) -> None:
    models, folder = [sd.load_model(spike_model), sd.load_model(image_model)], output / "motion"
    if own:
        spikes, photograph = sd.open_recording(own[0]).middle(models[0].window), sd.read_image(own[1])
        results = [
            models[0].predict_spikes(spikes, Lens().camera(spikes.size, own[0])),
            models[1].predict_image(photograph, Lens().camera(photograph.shape[:2], own[1])),
        ]
        write_image(
            folder / "own.png", side_by_side(_pair(spikes, photograph, results, ColourScale.around(results[0])))
        )
        return
    scores, tag = {}, f"{models[0].sha256[:12]}-{models[1].sha256[:12]}-{scenes}"
    for shake in SHAKES_DEG:
        for speed in SPEEDS_KMH:
            if not (kept := folder / tag / f"{speed}kmh-{shake}deg.json").exists():
                frames, panels = zip(*(_scene(index, speed, shake, models) for index in range(scenes)), strict=True)
                write_image(kept.with_suffix(".png"), side_by_side(panels[0]))
                with atomic_path(kept) as partial:
                    partial.write_text(json.dumps(frames))
            scores[speed, shake] = json.loads(kept.read_text())
    fitted = "" if models[1].settings.gives_metres else ", scale and shift fitted to the truth"
    caption = f"{scenes} simulated roads; {spike_model} on spikes, {image_model} on photographs{fitted}."
    rows = _rows(scores, scenes) | {CONSTANT: [dict.fromkeys(map(str, SPEEDS_KMH), _constant(scenes))]}
    write_table(folder / "motion-blur.md", rows, {f"{speed} km/h": str(speed) for speed in SPEEDS_KMH}, caption)
    _draw(folder / "motion-blur.png", scores, caption)
    shown = ((0, 0), (SPEEDS_KMH[-1], 0), (SPEEDS_KMH[-1], SHAKES_DEG[-1]))
    sheets = [sd.read_image(folder / tag / f"{speed}kmh-{shake}deg.png") for speed, shake in shown]
    write_image(folder / "motion-blur-pictures.jpg", np.vstack(sheets))


if __name__ == "__main__":
    typer.run(main)
