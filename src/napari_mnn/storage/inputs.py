"""The files that lazy arrays read, which no output may replace."""

import gc
import os
import sys
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import CellType, FunctionType, MethodType
from typing import Any

import numpy as np

from napari_mnn.storage.layout import is_zarr


def clashes(targets: Iterable[Path], inputs: Iterable[str | Path]) -> Iterator[tuple[Path, Path]]:
    """Yield each target with each input that it is under any name, lies inside, or holds."""
    sources = {_identity(path): path for path in map(Path, inputs) if path.exists()}
    for target in targets:
        yield from ((target, sources[place]) for place in _lineage(target) if place in sources)
        if target.is_dir():
            held = (source for source in sources.values() if _identity(target) in _lineage(source))
            yield from ((target, source) for source in held)


def files_behind(*arrays: Any) -> list[Path]:
    """Return the files and Zarr folders that `arrays` read, through any views and dask graphs.

    A path or an array that a task finds by itself, such as in a global variable, is not seen.
    """
    names = {item for item in _reached(arrays) if isinstance(item, str)}
    # Unlike Path's, os.path's tests accept a text that is too long for a name.
    found = map(Path, filter(os.path.exists, sorted(names)))
    return [path for path in found if path.is_file() or is_zarr(path)]


def bytes_held(*arrays: Any) -> int:
    """Return the size of the NumPy arrays, mapped ones too, that `arrays` are made from."""
    return sum(item.nbytes for item in _reached(arrays) if isinstance(item, np.ndarray))


def _reached(start: Any) -> Iterator[Any]:
    seen: dict[int, Any] = {}  # holds the objects, so that no other gets the same id
    waiting = [start]
    while waiting:
        if id(item := waiting.pop()) not in seen:
            seen[id(item)] = item
            yield item
            waiting += () if isinstance(item, str) else _parts(item)


def _parts(item: Any) -> Iterator[Any]:
    """Yield the objects that `item` may read from, and as text the paths that it may name."""
    library = str(type(item).__module__).partition(".")[0]
    if isinstance(item, os.PathLike):
        yield os.fsdecode(item)
    elif isinstance(item, np.ndarray):
        yield from (item.base, getattr(item, "filename", None))
    elif library == "h5py":
        yield isinstance(item, sys.modules["h5py"].Dataset) and item and item.file.filename
    elif library == "zarr" and (folder := _folder_of(item)):
        yield folder
    elif isinstance(item, FunctionType):
        yield from (item.__closure__, item.__defaults__)
    elif isinstance(item, tuple | CellType):  # the arguments of a task, such as a file's name
        yield from gc.get_referents(item)
    elif _may_hold_arrays(item, library):
        yield from (part for part in gc.get_referents(item) if not isinstance(part, str))


def _may_hold_arrays(item: Any, library: str) -> bool:
    """Containers, array wrappers and tasks may. Through other objects lies the whole program."""
    sliceable = hasattr(type(item), "__getitem__") and not isinstance(item, type)
    return sliceable or library in ("dask", "zarr") or isinstance(item, partial | MethodType)


def _folder_of(node: Any) -> Path | None:
    """Return where a Zarr array or group lies. A local store has a root, and fsspec's a path."""
    store = getattr(node, "store", None)
    root = getattr(store, "root", None) or getattr(store, "path", None)
    return Path(root, node.path) if root else None


def _identity(path: Path) -> object:
    """Return what is the same for a file under every name, links and letter case included."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _lineage(path: Path) -> list[object]:
    """Return the identities of `path` and of the folders that it lies in."""
    path = path.resolve()
    return [_identity(place) for place in (path, *path.parents) if place.exists()]
