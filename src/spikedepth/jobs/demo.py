"""The main job on a street that is simulated on the spot."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spikedepth.evaluation.metrics import Scores, usual_metrics
from spikedepth.evaluation.scoring import average
from spikedepth.formats.calibration import Lens
from spikedepth.formats.depth_files import read_depth
from spikedepth.formats.images import write_image
from spikedepth.formats.preview import ColourScale, Panel, side_by_side
from spikedepth.formats.video import video_writer
from spikedepth.inference.model import Model
from spikedepth.jobs.simulation import Simulation, truth_folder
from spikedepth.simulation.recordings import Exposure
from spikedepth.spikes.dat import SENSOR_SIZE
from spikedepth.spikes.packing import DEFAULT_RATE_HZ, WINDOW
from spikedepth.spikes.picture import window_picture

CAP_M = 80
_SPEED_KMH = 50
_SCALE = ColourScale(2, 100)


class Demo:
    def __init__(self, folder: Path, model: Model, seed: int, windows: int) -> None:
        self.recording, self.video, self.picture = (
            folder / name for name in ("street.dat", "street.mp4", "street.png")
        )
        self._model, self._seed, self._windows = model, seed, windows
        self._frames: list[Scores] = []

    @property
    def scores(self) -> Scores:
        return average(self._frames)

    def simulate(self) -> Iterator[None]:
        job = Simulation(self.recording, SENSOR_SIZE, Lens(), Exposure(seed=self._seed), DEFAULT_RATE_HZ)
        return job.drive(job.shot("street", _SPEED_KMH), self._windows)

    def predict(self) -> Iterator[None]:
        with video_writer(self.video) as show:
            for index, (result, spikes) in enumerate(self._model.stream_with_windows(self.recording, stride=WINDOW)):
                truth = read_depth(truth_folder(self.recording) / f"{index:06d}.npy")
                self._frames.append(usual_metrics(truth[truth < CAP_M], np.minimum(result.depth[truth < CAP_M], CAP_M)))
                scene = Panel("simulated spikes", window_picture(spikes))
                show(
                    sheet := side_by_side(
                        [scene, Panel("prediction", result.depth, _SCALE), Panel("truth", truth, _SCALE)]
                    )
                )
                if index == 0:
                    write_image(self.picture, sheet)
                yield
