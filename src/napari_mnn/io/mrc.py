"""MRC and CCP4 maps, tilt series and movies."""

import warnings
from pathlib import Path

import numpy as np

from napari_mnn.io.dimensions import Dimension, assemble
from napari_mnn.io.extras import library
from napari_mnn.io.lazy import RawArray
from napari_mnn.io.stack import Stack

_LETTERS = {1: "x", 2: "y", 3: "z"}


def read(path: Path) -> dict[str, Stack]:
    """Open an MRC file, also one whose header predates MRC2014."""
    mrcfile = library("mrcfile")
    with (
        warnings.catch_warnings(action="ignore"),
        mrcfile.open(path, permissive=True, header_only=True) as file,
    ):
        header, voxel = file.header, file.voxel_size
    dtype = mrcfile.utils.data_dtype_from_header(header)
    if dtype == np.int8 and header.dmax > 127:  # before MRC2014, most programs wrote them unsigned
        dtype = np.dtype(np.uint8)
    shape = mrcfile.utils.data_shape_from_header(header)
    order = [int(header[key]) for key in ("maps", "mapr", "mapc")]
    letters = [_LETTERS[axis] for axis in (order if set(order) == set(_LETTERS) else (3, 2, 1))]
    dimensions = [
        Dimension(letter, float(f"{voxel[letter]:.7g}") * np.arange(length), "Å")
        for letter, length in zip(letters[-len(shape) :], shape[-3:], strict=True)
    ]
    if len(shape) == 3 and header.ispg == 0:  # images, and no volume
        dimensions[0] = Dimension("plane")
    data = RawArray(path, shape, dtype, header.nbytes + int(header.nsymbt))
    return {"": assemble(data, [Dimension("plane")] * (len(shape) - 3) + dimensions, {})}
