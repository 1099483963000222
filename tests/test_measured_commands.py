"""Measured depth through `simulate`, `predict`, `evaluate`, `train` and the Python calls."""

import json
import shutil

import numpy as np
import pytest

import spikedepth as sd
from spikedepth.cli.app import main
from spikedepth.readers.sensors import Sensors
from spikedepth.training.setup import TrainingJob


@pytest.fixture(scope="module")
def drive(tmp_path_factory):
    """Five windows of a park, from a rig 0.3 m wide."""
    path = tmp_path_factory.mktemp("drive") / "park.dat"
    world = "--scene park --seed 9 --speed 90 --frames 640 --size 125x200 --focal 180 --baseline 0.3 --poses"
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", "-o", str(path), *world.split()])
    return path


def near_error(depth, drive, window):
    truth = np.load(drive.with_suffix(".truth") / f"{window:06d}.npy")
    return np.median(np.abs(depth / truth - 1)[truth < 15])


@pytest.mark.parametrize("every_window", [True, False])
@pytest.mark.parametrize("source", ["stereo", "motion", "points"])
def test_each_source_corrects_a_stream(tiny, drive, source, every_window):
    given = {
        "stereo": {"right": drive.with_suffix(".right.dat"), "baseline_m": 0.3},
        "motion": {"poses": str(drive.with_suffix(".poses.txt"))},
        "points": {"measured": drive.with_suffix(".truth")},
    }
    *_, last = tiny.stream(drive, every_window=every_window, **given[source])
    assert [each.source for each in last.evidence] == [source]
    assert near_error(last.depth, drive, 4) < 0.08


def test_a_single_call_follows_the_baseline_and_the_points(tiny, drive):
    left, right = (sd.open_recording(path)[:128] for path in (drive, drive.with_suffix(".right.dat")))
    assert near_error(tiny.predict_spikes(left, 180, right=right, baseline_m=0.9).depth / 3, drive, 0) < 0.08
    measured = np.full((125, 200), np.nan)
    measured[110, 100] = 0.7
    assert tiny.predict_spikes(left, 180, measured=measured).depth[110, 100] == pytest.approx(0.7)
    with pytest.raises(sd.SpikeDepthError, match="baseline_m"):
        tiny.predict_spikes(left, 180, right=right)


def test_predict_records_what_was_measured_and_notices_new_poses(cli, drive, tmp_path):
    poses = shutil.copy(drive.with_suffix(".poses.txt"), tmp_path)
    command = ["predict", drive, "-o", tmp_path / "out", "-m", "tiny", "--no-preview", "--poses", poses]
    assert "motion measured" in cli(*command).out
    facts = json.loads((tmp_path / "out/park/meta.json").read_text())["measured"]["motion"]
    assert facts["frames"] >= 1 and facts["measured_share"] > 0.05 and facts["used_share"] > 0.5
    np.savetxt(poses, np.loadtxt(poses) + np.eye(8)[0] * 1.7e9, "%.6f")
    assert "--time-offset" in cli(*command, "--overwrite", status=1).err
    assert "motion measured" in cli(*command, "--overwrite", "--time-offset", 1.7e9).out


def test_evaluate_uses_each_source(cli, drive):
    def scored(*given):
        return cli("evaluate", drive, "-m", "tiny", "--max-depth", 15, "--focal", 360, "--json", *given).json()

    alone = scored()["abs_rel"]  # through twice the true lens, so far too deep
    assert scored("--points", 64, "--outliers", 3)["abs_rel"] < alone / 2
    assert scored("--baseline", 0.15)["abs_rel"] < alone / 2
    assert scored("--poses", drive.with_suffix(".poses.txt"))["input"] == "spikes + poses"


def test_training_cuts_a_recording_and_validates_on_measurements_alone(drive, tmp_path):
    for part, path in (("spikes", drive), ("right", drive.with_suffix(".right.dat"))):
        (tmp_path / "rig" / part).mkdir(parents=True)
        shutil.copy(path, tmp_path / "rig" / part / "a.dat")
        shutil.copy(path.with_suffix(".camera.json"), tmp_path / "rig" / part / "a.camera.json")
    trainer = TrainingJob(tmp_path / "rig", tmp_path / "run", "tiny", sensors=Sensors(baseline_m=0.9)).trainer()
    assert len(trainer.data.training) + len(trainer.data.validation) == 5
    assert near_error(trainer.data.training[0].load().depth / 3, drive, 0) < 0.08
    assert 0.02 < np.isfinite(trainer.data.validation[0].load().depth).mean() < 0.95
    assert trainer.batches[0].spikes
