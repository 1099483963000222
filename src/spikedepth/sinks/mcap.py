"""A whole run as standard ROS 2 messages in one MCAP file."""

from contextlib import closing
from typing import Any

import numpy as np

from spikedepth.formats.bags import NS_PER_S
from spikedepth.formats.clouds import surface_points
from spikedepth.formats.mcap_files import McapFile, camera_info_message, cloud_message, header_message, image_message
from spikedepth.sinks.sink import Sink, Step

_WHOLE = "depth.mcap"
_UNFINISHED = "unfinished.mcap"
_NAMESPACE = "/spikedepth"
_USUAL_FRAME_ID = "camera_optical_frame"


def _by_rep_117(metres: np.ndarray, sky_m: float) -> np.ndarray:
    """What lies beyond the range is +Inf. NaN already marks what has no value."""
    beyond = metres >= sky_m
    if beyond.any():
        metres = metres.copy()
        metres[beyond] = np.inf
    return metres


class Mcap(Sink):
    _file: McapFile

    def patterns(self) -> list[str]:
        return [_UNFINISHED, _WHOLE]

    def write(self, step: Step) -> None:
        if step.index == 0:
            self._file = self.enter_context(closing(McapFile(self.run.folder / _UNFINISHED)))
        result = step.result
        stamp_ns = step.frame.stamp_ns
        if stamp_ns is None:
            stamp_ns = round(result.time_s * NS_PER_S)
        stamp_ns = max(stamp_ns, 0)
        header = header_message(stamp_ns, step.frame.frame_id or _USUAL_FRAME_ID)
        messages = {"camera_info": camera_info_message(header, result.camera)}
        for name, plane in result.planes().items():
            if name == "depth" or self.run.outputs.interval:
                messages[name] = image_message(header, _by_rep_117(plane, result.sky_m))
        picture = step.picture()
        messages["image_raw"] = image_message(header, picture[..., 0] if step.frame.kind == "spikes" else picture)
        if "cloud" in self.run.outputs.extras:
            messages["points"] = cloud_message(header, *surface_points(result, picture))
        self._file.write(stamp_ns, {f"{_NAMESPACE}/{name}": message for name, message in messages.items()})

    def finish(self) -> dict[str, Any]:
        self.close()
        (self.run.folder / _UNFINISHED).replace(self.run.folder / _WHOLE)
        return {}
