"""The Rerun viewer, by its recordings and by the process that it starts."""

import json
import subprocess
import sys
import threading

import numpy as np
import pytest

import spikedepth as sd
from spikedepth.frames import Frame
from spikedepth.sinks import rerun_window, viewer
from spikedepth.sinks.sink import Outputs, Run, Step, sinks_for


@pytest.fixture
def no_screen(monkeypatch):
    monkeypatch.setattr(viewer, "has_screen", lambda: False)


def step_of(index):
    """Of a camera on its side, with more pixels than are shown, that moves forward."""
    camera = sd.Camera((300, 400), 300, 300, 199.5, 149.5, rotate=90)
    depth = np.full(camera.size, 5 - index / 100, np.float32)
    picture = np.zeros((*camera.size, 3), np.uint8)
    pose = np.eye(4)
    pose[2, 3] = index / 100
    result = sd.DepthMap(depth, depth * 0.9, depth * 1.1, camera, time_s=index / 30)
    return Step(index, Frame(picture, index / 30, camera, pose=pose), result, lambda: picture)


def test_a_busy_viewer_drops_frames_and_holds_nothing_up(monkeypatch, tmp_path):
    released = threading.Event()
    shown = []
    path = []
    show = viewer.Scene.show

    def stalled(scene, step, travelled):
        assert released.wait(60)
        shown.append(step.index)
        path.extend(position[2] for position in travelled)
        show(scene, step, travelled)

    monkeypatch.setattr(viewer.Scene, "show", stalled)
    (sink,) = sinks_for(Run(tmp_path, Outputs("npy", ("save_view",)), "video", step_of(0).result))[1:]
    with sink:
        for index in range(50):
            sink.write(step_of(index))
        released.set()
        assert sink.finish() == {"frames_viewed": len(shown)}
    assert (shown[0], shown[-1]) == (0, 49) and len(shown) < 30
    assert path == [index / 100 for index in range(50)]
    command = [sys.executable, "-m", "rerun_cli", "rrd", "print", tmp_path / "view.rrd"]
    listing = subprocess.run(command, capture_output=True, text=True, env=rerun_window.offline_environment()).stdout
    for entity in ("/scene", "/depth", "/interval", "/world/camera/cloud", "/world/camera/lens", "/world/path"):
        assert f" {entity} " in listing


def test_without_a_screen_the_view_is_saved_even_of_a_finished_run(cli, no_screen, tmp_path, street_dat):
    command = "predict", street_dat, "-o", tmp_path, "--model", "tiny", "--no-preview", "--stop", 128
    cli(*command)
    assert "no screen" in cli(*command, "--view").err
    assert json.loads((tmp_path / "street/meta.json").read_text())["files"]["view.rrd"] > 100_000


def test_the_window_gets_loopback_and_no_way_out(monkeypatch):
    started = {}
    monkeypatch.setattr(subprocess, "Popen", lambda command, env, **_: started.update(command=command, env=env))
    for name in ("FORCE_RERUN_ANALYTICS", "https_proxy", "no_proxy"):
        monkeypatch.setenv(name, "1")
    monkeypatch.delenv("CI", raising=False)
    window = rerun_window.shared_window.__wrapped__()
    assert "--bind 127.0.0.1" in " ".join(started["command"]) and "//127.0.0.1:" in window.url
    assert started["env"].keys().isdisjoint({"FORCE_RERUN_ANALYTICS", "https_proxy", "no_proxy"})
    assert (started["env"]["CI"], started["env"]["ALL_PROXY"]) == ("1", "http://127.0.0.1:0")


def test_without_the_extra_the_install_command_is_given(cli, monkeypatch, tmp_path, street_dat):
    monkeypatch.setitem(sys.modules, "rerun", None)
    assert '".[view]"' in cli("predict", street_dat, "-o", tmp_path, "--view", status=1).err


def test_a_window_that_never_answers_does_not_keep_the_run_from_ending(monkeypatch, tmp_path):
    process = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
    monkeypatch.setattr(viewer, "has_screen", lambda: True)
    monkeypatch.setattr(viewer, "shared_window", lambda: rerun_window.Window(process, 0))
    monkeypatch.setattr(viewer, "_PATIENCE_S", 0.2)
    with viewer.Viewer(Run(tmp_path, Outputs("npy", ("view",)), "video", step_of(0).result)) as sink:
        sink.write(step_of(0))
        with pytest.warns(sd.SpikeDepthWarning, match="froze"):
            assert sink.finish() == {"frames_viewed": 0}
    assert process.poll()
