"""The main job on a street that is simulated on the spot."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spikedepth.datasets.recording import truth_folder
from spikedepth.evaluation.metrics import Scores, usual_metrics
from spikedepth.evaluation.scoring import average
from spikedepth.formats.calibration import Lens
from spikedepth.formats.depth_files import read_depth
from spikedepth.formats.images import write_image
from spikedepth.formats.preview import ColourScale, Panel, side_by_side
from spikedepth.formats.video import video_writer
from spikedepth.inference.model import Model
from spikedepth.jobs.simulation import Simulation
from spikedepth.readers import reader_for
from spikedepth.readers.source import Selection
from spikedepth.simulation.recordings import Exposure
from spikedepth.spikes.layout import SENSOR_SIZE
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, WINDOW

RECORDING = "street.dat"
VIDEO = "street.mp4"
PICTURE = "street.png"
CAP_M = 80
_SPEED_KMH = 50
_SCALE = ColourScale(2, 100)


class Demo:
    def __init__(self, folder: Path, model: Model, seed: int, windows: int) -> None:
        self._recording = folder / RECORDING
        self._model = model
        self._seed = seed
        self._windows = windows
        self._frames: list[Scores] = []

    @property
    def scores(self) -> Scores:
        return average(self._frames)

    def simulate(self) -> Iterator[None]:
        job = Simulation(self._recording, SENSOR_SIZE, Lens(), Exposure(seed=self._seed), DEFAULT_RATE_HZ)
        return job.drive(job.shot("street", _SPEED_KMH), self._windows)

    def predict(self) -> Iterator[None]:
        selection = Selection(window=self._model.window, stride=WINDOW)
        source = reader_for(self._recording, selection).open(self._recording, selection)
        with video_writer(self._recording.with_name(VIDEO)) as show:
            for index, (frame, result) in enumerate(self._model.estimator().stream(source.frames, stored=True)):
                truth = read_depth(truth_folder(self._recording) / f"{index:06d}.npy")
                scored = truth < CAP_M
                self._frames.append(usual_metrics(truth[scored], np.minimum(result.depth[scored], CAP_M)))
                scene = Panel("simulated spikes", frame.picture())
                sheet = side_by_side([scene, Panel("prediction", result.depth, _SCALE), Panel("truth", truth, _SCALE)])
                show(sheet)
                if index == 0:
                    write_image(self._recording.with_name(PICTURE), sheet)
                yield
