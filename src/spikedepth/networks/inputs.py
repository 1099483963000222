"""From photographs and events to the arrays that networks take, on the CPU and without PyTorch."""

import numpy as np

from spikedepth.camera import Size
from spikedepth.events import Events, voxel_packet
from spikedepth.resampling import resize_colours


def event_input(events: Events, size: Size, image: np.ndarray | None) -> np.ndarray:
    """A packet of voxel grids, followed along the channels by the image at its end if there is one."""
    grids = voxel_packet(events, size)
    return grids if image is None else np.concatenate([grids, image_input(image, size)])


def image_input(image: np.ndarray, size: Size) -> np.ndarray:
    """(3, *size) float32 in [0, 1]."""
    return resize_colours(image, size) / np.float32(255)
