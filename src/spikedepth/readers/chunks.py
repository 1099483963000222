"""Spikes that a Python caller holds: an array, or an iterable of chunks such as a camera's driver yields."""

from collections.abc import Iterable, Iterator

import numpy as np

from spikedepth.frames import Frame
from spikedepth.readers.recordings import spike_facts
from spikedepth.readers.source import Selection, Source
from spikedepth.spikes.axes import time_first
from spikedepth.spikes.recording import checked_rate
from spikedepth.spikes.windows import Chunk, windows_of


def chunk_source(chunks: np.ndarray | Iterable[Chunk], chosen: Selection) -> Source:
    given_rate = chosen.recording.get("rate_hz")
    facts = spike_facts(chosen, checked_rate(given_rate), given_rate is None)
    time_axis = chosen.recording.get("time_axis")
    start, stop = chosen.start, chosen.stop
    stored = isinstance(chunks, np.ndarray)
    if isinstance(chunks, np.ndarray):
        array = time_first(chunks, time_axis)
        time_axis = "first"
        chunks = (array[first : first + chosen.window] for first in range(0, len(array), chosen.window))
        start, stop, _ = slice(start, stop).indices(len(array))

    def frames() -> Iterator[Frame]:
        camera = None
        for first, spikes in windows_of(chunks, chosen.window, facts["stride"], start, stop, time_axis):
            camera = camera or chosen.lens.camera(spikes.size)
            yield Frame.of_window(spikes, first, facts["rate_hz"], camera)

    return Source("spikes", frames(), facts=facts, stored=stored)
