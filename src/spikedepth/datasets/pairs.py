"""Folders of rgb/ (or spikes/) and depth/, paired by name."""

from collections.abc import Collection
from functools import partial
from pathlib import Path

from spikedepth.camera import same_aspect
from spikedepth.datasets.samples import Example, Reading, Sample
from spikedepth.depth import FAR_M, NEAREST_M, holes_as_nan
from spikedepth.errors import SpikeDepthError
from spikedepth.formats.depth_files import DEPTH_SUFFIXES, read_metres
from spikedepth.formats.folders import files_under
from spikedepth.formats.images import IMAGE_SUFFIXES, read_image
from spikedepth.sidecars import SIDECAR_NAME
from spikedepth.spikes.recording import RECORDING_SUFFIXES, open_recording


def by_name(folder: Path, suffixes: Collection[str]) -> dict[str, Path]:
    """The files under `folder`, by their relative path without the suffix."""
    files: dict[str, Path] = {}
    for path in files_under(folder, suffixes):
        name = path.relative_to(folder).with_suffix("").as_posix()
        if files.setdefault(name, path) != path:
            raise SpikeDepthError(f"{files[name]} and {path} have the same name, so pairing by name is ambiguous.")
    return files


def require_partners(paths: list[Path], lack: str) -> None:
    if paths:
        more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
        raise SpikeDepthError(f"No {lack} for {', '.join(map(str, paths[:5]))}{more}. Files pair by name.")


def load_files(
    reading: Reading, depth_path: Path, image_path: Path | None, spike_path: Path | None, *camera_paths: Path
) -> Example:
    """One example from its files. Of a longer recording, the middle window is used."""
    depth = read_metres(depth_path, reading.depth_scale, reading.usual_depth_scale)
    depth = depth.clip(NEAREST_M, FAR_M) if reading.spike_t_rules else holes_as_nan(depth)
    image = read_image(image_path) if image_path else None
    spikes = open_recording(spike_path, expected_size=depth.shape).middle(reading.window) if spike_path else None
    sizes = [*([image.shape[:2]] if image is not None else []), *([spikes.size] if spikes else [])]
    if not same_aspect(depth.shape, sizes[0]) or len(set(sizes)) > 1:
        shown = " and ".join(f"{height}x{width}" for height, width in sizes)
        raise SpikeDepthError(
            f"{depth_path} is {depth.shape[0]}x{depth.shape[1]} but its input is {shown}: with another aspect "
            "ratio they cannot show the same view."
        )
    camera = reading.lens.camera(sizes[0], image_path or spike_path, camera_paths, reading.usual_focal_px)
    return Example(depth, camera, image, spikes)


def open_pairs(folder: Path, reading: Reading) -> list[Sample]:
    labels = by_name(folder / "depth", DEPTH_SUFFIXES)
    images, spikes = by_name(folder / "rgb", IMAGE_SUFFIXES), by_name(folder / "spikes", RECORDING_SUFFIXES)
    inputs = spikes | images
    require_partners([path for name, path in inputs.items() if name not in labels], f"label in {folder / 'depth'}")
    return [
        Sample(
            name,
            partial(
                load_files,
                reading,
                labels[name],
                images.get(name),
                spikes.get(name),
                folder / SIDECAR_NAME,
                folder / "camera" / f"{name}.json",
            ),
            name in images,
            name in spikes,
        )
        for name in labels
        if name in inputs
    ]
