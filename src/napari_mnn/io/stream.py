"""Pass an array to a file block by block, so that memory does not grow with the array."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from napari_mnn.blocks.source import read
from napari_mnn.io.lazy import Box, chunks_of

Progress = Callable[[float], None] | None
BLOCK_BYTES = 32 << 20


def block_shape(data: Any, budget: int, grain: Sequence[int] | None = None) -> tuple[int, ...]:
    """Return a block of about `budget` bytes: whole chunks of `data`, as contiguous as can be."""
    grain = grain or chunks_of(data)
    if grain is None or math.prod(grain) * data.dtype.itemsize > 8 * BLOCK_BYTES:
        grain = [1] * len(data.shape)
    block = list(map(min, grain, data.shape))
    for axis in reversed(range(len(block))):
        room = max(1, budget // (math.prod(block) * data.dtype.itemsize))
        block[axis] = min(data.shape[axis], block[axis] * room)
    return tuple(block)


def blocks(
    data: Any, progress: Progress, grain: Sequence[int] | None = None
) -> Iterator[tuple[Box, NDArray[Any]]]:
    """Yield the blocks of `data` with their places, reading each chunk once."""
    sides = [
        [slice(start, min(start + step, length)) for start in range(0, length, step)]
        for length, step in zip(data.shape, block_shape(data, BLOCK_BYTES, grain), strict=True)
    ]
    for done, box in enumerate(itertools.product(*sides), 1):
        yield box, read(data, box)
        if progress:
            progress(done / math.prod(map(len, sides)))


def write_raw(path: Path, offset: int, data: Any, dtype: DTypeLike, progress: Progress) -> None:
    """Write `data` in C order into an existing file, from `offset` on.

    This seeks and writes, because a full disk under a memory map kills the process.
    """
    strides = np.cumprod([np.dtype(dtype).itemsize, *data.shape[:0:-1]], dtype=np.int64)[::-1]
    with path.open("r+b") as file:
        for box, block in blocks(data, progress):
            values = np.ascontiguousarray(block, dtype)
            corner = offset + int(strides @ [side.start for side in box])
            cut = max(np.flatnonzero(np.not_equal(values.shape, data.shape)), default=0)
            for run in np.ndindex(values.shape[:cut]):
                file.seek(corner + int(np.dot(strides[:cut], run)))
                file.write(values[run].data)
