import shutil

import numpy as np
import pytest
from test_training import SMALL_SPIKE_T

import spikedepth as sd
from spikedepth.formats.calibration import Lens
from spikedepth.formats.images import write_image
from spikedepth.resampling import resize_nearest
from spikedepth.training.setup import TrainingJob
from spikedepth.training.teaching import Teacher


@pytest.fixture
def photographs(street, tmp_path):
    for index in range(3):
        write_image(tmp_path / f"photographs/{index}.png", street.image[:, 20 * index :][:, :340])
    return tmp_path / "photographs"


def test_labels_are_the_teachers_and_are_cached_by_content(photographs, tiny, monkeypatch):
    teacher = Teacher(tiny)
    example = teacher.label(photographs, Lens(focal_px=400))[1].load()
    expected = tiny.predict_image(sd.read_image(photographs / "1.png"), 400)
    metres = resize_nearest(expected.depth, example.depth.shape)
    solid = metres < expected.sky_m
    assert example.depth[solid] == pytest.approx(metres[solid], rel=2e-3)
    assert 0 < solid.mean() < 1 and np.isinf(example.depth[~solid]).all()

    other_lens = teacher.label(photographs, Lens(focal_px=800))[1].load()
    assert np.median(other_lens.depth) > 1.3 * np.median(example.depth)
    moved = shutil.move(photographs, photographs.with_name("moved"))
    monkeypatch.setattr(type(tiny), "predict_image", None)
    assert np.array_equal(teacher.label(moved, Lens(focal_px=400))[1].load().depth, example.depth)


def test_a_teacher_that_ignores_the_lens_gives_shape_and_the_anchor_gives_scale_and_sky(photographs, tiny):
    forest = sd.load_model("nrf")
    alone, anchored = (Teacher(forest, anchor) for anchor in (None, tiny))
    shape, label = (teacher.label(photographs, Lens())[0].load().depth for teacher in (alone, anchored))
    solid = np.isfinite(label)
    metres = resize_nearest(tiny.predict_image(sd.read_image(photographs / "0.png")).depth, label.shape)
    assert np.log(label / shape)[solid].std() < 1e-2 and np.isinf(label).any()
    assert np.median((label / metres)[solid]) == pytest.approx(1, abs=0.01)
    assert [alone.labels.scale_weight_at(2), *map(anchored.labels.scale_weight_at, (1, 2))] == [0, 0, 0.5]


def test_unlabelled_pictures_join_the_batches(pairs, photographs, tmp_path):
    changes = ["unlabelled_share=0.5", "batch_size=16"]
    job = TrainingJob(pairs, tmp_path / "run", "tiny", changes=changes, teacher="nrf", unlabelled=photographs)
    batch = job.trainer().batches[0]
    assert 3 < batch.shape_only.sum() < 13
    assert (batch.scale_weight[batch.shape_only] < 1).all() and (batch.scale_weight[~batch.shape_only] == 1).all()


def test_spike_t_learns_from_a_teachers_metres_and_not_from_blends_or_shape(photographs, pairs, tmp_path):
    def trainer(data, teacher, unlabelled):
        changes = [*SMALL_SPIKE_T, "steps=2", "validations=1", "crop=224", "batch_size=1"]
        job = TrainingJob(data, tmp_path / "run", None, "spike-t", changes, teacher=teacher, unlabelled=unlabelled)
        return job.trainer()

    with pytest.raises(sd.SpikeDepthError, match="cannot learn from blends"):
        trainer(pairs, "tiny", None)
    with pytest.raises(sd.SpikeDepthError, match="uses the focal length"):
        trainer(photographs, "nrf", photographs)
    taught = trainer(photographs, "tiny", photographs)
    assert taught.batches[0].depth.isinf().any()  # the sky
    assert np.isfinite(taught.run().scores[2]["spikes"]["abs_rel"])


def test_training_on_unlabelled_pictures_alone_says_so(cli, photographs, tmp_path):
    command = "train", photographs, "-o", tmp_path / "run", "--from", "tiny", "--unlabelled", photographs
    assert "--teacher" in cli(*command, status=1).err
    assert "model-labelled" in cli(*command, "--teacher", "tiny", "--steps", 2, "--set", "validations=1").out
