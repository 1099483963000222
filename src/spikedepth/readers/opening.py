"""Opening whatever a caller may give as a stream."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from spikedepth.readers import reader_for
from spikedepth.readers.chunks import chunk_source
from spikedepth.readers.live_video import named_input
from spikedepth.readers.recordings import recording_source
from spikedepth.readers.source import Selection, Source
from spikedepth.spikes.packing import PackedFrames
from spikedepth.spikes.recording import Recording

StreamSource = Recording | Path | str | int | np.ndarray | Iterable[np.ndarray | PackedFrames]


def open_source(source: StreamSource, selection: Selection) -> Source:
    if isinstance(source, int):
        source = f"webcam:{source}"
    if isinstance(source, Path | str):
        path = named_input(source) if isinstance(source, str) else source
        return reader_for(path, selection).open(path, selection)
    return recording_source(source, selection) if isinstance(source, Recording) else chunk_source(source, selection)
