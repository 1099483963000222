"""Finding a model's graph: shipped, or else converted once with PyTorch and kept in the user's cache."""

import hashlib
import inspect
import threading
import warnings
from contextlib import suppress
from pathlib import Path

from spikedepth import extras
from spikedepth.camera import Size
from spikedepth.errors import SpikeDepthWarning
from spikedepth.frames import InputKind
from spikedepth.inference.graphs import SHIPPED_GRAPHS, Graph, graph_name
from spikedepth.inference.openvino_import import openvino
from spikedepth.networks.settings import ModelSettings
from spikedepth.ownership import CACHE_VARIABLE, cache_root

_KEPT_ENTRIES = 48
_converting = threading.Lock()  # torch.export is not safe in several threads


def _source_hash(settings: ModelSettings) -> str:
    """Changes with any code that shapes a graph."""
    package = Path(__file__).parent.parent
    sources = [*sorted(package.glob("networks/*.py")), package / "inference/conversion.py"]
    sources.append(Path(inspect.getfile(type(settings))))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def _store(graph: Graph, entry: Path) -> None:
    try:
        graph.write(entry)
        for stale in sorted(entry.parent.glob("*.zip"), key=lambda path: path.stat().st_mtime)[:-_KEPT_ENTRIES]:
            stale.unlink(missing_ok=True)
    except OSError as error:
        message = f"Could not cache the model in {entry.parent} ({error}). Set {CACHE_VARIABLE} for quicker starts."
        warnings.warn(message, SpikeDepthWarning, stacklevel=2)


def _cached(entry: Path) -> Graph | None:
    try:
        graph = Graph.read(entry)
    except Exception:  # absent or damaged
        return None
    with suppress(OSError):  # the folder may be read-only
        entry.touch()
    return graph


def find_graph(settings: ModelSettings, kind: InputKind, size: Size | None, backbone: Path | None) -> Graph:
    """The graph for a kind of input. `size` is None where one graph serves every size."""
    if (shipped := SHIPPED_GRAPHS / graph_name(settings, kind)).is_file():
        return Graph.read(shipped)
    entry = cache_root() / "graphs" / graph_name(settings, kind, size, openvino().__version__, _source_hash(settings))
    with _converting:
        if (graph := _cached(entry)) is None:
            extras.require("torch", f"The first run of a {settings.architecture} model with these settings")
            from spikedepth.inference.conversion import convert

            graph = convert(settings, kind, size, backbone)
            _store(graph, entry)
    return graph
