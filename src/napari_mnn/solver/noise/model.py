"""The noise of a tile: a variance for each value, and a correlation along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, like, real, to_numpy
from napari_mnn.solver.filters import (
    Matrix,
    across_space,
    along_stack,
    averaging,
    distances,
    plane_distances,
)

FAINTEST = 0.02
"""No frequency is taken to have less than this share of the mean noise."""


@dataclass(frozen=True)
class Noise:
    """`variance` has the tile's shape. `stack` and `space` are correlation matrices."""

    variance: Array
    stack: Matrix
    space: Sequence[Matrix]

    def mixed(self, rows: Array, planes: Array = slice(None)) -> Noise:
        """The noise of combinations of some planes, which are taken to be independent."""
        host = to_numpy(rows)
        weights = averaging(host**2) * power(host, self.stack[planes][:, planes])[:, None]
        variance = along_stack(weights, self.variance[:, planes])
        return Noise(variance, np.eye(len(rows)), self.space)

    def filtered(self, matrices: Sequence[Matrix]) -> Noise:
        """The noise after each spatial axis was multiplied by a matrix whose rows are local."""
        pools = [like(averaging(matrix**2), self.variance) for matrix in matrices]
        space = [m @ c @ m.T for m, c in zip(matrices, self.space, strict=True)]
        return Noise(across_space(pools, self.variance), self.stack, space)


def correlation_matrices(
    lags: NDArray[np.floating], planes: NDArray[np.intp], space: Sequence[int]
) -> tuple[Matrix, list[Matrix]]:
    """From axes × (the correlations at the first lags, then that of a whole line)."""
    apart = plane_distances(planes), *map(distances, space)
    stack, *matrices = (
        (line + (1 - line) * np.r_[1, near, 0])[np.minimum(far, len(near) + 1).astype(int)]
        * np.isfinite(far)
        for (*near, line), far in zip(lags.tolist(), apart, strict=False)
    )
    return stack, matrices


def power(rows: Matrix, correlation: Matrix) -> Matrix:
    """The variance that each row gives to noise of unit variance."""
    return np.asarray(np.vecdot(real(rows) @ real(correlation), rows)).clip(
        FAINTEST * np.vecdot(rows, rows)
    )
