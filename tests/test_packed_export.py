import numpy as np
import pytest

import spikedepth as sd
from spikedepth.networks.checkpoints import network_to_train, save_network
from spikedepth.networks.settings import UNetSettings


def test_an_exported_file_takes_the_bytes_of_a_dat(cli, monkeypatch, tmp_path, street_spikes):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    spikes = street_spikes[:32, 100:132, 180:220]
    sd.write_dat(tmp_path / "x.dat", spikes)
    save_network(network_to_train(UNetSettings(width=4, window=32), 0), checkpoint := tmp_path / "x.safetensors")
    cli("export", "-o", tmp_path / "x.onnx", "--model", checkpoint, "--input", "packed", "--size", "32x40")
    from_spikes = sd.load_model(tmp_path / "x.onnx").predict_spikes(spikes, time_axis="first").depth
    packed = np.fromfile(tmp_path / "x.dat", np.uint8).reshape(32, 32, 5)
    (from_bytes,) = onnxruntime.InferenceSession(tmp_path / "x.onnx").run(["depth"], {"packed": packed})
    assert from_bytes == pytest.approx(from_spikes, rel=1e-3)
    with pytest.raises(sd.SpikeDepthError, match="was exported for"):
        sd.load_model(tmp_path / "x.onnx").predict_spikes(spikes[..., :38], time_axis="first")
