"""The tables of docs/measured.md: error with each source of measured depth, and what each source costs.

Usage: python benchmarks/measured.py DATA [--model base] [--nyu-step 8] [--drives 4] [--only stereo walk ...]
"""

import argparse
import statistics
import tempfile
import time
from collections import deque
from dataclasses import replace
from pathlib import Path

import numpy as np
from benchmark_sets import NYU, OTHER_CAMERAS

import spikedepth as sd
from spikedepth.datasets.opening import open_samples
from spikedepth.datasets.recording import right_recording
from spikedepth.datasets.views import Conditions
from spikedepth.evaluation.measuring import Measuring, random_points
from spikedepth.evaluation.predictors import model_predictor
from spikedepth.evaluation.protocols import EvaluationProtocol
from spikedepth.evaluation.scoring import average, score_frames
from spikedepth.formats.calibration import Lens
from spikedepth.formats.trajectories import read_trajectory
from spikedepth.jobs.simulation import Simulation, poses_file
from spikedepth.readers.opening import open_source
from spikedepth.readers.pairing import with_poses
from spikedepth.readers.right_camera import StereoRig
from spikedepth.readers.sensors import Sensors
from spikedepth.readers.source import Selection
from spikedepth.simulation.recordings import Exposure
from spikedepth.spikes.layout import SENSOR_SIZE

ROAD = EvaluationProtocol("all", far_m=80)
DRIVE_WINDOWS = 40
BASELINE_M = 0.4


def compare(model, title, samples, protocol, kind, measuring, scored=slice(None)):
    """Print a row, and return Abs Rel without and with the measurements."""
    before, after = (
        average(
            frame.scores
            for frame in score_frames(
                samples[scored], model_predictor(model, kind, protocol, Conditions(), given), protocol
            )
            if frame
        )
        for given in (None, measuring)
    )
    row = f"{before['abs_rel']:.3f} | {after['abs_rel']:.3f} | {after['interval_coverage']:.0%}"
    print(f"| {title} | {row} |", flush=True)
    return before["abs_rel"], after["abs_rel"]


def simulated_drive(folder, seed, windows=DRIVE_WINDOWS):
    job = Simulation(folder / f"{seed}.dat", SENSOR_SIZE, Lens(), Exposure(seed=seed), 20_000)
    shot = job.shot(("street", "highway")[seed % 2], None)
    if not job.output.exists():
        deque(job.drive(shot, windows), 0)
        job.write_poses(shot, windows)
    return job, shot


def seconds(work, repeats=9):
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def costs(model, folder, seed):
    job, shot = simulated_drive(folder, seed)
    deque(job.right_drive(shot, DRIVE_WINDOWS, BASELINE_M), 0)
    poses = poses_file(job.output)
    *_, plain = open_source(job.output, Selection()).frames
    *_, right = open_source(right_recording(job.output), Selection()).frames
    *_, moved = with_poses(open_source(job.output, Selection()).frames, read_trajectory(poses))
    truth = open_samples(job.output, ROAD.dataset_options(), "test")[-1].load().depth
    frames = {
        "Stereo": StereoRig(BASELINE_M).with_right(plain, right.data),
        "Poses": moved,
        "64 points": replace(plain, measured=random_points(truth, 64, 3, np.random.default_rng(0))),
        "A whole depth image": replace(plain, measured=truth),
    }
    network = seconds(lambda: model.estimator().estimate(plain))
    print(f"\n| Source | Added to a window, in network passes of {1000 * network:.0f} ms |\n|---|---|")
    for title, frame in frames.items():
        print(f"| {title} | {seconds(lambda frame=frame: model.estimator().estimate(frame)) / network - 1:.2f} |")
    alone, posed = (seconds(lambda p=given: deque(model.stream(job.output, poses=p), 0), 3) for given in (None, poses))
    print(f"\nA stream with poses keeps {alone / posed:.0%} of its rate.")


def main():
    parts = ["stereo", "walk", "points", "drives", "costs"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="base")
    parser.add_argument("--nyu-step", type=int, default=8, help="Score every Nth test frame.")
    parser.add_argument("--drives", type=int, default=4)
    parser.add_argument("--seed", type=int, default=100, help="Of the first drive.")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    data = arguments.data
    model = sd.load_model(arguments.model)
    print("| Data | Abs Rel, one camera | Measured | Inside the interval |\n|---|---|---|---|")
    if "stereo" in arguments.only:
        driving = OTHER_CAMERAS["DrivingStereo"]
        samples = driving.samples(data)
        for kind, title in (("image", "photographs"), ("spikes", "simulated spikes")):
            measuring = Measuring(samples, Sensors(baseline_m=0.5447))
            compare(model, f"DrivingStereo, stereo {title}", samples, driving.protocol, kind, measuring)
    if "walk" in arguments.only:
        walk = OTHER_CAMERAS["Office walk"]
        folder = data / walk.folder
        samples = walk.samples(data)
        measuring = Measuring(samples, Sensors(poses=folder / "poses.txt"))
        compare(model, "Office walk, poses", samples, walk.protocol, "image", measuring)
    if "points" in arguments.only:
        samples = NYU.samples(data)[:: arguments.nyu_step]
        measuring = Measuring(samples, Sensors(), points=64, outliers=3)
        compare(
            model, f"NYU test ({len(samples)} frames), 64 points, 3 doubled", samples, NYU.protocol, "image", measuring
        )
    with tempfile.TemporaryDirectory() as name:
        if "drives" in arguments.only:
            errors = []
            for seed in range(arguments.seed, arguments.seed + arguments.drives):
                job, _ = simulated_drive(Path(name), seed)
                samples = open_samples(job.output, ROAD.dataset_options(), "test")
                measuring = Measuring(samples, Sensors(poses=poses_file(job.output)))
                title = f"Generated drive {seed}, poses"
                errors.append(compare(model, title, samples, ROAD, "spikes", measuring, slice(3, None, 4)))
            before, after = np.mean(errors, axis=0)
            print(f"\nPoses take {1 - after / before:.0%} off the drives' mean error.")
        if "costs" in arguments.only:
            costs(model, Path(name), arguments.seed)


if __name__ == "__main__":
    main()
