"""Where results go: arrays in memory, or a Zarr store that appears only when it is finished."""

import math
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import Region, extent, within
from napari_mnn.solver.tally import Tally
from napari_mnn.storage.layout import ARRAYS, EVENTS, FORMAT, JOURNAL, KEY, KINDS, MARKERS, SCRATCH
from napari_mnn.storage.results import Claim, store_path
from napari_mnn.storage.targets import claimed, move_all, workspace

Arrays = dict[str, NDArray[Any]]
Types = dict[str, np.dtype[Any]]
Writing = tuple[Arrays, Callable[[Tally], None]]
"""Zeroed arrays for a block to fill, and where to hand in its tally."""

LONGEST_WRITE = 30
"""Seconds after which a worker that began to write is taken for dead."""


class TooLargeError(MemoryError):
    """The result does not fit in the free memory, and no `store` was given."""


def _room() -> int:
    import psutil

    return int(psutil.virtual_memory().available) - 500 * 2**20  # less the working memory


def fits_in_memory(shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    """Whether the result of any task on such an image fits in the free memory."""
    return math.prod(shape) * (3 * float_type(np.dtype(dtype)).itemsize + 1) <= _room()


class MemorySink:
    """Holds a box of the result."""

    def __init__(self, box: Region, types: Types) -> None:
        self._box, shape = box, extent(box)
        size = math.prod(shape) * sum(dtype.itemsize for dtype in types.values())
        if size > max(_room(), 2**26):
            raise TooLargeError(
                f"The result for an image of shape {shape} needs {size / 1e9:.1f} GB, but only "
                f"{max(_room(), 0) / 1e9:.1f} GB of memory is free for it. Pass "
                'store="result.zarr" to write it to disk, or restore a part of the image.'
            )
        self.arrays = {name: np.zeros(shape, dtype) for name, dtype in types.items()}

    @contextmanager
    def writing(self, index: tuple[slice, ...], name: str, checksum: int) -> Iterator[Writing]:
        index = within(index, self._box)
        yield {name: array[index] for name, array in self.arrays.items()}, lambda tally: None


class StoreSink:
    """Writes to a claimed store's `partial` folder, with a marker for each finished block."""

    def __init__(
        self, claim: Claim, shape: tuple[int, ...], chunks: tuple[int, ...], types: Types, job: str
    ) -> None:
        import zarr
        from zarr.codecs import BloscCodec

        self.partial, self._types = claim.partial, types
        self.door = self.partial / f"{SCRATCH}{secrets.token_hex(4)}"
        journal, markers = self.partial / JOURNAL, self.partial / MARKERS
        resuming = markers.exists() and journal.read_text(encoding="utf-8") == job
        if not resuming:
            claim.start_afresh()
            journal.write_text(job, encoding="utf-8")
        for stale in self.partial.glob(f"{SCRATCH}*"):
            shutil.rmtree(stale)
        # No group is written until the end, so no reader takes the folder for a result.
        (self.partial / "zarr.json").unlink(missing_ok=True)
        self.arrays = {
            name: zarr.open_array(self.partial / name, mode="r+")
            if resuming
            else zarr.create_array(
                self.partial / name,
                shape=shape,
                chunks=chunks,
                dtype=dtype.newbyteorder("="),
                compressors=BloscCodec(cname="lz4", shuffle="shuffle"),
            )
            for name, dtype in types.items()
        }
        markers.mkdir(exist_ok=True)

    @contextmanager
    def open(self) -> Iterator[Path]:
        """Let blocks write, and yield a folder for scratch files.

        A cluster cannot stop a task, so one of a stopped run might write over a later run's work.
        Each writer therefore keeps a file in the folder `door`, which goes only when it is empty.
        """
        self.door.mkdir()
        scratch = self.door.with_name(f"{self.door.name}-files")
        scratch.mkdir()
        try:
            yield scratch
        finally:
            deadline = time.monotonic() + LONGEST_WRITE
            while self.door.exists() and time.monotonic() < deadline:
                try:
                    self.door.rmdir()
                except OSError:
                    time.sleep(0.01)
            for folder in self.door, scratch:
                shutil.rmtree(folder, ignore_errors=True)

    def check_open(self) -> None:
        if not self.door.exists():
            raise FileNotFoundError(f"The run has ended, or this worker cannot see {self.partial}.")

    def recall(self, name: str, checksum: int) -> str | None:
        """A block's tally, if an earlier run wrote that block from the same input."""
        marker = self.partial / MARKERS / name
        # One without its last line end was cut short by a kill or a full disk.
        lines = marker.read_text(encoding="utf-8").split("\n") if marker.exists() else []
        return lines[1] if len(lines) == 3 and lines[0] == str(checksum) else None

    @contextmanager
    def writing(self, index: tuple[slice, ...], name: str, checksum: int) -> Iterator[Writing]:
        shape, marker = extent(index, self.arrays["restored"].shape), self.partial / MARKERS / name
        pieces = {name: np.zeros(shape, dtype) for name, dtype in self._types.items()}
        tallies: list[Tally] = []
        yield pieces, tallies.append
        (self.door / name).touch()
        try:
            marker.unlink(missing_ok=True)
            for array, piece in pieces.items():
                self.arrays[array][index] = piece
            marker.write_text(f"{checksum}\n{tallies[0].to_json()}\n", encoding="utf-8")
        finally:
            (self.door / name).unlink(missing_ok=True)


def write_events(store: Path, events: Arrays | None) -> None:
    """Write the table as a group with an array for each column, and its kinds as numbers."""
    import zarr

    if events is not None:
        kinds = np.array([KINDS.index(kind) for kind in events["kind"]], np.uint8)
        group = zarr.open_group(store / EVENTS, mode="w")
        group.attrs[KEY] = {"columns": list(events), "kinds": KINDS}
        for name, column in (events | {"kind": kinds}).items():
            group.create_array(name, data=column, chunks=(max(1, len(column)),))


def amend_store(
    store: str | os.PathLike[str], box: Region, arrays: Arrays, events: Arrays, report: Any
) -> None:
    """Change a box of a finished store. Its new table is written aside first, and swapped in."""
    import zarr

    path = store_path(store)
    with claimed(path), workspace(path) as aside:
        group: Any = zarr.open_group(path, mode="r+")
        mark = group.attrs[KEY]
        if mark["report"]["seconds"] != report["seconds"]:
            raise FileExistsError(f"{path} now holds another result. Open it again to edit that.")
        write_events(aside, events)
        for name, values in arrays.items():
            group[name][box] = values
        move_all([(path / EVENTS, aside / "old"), (aside / EVENTS, path / EVENTS)])
        group.attrs[KEY] = mark | {"report": report}


def open_store(store: str | os.PathLike[str]) -> tuple[dict[str, Any], Any]:
    """The lazy arrays, any events, and the report of a finished store."""
    import dask.array as da
    import zarr

    path = store_path(store)
    group = zarr.open_group(path, mode="r") if (path / "zarr.json").exists() else None
    mark: Any = None if group is None else group.attrs.get(KEY)
    if group is None or not mark:
        raise ValueError(
            f"{path} is not a finished napari-mnn result. If a run was stopped, run it again."
        )
    if mark["format"] > FORMAT:
        raise ValueError(f"{path} has format {mark['format']}. Upgrade napari-mnn to open it.")
    stored: dict[str, Any] = {name: group[name] for name in ARRAYS if name in group}
    arrays = {name: da.from_array(a, a.chunks, name=False) for name, a in stored.items()}
    if EVENTS in group:
        table: Any = group[EVENTS]
        events = {name: table[name][:] for name in table.attrs[KEY]["columns"]}
        arrays[EVENTS] = events | {"kind": np.array(table.attrs[KEY]["kinds"])[events["kind"]]}
    return arrays, mark["report"]
