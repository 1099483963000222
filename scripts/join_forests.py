"""Joins forests that were trained apart: `python scripts/join_forests.py OUTPUT.safetensors MODEL MODEL...`.

A forest is the mean of its trees, so the result needs no further training, except to refit its interval.
"""

import sys
from pathlib import Path

import torch

from spikedepth.networks.card import find_checkpoint, read_card
from spikedepth.networks.checkpoints import build_network, load_network, save_network


def join(output: Path, *models: str | Path) -> None:
    cards = [read_card(find_checkpoint(model)) for model in models]
    trees = sum(card.settings.trees for card in cards)
    settings = {card.settings.model_copy(update={"trees": trees}) for card in cards}
    if len(settings) > 1:
        raise SystemExit("The forests must have the same settings, but for the number of trees.")
    network = build_network(settings.pop())
    states = [load_network(model).state_dict() for model in models]
    # Every tensor but the scalars runs over the trees along its first axis.
    network.load_state_dict(
        {name: torch.cat([state[name] for state in states]) if one.ndim else one for name, one in states[0].items()}
    )
    frames = {frame for card in cards for frame in card.training.get("training_frames", ())}
    save_network(network, output, {"training_frames": sorted(frames)})


if __name__ == "__main__":
    join(Path(sys.argv[1]), *sys.argv[2:])
