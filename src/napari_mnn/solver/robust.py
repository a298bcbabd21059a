"""Medians that skip NaN, and the peaks of groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def nan_median(values: NDArray[Any], axis: int) -> NDArray[Any]:
    """`np.nanmedian` by one sort, which is several times faster, and silent about empty slices."""
    ordered = np.sort(values, axis)
    if np.isnan(ordered.take(-1, axis)).any():
        count = np.count_nonzero(ordered == ordered, axis, keepdims=True)
        low, high = (np.take_along_axis(ordered, (count - k) // 2, axis) for k in (1, 0))
    else:
        low, high = (ordered.take([(values.shape[axis] - k) // 2], axis) for k in (1, 0))
    return np.asarray((low / 2 + high / 2).squeeze(axis))


def zero_for_nan(values: NDArray[Any]) -> NDArray[Any]:
    """In place, and several times faster than `np.nan_to_num`."""
    np.copyto(values, 0, where=np.isnan(values))
    return values


def typical(values: NDArray[Any]) -> float:
    """The median size of the values that are neither zero nor NaN, or zero if there are none."""
    sizes = np.abs(values)
    sizes = sizes[sizes > 0]
    return float(np.partition(sizes, sizes.size // 2)[sizes.size // 2]) if sizes.size else 0.0


def group_peaks(labels: NDArray[Any], heights: NDArray[Any]) -> NDArray[np.intp]:
    """The index of each label's largest height, of either sign."""
    order = np.argsort(-np.abs(heights), kind="stable")
    return np.asarray(order[np.unique(labels[order], return_index=True)[1]])
