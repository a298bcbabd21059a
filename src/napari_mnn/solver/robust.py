"""Medians that skip NaN."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def nan_median(values: NDArray[Any], axis: int) -> NDArray[Any]:
    """`np.nanmedian` by one sort, which is several times faster, and silent about empty slices."""
    ordered = np.sort(values, axis)
    count = np.count_nonzero(ordered == ordered, axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, (count - k) // 2, axis) for k in (1, 0))
    return np.asarray((low / 2 + high / 2).squeeze(axis))


def typical(values: NDArray[Any]) -> float:
    """The median size of the values that are neither zero nor NaN, or zero if there are none."""
    sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    return float(np.partition(sizes, sizes.size // 2)[sizes.size // 2]) if sizes.size else 0.0
