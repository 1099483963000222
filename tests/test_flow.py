import cv2
import numpy as np
import pytest

from spikedepth.geometry.flow import optical_flow, warp


@pytest.mark.parametrize("fine", [False, True])
@pytest.mark.parametrize("size", [(60, 100), (20, 90), (90, 14), (34, 400)])
def test_flow_finds_a_shift_and_warping_undoes_it(size, fine):
    noise = np.random.default_rng(0).random((size[0] + 1, size[1] + 2), np.float32)
    scene = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 2), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    source = scene[1:, 2:]
    target = scene[:-1, :-2]
    flow = optical_flow(source, target, fine=fine)
    assert np.median(flow, axis=(0, 1)) == pytest.approx([2, 1], abs=0.2)
    assert np.median(cv2.absdiff(warp(target, flow), source)) <= 2
