"""Training and scoring for an experiment. Everything finished is kept in its folder, so a rerun goes on from there."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

import spikedepth as sd
from spikedepth.atomic import atomic_path
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.samples import Sample, Split
from spikedepth.datasets.views import Conditions, View
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.predictors import Prediction, Predictor, default_input, model_predictor
from spikedepth.evaluation.protocols import PROTOCOLS
from spikedepth.evaluation.results import Result
from spikedepth.evaluation.scoring import score_frames
from spikedepth.resampling import resize_nearest
from spikedepth.training.setup import TrainingJob

_CONSTANT_FRAMES, _CONSTANT_SIZE = 400, (48, 64)


@dataclass(frozen=True)
class Study:
    data: Path
    protocol: str
    folder: Path

    def samples(self, split: Split) -> list[Sample]:
        return open_samples(self.data, PROTOCOLS[self.protocol].dataset_options(), split)

    @cached_property
    def _test(self) -> list[Sample]:
        return self.samples("test")

    def trained(self, name: str, recipe: str, changes: Sequence[str], seed: int) -> Path:
        run = self.folder / "models" / f"{name}-seed{seed}"
        job = TrainingJob(self.data, run, recipe=recipe, changes=[*changes, f"seed={seed}"], protocol=self.protocol)
        trainer = job.trainer()
        if trainer.step < trainer.steps:
            print(f"Training {run.name} from step {trainer.step} of {trainer.steps}", flush=True)
            trainer.run()
        return run

    def _scored(self, samples: list[Sample], predictor: Predictor, workers: int) -> Scores:
        protocol = PROTOCOLS[self.protocol]
        frames = [frame for frame in score_frames(samples, predictor, protocol, workers=workers) if frame]
        result = Result("", "", predictor, protocol, "none", frames)
        return result.scores | {f"{band} m": value for band, value in result.bands.items()}

    def scores(self, name: str | Path) -> Scores:
        """On the test split, with Abs Rel by distance under keys such as "5-10 m"."""
        model = sd.load_model(name)
        kept, data = self.folder / "scores" / f"{self.protocol}-{model.sha256[:24]}.json", str(self.data.resolve())
        if not kept.exists() or json.loads(kept.read_text())["data"] != data:
            kind = default_input(model, self._test)
            predictor = model_predictor(model, kind, PROTOCOLS[self.protocol], Conditions())
            scores = self._scored(self._test, predictor, model.engine.workers)
            with atomic_path(kept) as partial:
                partial.write_text(json.dumps({"data": data, "scores": scores}))
        return json.loads(kept.read_text())["scores"]

    def constant_scores(self, split: Split = "test") -> Scores:
        """Of the training labels' median depth map, whatever the input."""
        training = self.samples("train")
        chosen = training[:: 1 + len(training) // _CONSTANT_FRAMES]
        median = np.nanmedian([resize_nearest(sample.load().depth, _CONSTANT_SIZE) for sample in chosen], axis=0)
        return self._scored(self.samples(split), lambda _, example: Prediction(median[None], View(), example), 2)
