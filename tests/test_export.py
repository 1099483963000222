import numpy as np
import pytest

import spikedepth as sd
from spikedepth.networks.checkpoints import network_to_train, save_network
from spikedepth.networks.settings import SpikeTSettings


@pytest.mark.parametrize(
    ("name", "kind"), [("base", "spikes"), ("tiny", "image"), ("nrf", "image"), ("spike-t", "spikes")]
)
def test_exported_file_alone_gives_the_models_metres(cli, monkeypatch, tmp_path, street, street_spikes, name, kind):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    height, width = (26, 35) if name == "spike-t" else (250, 400)
    if name == "spike-t":
        name = tmp_path / "spike-t.safetensors"
        save_network(network_to_train(SpikeTSettings(width=12, depths=(2, 1, 1)), 0), name)
    cli("export", "-o", tmp_path / "out/x.onnx", "--model", name, "--input", kind, "--size", f"{height}x{width}")
    (content,) = (path.read_bytes() for path in (tmp_path / "out").iterdir())
    session, model = onnxruntime.InferenceSession(content), sd.load_model(name, precision="float32")
    raw = street.image if kind == "image" else street_spikes[:128, :height, :width]
    feed = {kind: raw} | ({"focal_px": np.array(400, np.float32)} if model.settings.uses_focal else {})
    expected = (model.predict_image if kind == "image" else model.predict_spikes)(raw, 400)
    assert np.abs(session.run(["depth"], feed)[0] / expected.depth - 1).max() < 1e-3
    assert b"site-packages" not in content
