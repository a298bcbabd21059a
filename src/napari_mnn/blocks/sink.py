"""Where results go: arrays in memory, or a Zarr store that appears only when it is finished."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import extent
from napari_mnn.storage.layout import ARRAYS, EVENTS, FORMAT, JOURNAL, KEY, KINDS, SCRATCH
from napari_mnn.storage.results import Claim, store_path

Arrays = dict[str, NDArray[Any]]
Types = dict[str, np.dtype[Any]]


class TooLargeError(MemoryError):
    """The result does not fit in the free memory, and no `store` was given."""


def _room() -> int:
    import psutil

    return int(psutil.virtual_memory().available) - 500 * 2**20  # less the working memory


def fits_in_memory(shape: tuple[int, ...], dtype: DTypeLike) -> bool:
    """Whether the result of any task on such an image fits in the free memory."""
    return math.prod(shape) * (3 * float_type(np.dtype(dtype)).itemsize + 1) <= _room()


class MemorySink:
    def __init__(self, shape: tuple[int, ...], types: Types) -> None:
        size = math.prod(shape) * sum(dtype.itemsize for dtype in types.values())
        if size > max(_room(), 2**26):
            raise TooLargeError(
                f"The result for an image of shape {shape} needs {size / 1e9:.1f} GB, but only "
                f"{max(_room(), 0) / 1e9:.1f} GB of memory is free for it. Pass "
                'store="result.zarr" to write it to disk, or restore a part of the image.'
            )
        self.arrays = {name: np.zeros(shape, dtype) for name, dtype in types.items()}

    @contextmanager
    def writing(self, index: tuple[slice, ...]) -> Iterator[Arrays]:
        yield {name: array[index] for name, array in self.arrays.items()}

    def journal(self) -> list[Any]:
        return []

    def record(self, entry: Any) -> None:
        """Memory does not outlive the run, so there is nothing to resume."""

    def forget(self, count: int) -> None:
        """Nor anything to forget."""


class StoreSink:
    """Writes to a claimed store's `partial` folder, with a journal of finished layers."""

    def __init__(
        self, claim: Claim, shape: tuple[int, ...], chunks: tuple[int, ...], types: Types, job: str
    ) -> None:
        import zarr
        from zarr.codecs import BloscCodec

        self.partial, self._types, self._job = claim.partial, types, job
        resuming = bool(self.journal())
        if not resuming:
            claim.start_afresh()
        self.forget(0)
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

    @contextmanager
    def writing(self, index: tuple[slice, ...]) -> Iterator[Arrays]:
        shape = extent(index, self.arrays["restored"].shape)
        pieces = {name: np.zeros(shape, dtype) for name, dtype in self._types.items()}
        yield pieces
        for name, piece in pieces.items():
            self.arrays[name][index] = piece

    def add_events(self, events: Arrays | None) -> None:
        """Write the table as a group with an array for each column, and its kinds as numbers."""
        import zarr

        if events is not None:
            kinds = np.array([KINDS.index(kind) for kind in events["kind"]], np.uint8)
            group = zarr.open_group(self.partial / EVENTS, mode="w")
            group.attrs[KEY] = {"columns": list(events), "kinds": KINDS}
            for name, column in (events | {"kind": kinds}).items():
                group.create_array(name, data=column, chunks=(max(1, len(column)),))

    def journal(self) -> list[Any]:
        """What an earlier run of the same job recorded."""
        file = self.partial / JOURNAL
        # What follows the last line end was cut short by a kill or a full disk.
        lines = file.read_text(encoding="utf-8").split("\n")[:-1] if file.exists() else []
        return list(map(json.loads, lines[1:])) if lines[:1] == [self._job] else []

    def record(self, entry: Any) -> None:
        with (self.partial / JOURNAL).open("a", encoding="utf-8") as file:
            file.write(f"{json.dumps(entry)}\n")

    def forget(self, count: int) -> None:
        """Write the journal again without its last entries."""
        entries = self.journal()
        lines = [self._job, *map(json.dumps, entries[: len(entries) - count])]
        (self.partial / JOURNAL).write_text("".join(f"{line}\n" for line in lines), "utf-8")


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
