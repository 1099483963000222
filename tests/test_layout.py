"""Rules that the package's source keeps."""

import ast
import re
import tomllib
from importlib.util import resolve_name
from pathlib import Path

import pytest

import spikedepth
from spikedepth import extras

ROOT = Path(spikedepth.__file__).parent
ORDER = [
    "spikes",
    "frames",
    "geometry",
    "formats",
    "tracking",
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
# A DepthMap saves itself with the writers, which take a DepthMap.
ALLOWED_UPWARD = {("depth.py", "formats.depth_maps")}
SOURCES = sorted(set(ROOT.rglob("*.py")) - {ROOT / "__init__.py", ROOT / "__main__.py"})


def imported_names(source, package):
    """Every dotted name that `source` imports, in any form and at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and re.fullmatch(r"(spikedepth\.|\.\.\w)[\w.:]*", str(node.value)):
            yield resolve_name(node.value, package)  # for import_module and its like


def rank(name):
    """The place in ORDER of a name within the package. Top-level modules come first, and the package itself last."""
    home = spikedepth._HOMES.get(name.partition(".")[0], name)
    first = re.split("[.:]", home)[0]
    if first in ("", "*"):
        return len(ORDER)
    return ORDER.index(first) if first in ORDER else -1


def upward_imports(source, path):
    package = ".".join(["spikedepth", *path.parts[:-1]])
    ours = (name.partition(".") for name in imported_names(source, package))
    return [name for top, _, name in ours if top == "spikedepth" and rank(name) > rank(path.parts[0])]


def test_a_package_imports_only_from_those_above_it():
    assert {path.parent.name for path in ROOT.glob("*/*.py")} <= set(ORDER)
    upward = {
        (path.name, name.rpartition(".")[0] or name)
        for path in SOURCES
        for name in upward_imports(path.read_bytes(), path.relative_to(ROOT))
    }
    assert upward == ALLOWED_UPWARD


@pytest.mark.parametrize(
    "source",
    [
        "import spikedepth",
        "import spikedepth.cli.app as app",
        "from spikedepth import cli",
        "from spikedepth import load_model",
        "from spikedepth import *",
        "from spikedepth.cli import app",
        "from .. import cli",
        "from ..cli.app import main",
        "def late():\n    from spikedepth.jobs import demo",
        "import_module('spikedepth.cli.app')",
        "import_module('..cli', __package__)",
        "__import__(f'spikedepth.{name}')",
    ],
)
def test_every_form_of_import_is_seen(source):
    assert upward_imports(source, Path("formats/new.py"))


GLOBAL_CHANGES = (
    r"os\.environ\[[^]]*\] *=[^=]|os\.environ\.(setdefault|update|pop)|os\.putenv"
    r"|warnings\.(simplefilter|filterwarnings|catch_warnings)|(?<![\w.])print\("
)
PRIVATE_OR_DEPRECATED = r"torch(\.\w+)*\._[a-z]|torch\.jit\b"


def test_library_code_changes_nothing_global_and_calls_only_public_pytorch():
    found = []
    for path in SOURCES:
        pattern = PRIVATE_OR_DEPRECATED if path.parent.name == "cli" else f"{GLOBAL_CHANGES}|{PRIVATE_OR_DEPRECATED}"
        found += [(path.name, match[0]) for match in re.finditer(pattern, path.read_text("utf-8"))]
    assert found == []


def test_each_extra_installs_what_is_asked_of_it():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]

    def installed_by(requirements):
        for requirement in requirements:
            name, others = re.match(r"([\w-]+)(?:\[(.*)\])?", requirement).groups()
            yield name.removesuffix("-sdk")
            for extra in others.split(",") if others else ():
                yield from installed_by(project["optional-dependencies"][extra])

    for extra, modules in extras.MODULES.items():
        assert set(modules) <= set(installed_by(project["optional-dependencies"][extra]))
        assert not set(modules) & set(installed_by(project["dependencies"]))
