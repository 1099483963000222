"""The camera's .dat files: frames of packed bits with no header, so the layout must come from elsewhere."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from spikedepth.atomic import atomic_path
from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthError, SpikeDepthWarning, reading
from spikedepth.spikes.layout import Layout, LayoutOptions, choose_layout
from spikedepth.spikes.packing import PackedFrames, require_one_size
from spikedepth.spikes.signatures import HEAD_BYTES, other_format
from spikedepth.spikes.windows import ChunkPacker

_CONFIG_LEVELS = 5  # Spike-Stereo keeps its clips four folders below the data set's config.yaml


def spikecv_config(path: Path) -> Path | None:
    """The SpikeCV config.yaml that gives this recording's size, if there is one."""
    configs = (folder / "config.yaml" for folder in path.absolute().parents[:_CONFIG_LEVELS])
    # Other programs have a config.yaml too.
    return next((config for config in configs if config.is_file() and b"spike_w" in config.read_bytes()), None)


def _spikecv_size(path: Path) -> Size | None:
    config = spikecv_config(path)
    if config is None:
        return None
    import yaml

    with reading(config, "a SpikeCV configuration with spike_h and spike_w"):
        fields = yaml.safe_load(config.read_bytes())
        return int(fields["spike_h"]), int(fields["spike_w"])


def _probe(path: Path, layouts: list[Layout], length: int) -> np.ndarray:
    """The busiest of the file's start, middle and end, since a recording may begin in the dark."""
    count = layouts[-1].probe_bytes
    step = math.lcm(*(layout.frame_bytes for layout in layouts))
    offsets = sorted({max(0, length - count) * half // 2 // step * step for half in range(3)})
    probes = (np.fromfile(path, np.uint8, count, offset=offset) for offset in offsets)
    return max(probes, key=lambda raw: int(np.count_nonzero(raw[1:] != raw[:-1])))


def find_layout(path: Path, facts: dict[str, Any], given: LayoutOptions) -> Layout:
    """The layout from the options, then the sidecar's `facts`, then SpikeCV's config.yaml, checked by the content."""
    with path.open("rb") as file:
        kind = other_format(file.read(HEAD_BYTES))
    if kind:
        raise SpikeDepthError(f"{path} is {kind}, not a spike camera's .dat. Give it its own suffix.")
    recorded_size = (int(facts["height"]), int(facts["width"])) if {"height", "width"} <= facts.keys() else None
    options = LayoutOptions(
        given.size or recorded_size or _spikecv_size(path),
        given.stored_width or int(facts.get("stored_width", 0)),
        facts.get("flip") if given.flip is None else given.flip,
        given.bit_order or facts.get("bit_order"),
    )
    layouts = options.candidates()
    if options.is_complete:
        return layouts[0]
    length = path.stat().st_size
    return choose_layout(path, layouts, _probe(path, layouts, length), length)


def warn_of_partial_frame(name: Path | str, spare_bytes: int) -> None:
    if spare_bytes:
        message = f"{name} is cut off mid-frame; its last {spare_bytes} bytes are ignored."
        warnings.warn(message, SpikeDepthWarning, stacklevel=3)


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
    """Write upright spikes, with time first or last, or an iterable of such chunks, in the camera's layout."""
    packer = ChunkPacker()
    with dat_writer(Path(path)) as write:
        for chunk in [chunks] if isinstance(chunks, np.ndarray) else chunks:
            write(packer.pack(chunk))
