"""Planes that are wholly lost, filled from their neighbours along the stack."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

NEIGHBOURS = 6


def fill_lost_planes(planes: NDArray[Any], present: NDArray[np.bool_]) -> NDArray[Any]:
    """Spread `planes` over the channels × stack grid `present`, and fill the others by kriging.

    The weights follow from how fast the planes change with distance: a smooth spectrum gets a
    cubic-like interpolation, a noisy movie a wide average, and fast motion its nearest frames.
    """
    whole = np.zeros((*present.shape, planes[0].size), planes.dtype)
    whole[present] = planes.reshape(len(planes), -1)
    for stack, seen in zip(whole, present, strict=True):
        if seen.any() and not seen.all():
            _krige(stack, seen)
    lost = ~present.any(axis=1)
    whole[lost] = whole[~lost].mean(axis=0)
    return whole.reshape(*present.shape, *planes.shape[1:])


def _krige(stack: NDArray[Any], seen: NDArray[np.bool_]) -> None:
    known = np.flatnonzero(seen)
    for lost in np.flatnonzero(~seen):
        at = int(np.searchsorted(known, lost))
        near = known[max(0, at - NEIGHBOURS) : at + NEIGHBOURS]
        if at in (0, len(known)):  # nothing to interpolate between
            stack[lost] = stack[known[min(at, len(known) - 1)]]
            continue
        variogram = _variogram(stack, known[max(0, at - 4 * NEIGHBOURS) : at + 4 * NEIGHBOURS])
        system = np.ones((len(near) + 1,) * 2)
        system[:-1, :-1], system[-1, -1] = variogram(near[:, None] - near), 0
        weights = np.linalg.solve(system, [*variogram(near - lost), 1])[:-1]
        stack[lost] = stack[near[0]] + weights @ (stack[near] - stack[near[0]])


def _variogram(stack: NDArray[Any], known: NDArray[np.intp]) -> Any:
    """Fit the squared change over a lag h as noise + drift·h + a smooth, bending term in h."""
    from scipy.optimize import nnls

    def terms(lag: NDArray[Any]) -> NDArray[Any]:
        lag = np.abs(lag).astype(float)
        smooth = [1 - (1 + lag / r) * np.exp(-lag / r) for r in (1, 4)]
        return np.stack([lag > 0, lag, *smooth], axis=-1)

    sample = stack[known, :: stack.shape[1] // 2048 | 1].astype(np.float64)
    sample -= sample.mean(axis=0)
    gram = sample @ sample.T
    change = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    apart = known[:, None] - known
    lags = np.unique(apart[apart > 0])[:NEIGHBOURS]
    typical = np.array([np.mean(change[apart == lag]) for lag in lags])
    weights = np.array([0, 1.0, 0, 0])
    if len(lags) > 2 and typical.min() > 0:
        weights = 1e-6 * weights + nnls(terms(lags) * (typical[0] / typical)[:, None], lags**0)[0]
    return lambda lag: terms(lag) @ weights
