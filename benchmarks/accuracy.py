"""Prints the tables in docs/models.md: `python benchmarks/accuracy.py DATA [MODEL...]`.

DATA holds nyu-v2/test and kitti as rgb/ and depth/ pairs, and spikes/board-and-trees.npz.
"""

import sys
from pathlib import Path

import numpy as np

import spikedepth as sd
from spikedepth.datasets.opening import open_dataset
from spikedepth.datasets.views import Conditions, View, as_spikes
from spikedepth.evaluation.predictors import model_predictor
from spikedepth.evaluation.protocols import PROTOCOLS
from spikedepth.evaluation.scoring import average, score_frames

FOLDERS = {"nyu": "nyu-v2/test", "kitti": "kitti"}
TESTS = {
    "NYU, photographs": ("nyu", "image", Conditions()),
    "NYU as spikes, still": ("nyu", "spikes", Conditions()),
    "NYU as spikes, 10 px of motion": ("nyu", "spikes", Conditions(motion_px=10)),
    "NYU as spikes, dim": ("nyu", "spikes", Conditions(light=0.03)),
    "KITTI, photographs": ("kitti", "image", Conditions()),
    "KITTI as spikes": ("kitti", "spikes", Conditions()),
}
_KEPT_SIDE, _STEADINESS_FRAMES = 0.75, 56


def samples_of(data: Path, name: str) -> list:
    return open_dataset(data / FOLDERS[name], PROTOCOLS[name].reading(), "test")


def print_scores(data: Path, model: sd.Model) -> None:
    print(f"\n| `{model.name}` | Abs Rel | RMSE, m | δ1 | In the interval | Gain without the widest fifth |")
    print("|---" * 6 + "|")
    for title, (name, kind, conditions) in TESTS.items():
        if model.settings.takes_spikes or (name, kind) == ("nyu", "image"):
            predictor = model_predictor(model, kind, PROTOCOLS[name], conditions)
            frames = score_frames(samples_of(data, name), predictor, PROTOCOLS[name], workers=model.engine.workers)
            s = average(frame.scores for frame in frames if frame)
            interval = f"{s['interval_coverage']:.1%} | {1 - s['abs_rel_confident'] / s['abs_rel']:.1%}"
            print(f"| {title} | {s['abs_rel']:.4f} | {s['rmse']:.3f} | {s['delta1']:.3f} | {interval} |", flush=True)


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
    whole, cut = model.predict_image(example.image, example.camera).depth, view.pixels(example.image.shape)
    ratios.append(
        np.median(model.predict_image(example.image[cut], example.camera.focal_px).depth) / np.median(whole[cut])
    )
    return [ratio - 1 for ratio in ratios]


def print_steadiness(data: Path, model: sd.Model) -> None:
    print(f"\n| `{model.name}`, change in the median depth | Twice the light | Cropped spikes | Cropped photograph |")
    print("|---" * 4 + "|")
    for name in FOLDERS:
        samples = samples_of(data, name)
        moved = np.array([changes(model, sample) for sample in samples[:: len(samples) // _STEADINESS_FRAMES]])
        cells = (f"{np.median(column):+.1%}; typical frame {np.median(np.abs(column)):.1%}" for column in moved.T)
        print(f"| {name.upper()} | {' | '.join(cells)} |")
    depths = [frame.depth for frame in model.stream(data / "spikes/board-and-trees.npz")]
    print(f"\nboard-and-trees: log depth varies by {np.median(np.log(depths).std(0)):.4f} between windows")


def main(data: Path, *names: str) -> None:
    for model in map(sd.load_model, names or ("base", "tiny", "nrf")):
        print_scores(data, model)
        if model.settings.takes_spikes:
            print_steadiness(data, model)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
