"""Predictions that another tool, or `spikedepth predict`, saved."""

from pathlib import Path

import numpy as np

from spikedepth.camera import same_aspect
from spikedepth.datasets.pairs import by_name
from spikedepth.datasets.samples import Example, Sample
from spikedepth.datasets.views import View
from spikedepth.errors import SpikeDepthError
from spikedepth.evaluation.predictors import Prediction, Predictor
from spikedepth.formats.depth_files import DEPTH_SUFFIXES, read_depth


def saved_predictor(folder: Path, units_per_metre: float | None) -> Predictor:
    """Reads NAME.npy, .png or .tiff, or NAME/depth/000000.* with any interval beside it."""
    if not folder.is_dir():
        raise SpikeDepthError(f"{folder} is not a folder of predictions.")
    files = by_name(folder, DEPTH_SUFFIXES)

    def predict(sample: Sample, example: Example) -> Prediction:
        names = (
            [sample.name]
            if sample.name in files
            else [f"{sample.name}/{part}/000000" for part in ("depth", "low", "high")]
        )
        if names[0] not in files:
            raise SpikeDepthError(f"{folder} has no prediction for {sample.name}. Files pair by name.")
        planes = np.stack([read_depth(files[name], units_per_metre) for name in names if name in files])
        if not same_aspect(planes.shape[1:], example.depth.shape):
            raise SpikeDepthError(
                f"{files[names[0]]} is {planes.shape[1:]} but its label is {example.depth.shape}: not the same view."
            )
        return Prediction(planes, View(), example)

    return predict
