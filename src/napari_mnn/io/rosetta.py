"""Spectral maps and image stacks in instruments' own formats, through RosettaSciIO."""

import glob
import importlib
import importlib.util
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.blocks.labels import role_of
from napari_mnn.io.dimensions import Dimension, assemble
from napari_mnn.io.errors import BadFileError, warn
from napari_mnn.io.extras import library
from napari_mnn.io.stack import Stack

SUFFIXES = (
    *(".wdf", ".dm3", ".dm4", ".hspy", ".bcf", ".emd", ".emi", ".ser", ".spd", ".rpl", ".pts"),
    *(".sur", ".tvf", ".elid", ".blo", ".mib", ".prz", ".unf", ".app5", ".tvips"),
)
"""Those that say by themselves that a file is an instrument's. Others are tried when named."""

WHOLE_BYTES = 2**26
"""A smaller file is read at once, which is quicker and holds no file open."""

_NOT_INSTRUMENTS = ("Image", "TIFF", "numpy", "Impulse", "Protochips")
_COMPANIONS = {".rpl": "{}.[rR][aA][wW]", ".emi": "{}_*.[sS][eE][rR]"}


def readers(path: Path) -> list[str]:
    """Return the modules that claim a file's suffix; none if RosettaSciIO is not installed."""
    plugins = library("rsciio").IO_PLUGINS if importlib.util.find_spec("rsciio") else ()
    return [
        plugin["api"]
        for plugin in plugins
        if path.suffix[1:].lower() in map(str.lower, plugin["file_extensions"])
        and plugin["name"] not in _NOT_INSTRUMENTS
    ]


def read(path: Path, variable: str | None = None, api: str | None = None) -> dict[str, Stack]:
    """Return a file's maps and stacks by title. Without any, or if asked for, its pictures."""
    library("rsciio")
    files = [path]
    if companions := _COMPANIONS.get(path.suffix.lower()):
        files += sorted(path.parent.glob(companions.format(glob.escape(path.stem))))
    lazy = sum(file.stat().st_size for file in files) > WHOLE_BYTES
    stacks: dict[str, Stack] = {}
    with _log_as_warnings(path):
        signals = _signals(path, [api] if api else readers(path), lazy)
    for number, signal in enumerate(signals):
        if signal["data"].ndim > 1 and signal["data"].dtype.kind in "biuf":
            title = signal.get("metadata", {}).get("General", {}).get("title")
            stack = _stack(signal["data"], signal.get("axes", ()))
            name = str(title) if title and title not in stacks else str(number)
            stacks[name] = replace(stack, metadata=stack.metadata | {"source_files": files})
    if not stacks:
        raise BadFileError(
            f"{path.name} holds no map or image of real numbers, only lone spectra or the like."
        )
    cubes = {n: stack for n, stack in stacks.items() if len(stack.data.shape) > 2 or n == variable}
    return cubes or stacks


@contextmanager
def _log_as_warnings(path: Path) -> Iterator[None]:
    """Pass on what the library would print about a file, but not about packages that it lacks."""
    records: list[logging.LogRecord] = []
    handlers = logging.getLogger("rsciio").handlers
    for handler in handlers:
        handler.addFilter(records.append)  # type: ignore[arg-type]  # None holds a record back
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(records.append)  # type: ignore[arg-type]
    for text in dict.fromkeys(record.getMessage() for record in records):
        if "Cannot find package" not in text and "not installed" not in text:
            warn(f"{path.name}: {text}")


def _signals(path: Path, apis: list[str], lazy: bool) -> list[dict[str, Any]]:
    """Ask each reader that claims the suffix, as ``.xml`` and ``.img`` have several."""
    for api in apis[:-1]:
        with suppress(Exception):
            if signals := _signals(path, [api], lazy):
                return signals
    reader = importlib.import_module(apis[-1]).file_reader
    with suppress(NotImplementedError):  # how a reader says that it cannot be lazy
        return list(reader(str(path), lazy=lazy))
    return list(reader(str(path)))


def _stack(data: Any, axes: Any) -> Stack:
    """Go by HyperSpy's division of the axes: those that are scanned, and those of one reading."""
    axes = list(axes) if len(axes) == data.ndim else [{}] * data.ndim
    if all("index_in_array" in axis for axis in axes) and data.ndim > 2:
        axes.sort(key=lambda axis: axis["index_in_array"])
    dimensions = list(map(_dimension, axes, data.shape, strict=True))
    scanned = [place for place, axis in enumerate(axes) if axis.get("navigate")]
    reading = [place for place in range(data.ndim) if place not in scanned]
    spectral = len(reading) == 1 or any(role_of(dimensions[p].name) == "band" for p in reading)
    if len(reading) == 1 and role_of((axis := dimensions[reading[0]]).name) != "t":
        name = axis.name if role_of(axis.name) == "band" else f"{axis.name} spectrum".strip()
        dimensions[reading[0]] = replace(axis, name=name)
    if spectral and len(scanned) == 1:  # a line scan or a series is a map of one row
        data, dimensions = data[None], [Dimension(), *dimensions]
        scanned = [0, scanned[0] + 1]
    picture = (scanned if (spectral and scanned) or not reading else reading)[-2:]
    for place, each in enumerate(dimensions):
        if place in picture:
            dimensions[place] = replace(each, name="yx"[picture.index(place)])
        elif role_of(each.name) in ("y", "x"):
            dimensions[place] = replace(each, name=f"scan {each.name}")
    return assemble(data, dimensions, {})


def _dimension(axis: dict[str, Any], length: int) -> Dimension:
    name, unit = (
        text if isinstance(text := axis.get(key), str) else "" for key in ("name", "units")
    )
    positions = axis.get("axis", ())
    if "scale" in axis and not len(positions):
        positions = float(axis.get("offset", 0)) + float(axis["scale"]) * np.arange(length)
    if name == "Raman Shift":
        name = name.capitalize()
    return Dimension(name, positions if len(positions) == length else (), unit)
