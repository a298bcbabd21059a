"""The figures that every method reports of a solved tile."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, flat, namespace, to_numpy
from napari_mnn.solver.batch import Batch, Findings


def summarise(
    batch: Batch,
    estimate: Array,
    residuals: list[list[float]],
    converged: NDArray[np.bool_],
    **figures: NDArray[Any],
) -> list[Findings]:
    """Add singular values and, unless it is given, the noise level to a method's own figures."""
    xp = namespace(estimate)
    planes = flat(estimate)
    planes = planes - xp.mean(planes, axis=2, keepdims=True)
    squares = to_numpy(xp.linalg.eigvalsh(xp.astype(planes @ planes.mT, xp.float64)))
    singular = np.sqrt(squares[:, ::-1].clip(0)) * batch.spread[:, None]
    if "noise_level" not in figures:
        figures["noise_level"] = _noise_level(batch) * batch.spread
    return [
        Findings(
            bool(converged[tile]),
            residuals[tile],
            singular[tile].tolist(),
            {name: float(values[tile]) for name, values in figures.items()},
        )
        for tile in range(len(singular))
    ]


def _noise_level(batch: Batch) -> NDArray[np.float64]:
    """From the median difference between neighbours, along the stack and along the last axis."""
    levels = []
    for values, observed in zip(batch.values, batch.observed, strict=True):
        rows = slice(None, None, values.shape[1] // 8 + 1) if values.ndim > 2 else slice(None)
        change = np.where(to_numpy(observed[:, rows]), to_numpy(values[:, rows]), np.nan)
        for axis in (0, -1):
            if change.shape[axis] > 1:
                change = np.diff(change, axis=axis) / np.float32(2**0.5)
        known = np.abs(change[np.isfinite(change)])
        levels.append(1.4826 * np.median(known) if known.size else 0.0)
    return np.array(levels)
