"""Finding a model's graph: shipped, or else converted once with PyTorch and kept in the cache."""

import hashlib
import inspect
import threading
from pathlib import Path

from spikedepth import extras
from spikedepth.camera import Size
from spikedepth.frames import InputKind
from spikedepth.inference import cache
from spikedepth.inference.graphs import SHIPPED_GRAPHS, graph_name
from spikedepth.inference.openvino_import import openvino
from spikedepth.networks.settings import ModelSettings

_converting = threading.Lock()  # torch.export is not safe in several threads


def _source_hash(settings: ModelSettings) -> str:
    """Changes with any code that shapes a graph."""
    package = Path(__file__).parent.parent
    sources = [*sorted(package.glob("networks/*.py")), package / "inference/conversion.py"]
    sources.append(Path(inspect.getfile(type(settings))))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def find_graph(settings: ModelSettings, kind: InputKind, size: Size | None, backbone: Path | None) -> bytes:
    """The stored form of the graph for a kind of input. `size` is None where one graph serves every size."""
    if (shipped := SHIPPED_GRAPHS / f"{graph_name(settings, kind)}.zip").is_file():
        return shipped.read_bytes()
    entry = graph_name(settings, kind, size, openvino().__version__, _source_hash(settings))
    with _converting:
        if (cached := cache.load(entry)) is not None:
            return cached.tobytes()
        extras.require("torch", f"The first run of a {settings.architecture} model with these settings")
        from spikedepth.inference.conversion import convert

        content = convert(settings, kind, size, backbone).to_bytes()
        cache.store(entry, content)
    return content
