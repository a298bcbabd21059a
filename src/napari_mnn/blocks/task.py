"""What the block machinery needs to know about a method."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from napari_mnn.blocks.dtypes import float_type
from napari_mnn.solver.batch import Method
from napari_mnn.solver.sensor.instrument import Instrument


@dataclass(frozen=True)
class Stage:
    """A method, the tiles it wants, and what its estimate means.

    Attributes
    ----------
    size, overlap
        Of a tile: along the stack, then along each spatial axis.
    centred
        Whether the method is blind to a plane's offset, so that it may be taken out first.
    rewrites
        Whether the estimate stands for every value, or only for outliers and missing ones.
    alone
        Whether the method takes only one tile at a time.
    quorum
        A value is an outlier if the tiles that say so hold more than this share of its weight.
    screen
        The sensitivity of a screen, if only what that finds is to be solved. At 0, only gaps are.
    in_windows
        The method for small windows around what the screen finds.
    """

    method: Method
    size: tuple[int, ...]
    overlap: tuple[int, ...]
    device: str
    centred: bool = True
    rewrites: bool = False
    alone: bool = False
    quorum: float = 0.5
    screen: float | None = None
    in_windows: Method | None = None


@dataclass(frozen=True)
class Survey:
    """Asks for a calibration: the `known` one of each problem, or else a new one."""

    defects: bool
    known: Mapping[tuple[int, ...], Instrument] | None = None


@dataclass(frozen=True)
class Task:
    """Stages, of which each starts from the last one's answer, and what becomes of the result.

    Attributes
    ----------
    noise
        Whether observed values lose something besides outliers, returned as `noise`.
    keep_dtype
        Whether the result has the image's type even if it loses noise.
    stripes
        The spatial axis, 1 or 2, along which stripes to be removed run.
    """

    stages: tuple[Stage, ...]
    noise: bool = False
    keep_dtype: bool = False
    stripes: int | None = None
    survey: Survey | None = None

    @property
    def rewrites(self) -> bool:
        return self.stages[-1].rewrites

    def outputs(self, dtype: np.dtype[Any]) -> dict[str, np.dtype[Any]]:
        """The arrays of the result and their types, for an image of `dtype`."""
        real = float_type(dtype)
        restored = real if (self.rewrites or self.noise) and not self.keep_dtype else dtype
        arrays = {"restored": restored, "sparse": real, "replaced": np.dtype(bool)}
        return arrays | {"noise": real} if self.noise else arrays
