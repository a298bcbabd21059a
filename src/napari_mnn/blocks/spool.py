"""Read a lazy array only once when its chunks are much larger than our blocks."""

import itertools
import math
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn.blocks.chunks import PIECE_BYTES, chunks_of, piece_shape
from napari_mnn.blocks.source import is_dask, read
from napari_mnn.blocks.workers import Site

IN_MEMORY_BYTES = 2**26

MOST_LAYERS = 100
"""Each slice of a dask array visits all the layers of its graph, so more are merged into one."""


def read_once(
    array: Any, block: tuple[int, ...], scratch: Path, each: Callable[..., None], here: bool
) -> Any:
    """Return `array`, or a copy of it if reading it by blocks would decode each chunk often.

    `each` runs a task for each piece. `here` says that the blocks will be read in this process.
    """
    chunks = chunks_of(array)
    if not chunks:
        return array
    if math.prod(array.shape) * array.dtype.itemsize <= IN_MEMORY_BYTES:
        return read(array, ...) if here else array
    if is_dask(array) and len(array.dask.layers) > MOST_LAYERS:
        array = type(array)(dict(array.dask), array.name, array.chunks, meta=array._meta)
    sizes = zip(array.shape, chunks, block, strict=True)
    repeats = math.prod(1 if b >= n else min(1 + c / b, math.ceil(n / b)) for n, c, b in sizes)
    if repeats < 3 or np.ma.isMaskedArray(getattr(array, "_meta", None)):
        return array
    import dask.array as da

    folder = Path(tempfile.mkdtemp(dir=scratch))
    sides = da.core.normalize_chunks(piece_shape(array, PIECE_BYTES), array.shape)
    places = itertools.product(*(range(len(side)) for side in sides))
    regions = da.core.slices_from_chunks(sides)
    each(_save, array, [(_file(folder, p), r) for p, r in zip(places, regions, strict=True)])
    meta = np.empty((0,) * len(sides), array.dtype)
    return da.map_blocks(partial(_load, folder), chunks=sides, dtype=array.dtype, meta=meta)


def _file(folder: Path, place: tuple[int, ...]) -> Path:
    return folder / f"{'-'.join(map(str, place))}.npy"


def _save(site: Site, array: Any, piece: tuple[Path, tuple[slice, ...]]) -> None:
    site.tick()
    np.save(piece[0], read(array, piece[1]))


def _load(folder: Path, block_id: Any = None) -> Any:
    return np.load(_file(folder, block_id), mmap_mode="r").view(np.ndarray)
