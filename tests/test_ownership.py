"""One rule for every verb: an input is never replaced, and another file only by its own command or on request."""

import os

import numpy as np
import pytest

import spikedepth as sd
from spikedepth.networks.card import find_checkpoint
from spikedepth.ownership import Claim, differences, fingerprints, locked


def names(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def test_a_file_is_replaced_by_its_own_command_or_on_request(cli, tmp_path, street_dat):
    picture = tmp_path / "street.png"
    command = "reconstruct", street_dat, "-o", picture
    picture.write_text("the reference")
    assert "--overwrite" in cli(*command, status=1).err
    assert picture.read_text() == "the reference"
    cli(*command, "--overwrite")
    cli(*command)
    assert "--overwrite" in cli(*command, "--method", "tfi", status=1).err
    picture.write_bytes(picture.read_bytes()[::-1])
    assert "--overwrite" in cli(*command, status=1).err
    assert names(tmp_path) == ["street.png"]


@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_an_input_is_never_replaced(cli, tmp_path, link):
    weights = find_checkpoint("nrf").read_bytes()
    output = checkpoint = tmp_path / "model.safetensors"
    checkpoint.write_bytes(weights)
    if link:
        link(checkpoint, output := tmp_path / "x.onnx")
    assert "is an input" in cli("export", "-o", output, "--model", tmp_path, "--overwrite", status=1).err
    assert output.read_bytes() == weights


def test_a_target_that_is_being_written_is_refused(cli, tmp_path, street_dat):
    with Claim(tmp_path / "x.png", {}).staged() as path:
        assert "Another run" in cli("reconstruct", street_dat, "-o", tmp_path / "x.png", "--overwrite", status=1).err
        path.write_text("first")
    assert (tmp_path / "x.png").read_text() == "first"
    with locked(tmp_path / "a/b"), pytest.raises(sd.SpikeDepthError, match="Another run"), locked(tmp_path / "a/b"):
        pass
    assert names(tmp_path) == ["x.png"]


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(sd.SpikeDepthError, match="overwrite=True"), Claim(tmp_path / "x", {}).staged() as path:
        path.write_text("ours")
        (tmp_path / "x").write_text("theirs")
    assert (tmp_path / "x").read_text() == "theirs"


def test_a_changed_label_is_named_even_with_its_size_and_time_kept(tmp_path):
    label = tmp_path / "0.npy"
    np.save(label, np.ones(9))
    before, status = {"files": fingerprints([label])}, label.stat()
    np.save(label, np.zeros(9))
    os.utime(label, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert differences(before, {"files": fingerprints([label])}) == [str(label.resolve())]
