"""Write uncompressed values piece by piece, so that memory does not grow with the array."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from napari_mnn.blocks.chunks import pieces
from napari_mnn.blocks.progress import Callback


def write_raw(path: Path, offset: int, data: Any, dtype: DTypeLike, progress: Callback) -> None:
    """Write `data` in C order into an existing file, from `offset` on.

    This seeks and writes, because a full disk under a memory map kills the process.
    """
    strides = np.cumprod([np.dtype(dtype).itemsize, *data.shape[:0:-1]], dtype=np.int64)[::-1]
    with path.open("r+b") as file:
        for box, block in pieces(data, progress):
            values = np.ascontiguousarray(block, dtype)
            corner = offset + int(strides @ [side.start for side in box])
            cut = max(np.flatnonzero(np.not_equal(values.shape, data.shape)), default=0)
            for run in np.ndindex(values.shape[:cut]):
                file.seek(corner + int(np.dot(strides[:cut], run)))
                file.write(values[run].data)
