import numpy as np
import pytest

from spikedepth.evaluation.metrics import edge_metrics


def step(column, far=4.0):
    return np.where(np.arange(40) < column, 2.0, far) * np.ones((20, 1))


@pytest.mark.parametrize(
    ("prediction", "f1"),
    [(step(20), 1), (step(22), 1), (step(23), 0.5), (step(24), 0), (step(20, 2.17), 1), (step(20, 2.15), 0)],
)
def test_an_edge_is_a_step_of_8_percent_within_two_pixels(prediction, f1):
    assert edge_metrics(step(20), prediction) == {"edge_f1": f1}


def test_a_false_edge_counts_unless_it_has_no_truth():
    prediction = step(20) * step(8)
    truth = step(20)
    assert edge_metrics(truth, prediction)["edge_f1"] == pytest.approx(2 / 3)
    truth[:, 7:9] = np.nan
    assert edge_metrics(truth, prediction)["edge_f1"] == 1


def test_flat_or_sparse_truth_has_no_score():
    sparse = step(20)
    sparse[::2] = np.nan
    assert edge_metrics(step(0), step(20)) == edge_metrics(sparse, step(20)) == {}


def test_evaluate_reports_it_at_the_predictions_size(cli, pairs, tmp_path):
    (tmp_path / "saved").mkdir()
    for path in (pairs / "depth").iterdir():
        np.save(tmp_path / "saved" / path.name, 3 * np.load(path)[::8, ::8])
    assert cli("evaluate", pairs, "--predictions", tmp_path / "saved", "--json").json()["edge_f1"] == 1
