import math
import tempfile

import numpy as np
import pytest
import torch
from conftest import SHARED, needs_shared
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from plain_reconstruction import PLAIN

import spikedepth as sd
from spikedepth.formats.images import grey
from spikedepth.jit import compiled
from spikedepth.networks import raw_input
from spikedepth.resampling import resize, resize_colours
from spikedepth.spikes.kernels import slice_rates, tallies
from spikedepth.spikes.packing import pack
from spikedepth.spikes.reconstruction import METHODS, tfi, tfp, tfstp

quick = settings(max_examples=25)


def periodic(intervals, frames=128):
    return ((np.arange(frames)[:, None, None] + 3) % np.array(intervals) == 0).astype(np.uint8)


def test_steady_pixels_give_their_exact_rate_in_every_slice():
    intervals = [1, 2, 3, 7, 19, 33, 50]
    assert np.allclose(slice_rates(pack(periodic(intervals))), 1 / np.array(intervals), rtol=1e-4)


def test_a_step_in_brightness_shows_in_the_right_slices():
    spikes = np.concatenate([periodic([8], 72), periodic([2], 56)])
    rates = slice_rates(pack(spikes))[:, 0, 0]
    assert rates[1] == pytest.approx(1 / 8)
    assert rates[[0, 4]] == pytest.approx([1 / 8, 1 / 2], abs=0.25 / 32)  # the ends are guessed from the mean interval


@quick
@given(st.integers(32, 300), st.integers(1, 40), st.integers(1, 90))
def test_kernels_equal_plain_array_code(frames, height, width):
    rng = np.random.default_rng(frames)
    spikes = (rng.random((frames, height, width)) < rng.random((height, width)) ** 5).astype(np.uint8)
    packed = pack(spikes)
    assert np.array_equal(tallies(packed, np.array([0, 9, frames]))[:, 0], [spikes[:9].sum(0), spikes[9:].sum(0)])
    assert packed.mean_rate() == pytest.approx(spikes.mean())
    on_device = raw_input.slice_rates(raw_input.unpack(torch.from_numpy(packed.bits), width)[None])[0]
    assert np.allclose(slice_rates(packed), on_device, atol=1e-4)


@quick
@given(*[st.integers(1, 70)] * 4)
def test_resize_equals_pillow(height, width, new_height, new_width):
    image = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    plane = image[..., 1].astype(np.float32)
    expected = Image.fromarray(plane).resize((new_width, new_height), Image.Resampling.BILINEAR)
    assert np.allclose(resize(plane, (new_height, new_width)), expected, atol=1e-2)
    assert np.allclose(resize_colours(image, (new_height, new_width))[1], expected, atol=1e-2)


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    def doubled(value):
        return 2 * value

    def read_only(*arguments, **options):
        raise PermissionError

    monkeypatch.setattr(tempfile, "TemporaryFile", read_only)  # how Numba tries each folder
    kernel = compiled(doubled)
    assert kernel(21) == 42 and kernel.stats.cache_path is None


def test_tfp_and_tfi_by_hand():
    spikes = np.zeros((41, 1, 3), np.uint8)
    spikes[[2, 17, 25, 30], 0, 0] = spikes[[20, 22], 0, 1] = spikes[5, 0, 2] = 1
    assert tfp(pack(spikes))[0] == pytest.approx([4 / 41, 2 / 41, 1 / 41])
    assert tfi(pack(spikes))[0] == pytest.approx([1 / 8, 1 / 2, 1 / 40])


def test_tfstp_follows_the_published_recurrence():
    times, resource, release = [1, 4, 6, 11, 14], 1.0, 0.15
    for gap in np.diff(times):
        resource = 1 - (1 - resource * (1 - release)) * math.exp(-gap)
        release = 0.15 + (release + 0.15 * (1 - release) - 0.15) * math.exp(-gap / 10)
    first = -1 / math.log((1 - resource) / (1 - resource * (1 - release)))
    second = -1 / (10 * math.log((release - 0.15) / (release * 0.85)))
    spikes = np.zeros((31, 1, 1), np.uint8)
    spikes[times] = 1
    assert tfstp(pack(spikes))[0, 0] == pytest.approx((first + second) / 2, rel=1e-5)
    assert tfstp(pack(periodic([1, 5, 32], 600)))[0] == pytest.approx([1, 1 / 5, 1 / 32], rel=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_reconstructions_equal_plain_numpy(street_spikes, method):
    rates_of, window = METHODS[method]
    spikes = street_spikes[:window, :, :77]
    assert np.allclose(rates_of(pack(spikes)), PLAIN[method](spikes), atol=1e-6)


@needs_shared
@pytest.mark.parametrize("method", METHODS)
def test_reconstructions_resemble_the_sharp_frame(cli, tmp_path, method):
    cli("reconstruct", SHARED / "data/spikes/rocks.dat", "-o", tmp_path / "x.png", "--method", method)
    ours, sharp = (grey(sd.read_image(path)).ravel() for path in (tmp_path / "x.png", SHARED / "data/spikes/rocks.png"))
    assert np.corrcoef(ours, sharp)[0, 1] > 0.8
