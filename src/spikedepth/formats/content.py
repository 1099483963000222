"""Whether a frame's data, of any kind, shows anything."""

import numpy as np

from spikedepth.events import Events
from spikedepth.formats.images import image_holds_picture
from spikedepth.spikes.content import holds_picture
from spikedepth.spikes.packing import PackedFrames


def data_holds_picture(data: PackedFrames | np.ndarray | Events) -> bool:
    if isinstance(data, Events):
        return True  # no events mean that nothing changed
    return holds_picture(data) if isinstance(data, PackedFrames) else image_holds_picture(data)
