"""Depth in metres from a spiking camera's recording or a photograph."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikedepth.camera import Camera
    from spikedepth.datasets.dataset import open_dataset
    from spikedepth.depth import DepthMap
    from spikedepth.errors import SpikeDepthError, SpikeDepthWarning
    from spikedepth.events import Events
    from spikedepth.formats.calibration import read_calibration
    from spikedepth.formats.depth_files import read_depth, write_depth
    from spikedepth.formats.event_files import read_events
    from spikedepth.formats.images import read_image
    from spikedepth.geometry.reprojection import reproject_depth
    from spikedepth.inference.loading import load_model, load_network
    from spikedepth.inference.model import Model
    from spikedepth.spikes.dat import write_dat
    from spikedepth.spikes.recording import Recording, open_recording

# Each name is imported on first use, which keeps the command line's start-up short.
_HOMES = {
    "Camera": "camera",
    "DepthMap": "depth",
    "Events": "events",
    "Model": "inference.model",
    "Recording": "spikes.recording",
    "SpikeDepthError": "errors",
    "SpikeDepthWarning": "errors",
    "load_model": "inference.loading",
    "load_network": "inference.loading",
    "open_dataset": "datasets.dataset",
    "open_recording": "spikes.recording",
    "read_calibration": "formats.calibration",
    "read_depth": "formats.depth_files",
    "read_events": "formats.event_files",
    "read_image": "formats.images",
    "reproject_depth": "geometry.reprojection",
    "write_dat": "spikes.dat",
    "write_depth": "formats.depth_files",
}
__all__ = [
    "Camera",
    "DepthMap",
    "Events",
    "Model",
    "Recording",
    "SpikeDepthError",
    "SpikeDepthWarning",
    "load_model",
    "load_network",
    "open_dataset",
    "open_recording",
    "read_calibration",
    "read_depth",
    "read_events",
    "read_image",
    "reproject_depth",
    "write_dat",
    "write_depth",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
