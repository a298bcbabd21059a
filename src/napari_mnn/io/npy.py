"""NumPy's ``.npy`` files."""

from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from napari_mnn.blocks.progress import Callback
from napari_mnn.io.errors import BadFileError
from napari_mnn.io.lazy import RawArray, transposed
from napari_mnn.io.raw import write_raw
from napari_mnn.io.stack import Stack


def read(path: Path) -> dict[str, Stack]:
    """Open an NPY file."""
    with path.open("rb") as file:
        old = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
        offset = file.tell()
    if dtype.hasobject or not shape:
        raise BadFileError(f"{path.name} holds Python objects or a lone value, not an image.")
    step = -1 if fortran else 1
    data = RawArray(path, shape[::step], dtype, offset)
    return {"": Stack(transposed(data, range(len(shape))[::step]))}


def write(path: Path, stack: Stack, progress: Callback) -> None:
    """Write the values alone: the format has no place for more."""
    dtype, shape = np.dtype(stack.data.dtype), tuple(map(int, stack.data.shape))
    with path.open("wb") as file:
        header = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
        npy.write_array_header_1_0(file, header)
        offset = file.tell()
    write_raw(path, offset, stack.data, dtype, progress)
