"""Going through an array in pieces that read each of its chunks once."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import read

PIECE_BYTES = 2**25


def chunks_of(array: Any) -> tuple[int, ...] | None:
    """The shape of the pieces that `array` is read in, or None if any slice is cheap."""
    chunks = getattr(array, "chunks", None)
    return tuple(int(np.max(sizes)) for sizes in chunks) if chunks else None


def piece_shape(array: Any, budget: int, grain: Sequence[int] | None = None) -> tuple[int, ...]:
    """About `budget` bytes of whole chunks, or of whole `grain`s, as contiguous as can be."""
    grain = grain or chunks_of(array)
    if grain is None or math.prod(grain) * array.dtype.itemsize > 8 * PIECE_BYTES:
        grain = [1] * len(array.shape)
    piece = list(map(min, grain, array.shape, strict=True))
    for axis in reversed(range(len(piece))):
        room = max(1, budget // (math.prod(piece) * array.dtype.itemsize))
        piece[axis] = min(array.shape[axis], piece[axis] * room)
    return tuple(piece)


def pieces(
    array: Any, progress: Callback, grain: Sequence[int] | None = None
) -> Iterator[tuple[Region, NDArray[Any]]]:
    """Yield the pieces of `array` with their places."""
    sides = [
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(array.shape, piece_shape(array, PIECE_BYTES, grain), strict=True)
    ]
    for done, region in enumerate(itertools.product(*sides), 1):
        yield region, read(array, region)
        if progress:
            progress(done / math.prod(map(len, sides)))
