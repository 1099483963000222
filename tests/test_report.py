"""The HTML report."""

import re

import numpy as np

import spikedepth as sd
from spikedepth.evaluation import metrics
from spikedepth.evaluation.report_scores import describe_score


def test_the_report_names_its_data_and_compares_on_the_same_frames(cli, tmp_path, pairs):
    for index in range(8):
        truth = np.load(pairs / f"depth/{index}.npy")
        sd.write_depth(tmp_path / f"close/{index}.npy", truth * (1 + 0.01 * index))
        sd.write_depth(tmp_path / f"far/{index}.npy", truth * (1.3 + 0.02 * index))
    columns = "--predictions", tmp_path / "far", "--predictions", tmp_path / "close"
    cli("evaluate", pairs.rename(tmp_path / "<my> lab"), *columns, "--report", tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.search("<h1>.*&lt;my&gt; lab", page)
    assert '<td>share of true depth</td><td>lower</td><td>0.3700</td><td class="best">0.0350</td>' in page
    assert '<td>share of pixels</td><td>higher</td><td>0.0000</td><td class="best">1.0000</td>' in page
    frames = {part[0]: re.findall(r"<figcaption>[^<]*Abs Rel ([\d.]+)", part) for part in page.split("<h3>Frame ")[1:]}
    assert frames == {name: [f"{0.3 + 0.02 * int(name):.3f}", f"{0.01 * int(name):.3f}"] for name in "340176"}
    assert page.count("Depth (m)") == 6 and page.count("<img") == 1 + 6 * 6


def test_every_score_has_a_unit_and_a_direction():
    truth = np.array([1.0, 90.0])
    scores = metrics.usual_metrics(truth, truth) | metrics.spike_t_metrics_by_cut_off(truth, truth)
    scores |= metrics.interval_metrics(truth, truth, truth, truth)
    described = {name: describe_score(name) for name in scores}
    assert described["spike_t_mae_under_10m"] == ("Mean absolute error under 10 m, by Spike-T's scorer", "m", "lower")
    assert described["interval_coverage"][2] == "nearer 0.9"
    assert describe_score("abs_rel at 80-inf m")[0] == "Abs Rel beyond 80 m"
