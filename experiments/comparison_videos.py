"""Videos of several models' depth for the same input. Each also leaves its last frame as a picture."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from drives import SMALL_SIZE

import spikedepth as sd
from spikedepth.datasets.samples import Sample
from spikedepth.datasets.views import Conditions
from spikedepth.evaluation.predictors import default_input, model_predictor
from spikedepth.evaluation.protocols import PROTOCOLS
from spikedepth.formats.images import write_image
from spikedepth.formats.preview import ColourScale, Panel, side_by_side
from spikedepth.formats.video import video_writer
from spikedepth.spikes.packing import WINDOW
from spikedepth.spikes.picture import window_picture

_ACROSS = 4
_SCALE = ColourScale(2, 200)


def _write(path: Path, frames: Iterable[list[Panel]]) -> None:
    with video_writer(path) as show:
        for panels in frames:
            panels += [Panel("", np.zeros_like(panels[0].content))] * (-len(panels) % _ACROSS)
            strip = side_by_side(panels)
            show(sheet := np.vstack(np.hsplit(strip, len(panels) // _ACROSS)))
    write_image(path.with_suffix(".png"), sheet)


def write_drive_video(path: Path, models: dict[str, sd.Model], samples: list[Sample]) -> None:
    predictors = {
        title: model_predictor(model, default_input(model, samples), PROTOCOLS["all"], Conditions())
        for title, model in models.items()
    }

    def frames() -> Iterator[list[Panel]]:
        for sample in samples:
            example = sample.load()
            assert example.spikes is not None
            given = [Panel("simulated spikes", window_picture(example.spikes)), Panel("truth", example.depth, _SCALE)]
            yield given + [Panel(title, run(sample, example).planes[0], _SCALE) for title, run in predictors.items()]

    _write(path, frames())


def write_recording_video(path: Path, models: dict[str, sd.Model], source: Path, reduced: bool) -> None:
    """Only the models that take spikes. Those trained at a `reduced` size get every few pixels, to match."""
    recording = sd.open_recording(source)
    step = max(1, recording.size[0] // SMALL_SIZE[0]) if reduced else 1
    running = {title: m.remembering() for title, m in models.items() if m.settings.takes_spikes or m.reconstruction}

    def frames() -> Iterator[list[Panel]]:
        for start in recording.window_starts(WINDOW, WINDOW):
            window = recording.packed(start, start + WINDOW)
            panels, spikes = [Panel("spikes", window_picture(window))], window.unpack()
            for title, model in running.items():
                given = spikes if model.settings.uses_focal else spikes[:, ::step, ::step]
                panels.append(Panel(title, model.predict_spikes(given).depth, _SCALE))
            yield panels

    _write(path, frames())
