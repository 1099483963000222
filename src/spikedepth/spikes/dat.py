"""The camera's .dat files: frames of packed bits with no header, so the layout must come from elsewhere."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import yaml

from spikedepth.atomic import atomic_path
from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, reading
from spikedepth.spikes.packing import MAX_SIDE, PackedFrames, pack, require_one_size

SENSOR_SIZE = (250, 400)
_PADDED_WIDTH = 416
_PROBE_BYTES = 64 * 13_000
_CONFIG_LEVELS = 5  # Spike-Stereo keeps its clips four folders below the data set's config.yaml
_OTHER_FORMATS = {
    b"\xff\xd8\xff": "a JPEG image",
    b"\x89PNG\r\n": "a PNG image",
    b"\x93NUMPY": "a NumPy array (rename it to .npy)",
    b"PK\x03\x04": "a zip archive (if it is NumPy's, rename it to .npz)",
    b"\x89HDF\r\n": "an HDF5 file (rename it to .h5)",
    b"#!AER-DAT": "an event camera's recording",
    **dict.fromkeys((b"% Dat", b"% dat", b"% Ver", b"% cam", b"% evt"), "an event camera's recording"),
    **dict.fromkeys(
        (b"\x80\x04\x95", b"\x80\x05\x95", b"\x80\x02cnumpy", b"\x80\x03cnumpy", b"\x80\x02}q", b"\x80\x03}q"),
        "a Python pickle",
    ),
}


@dataclass(frozen=True)
class Layout:
    """Rows are `stored_width` bits, least significant first, and the bottom row comes first if `flip`."""

    size: Size = SENSOR_SIZE
    stored_width: int = SENSOR_SIZE[1]
    flip: bool = True

    def __post_init__(self) -> None:
        height, width = self.size
        if not (0 < height <= MAX_SIDE and 0 < width <= self.stored_width <= MAX_SIDE):
            raise SpikeDepthError(
                f"Frames of {height}x{width}, stored {self.stored_width} wide, cannot be read: each side must be "
                f"from 1 to {MAX_SIDE}, and the stored width at least the width."
            )
        if height * self.stored_width % 8:
            raise SpikeDepthError(f"A {height}x{self.stored_width} frame is not a whole number of bytes. Check --size.")

    @property
    def frame_bytes(self) -> int:
        return self.size[0] * self.stored_width // 8

    def decode(self, raw: np.ndarray) -> PackedFrames:
        """Upright frames from a whole number of stored ones."""
        (height, width), rows = self.size, slice(None, None, -1 if self.flip else 1)
        if width % 8 == 0 and self.stored_width % 8 == 0:
            return PackedFrames(raw.reshape(-1, height, self.stored_width // 8)[:, rows, : width // 8], width)
        return pack(np.unpackbits(raw, bitorder="little").reshape(-1, height, self.stored_width)[:, rows, :width])


def _spikecv_size(path: Path) -> Size | None:
    for folder in path.absolute().parents[:_CONFIG_LEVELS]:
        config = folder / "config.yaml"
        # Other programs have a config.yaml too, so only one that names the size is parsed.
        if config.is_file() and b"spike_w" in config.read_bytes():
            with reading(config, "a SpikeCV configuration with spike_h and spike_w"):
                fields = yaml.safe_load(config.read_bytes())
                return int(fields["spike_h"]), int(fields["spike_w"])
    return None


def _persistence(raw: np.ndarray, layout: Layout) -> float:
    """How well the firing of the first half of the frames matches the second's. Only the true layout scores high."""
    frames = layout.decode(raw[: len(raw) // layout.frame_bytes * layout.frame_bytes]).unpack()
    early, late = (half.sum(0, dtype=np.float32).ravel() for half in np.array_split(frames, 2))
    early, late = early - early.mean(), late - late.mean()
    return float((early * late).sum() / (np.sqrt((early * early).sum() * (late * late).sum()) + 1e-9))


def _is_megapixel(raw: np.ndarray, length: int) -> bool:
    """A 1000x1000 frame is as long as ten usual ones. Read as those, neighbouring rows lie five apart."""
    if length % (1000 * 1000 // 8):
        return False
    rows = np.unpackbits(raw[: len(raw) // 125_000 * 125_000]).reshape(-1, 2500, SENSOR_SIZE[1] // 8, 8).mean((0, 3))
    return bool(np.abs(rows[5:] - rows[:-5]).mean() < 0.8 * np.abs(rows[1:] - rows[:-1]).mean())


def _usual_layout(path: Path, flip: bool) -> Layout:
    """Tell rows stored 400 wide from rows stored 416 wide: by content, and failing that by the file's size."""
    layouts = [Layout(SENSOR_SIZE, width, flip) for width in (SENSOR_SIZE[1], _PADDED_WIDTH)]
    raw, length = np.fromfile(path, np.uint8, _PROBE_BYTES), path.stat().st_size
    if _is_megapixel(raw, length):
        raise SpikeDepthError(f"{path} looks like a 1000x1000 sensor's recording. Give its --size HEIGHTxWIDTH.")
    plain, padded = (_persistence(raw, layout) for layout in layouts)
    whole = [layout for layout in layouts if length % layout.frame_bytes == 0]
    if len(whole) == 1 and abs(plain - padded) < 0.2:
        return whole[0]
    if max(plain, padded) > 0.05 and abs(plain - padded) > 0.02 and (whole or abs(plain - padded) > 0.1):
        return layouts[padded > plain]
    if raw.min() == raw.max() or length < layouts[0].frame_bytes:
        return layouts[0]
    raise SpikeDepthError(
        f"Neither the size nor the content of {path} shows how its frames are laid out. If it is from a 250x400 "
        "spike camera, give --stored-width 400 or 416; for another sensor, give --size HEIGHTxWIDTH."
    )


def find_layout(
    path: Path, facts: dict[str, Any], size: Size | None, stored_width: int | None, flip: bool | None
) -> Layout:
    """The layout from the options, then the sidecar's `facts`, then SpikeCV's config.yaml, then the file itself."""
    with path.open("rb") as file:
        start = file.read(16)
    for signature, kind in _OTHER_FORMATS.items():
        if start.startswith(signature):
            raise SpikeDepthError(f"{path} is {kind}, not a spike camera's .dat.")
    flip = bool(facts.get("flip", True)) if flip is None else flip
    stored_width = stored_width or int(facts.get("stored_width", 0))
    if not size and "height" in facts and "width" in facts:
        size = int(facts["height"]), int(facts["width"])
    size = size or _spikecv_size(path) or SENSOR_SIZE
    if size == SENSOR_SIZE and not stored_width:
        return _usual_layout(path, flip)
    return Layout(size, stored_width or size[1], flip)


def warn_of_partial_frame(name: Path | str, spare_bytes: int) -> None:
    if spare_bytes:
        message = f"{name} is cut off mid-frame; its last {spare_bytes} bytes are ignored."
        warnings.warn(message, SpikeDepthWarning, stacklevel=3)


def read_pipe(pipe: BinaryIO, layout: Layout, frames: int = 16) -> Iterator[PackedFrames]:
    """Chunks of at most `frames` frames from a buffered stream of .dat bytes, as they arrive."""
    while data := pipe.read(frames * layout.frame_bytes):
        spare = len(data) % layout.frame_bytes
        warn_of_partial_frame("The input", spare)
        yield layout.decode(np.frombuffer(data, np.uint8, len(data) - spare))


@contextmanager
def dat_writer(path: Path) -> Iterator[Callable[[PackedFrames], None]]:
    """A function that appends frames to a .dat in the camera's layout. The file gets its name only when whole."""
    sizes: set[Size] = set()
    with atomic_path(path) as partial, partial.open("wb") as file:

        def write(chunk: PackedFrames) -> None:
            sizes.add(chunk.size)
            require_one_size(sizes)
            layout = Layout(chunk.size, chunk.width)
            if chunk.width % 8:
                file.write(np.packbits(chunk.unpack()[:, ::-1].reshape(-1, 8 * layout.frame_bytes), 1, "little").data)
            else:
                file.write(np.ascontiguousarray(chunk.bits[:, ::-1]).data)

        yield write


def write_dat(path: Path | str, chunks: np.ndarray | Iterable[np.ndarray | PackedFrames]) -> None:
    """Write upright (T, H, W) spikes, or an iterable of such chunks, in the camera's layout."""
    with dat_writer(Path(path)) as write:
        for chunk in [chunks] if isinstance(chunks, np.ndarray) else chunks:
            write(pack(chunk))
