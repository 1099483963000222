"""Events on disk: DENSE's .npy, with times in nanoseconds, and `t x y p` text, with times in seconds."""

from pathlib import Path

import numpy as np

from spikedepth.atomic import save_array
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.events import Events
from spikedepth.formats.tables import read_table, require_rows
from spikedepth.spikes.packing import MAX_SIDE

EVENT_TEXT_SUFFIXES = {".txt", ".csv", ".tsv"}
_NS_PER_S = 1e9
_COLUMN_NAMES = ({"t", "ts", "time", "time_s", "timestamp"}, {"x"}, {"y"}, {"p", "pol", "polarity"})


def read_events(path: Path | str) -> Events:
    """Rows of time, x, y and polarity, which is 0/1 or -1/1."""
    path = Path(path)
    if path.suffix.lower() == ".npy":
        with reading(path, "an array of events"):
            stored = np.load(path, mmap_mode="r")
            if stored.ndim != 2 or stored.shape[1] != 4:
                raise SpikeDepthError(f"{path} has shape {stored.shape}; events are rows of t in ns, x, y, polarity.")
            rows = stored.astype(np.float64) / [_NS_PER_S, 1, 1, 1]
        lines = np.arange(1, len(rows) + 1)
    else:
        # Some tools start the file with the sensor's width and height.
        lines, rows = read_table(path, "0.003811 96 133 1", heading_cells=2, names=_COLUMN_NAMES)
    time_s = rows[:, 0]
    place = rows[:, 1:3]
    polarity = rows[:, 3]
    for good, fault in (
        (((place % 1 == 0) & (place >= 0) & (place < MAX_SIDE)).all(1), f"x or y is not a pixel below {MAX_SIDE}"),
        (np.isin(polarity, (-1, 0, 1)), "the polarity is not 0, 1 or -1"),
        (np.diff(time_s, prepend=-np.inf) >= 0, "the time is earlier than the one before"),
    ):
        require_rows(path, lines, good, f"{fault}. The columns are t, x, y and polarity")
    if path.suffix.lower() != ".npy" and (time_s % 1 == 0).all() and np.ptp(time_s) > 100:
        raise SpikeDepthError(f"The times in {path} are all whole numbers, like microseconds. They must be seconds.")
    x, y = place.T.astype(np.int16, order="C")
    return Events(time_s.copy(), x, y, np.where(polarity > 0, 1, -1).astype(np.int8))


def write_events(path: Path, events: Events) -> None:
    """In DENSE's form."""
    rows = np.column_stack([np.rint(events.time_s * _NS_PER_S), events.x, events.y, events.polarity])
    save_array(path, rows.astype(np.int64))
