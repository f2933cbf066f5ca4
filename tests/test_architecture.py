import ast
import graphlib
import re
from collections import Counter

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "fitcli"
SHARED = {"arrays", "blas", "container", "errors", "limits", "progress", "rounding", "threads", "__version__"}
ORDER = (
    "core",
    "data",
    "options",
    "formula",
    "dataset",
    "fitting",
    "commands",
    "predict",
    "render",
    "explore",
    "api",
    "cli",
    "__main__",
)
MAY_IMPORT = {layer: set(ORDER[:place]) for place, layer in enumerate(ORDER)} | {"data": set(), "__init__": {"api"}}
HOMES = {
    "typer": {"cli"},
    "rich": {"render", "explore"},
    "textual": {"explore"},
    "plotext": {"render"},
    "matplotlib": {"render"},
    "contourpy": {"render"},
    "pyarrow": {"data", "render", "cli"},
}
CORE_LIBRARIES = {
    "numpy",
    "scipy",
    "abc",
    "collections",
    "contextlib",
    "functools",
    "itertools",
    "math",
    "statistics",
    "operator",
    "typing",
}
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imports(path):
    for node in ast.walk(ast.parse((PACKAGE / path).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", MODULES, ids=str)
def test_imports_point_one_way(path):
    layer = path.parts[0].removesuffix(".py")
    for first, *rest in imports(path):
        if first == "fitcli":
            assert rest[0] in {layer, *SHARED, *MAY_IMPORT.get(layer, ())}
        else:
            assert layer in HOMES.get(first, {layer})
            assert layer != "core" or first in CORE_LIBRARIES


def module_name(path):
    return ".".join(["fitcli", *path.with_suffix("").parts]).removesuffix(".__init__")


def test_no_imports_form_a_circle():
    names = set(map(module_name, MODULES))
    graph = {}
    for path in MODULES:
        # `from a.b import c` needs the module a.b.c if there is one, and else a.b.
        needs = {name if (name := ".".join(parts)) in names else ".".join(parts[:-1]) for parts in imports(path)}
        graph[module_name(path)] = needs & names - {"fitcli", module_name(path)}
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError


def repeated(names):
    return [name for name, count in Counter(names).items() if count > 1]


def test_no_two_modules_share_a_name():
    assert repeated(path.stem for path in MODULES if path.stem != "__init__") == []


def test_no_two_public_classes_share_a_name():
    nodes = (node for path in MODULES for node in ast.parse((PACKAGE / path).read_text("utf-8")).body)
    assert repeated(node.name for node in nodes if isinstance(node, ast.ClassDef) and node.name[0] != "_") == []


def test_the_paths_that_the_architecture_page_names_exist():
    paths = re.findall(r"`([\w/]+(?:\.py|\.md|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    assert paths
    assert [path for path in paths if not ((ROOT / path).exists() or any(PACKAGE.rglob(path)))] == []
