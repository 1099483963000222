import math
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from literal_forest import literal_reach
from scipy import optimize, stats

from spikedepth.networks.checkpoints import load_network, network_to_train, save_network
from spikedepth.networks.forest import Leaves, bilateral, route
from spikedepth.networks.settings import ForestSettings

ZOOM = torch.ones(1)


def test_path_probabilities_by_hand():
    logits = torch.logit(torch.tensor([0.8, 0.5, 0.1])).view(1, 1, 3, 1, 1)
    assert route(logits, 2).flatten().tolist() == pytest.approx([0.4, 0.4, 0.02, 0.18])


@pytest.mark.parametrize("layout", ["tapered", "uniform"])
def test_all_windows_at_once_equal_one_at_a_time(layout):
    network = network_to_train(ForestSettings(node_layout=layout, channels=8, bilateral_radius=0), seed=0)
    picture = torch.rand(1, 3, 24, 40, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        for _ in range(30):  # gives the norms statistics of their own
            network.features(picture, ZOOM, False)
        for level in network.levels:
            level.split_weight *= 10
        together = network.eval().leaf_probabilities(network.features(picture, ZOOM, False))[0]
    assert together.std((2, 3)).max() > 0.05
    assert torch.allclose(together, literal_reach(network, picture), atol=1e-5)


def test_quantiles_are_those_of_the_mean_of_the_trees():
    means, weights = torch.tensor([[0.0, 2.0], [0.3, 1.5]]), torch.tensor([[0.9, 0.1], [0.4, 0.6]])

    def quantile(level):
        return optimize.brentq(lambda x: (weights.numpy() * stats.norm.cdf(x, means, 0.2)).sum() / 2 - level, -2, 4)

    found = Leaves(means, 0.2).quantiles(weights.view(1, 2, 2, 1, 1)).flatten()
    expected = [np.mean([quantile(level + by) for by in np.linspace(-0.02, 0.02, 21)]) for level in (0.5, 0.05, 0.95)]
    assert found.tolist() == pytest.approx(expected, abs=3e-3)


def test_reestimated_leaves_find_the_clusters_and_ignore_holes():
    rng = np.random.default_rng(0)
    labels = torch.tensor(np.array([rng.normal(0, 0.1, 2000), rng.normal(2, 0.3, 2000), np.ones(2000)])).float()[
        None, None
    ]
    valid, leaves = labels != 1, Leaves(torch.tensor([[0.7, 1.2]]), 0.5)
    for _ in range(20):
        leaves.reestimate(leaves.evidence(torch.full((1, 1, 2, 3, 2000), 0.5), labels, valid))
    assert [*leaves.mean[0], *leaves.spread[0]] == pytest.approx([0, 2, 0.1, 0.3], abs=0.02)


def test_bilateral_weights_by_hand():
    values = torch.tensor([1.0, 0, 0]).view(1, 1, 1, 3).requires_grad_()
    smoothed = bilateral(values, torch.tensor([0.0, 0, 1]).view(1, 1, 1, 3), 1, 0.1).flatten()
    neighbour = math.exp(-0.5) / (1 + math.exp(-0.5))
    assert smoothed.tolist() == pytest.approx([1 - neighbour, neighbour, 0], abs=1e-6)
    smoothed[1].backward()  # a label at the middle pixel trains the neighbour that looks like it, and not the other
    assert values.grad.flatten().tolist() == pytest.approx([neighbour, 1 - neighbour, 0], abs=1e-6)


def test_joined_forests_keep_every_tree(tmp_path):
    forests = [network_to_train(ForestSettings(channels=8, trees=trees), seed=trees).eval() for trees in (1, 2)]
    paths = [tmp_path / f"{name}.safetensors" for name in ("joined", "first", "second")]
    for forest, path in zip(forests, paths[1:], strict=True):
        save_network(forest, path)
    runpy.run_path(Path(__file__).parents[1] / "scripts/join_forests.py")["join"](*paths)
    picture = torch.rand(1, 3, 24, 40)
    joined, *apart = (
        forest.leaf_probabilities(forest.features(picture, ZOOM, False)) for forest in map(load_network, paths)
    )
    assert torch.allclose(joined, torch.cat(apart, 1), atol=1e-6)
