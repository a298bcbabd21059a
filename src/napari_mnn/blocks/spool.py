"""Read a lazy array only once when its chunks are much larger than our blocks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.chunks import PIECE_BYTES, chunks_of, pieces
from napari_mnn.blocks.source import read

IN_MEMORY_BYTES = 2**26


@dataclass(frozen=True)
class Spool:
    """An array in a scratch file, mapped only for each access so that it holds no memory."""

    path: Path
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, index: Any) -> NDArray[Any]:
        return np.array(np.memmap(self.path, self.dtype, "r", shape=self.shape)[index])

    def __setitem__(self, index: Any, piece: NDArray[Any]) -> None:
        np.memmap(self.path, self.dtype, "r+", shape=self.shape)[index] = piece


def read_once(
    array: Any, block: tuple[int, ...], scratch: Callable[[], Path], tick: Callable[[], None]
) -> Any:
    """Return `array`, or a copy of it if reading it by blocks would decode each chunk often."""
    chunks = chunks_of(array)
    if not chunks or len(chunks) != len(block):
        return array
    shape, size = tuple(array.shape), math.prod(array.shape) * array.dtype.itemsize
    if size <= IN_MEMORY_BYTES:
        return read(array, ...)
    sizes = zip(shape, chunks, block, strict=True)
    repeats = math.prod(1 if b >= n else min(1 + c / b, math.ceil(n / b)) for n, c, b in sizes)
    if repeats < 3 or np.ma.isMaskedArray(getattr(array, "_meta", None)):
        return array
    copy = Spool(scratch(), shape, array.dtype)
    with copy.path.open("wb") as file:  # real zeros: on a full disk a mapped hole would crash
        for start in range(0, size, PIECE_BYTES):
            tick()
            file.write(bytes(min(PIECE_BYTES, size - start)))
    for region, piece in pieces(array, lambda _: tick()):
        copy[region] = piece
    return copy
