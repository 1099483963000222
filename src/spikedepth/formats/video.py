"""Reading and writing ordinary video."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.spikes.packing import require_sides

VIDEO_SUFFIXES = {".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v"}
PLAYBACK_FPS = 30.0


def read_video(path: Path) -> Iterator[tuple[float, np.ndarray]]:
    """Each frame's time in seconds from the first, and its upright (H, W, 3) uint8 picture."""
    import av

    # A video file can be a playlist that names other hosts; allow only local files.
    with reading(path, "a video"), av.open(path.absolute(), options={"protocol_whitelist": "file"}) as container:
        stream, first_s = container.streams.video[0], None
        require_sides(path, (stream.codec_context.height, stream.codec_context.width))
        for index, frame in enumerate(container.decode(stream)):
            time_s = index / float(stream.average_rate or PLAYBACK_FPS) if frame.time is None else frame.time
            first_s = time_s if first_s is None else first_s
            yield time_s - first_s, np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


@contextmanager
def video_writer(path: Path, fps: float = PLAYBACK_FPS) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that adds (H, W, 3) uint8 frames to an H.264 file, which gets its name only when whole."""
    import av

    if not 0.01 <= fps <= 1000:
        raise SpikeDepthError(f"The playback rate must be from 0.01 to 1000 frames a second, not {fps:g}.")
    with atomic_path(path) as partial, av.open(partial.absolute(), "w") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), {"preset": "ultrafast", "crf": "22"}
        )
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = "yuv420p", 1

        def add(picture: np.ndarray) -> None:
            if picture.shape[0] % 2 or picture.shape[1] % 2:  # players need even sides
                picture = np.pad(picture, [(0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")
            if not encoder.is_open:
                encoder.height, encoder.width = picture.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))

        yield add
        container.mux(stream.encode())
