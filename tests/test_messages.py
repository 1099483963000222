"""What reaches a Python caller, and what reaches a terminal."""

import pickle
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
