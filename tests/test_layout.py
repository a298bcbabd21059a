"""Imports point down the layout only, and the core loads without napari or Qt."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import napari_mnn

PACKAGE = Path(napari_mnn.__file__).parent
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))
LEVELS = {"solver": 0, "storage": 0, "blocks": 1, "io": 3, "batch": 4, "cli": 5, "plugin": 5}
PUBLIC = 2  # the modules at the top of the package
SCREEN = {"napari", "magicgui", "qtpy", "superqt", "pyqtgraph", "PyQt6", "PySide6", "vispy"}


def imports(module):
    """Yield the dotted parts of everything that a module imports, inside functions too."""
    package = ["napari_mnn", *module.parts[:-1]]
    for node in ast.walk(ast.parse((PACKAGE / module).read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base = base + (node.module.split(".") if node.module else [])
            yield from ([*base, alias.name] for alias in node.names)


def level(parts):
    return LEVELS.get(parts[0], PUBLIC) if parts else PUBLIC


def test_imports_point_down():
    own = [(m, name) for m in MODULES for name in imports(m) if name[0] == "napari_mnn"]
    assert own
    assert [(m, name) for m, name in own if level(name[1:]) > level(m.parts)] == []


def test_only_the_plugin_imports_napari_or_qt():
    users = {m.parts[0] for m in MODULES for name in imports(m) if name[0] in SCREEN}
    assert users == {"plugin"}


@pytest.mark.parametrize("module", ["napari_mnn", "napari_mnn.cli"])
def test_importing_loads_neither_napari_nor_qt_nor_an_extra(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert module in loaded
    assert loaded & {*SCREEN, "torch", "rasterio", "distributed"} == set()
