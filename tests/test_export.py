import pickle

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
    (exported,) = (tmp_path / "out").iterdir()
    session = onnxruntime.InferenceSession(exported.read_bytes())
    model = sd.load_model(name, precision="float32")
    raw = street.image if kind == "image" else street_spikes[:128, :height, :width]
    feed = {kind: raw} | ({"focal_px": np.array(400, np.float32)} if model.settings.uses_focal else {})
    expected = getattr(model, f"predict_{kind}")(raw, 400)
    assert np.abs(session.run(["depth"], feed)[0] / expected.depth - 1).max() < 1e-3
    assert b"site-packages" not in exported.read_bytes()

    predict = getattr(pickle.loads(pickle.dumps(sd.load_model(exported))), f"predict_{kind}")
    result = predict(raw, 400)
    assert result.sky_m == expected.sky_m and result.planes().keys() == expected.planes().keys()
    assert np.abs(result.depth / expected.depth - 1).max() < 1e-3
    with pytest.raises(sd.SpikeDepthError, match="was exported for"):
        predict(raw[:, 2:], 400)


def test_another_file_named_onnx_is_refused(tmp_path):
    (tmp_path / "x.onnx").write_text("not a model")
    with pytest.raises(sd.SpikeDepthError, match="not an ONNX file"):
        sd.load_model(tmp_path / "x.onnx")
