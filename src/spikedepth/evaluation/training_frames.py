"""Leaving out the frames that a model learnt from, on which its scores would flatter it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from spikedepth.datasets.samples import Sample
from spikedepth.errors import SpikeDepthError, option
from spikedepth.inference.model import Model
from spikedepth.networks.card import AUTHORS_SUFFIXES, find_checkpoint, read_card, transformers_source


def checkpoint_of(model: Model) -> Path | None:
    """The file that a model came from, unless transformers loaded it."""
    name = model.name.partition("+")[2] if model.reconstruction else model.name
    return None if transformers_source(name) else find_checkpoint(name)


def trained_on(samples: Sequence[Sample], checkpoints: Iterable[Path | None]) -> set[str]:
    """The names of the samples that any of the checkpoints records as a training frame."""
    cards = (read_card(path) for path in checkpoints if path and path.suffix not in AUTHORS_SUFFIXES)
    recorded = {fingerprint for card in cards for fingerprint in card.training.get("training_frames", ())}
    return {sample.name for sample in samples if sample.fingerprint in recorded} if recorded else set()


def held_out(samples: Sequence[Sample], training_names: set[str]) -> list[Sample]:
    unseen = [sample for sample in samples if sample.name not in training_names]
    if not unseen:
        fix = option("", ", or give --include-training-frames")
        raise SpikeDepthError(f"A model was trained on all {len(samples)} of these frames. Score other data{fix}.")
    return unseen
