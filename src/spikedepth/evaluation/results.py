"""One predictor's scores on a data set, with the terms that they were taken under."""

from dataclasses import dataclass
from typing import Any

from spikedepth.evaluation.alignment import ALIGNMENT_WORDS, Alignment
from spikedepth.evaluation.metrics import Scores
from spikedepth.evaluation.predictors import Predictor
from spikedepth.evaluation.protocols import EvaluationProtocol
from spikedepth.evaluation.scoring import FrameScores, average


@dataclass(frozen=True)
class Result:
    name: str
    given: str
    """What the predictor was given, in words."""
    predictor: Predictor
    protocol: EvaluationProtocol
    alignment: Alignment
    frames: list[FrameScores]
    training_frames_left_out: int = 0
    training_frames_scored: int = 0

    @property
    def scores(self) -> Scores:
        return average(frame.scores for frame in self.frames)

    @property
    def bands(self) -> Scores:
        bands = average(frame.bands for frame in self.frames)
        return dict(sorted(bands.items(), key=lambda band: float(band[0].partition("-")[0])))

    @property
    def terms(self) -> dict[str, Any]:
        limit = self.protocol.truth_limit_m or self.protocol.far_m
        return {
            "protocol": self.protocol.name,
            "crop": self.protocol.crop_name,
            "depth_cap_m": limit if limit < float("inf") else None,
            "alignment": ALIGNMENT_WORDS[self.alignment],
            "focal_source": ", ".join(sorted({frame.focal_source for frame in self.frames})),
            "frames": len(self.frames),
            "training_frames_left_out": self.training_frames_left_out,
            "training_frames_scored": self.training_frames_scored,
        }

    def terms_in_words(self) -> str:
        terms = self.terms
        cap = f"{terms['depth_cap_m']:g} m" if terms["depth_cap_m"] else "none"
        frames = f"{terms['frames']} frames"
        if self.training_frames_left_out:
            frames += f" ({self.training_frames_left_out} training frames left out)"
        if self.training_frames_scored:
            frames += f" (including {self.training_frames_scored} training frames)"
        return (
            f"{frames}; crop: {terms['crop']}; depth cap: {cap}; alignment: {terms['alignment']}; "
            f"focal length: {terms['focal_source']}"
        )

    def as_json(self) -> dict[str, Any]:
        return {
            "model": self.name,
            "input": self.given,
            **self.scores,
            **self.terms,
            "abs_rel_by_distance_m": self.bands,
        }


def comparison_rows(results: list[Result]) -> list[list[str]]:
    """A row for each score and a column for each result."""
    columns = [
        result.scores | {f"abs_rel at {band} m": value for band, value in result.bands.items()} for result in results
    ]
    names = dict.fromkeys(name for column in columns for name in column)
    # Of the authors' scores by cut-off, only Abs Rel is shown; the JSON has them all.
    shown = [name for name in names if "_under_" not in name or "abs_rel" in name]
    rows = [[name, *(f"{column[name]:.4f}" if name in column else "-" for column in columns)] for name in shown]
    return [["input", *(result.given for result in results)], *rows]
