"""Rewrites the graphs that ship in src/spikedepth/graphs. Run `make graphs` whenever a shipped network changes.

Name architectures to redo only those.
"""

import sys

from spikedepth.inference.conversion import convert
from spikedepth.inference.graphs import SHIPPED_GRAPHS, graph_name, shipped_variants


def main() -> None:
    variants = {graph_name(settings, kind): (settings, kind) for settings, kind in shipped_variants()}
    for name, (settings, kind) in variants.items():
        if settings.architecture in sys.argv or len(sys.argv) == 1:
            (SHIPPED_GRAPHS / f"{name}.zip").write_bytes(convert(settings, kind).to_bytes())
            print(name, flush=True)
    for path in SHIPPED_GRAPHS.glob("*.zip"):
        if path.stem not in variants:
            path.unlink()


if __name__ == "__main__":
    main()
