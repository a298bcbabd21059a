"""What this package puts in a Zarr store. Anything else in one is somebody's data."""

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

KEY, FORMAT = "napari_mnn", 1
"""The attribute that marks a finished result, and the version of a result's layout."""

STACK_KEY = "napari_mnn_stack"
"""The attribute with an image's axes and metadata. It also marks an image that `io` wrote."""

ARRAYS = ("restored", "sparse", "replaced", "noise")

EVENTS, KINDS = "events", ("ray", "defect", "line")
"""The group that holds the table of events, and what the numbers of their kinds stand for."""

MEMBERS = (*ARRAYS, EVENTS, f"{EVENTS}/*")
"""Every array and group that a result may hold, as glob patterns for its path in the store."""

JOURNAL, MARKERS, SCRATCH = "journal.jsonl", "finished-blocks", "scratch-"
"""What an unfinished result holds besides: its job, a folder, and folders whose names start so."""

ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")

_ATTRIBUTES = (KEY, STACK_KEY, "ome")
_NO_DATA = ("zarr.json", "zarr.*.partial", ".DS_Store", "._*", "Thumbs.db", "desktop.ini")
"""Zarr's metadata, what a kill leaves of it, and what file browsers drop in any folder."""


def is_zarr(path: Path) -> bool:
    """Return whether `path` is the folder of a Zarr array or group."""
    return any((path / marker).is_file() for marker in ZARR_MARKERS)


def partial_of(store: Path) -> Path:
    """Return where the work on `store` lies until it is finished."""
    return store.with_name(f"{store.name}.partial")


def is_result(path: Path) -> bool:
    """Return whether `path` is a finished result, in a layout that this version knows."""
    mark = _attributes(path).get(KEY)
    return isinstance(mark, dict) and mark.get("format") in range(1, FORMAT + 1)


def check_own_result(path: Path) -> None:
    """Refuse to give up `path` unless it is a finished result with nothing added."""
    if not is_result(path):
        raise _not_ours(path, "a result that this version of napari-mnn knows")
    _check_nothing_added(path, MEMBERS, JOURNAL, MARKERS)


def check_own_partial(path: Path) -> None:
    """Refuse to give up `path` unless it is an unfinished result with nothing added."""
    if not (path.is_dir() and ((path / JOURNAL).exists() or not any(path.iterdir()))):
        raise _not_ours(path, "an unfinished result")
    _check_nothing_added(path, MEMBERS, JOURNAL, MARKERS, f"{SCRATCH}*")


def check_own_image(path: Path) -> None:
    """Refuse to give up `path` unless `io` wrote it, as Zarr or OME-Zarr, and nothing was added."""
    if is_result(path):
        raise FileExistsError(
            f"{path} holds all the arrays of a result, so one image does not replace it. "
            "Choose another name."
        )
    if not any(STACK_KEY in _attributes(array) for array in (path, path / "0")):
        raise _not_ours(path, "an image that napari-mnn wrote")
    _check_nothing_added(path, ["0"])


def _not_ours(path: Path, kind: str) -> FileExistsError:
    return FileExistsError(
        f"{path} exists and is not {kind}, so it is never replaced. Remove it yourself, or "
        "choose another name."
    )


def _check_nothing_added(store: Path, members: Sequence[str], *others: str) -> None:
    def added(node: Path) -> Iterator[str]:
        for name in sorted(_attributes(node).keys() - _ATTRIBUTES):
            yield f"the attribute {(node / name).relative_to(store).as_posix()!r}"
        for entry in sorted(node.iterdir()):
            name = entry.relative_to(store).as_posix()
            if entry.name == "c" and _metadata(node).get("node_type") == "array":  # its chunks
                continue
            if entry.is_dir() and _matches(name, members):
                yield from added(entry)
            elif not (_matches(name, others) or _matches(entry.name, _NO_DATA)):
                yield repr(name)

    if found := next(added(store), None):
        raise FileExistsError(
            f"{store} holds {found}, which napari-mnn did not write, so it is never replaced. "
            "Move that out of it, or choose another name."
        )


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _attributes(node: Path) -> dict[str, Any]:
    return dict(_metadata(node).get("attributes") or {})


def _metadata(node: Path) -> dict[str, Any]:
    """Return what Zarr 3 records of an array or group, and nothing for any other path."""
    try:
        return dict(json.loads((node / "zarr.json").read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
