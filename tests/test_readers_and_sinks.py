import json

import numpy as np
import pytest
from PIL import Image

import spikedepth as sd
from spikedepth import readers, sinks
from spikedepth.sinks.sink import Outputs, Run, Step, sinks_for

NEW_READER = """
import numpy as np

from spikedepth.frames import Frame
from spikedepth.readers.source import Reader, Source


def _open(path, chosen):
    images = np.fromfile(path, np.uint8).reshape(-1, 64, 96, 3)
    camera = chosen.lens.camera((64, 96), path)
    return Source("video", (Frame(image, number / 10, camera) for number, image in chosen.of(enumerate(images))))


READER = Reader(lambda path, _: path.suffix == ".rgb", _open, {".rgb"})
"""
NEW_SINK = """
from spikedepth.sinks.sink import Sink


class Nearest(Sink):
    def patterns(self):
        return ["nearest.csv"]

    def write(self, step):
        if step.index == 0:
            self._file = self.enter_context((self.run.folder / "nearest.csv").open("w"))
        print(step.result.time_s, step.result.depth.min(), sep=",", file=self._file)
"""


def test_a_new_input_and_a_new_output_are_a_file_and_a_line_each(cli, monkeypatch, tmp_path, tiny, street):
    (tmp_path / "raw_rgb.py").write_text(NEW_READER)
    (tmp_path / "nearest.py").write_text(NEW_SINK)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(readers, "READERS", ["raw_rgb:READER", *readers.READERS])
    monkeypatch.setitem(sinks.FORMATS, "csv", "nearest:Nearest")
    images = np.stack([street.image[top : top + 64, 100:196] for top in (60, 120, 180)])
    (tmp_path / "in").mkdir()
    images.tofile(tmp_path / "in/clip.rgb")
    command = "predict", tmp_path / "in", "-o", tmp_path, "--model", "tiny", "--start", 1, "--focal", 90
    cli(*command, "--format", "csv")
    expected = [[number / 10, tiny.predict_image(images[number], 90).depth.min()] for number in (1, 2)]
    assert np.loadtxt(tmp_path / "clip/nearest.csv", delimiter=",") == pytest.approx(np.array(expected), rel=1e-3)
    assert "already finished" in cli(*command, "--format", "csv").out
    cli(*command, "--overwrite")
    assert not (tmp_path / "clip/nearest.csv").exists()


def write_pngs(folder, depths, scale=None):
    maps = [sd.DepthMap(np.float32([row]), None, None, sd.Camera.from_fov((1, 2), 60)) for row in depths]
    (sink,) = sinks_for(Run(folder, Outputs("png", (), png_scale=scale), "video", maps[0]))
    for index, result in enumerate(maps):
        sink.write(Step(index, None, result, None))
    facts = sink.finish()
    return facts["units_per_metre"], [np.asarray(Image.open(path))[0].tolist() for path in sorted(folder.glob("*/*"))]


def test_a_run_of_pngs_has_the_one_finest_scale_that_fits(tmp_path):
    assert write_pngs(tmp_path / "near", [[0.5, 2], [np.nan, 60]]) == (1000, [[500, 2000], [0, 60000]])
    far = write_pngs(tmp_path / "far", [[0.5, 2], [1, 100], [1, 900], [1, 3]])
    assert far == (64, [[32, 128], [64, 6400], [64, 57600], [64, 192]])
    assert write_pngs(tmp_path / "scaled", [[1, 2], [1, 3000]]) == (16, [[16, 32], [16, 48000]])


def test_what_a_chosen_png_scale_cannot_hold_is_a_hole_and_not_a_wrong_depth(tmp_path):
    with pytest.warns(sd.SpikeDepthWarning, match="beyond 13.11 m"):
        assert write_pngs(tmp_path, [[2, 20]], 5000) == (5000, [[10000, 0]])


def test_the_png_scale_is_chosen_by_a_flag_and_recorded(cli, tmp_path, tiny, street):
    Image.fromarray(street.image).save(tmp_path / "x.png")
    cli("predict", tmp_path / "x.png", "-o", tmp_path, "--model", "tiny", "--format", "png", "--png-scale", 50)
    assert json.loads((tmp_path / "x/meta.json").read_text())["units_per_metre"] == 50
    units = np.asarray(Image.open(tmp_path / "x/depth/000000.png"))
    assert units / 50 == pytest.approx(tiny.predict_image(street.image).depth, abs=0.011)
