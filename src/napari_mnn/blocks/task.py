"""What the block machinery needs to know about a method."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.survey import Survey
from napari_mnn.solver.batch import Method


@dataclass(frozen=True)
class Task:
    """A method, the tiles it wants, and what its estimate means.

    Attributes
    ----------
    size, overlap
        Of a tile: along the stack, then along each spatial axis.
    centred
        Whether the method is blind to a plane's offset, so that it may be taken out first.
    rewrites
        Whether the estimate stands for every value, or only for outliers and missing ones.
    noise
        Whether observed values lose something besides outliers, returned as `noise`.
    alone
        Whether the method takes only one tile at a time.
    keep_dtype
        Whether the result has the image's type even if it loses noise.
    quorum
        A value is an outlier if the tiles that say so hold more than this share of its weight.
    stripes
        The spatial axis, 1 or 2, along which stripes to be removed run.
    instrument
        For a method that needs a calibration: returns that of a problem, and calls the function
        that it is given while it works.
    """

    method: Method
    size: tuple[int, ...]
    overlap: tuple[int, ...]
    device: str
    centred: bool = True
    rewrites: bool = False
    noise: bool = False
    alone: bool = False
    keep_dtype: bool = False
    quorum: float = 0.5
    stripes: int | None = None
    instrument: Survey | None = None

    def outputs(self, dtype: np.dtype[Any]) -> dict[str, np.dtype[Any]]:
        """The arrays of the result and their types, for an image of `dtype`."""
        real = float_type(dtype)
        restored = real if (self.rewrites or self.noise) and not self.keep_dtype else dtype
        arrays = {"restored": restored, "sparse": real, "replaced": np.dtype(bool)}
        return arrays | {"noise": real} if self.noise else arrays
