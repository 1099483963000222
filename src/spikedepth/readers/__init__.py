"""Readers turn a path into frames. There is a file for each kind of input, and a line in `READERS`."""

from pathlib import Path
from pkgutil import resolve_name

from spikedepth.errors import SpikeDepthError, require_file
from spikedepth.readers.source import Reader, Selection

READERS = [
    "spikedepth.readers.live_video:READER",
    "spikedepth.readers.pipes:READER",
    "spikedepth.readers.bags:READER",
    "spikedepth.readers.sequences:READER",
    "spikedepth.readers.events:READER",
    "spikedepth.readers.recordings:READER",
    "spikedepth.readers.videos:READER",
    "spikedepth.readers.images:READER",
]
"""The first that accepts a path reads it."""


def input_suffixes() -> set[str]:
    return {suffix for name in READERS for suffix in resolve_name(name).suffixes}


def reader_for(path: Path, selection: Selection) -> Reader:
    for name in READERS:
        reader: Reader = resolve_name(name)
        if reader.accepts(path, selection):
            return reader
    require_file(path)
    raise SpikeDepthError(
        f"{path} is not a kind of input that spikedepth reads: {', '.join(sorted(input_suffixes()))}. "
        "Events need a model that takes them."
    )
