"""A pipe of a spike camera's bytes or of video, told apart by how it starts."""

import io
import shutil
import tempfile
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import numpy as np

from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.video import TimedPictures, read_video
from spikedepth.spikes import signatures
from spikedepth.spikes.dat import warn_of_partial_frame
from spikedepth.spikes.layout import BitOrder, Layout, LayoutOptions, choose_layout
from spikedepth.spikes.packing import PackedFrames

_SUBJECT = "The input"
_CHUNK_FRAMES = 16
_FIRST_FRAMES = 32  # no window is shorter, so waiting for these delays nothing


@dataclass(frozen=True)
class SpikePipe:
    size: Size
    chunks: Iterator[PackedFrames]


@dataclass(frozen=True)
class VideoPipe:
    frames: TimedPictures


class _Rewound(io.RawIOBase):
    """A stream with the bytes that were already taken from it put back."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        self._read_some = getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._read_some(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def _video_frames(head: bytes, pipe: BinaryIO) -> TimedPictures:
    stream = cast(BinaryIO, _Rewound(head, pipe))
    # An MP4 whose index comes after its frames cannot be decoded until it has all arrived.
    if head[4:8] not in (b"ftyp", b"mdat", b"wide") or b"moov" in head:
        yield from read_video(stream)
        return
    with tempfile.TemporaryFile() as file:
        shutil.copyfileobj(stream, file)
        file.seek(0)
        yield from read_video(file)


def _spike_chunks(head: BinaryIO, pipe: BinaryIO, layout: Layout, trusted: bool) -> Iterator[PackedFrames]:
    """Frames as they arrive. The layout is checked again, ever more rarely, since a stream may begin in the dark."""
    chunk_bytes = _CHUNK_FRAMES * layout.frame_bytes
    recent: deque[np.ndarray] = deque(maxlen=max(1, layout.probe_bytes // chunk_bytes))
    chunks_read = 0
    next_check = recent.maxlen or 1
    while data := (held := head.read(chunk_bytes)) + pipe.read(chunk_bytes - len(held)):
        spare = len(data) % layout.frame_bytes
        warn_of_partial_frame(_SUBJECT, spare)
        recent.append(np.frombuffer(data, np.uint8, len(data) - spare))
        chunks_read += 1
        if chunks_read == next_check and not trusted:
            choose_layout(_SUBJECT, [layout], np.concatenate(recent)[: layout.probe_bytes])
            next_check *= 2
        yield layout.decode(recent[-1])


def open_pipe(
    pipe: BinaryIO,
    *,
    size: Size | None = None,
    stored_width: int | None = None,
    flip: bool | None = None,
    bit_order: BitOrder | None = None,
) -> SpikePipe | VideoPipe:
    """Wait for the first bytes of a buffered stream, and read it as what they show it to be."""
    options = LayoutOptions(size, stored_width, flip, bit_order)
    layouts = options.candidates()
    head = pipe.read(signatures.HEAD_BYTES)
    kind = signatures.other_format(head)
    if kind in (signatures.VIDEO, signatures.JPEG, signatures.PNG):
        return VideoPipe(_video_frames(head, pipe))
    if kind:
        raise SpikeDepthError(f"{_SUBJECT} is {kind}. A pipe takes a spike camera's bytes or a video: name the file.")
    layout = layouts[0]
    if not options.is_complete:
        head += pipe.read(max(0, min(_FIRST_FRAMES * layout.frame_bytes, layout.probe_bytes) - len(head)))
        layout = choose_layout(_SUBJECT, layouts, np.frombuffer(head, np.uint8))
    return SpikePipe(layout.size, _spike_chunks(io.BytesIO(head), pipe, layout, options.is_complete))
