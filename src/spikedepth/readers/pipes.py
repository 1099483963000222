"""Standard input or a named pipe, which brings the bytes of a .dat or a video."""

import sys
from pathlib import Path

from spikedepth.formats.pipes import VideoPipe, open_pipe
from spikedepth.readers.recordings import spike_facts, window_frames
from spikedepth.readers.source import Reader, Selection, Source
from spikedepth.readers.videos import video_frames
from spikedepth.spikes.recording import checked_rate
from spikedepth.spikes.windows import windows_of

PIPE = Path("-")


def is_pipe(path: Path) -> bool:
    return path == PIPE or path.is_fifo()


def _open(path: Path, chosen: Selection) -> Source:
    given = chosen.recording
    # Not sys.stdin's own buffer: a thread left waiting on that one's lock would abort the interpreter's exit.
    stream = open(sys.stdin.fileno(), "rb", closefd=False) if path == PIPE else path.open("rb")  # noqa: SIM115
    pipe = open_pipe(stream, **{name: given.get(name) for name in ("size", "stored_width", "flip", "bit_order")})
    if isinstance(pipe, VideoPipe):
        return Source("video", video_frames(pipe.frames, chosen, None), stored=False)
    facts = spike_facts(chosen, checked_rate(given.get("rate_hz")), given.get("rate_hz") is None)
    windows = windows_of(pipe.chunks, chosen.window, facts["stride"], chosen.start, chosen.stop)
    frames = window_frames(windows, chosen.lens.camera(pipe.size), facts["rate_hz"])
    return Source("spikes", frames, facts=facts, stored=False)


READER = Reader(lambda path, _: is_pipe(path), _open, files=lambda _, chosen: chosen.lens.files(None))
