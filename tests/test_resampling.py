import numpy as np
import pytest
import torch

from spikedepth.resampling import resize, resize_depth, resize_nearest


@pytest.mark.parametrize("size", [(250, 400), (61, 97), (60, 96), (30, 200), (200, 30), (17, 23)])
def test_resize_equals_pytorch(size):
    planes = np.random.default_rng(0).random((3, 60, 96), np.float32)
    expected = torch.nn.functional.interpolate(torch.from_numpy(planes)[None], size, mode="bilinear", antialias=True)
    assert np.allclose(resize(planes, size), expected[0], atol=2e-5)


def test_nearest_takes_the_pixel_under_each_centre():
    assert resize_nearest(np.arange(5)[None], (1, 3)).tolist() == [[0, 2, 4]]
    assert resize_nearest(np.arange(4).reshape(2, 1, 2), (1, 4)).tolist() == [[[0, 0, 1, 1]], [[2, 2, 3, 3]]]


def test_depth_keeps_its_edges_and_its_slopes():
    step = np.array([[[2, 2, 20, 20]]], np.float32)
    assert resize_depth(step, (1, 16))[0, 0] == pytest.approx([2] * 6 + [2.06] * 2 + [20 / 1.03] * 2 + [20] * 6)
    slope = np.geomspace(5, 6, 12, dtype=np.float32).reshape(1, 1, 12)
    assert np.array_equal(resize_depth(slope, (3, 50)), resize(slope, (3, 50)))
    assert step.tolist() == [[[2, 2, 20, 20]]]
