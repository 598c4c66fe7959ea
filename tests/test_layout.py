"""The rules that hold the source together."""

import ast
import graphlib
import importlib
import inspect
import re
from pathlib import Path

import pytest

import export
import zoo

ROOT = Path(__file__).parents[1]
PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("zoo", "export", "trainers")
    for path in sorted((ROOT / package).rglob("*.py"))
}
TREES = {name: ast.parse(path.read_text(encoding="utf-8")) for name, path in PATHS.items()}


def imports(module):
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            full = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in TREES else node.module for name in full}
    return found & TREES.keys()


def test_imports_go_one_way_and_never_in_a_circle():
    graph = {module: imports(module) for module in TREES}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(TREES)
    levels = ("zoo.core", "zoo.kinds", "zoo.data", "zoo.recognition", "export", "trainers")

    def level(module):
        return next((place for place, name in enumerate(levels) if module.startswith(name)), None)

    pairs = [(a, b) for a in graph for b in graph[a] if None not in (level(a), level(b))]
    assert [(a, b) for a, b in pairs if level(b) > level(a)] == []


def test_the_library_names_no_flag_and_only_kinds_know_the_kinds():
    for module, tree in TREES.items():
        texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
        messages = texts - {
            n.value.value for n in ast.walk(tree) if isinstance(n, ast.Expr) and hasattr(n.value, "value")
        }
        if not module.startswith("trainers"):
            assert not [text for text in messages if re.search(r"(^| )--[a-z]", str(text))], module
        if not module.startswith("zoo.kinds"):
            asks = r"isinstance\([^)]*\b(LogMel|Pixels|PixelArrays|Vectors|Table)\b"
            assert not re.search(asks, PATHS[module].read_text(encoding="utf-8")), module


def test_every_public_class_and_function_has_a_docstring():
    missing = []
    for module in TREES.keys() - {"trainers.__main__"}:
        for node in TREES[module].body:
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and not node.name.startswith("_"):
                found = getattr(importlib.import_module(module), node.name)
                methods = [n.name for n in node.body if isinstance(n, ast.FunctionDef) and n.name[0] != "_"]
                missing += [] if ast.get_docstring(node) else [f"{module}.{node.name}"]
                for name in methods if isinstance(node, ast.ClassDef) else ():
                    # An override has the docstring of what it overrides.
                    if not any(
                        getattr(vars(base).get(name), "__doc__", None)
                        or (
                            base.__module__.startswith(("keras", "tensorflow_datasets", "absl"))
                            and name in vars(base)
                        )
                        for base in found.__mro__
                    ):
                        missing.append(f"{module}.{node.name}.{name}")
    assert sorted(missing) == []


@pytest.mark.parametrize("package", [zoo, zoo.pbn, zoo.metrics, export])
def test_the_docstrings_of_what_a_package_offers_name_their_arguments(package):
    offered = [found for name in package.__all__ if not inspect.ismodule(found := getattr(package, name))]
    unnamed = [
        f"{found.__name__}({name})"
        for found in offered
        if not (inspect.isclass(found) and issubclass(found, Exception))
        for name in inspect.signature(found.__init__ if inspect.isclass(found) else found).parameters
        if name not in ("self", "kwargs")
        and not re.search(
            rf"\b{name}\b",
            "".join(
                base.__doc__ or ""
                for base in getattr(found, "__mro__", [found])
                if base.__module__.startswith(("zoo", "export"))
            ),
        )
    ]
    assert unnamed == []
