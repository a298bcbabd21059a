"""Where results go: arrays in memory, or a Zarr store that appears only when it is finished."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.regions import extent

KEY, FORMAT = "napari_mnn", 1
"""The attribute that marks a finished store, and the version of the store's layout."""

JOURNAL, SCRATCH = "journal.jsonl", "scratch-"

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
    """Writes to `<store>.partial`, with a journal of finished layers, and renames it at the end."""

    def __init__(
        self, path: Path, shape: tuple[int, ...], chunks: tuple[int, ...], types: Types, job: str
    ) -> None:
        import zarr
        from zarr.codecs import BloscCodec

        self._path, self._types, self._job = path, types, job
        self.partial = path.with_name(f"{path.name}.partial")
        if self.partial.exists() and not (self.partial / JOURNAL).exists():
            if not self.partial.is_dir() or any(self.partial.iterdir()):
                raise FileExistsError(
                    f"{self.partial} exists, and is not an unfinished result. Move it, or "
                    "choose another store."
                )
            self.partial.rmdir()
        resuming = bool(self.journal())
        if not resuming:
            if self.partial.exists():
                shutil.rmtree(self.partial)
            self.partial.mkdir(parents=True)
        self.forget(0)
        for stale in self.partial.glob(f"{SCRATCH}*"):
            shutil.rmtree(stale)
        # No group is written until the end, so no reader takes the folder for a result.
        self._arrays = {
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
        shape = extent(index, self._arrays["restored"].shape)
        pieces = {name: np.zeros(shape, dtype) for name, dtype in self._types.items()}
        yield pieces
        for name, piece in pieces.items():
            self._arrays[name][index] = piece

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

    def finish(self, report: Any) -> None:
        import zarr

        zarr.open_group(self.partial, mode="a").attrs[KEY] = {"format": FORMAT, "report": report}
        replaced = self.partial / "replaced-result"
        if self._path.exists():
            self._path.rename(replaced)
        self.partial.rename(self._path)
        (self._path / JOURNAL).unlink()
        if (self._path / replaced.name).exists():
            shutil.rmtree(self._path / replaced.name)


def check_store(store: str | os.PathLike[str], overwrite: bool, inputs: list[Any]) -> Path:
    """The store's absolute path, if writing there can lose nothing that was not given up."""
    path = Path(store).expanduser().resolve()
    for array in inputs:
        for used in _files_of(array):
            if used.is_relative_to(path) or path.is_relative_to(used):
                raise ValueError(f"store={path} would overwrite the input {used}. Choose another.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another store, or pass overwrite=True.")
    if path.exists() and not (path / "sparse" / "zarr.json").exists():
        raise FileExistsError(
            f"{path} is not a napari-mnn result, so overwrite=True does not replace it. "
            "Remove it yourself, or choose another store."
        )
    return path


def _files_of(array: Any) -> Iterator[Path]:
    """The files behind a memmap, a local Zarr array, or a dask array that wraps either."""
    if getattr(array, "filename", None):
        yield Path(array.filename).resolve()
    if root := getattr(getattr(array, "store", None), "root", None):
        yield (Path(root) / array.path).resolve()
    if hasattr(array, "placed"):
        yield from _files_of(array.mask)
    for name, layer in getattr(getattr(array, "dask", None), "layers", {}).items():
        if name.startswith("original-"):
            for wrapped in layer.values():
                yield from _files_of(getattr(wrapped, "value", wrapped))


def open_store(store: str | os.PathLike[str]) -> tuple[dict[str, Any], Any]:
    """The lazy arrays and the report of a finished store."""
    import dask.array as da
    import zarr

    path = Path(store).expanduser().resolve()
    group = zarr.open_group(path, mode="r") if (path / "zarr.json").exists() else None
    mark: Any = group and group.attrs.get(KEY)
    if group is None or not mark:
        raise ValueError(
            f"{path} is not a finished napari-mnn result. If a run was stopped, run it again."
        )
    if mark["format"] > FORMAT:
        raise ValueError(f"{path} has format {mark['format']}. Upgrade napari-mnn to open it.")
    arrays = {name: da.from_array(a, a.chunks, name=False) for name, a in group.arrays()}
    return arrays, mark["report"]
