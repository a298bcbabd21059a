"""Following an iteration tile by tile, and the figures that every method reports at its end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, flat, namespace, plane_mean, real, to_numpy
from napari_mnn.solver.batch import Batch, Solution
from napari_mnn.solver.tally import Tally

GROSS = 0.2
"""A value that a method moves by this share of the spread says nothing about the noise."""


class Convergence:
    """Keeps each tile's state from when it converged, so that its batch does not affect it."""

    def __init__(self, batch: Batch, limit: int) -> None:
        self._left = limit
        self._running = np.ones(len(batch.spread), bool)
        self._residuals: list[list[float]] = [[] for _ in batch.spread]
        self.kept: list[Array] = []

    @classmethod
    def direct(cls, batch: Batch) -> Convergence:
        """For a method that does not iterate."""
        convergence = cls(batch, 0)
        convergence._running[:] = False
        return convergence

    def record(self, residuals: NDArray[Any], tol: float, *state: Array) -> bool:
        """Note one iteration. Returns whether it was the last."""
        self._left -= 1
        for tile in np.flatnonzero(self._running):
            self._residuals[tile].append(float(residuals[tile]))
        converged = self._running & (residuals <= tol)
        stopping = converged if self._left else self._running
        if stopping.all():
            self.kept = list(state)
        elif stopping.any():
            self.kept = self.kept or [array * 1 for array in state]
            tiles = np.flatnonzero(stopping).tolist()
            for kept, array in zip(self.kept, state, strict=True):
                kept[tiles] = array[tiles]
        self._running = self._running & ~converged
        return not (self._left and self._running.any())

    def solution(
        self, batch: Batch, estimate: Array, outlier: Array, trusted: Array, **figures: NDArray[Any]
    ) -> Solution:
        """Add singular values and, unless it is given, the noise level to a method's figures."""
        xp, spread = namespace(estimate), batch.spread
        planes = flat(estimate) - plane_mean(estimate)
        squares = to_numpy(xp.linalg.eigvalsh(xp.astype(planes @ planes.mT, xp.float64)))
        singular = np.sqrt(squares[:, ::-1].clip(0)) * spread[:, None]
        if "noise_level" not in figures:
            figures["noise_level"] = _noise_level(batch, estimate, trusted) * spread
        tallies = [
            Tally(
                tiles=1,
                unconverged=int(self._running[tile]),
                residuals=self._residuals[tile],
                singular_values=singular[tile].tolist(),
                sums={name: [float(values[tile]), 1] for name, values in figures.items()},
            )
            for tile in range(len(spread))
        ]
        return Solution(estimate, outlier, tallies)


def plane_figures(batch: Batch, result: Array, *variances: Array) -> NDArray[np.float64]:
    """`Tally.planes` for one tile."""
    seen = real(batch.observed)
    share = plane_mean(seen)
    mean = by_plane(plane_mean(result * seen) / share, result)
    contrast = plane_mean((result - mean) ** 2 * seen) / share
    share, *squares = (to_numpy(a).ravel().astype(float) for a in (share, contrast, *variances))
    sizes = np.sqrt(np.clip(squares, 0, None)) * batch.spread
    root = np.sqrt(share * flat(seen).shape[2])
    return np.column_stack([batch.planes[:, 1], root, *(root * sizes)])


def _noise_level(batch: Batch, estimate: Array, trusted: Array) -> NDArray[np.float64]:
    """From differences between neighbours, along the stack and the last axis, in a few rows."""
    rows = slice(None, None, trusted.shape[2] // 4 + 1 if trusted.ndim > 3 else 1)
    values, estimate, trusted = (to_numpy(a[:, :, rows]) for a in (batch.values, estimate, trusted))
    levels = []
    for change in np.where(trusted & (abs(estimate - values) < GROSS), values, np.nan):
        for axis in (0, -1):
            finer = np.diff(change, axis=axis) / np.float32(2**0.5)
            change = finer if np.count_nonzero(np.isfinite(finer)) >= 10 else change
        sizes = np.sort(np.abs(change[np.isfinite(change)]))
        # The smallest 90% of a Gaussian's sizes average 0.657 σ.
        levels.append(sizes[: len(sizes) - len(sizes) // 10].mean() / 0.657 if sizes.size else 0)
    return np.array(levels, float)
