import ast
from pathlib import Path

import spikedepth

ORDER = [
    "spikes",
    "frames",
    "geometry",
    "formats",
    "readers",
    "sinks",
    "simulation",
    "networks",
    "inference",
    "datasets",
    "evaluation",
    "training",
    "jobs",
    "cli",
]


def test_a_package_imports_only_from_those_above_it():
    root, upward = Path(spikedepth.__file__).parent, []
    rank = {package: index for index, package in enumerate(ORDER)}
    for path in set(root.rglob("*.py")) - {root / "__init__.py", root / "__main__.py"}:
        own = rank.get(path.stem, -1) if path.parent == root else rank[path.parent.name]
        for node in ast.walk(ast.parse(path.read_bytes())):
            parts = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
            if len(parts) > 1 and parts[0] == "spikedepth" and rank.get(parts[1], -1) > own:
                upward.append((path.name, node.module))
    assert upward == []
