"""What reaches a Python caller, and what reaches a terminal."""

import pickle
import sys
import warnings

import pytest

from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, for_command_line, option


def test_an_option_is_named_as_its_reader_would_write_it():
    error = SpikeDepthError(f"Choose one with {option('key=', '--key')}.")
    quoted = SpikeDepthError(f"Frame 3: {error.wording}")
    for copy in (quoted, pickle.loads(pickle.dumps(quoted))):
        assert copy.args == ("Frame 3: Choose one with key=.",)
        assert for_command_line(copy) == "Frame 3: Choose one with --key."
    with pytest.warns(SpikeDepthWarning, match=r"^Give rate_hz\.$") as caught:
        warnings.warn(f"Give {option('rate_hz', '--rate')}.", SpikeDepthWarning, stacklevel=1)
    assert for_command_line(caught[0].message) == "Give --rate."


def test_a_training_state_is_told_from_a_model(cli, tmp_path, street_dat):
    (state := tmp_path / "resume.pt").write_bytes(b"PK")
    for command in (["info", state], ["predict", street_dat, "-o", tmp_path, "--model", state]):
        assert "model.safetensors" in cli(*command, status=1).err


@pytest.mark.parametrize("verb", ["export", "train"])
def test_a_missing_extra_gives_the_install_command(cli, monkeypatch, tmp_path, verb):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert f'".[{verb}]"' in cli(verb, *[tmp_path] * (verb == "train"), "-o", tmp_path / "x.onnx", status=1).err


def test_control_bytes_in_a_spare_argument_are_shown_as_text(cli):
    assert "\x1b]" not in cli("info", "a.png", "b\x1b]0;title\x07.png", status=2).err
