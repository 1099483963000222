"""Reading video, and animated or many-page pictures, as a player shows them. Writing H.264."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.errors import SpikeDepthError, reading
from spikedepth.formats.images import as_rgb, frame_numbers, is_image, open_image
from spikedepth.formats.levels import Levels
from spikedepth.spikes.packing import require_sides

if TYPE_CHECKING:
    from av import VideoFrame, VideoStream
    from av.container import InputContainer

VIDEO_SUFFIXES = {
    *(".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg", ".mpeg", ".mts", ".m2ts", ".ts", ".wmv", ".flv"),
    *(".3gp", ".ogv", ".y4m", ".mjpeg", ".mjpg", ".h264", ".h265", ".hevc"),
}
PLAYBACK_FPS = 30.0
_ANIMATED_SUFFIXES = {".gif", ".png", ".apng", ".webp", ".avif", ".tif", ".tiff"}
_LOCAL_ONLY = {"protocol_whitelist": "file"}  # a video file can be a playlist that names other hosts
_NETWORK_ONLY = {"protocol_whitelist": "http,https,rtsp,rtsps,rtmp,rtmps,rtp,srt,tcp,tls,udp,crypto"}
_NETWORK_TIMEOUT_S = 15.0

TimedPictures = Iterator[tuple[float, np.ndarray]]


def is_video(path: Path) -> bool:
    """Whether the file has a video's suffix, or is a picture with several frames."""
    if path.suffix.lower() not in _ANIMATED_SUFFIXES:
        return path.suffix.lower() in VIDEO_SUFFIXES
    try:
        with open_image(path) as image:
            return len(frame_numbers(image)) > 1
    except SpikeDepthError:  # reading it will say why
        return False


def _is_picture_file(path: Path) -> bool:
    return path.suffix.lower() not in VIDEO_SUFFIXES and is_image(path)


def _read_pages(path: Path) -> TimedPictures:
    levels = Levels()
    time_s = 0.0
    sizes = set()
    with open_image(path) as image:
        for number in frame_numbers(image):
            image.seek(number)
            picture = as_rgb(image, levels)
            sizes.add(picture.shape[:2])
            if len(sizes) > 1:
                raise SpikeDepthError(f"The pages of {path} differ in size, {sorted(sizes)}. Save each as a file.")
            yield time_s, picture
            time_s += (image.info.get("duration") or 1000 / PLAYBACK_FPS) / 1000


def _oriented(picture: np.ndarray, frame: VideoFrame) -> np.ndarray:
    """Turned and mirrored by the frame's display matrix, which takes (x, y) to (a x + c y, b x + d y)."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return picture
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    if abs(b) > abs(a):
        picture = picture.swapaxes(0, 1)
        a, d = c, b
    return np.ascontiguousarray(picture[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def _displayed(frame: VideoFrame, pixel_aspect: float, levels: Levels) -> np.ndarray:
    width = max(1, round(frame.width * pixel_aspect))
    require_sides("The video", (frame.height, width))
    # Scientific cameras put 10 or 12 bits in 16. Broadcast formats, which are YUV, fill their range.
    if frame.format.name.startswith("gray") and frame.format.components[0].bits > 8:
        stored_format = "grayf32le" if "f32" in frame.format.name else "gray16le"
    else:
        stored_format = "rgb48le" if frame.format.is_rgb and frame.format.components[0].bits > 8 else "rgb24"
    return _oriented(as_rgb(frame.to_ndarray(width=width, height=frame.height, format=stored_format), levels), frame)


def _video_stream(container: InputContainer, subject: object) -> VideoStream:
    if not container.streams.video:
        raise SpikeDepthError(f"{subject} holds no video stream.")
    stream = container.streams.video[0]
    require_sides(subject, (stream.codec_context.height, stream.codec_context.width))
    return stream


def _decode(container: InputContainer, subject: object) -> TimedPictures:
    stream = _video_stream(container, subject)
    levels = Levels()
    rate = float(stream.average_rate or PLAYBACK_FPS)
    is_misstamped = container.format.name == "avi" and stream.codec_context.has_b_frames  # in the order of decoding
    first_s = None
    for index, frame in enumerate(container.decode(stream)):
        time_s = index / rate if frame.time is None or is_misstamped else frame.time
        first_s = time_s if first_s is None else first_s
        yield time_s - first_s, _displayed(frame, float(stream.sample_aspect_ratio or 1), levels)


def read_video(source: Path | IO[bytes]) -> TimedPictures:
    """Each frame's time in seconds from the first, and its (H, W, 3) uint8 picture, from a file or a pipe."""
    if isinstance(source, Path) and _is_picture_file(source):
        yield from _read_pages(source)
        return
    import av

    if isinstance(source, Path):
        with reading(source, "a video"), av.open(source.absolute(), options=_LOCAL_ONLY) as container:
            yield from _decode(container, source)
        return
    try:
        with av.open(source, "r", options=_LOCAL_ONLY) as container:
            yield from _decode(container, "The input")
    except av.FFmpegError as error:
        raise SpikeDepthError(f"The piped video is damaged or truncated: {error.strerror}.") from error


def read_network_video(url: str, name: str) -> TimedPictures:
    """As `read_video`, from an address that the user gave. Messages call it `name`, since it may hold a password."""
    import av

    try:
        with av.open(url, "r", options=_NETWORK_ONLY, timeout=_NETWORK_TIMEOUT_S) as container:
            yield from _decode(container, name)
    except av.FFmpegError as error:
        raise SpikeDepthError(f"The stream {name} cannot be read: {error.strerror}.") from None


def describe_video(path: Path) -> dict[str, Any]:
    """What `info` says of a video. The size is that at which it is shown."""
    if _is_picture_file(path):
        with open_image(path) as image:
            facts = {"format": f"{image.format} of several frames", "frames": len(frame_numbers(image))}
    else:
        import av

        with reading(path, "a video"), av.open(path.absolute(), options=_LOCAL_ONLY) as container:
            stream = _video_stream(container, path)
            facts = {
                "format": f"{stream.codec_context.name} video",
                "frames": stream.frames or sum(packet.size > 0 for packet in container.demux(stream)),
            }
            if stream.average_rate:
                facts["rate_hz"] = float(stream.average_rate)
            if container.duration:
                facts["duration_s"] = container.duration / av.time_base
    for _, picture in read_video(path):
        return facts | {"height": picture.shape[0], "width": picture.shape[1]}
    raise SpikeDepthError(f"{path} holds no frames.")


@contextmanager
def video_writer(path: Path, fps: float = PLAYBACK_FPS) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that adds (H, W, 3) uint8 frames to an H.264 file, which gets its name only when whole."""
    import av
    import cv2

    if not 0.01 <= fps <= 1000:
        raise SpikeDepthError(f"The playback rate must be from 0.01 to 1000 frames a second, not {fps:g}.")
    with atomic_path(path) as partial, av.open(partial.absolute(), "w") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), {"preset": "ultrafast", "qp": "27"}
        )
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        encoder.thread_count = 1

        def add(picture: np.ndarray) -> None:
            if picture.shape[0] % 2 or picture.shape[1] % 2:  # players need even sides
                picture = np.pad(picture, [(0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")
            if not encoder.is_open:
                encoder.height, encoder.width = picture.shape[:2]
            planes = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)  # far quicker than the encoder's own conversion
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(planes, np.uint8), "yuv420p")))

        yield add
        container.mux(stream.encode())
