"""A point cloud for each frame."""

from spikedepth.formats.clouds import write_cloud
from spikedepth.sinks.sink import NUMBER, Sink, Step, numbered

_PATTERN = f"cloud/{NUMBER}.ply"


class Clouds(Sink):
    def patterns(self) -> list[str]:
        return [_PATTERN]

    def write(self, step: Step) -> None:
        write_cloud(self.run.folder / numbered(_PATTERN, step.index), step.result, step.picture())
