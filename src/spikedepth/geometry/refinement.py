"""The one step that corrects a network's depth with whatever its frame has measured."""

import numpy as np

from spikedepth.depth import DepthMap
from spikedepth.frames import Frame


def refine(frame: Frame, depth_map: DepthMap) -> DepthMap:
    """`depth_map` itself if nothing was measured. It keeps no state, so any thread may call it for any frame."""
    if frame.measured is None:
        return depth_map
    return depth_map.scaled(float(np.nanmedian(frame.measured / depth_map.depth)))
