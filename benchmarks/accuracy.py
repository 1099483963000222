"""Prints the tables in docs/models.md: `python benchmarks/accuracy.py DATA [MODEL...]`.

DATA holds the folders named in benchmark_sets.py as rgb/ and depth/ pairs, and spikes/board-and-trees.npz.
A transformers model, such as Intel/zoedepth-nyu-kitti, is scored on photographs from the other cameras only.
"""

import sys
from pathlib import Path

import numpy as np
from benchmark_sets import KITTI, LONG_LENSES, NYU, OTHER_CAMERAS, BenchmarkSet

import spikedepth as sd
from spikedepth.datasets.views import Conditions, View, as_spikes
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.predictors import model_predictor
from spikedepth.evaluation.scoring import average, score_frames

TESTS = {
    "NYU, photographs": (NYU, "image", Conditions()),
    "NYU as spikes, still": (NYU, "spikes", Conditions()),
    "NYU as spikes, 10 px of motion": (NYU, "spikes", Conditions(motion_px=10)),
    "NYU as spikes, dim": (NYU, "spikes", Conditions(light=0.03)),
    **{f"NYU as spikes, {title}": (lens, "spikes", Conditions()) for title, lens in LONG_LENSES.items()},
    "KITTI, photographs": (KITTI, "image", Conditions()),
    "KITTI as spikes": (KITTI, "spikes", Conditions()),
}
_KEPT_SIDE = 0.75
_STEADINESS_FRAMES = 56


def scored(data: Path, model: sd.Model, frames: BenchmarkSet, kind: str, conditions: Conditions) -> Scores:
    predictor = model_predictor(model, kind, frames.protocol, conditions)
    scores = score_frames(frames.samples(data), predictor, frames.protocol, workers=model.engine.workers)
    return average(frame.scores for frame in scores if frame)


def print_heading(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def print_scores(data: Path, model: sd.Model) -> None:
    print_heading(f"`{model.name}`", "Abs Rel", "RMSE, m", "δ1", "In the interval", "Gain without the widest fifth")
    for title, (frames, kind, conditions) in TESTS.items():
        if model.settings.takes_spikes or (frames, kind) == (NYU, "image"):
            s = scored(data, model, frames, kind, conditions)
            interval = f"{s['interval_coverage']:.1%} | {1 - s['abs_rel_confident'] / s['abs_rel']:.1%}"
            print(f"| {title} | {s['abs_rel']:.4f} | {s['rmse']:.3f} | {s['delta1']:.3f} | {interval} |", flush=True)


def print_other_cameras(data: Path, model: sd.Model) -> None:
    print_heading(f"`{model.name}`", *OTHER_CAMERAS, "Mean", "Edge F1, Middlebury", "In the interval")
    for kind, title in (("image", "Photographs"), ("spikes", "As spikes"))[: 1 + model.settings.takes_spikes]:
        scores = [scored(data, model, frames, kind, Conditions()) for frames in OTHER_CAMERAS.values()]
        mean = average(scores)
        errors = " | ".join(f"{each['abs_rel']:.3f}" for each in (*scores, mean))
        coverage = f"{mean['interval_coverage']:.1%}" if "interval_coverage" in mean else ""
        print(f"| {title} | {errors} | {scores[0]['edge_f1']:.2f} | {coverage} |", flush=True)


def changes(model: sd.Model, sample) -> list[float]:
    """How the median depth moves with twice the light, and in a narrower view as spikes and as a photograph."""
    example = sample.load()
    dim, bright = (as_spikes(example, sample.name, Conditions(light))[0] for light in (0.1, 0.2))
    whole = model.predict_spikes(bright.spikes, bright.camera).depth
    ratios = [np.median(whole) / np.median(model.predict_spikes(dim.spikes, dim.camera).depth)]
    view = View.largest(whole.shape, whole.shape, 1 / _KEPT_SIDE)
    cut = view.pixels(whole.shape)
    narrow = model.predict_spikes(bright.spikes.unpack()[:, *cut], bright.camera.focal_px).depth
    ratios.append(np.median(narrow) / np.median(whole[cut]))
    whole = model.predict_image(example.image, example.camera).depth
    cut = view.pixels(example.image.shape)
    narrow = model.predict_image(example.image[cut], example.camera.focal_px).depth
    ratios.append(np.median(narrow) / np.median(whole[cut]))
    return [ratio - 1 for ratio in ratios]


def print_steadiness(data: Path, model: sd.Model) -> None:
    title = f"`{model.name}`, change in the median depth"
    print_heading(title, "Twice the light", "Cropped spikes", "Cropped photograph")
    for name, frames in (("NYU", NYU), ("KITTI", KITTI)):
        samples = frames.samples(data)
        moved = np.array([changes(model, sample) for sample in samples[:: len(samples) // _STEADINESS_FRAMES]])
        cells = (f"{np.median(column):+.1%}; typical frame {np.median(np.abs(column)):.1%}" for column in moved.T)
        print(f"| {name} | {' | '.join(cells)} |")
    depths = [frame.depth for frame in model.stream(data / "spikes/board-and-trees.npz", every_window=True)]
    print(f"\nboard-and-trees: log depth varies by {np.median(np.log(depths).std(0)):.4f} between windows")


def main(data: Path, *names: str) -> None:
    for model in map(sd.load_model, names or ("base", "tiny", "nrf")):
        if model.settings.architecture != "nrf":
            print_other_cameras(data, model)
        if model.settings.architecture != "transformers":
            print_scores(data, model)
        if model.settings.takes_spikes:
            print_steadiness(data, model)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
