"""What a sample of the raw values says: the steps they are counted in, and their point masses."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.filters import coprime_stride


def sample(values: NDArray[Any], observed: NDArray[np.bool_], count: int) -> NDArray[Any]:
    """Observed values from about `count` evenly scattered positions, sorted."""
    stride = coprime_stride(values.size, count)
    known = values.flat[::stride][observed.flat[::stride]]
    return np.sort(known if known.size >= 64 else values[observed])


def counting_step(ordered: NDArray[Any]) -> float:
    """The gap between levels, such as one photon's; next to zero for continuous values."""
    levels, counts = np.unique(ordered, return_counts=True)
    if np.count_nonzero(counts > max(1, counts.sum() / 1000)) > 1:
        with np.errstate(over="ignore"):
            return float(np.diff(levels).min())
    return float(np.array_equal(levels, np.rint(levels)))


def point_masses(ordered: NDArray[Any]) -> list[float]:
    """The low and the high point mass among sorted values; NaN where there is none.

    That is an end of the range if it repeats, or else a level far commoner than those beside it.
    """
    levels, counts = np.unique(ordered, return_counts=True)
    beside = np.pad(counts, 1)
    excess = counts - 3 * np.maximum(beside[2:], beside[:-2]) - 3
    middle = ordered[len(ordered) // 2]
    found = []
    for end, side in ((0, levels < middle), (-1, levels > middle)):
        best = end if counts[end] > 3 else np.argmax(excess * side)
        massed = counts[end] > 3 or (side[best] and excess[best] > 0)
        found.append(float(levels[best]) if massed and len(levels) > 1 else math.nan)
    return found
