"""The experiment scripts, on as little data as will run them."""

import drives
import forest_poster
import forest_sparse
import motion_blur
import numpy as np
import pytest
import window_and_slices
from conftest import write_pairs

from spikedepth.formats.images import read_image


def table(path):
    rows = (line.strip("| ").split(" | ") for line in path.read_text("utf-8").splitlines()[4:])
    return {name: [float(cell.split()[0]) for cell in cells if cell] for name, *cells in rows}


def test_a_drive_study_writes_its_table_and_a_rerun_trains_nothing(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(drives, "_SMALL_DRIVES", dict.fromkeys(["train", "validation", "test"], (1, 7)))
    monkeypatch.setattr(window_and_slices, "VARIANTS", {"short": {"window": 32}})
    for trains in (True, False):
        window_and_slices.main(output=tmp_path, seeds=1, steps=2)
        assert ("Training" in capsys.readouterr().out) == trains
    assert [len(row) for row in table(tmp_path / "drives/window-and-slices.md").values()] == [7, 7]
    assert read_image(tmp_path / "drives/window-and-slices.png").std() > 0


def test_the_constant_row_is_the_training_median(tmp_path):
    for split, count in (("train", 1), ("test", 2)):
        write_pairs(tmp_path / "data" / split, count)
    forest_poster.main(nyu=tmp_path / "data", output=tmp_path)
    # One test frame is the training frame. The other has 2 m and 8 m swapped: Abs Rel 3 and 0.75.
    rel = table(tmp_path / "poster/poster-nyu.md")[forest_poster.CONSTANT][0]
    assert rel == pytest.approx((3 + 0.75) / 4, abs=0.01)


@pytest.mark.parametrize("points", forest_sparse.DENSITIES.values())
def test_thinned_labels_keep_so_many_true_points(points):
    depth = np.random.default_rng(0).uniform(1, 5, (240, 320)).astype(np.float32)
    sparse = forest_sparse.thinned(depth, points, np.random.default_rng(1))
    assert (sparse == depth).sum() == points == np.isfinite(sparse).sum()


def test_shake_harms_the_photograph_more_than_the_spikes(monkeypatch, tmp_path):
    monkeypatch.setattr(motion_blur, "SPEEDS_KMH", (0,))
    motion_blur.main(scenes=1, output=tmp_path)
    rows = table(tmp_path / "motion/motion-blur.md")
    assert rows["Difference, shake of 2°"][0] > rows["Difference, shake of 0°"][0]
