"""The middle: frames in, depth maps out, with engines that only run arrays."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import spikedepth as sd
from spikedepth.frames import Frame
from spikedepth.inference.openvino_import import openvino
from spikedepth.spikes.packing import pack


def test_a_stream_of_mixed_frames_equals_single_calls(tiny, street, street_spikes):
    camera = sd.Camera.from_focal((250, 400), 400)
    frames = [Frame(street.image, 1.0, camera), Frame(pack(street_spikes[:64]), 2.0, camera)] * 2
    expected = [tiny.predict_image(street.image, 400), tiny.predict_spikes(street_spikes[:64], 400)] * 2
    for frame, single, (paired, result) in zip(frames, expected, tiny.estimator().stream(frames), strict=True):
        assert paired is frame and result.time_s == frame.time_s
        assert np.array_equal(result.depth, single.depth)


def test_a_graphs_first_call_is_made_by_one_thread_alone(monkeypatch, street):
    """Two first calls at once can deadlock inside OpenVINO's bindings."""
    infer = openvino().InferRequest.infer
    log = []

    def logged(request, *arguments, **options):
        log.append("start")
        time.sleep(0.05)
        result = infer(request, *arguments, **options)
        log.append("end")
        return result

    monkeypatch.setattr(openvino().InferRequest, "infer", logged)
    model = sd.load_model("nrf", device="cpu")
    barrier = threading.Barrier(4)

    def predict(_):
        barrier.wait()
        return model.predict_image(street.image)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(predict, range(4)))
    assert log[:2] == ["start", "end"]
