"""Scattered faulty elements, predicted from the pixels around them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import split

REACH, PATCHES, RUN = 2, 800, 64
"""Pixels each way in a patch, the patches that are learned from, and the planes taken together."""

BUSIEST = 30
"""No patch counts for more than this many usual ones, or one with a ray would decide."""


def krige_elements(planes: NDArray[Any], faulty: NDArray[np.bool_]) -> NDArray[Any] | None:
    """Planes × elements: estimates for the `faulty` pixels, or None with too little to learn from.

    This is ordinary kriging of each principal component, with the covariance of its own patches.
    """
    side = 2 * REACH + 1
    index = np.pad(np.arange(faulty.size).reshape(faulty.shape), REACH, "reflect")
    patches = np.lib.stride_tricks.sliding_window_view(index, (side, side))
    inner = patches[REACH:-REACH, REACH:-REACH]
    places = np.random.default_rng(0).permutation(inner[..., 0, 0].size)[:PATCHES]
    taught = inner[np.unravel_index(places, inner.shape[:2])].reshape(-1, side * side)
    taught, asked = taught[~faulty.flat[taught].any(axis=1)], patches[faulty].reshape(-1, side**2)
    if len(taught) < 4 * side**2:
        return None
    flat, unknown = planes.reshape(len(planes), -1), faulty.flat[asked]
    runs = split(len(planes), max(1, round(len(planes) / RUN)))
    return np.concatenate([_krige(flat[run], taught, asked, unknown) for run in runs])


def _krige(
    planes: NDArray[Any],
    taught: NDArray[np.intp],
    asked: NDArray[np.intp],
    unknown: NDArray[np.bool_],
) -> NDArray[Any]:
    size = taught.shape[1]
    known = planes.take(taught, axis=1)
    known -= known @ np.full((size, 1), 1 / size, known.dtype)
    known /= np.abs(known).max() or 1
    known = known.astype(np.float32, copy=False)
    energy = np.vecdot(known, known)
    units = np.sqrt(np.median(energy, axis=1, keepdims=True))
    units += 0.1 * units.mean() + 1e-15
    energy = (energy / units**2).mean(axis=0)
    known /= np.sqrt(energy + BUSIEST * np.median(energy) + 1e-15)[:, None] * units[..., None]
    rows = known.reshape(len(known), -1)
    basis = np.linalg.eigh(rows @ rows.T)[1]
    components = (basis.T @ rows).reshape(known.shape)
    covariance = (components.mT @ components).astype(float)
    covariance += covariance[:, ::-1, ::-1]  # it is the same for a patch that is turned round
    level = np.trace(covariance, axis1=1, axis2=2)[:, None, None] / size + 1e-30
    precision = np.linalg.inv(covariance / level + 1e-4 * np.eye(size) + 1e3)  # the mean is free

    values = np.where(unknown, 0, planes.take(asked, axis=1).astype(float))
    mean = values.sum(axis=2, keepdims=True) / (~unknown).sum(axis=1, keepdims=True).clip(1)
    values = np.tensordot(basis.T, (values - mean) * ~unknown / units[..., None], 1)
    information, estimate = values @ precision, np.empty(values.shape[:2])
    patterns, which = np.unique(unknown, axis=0, return_inverse=True)
    for number, gaps in enumerate(map(np.flatnonzero, patterns)):
        alike = np.flatnonzero(which == number)
        fills = np.linalg.solve(
            precision[:, gaps[:, None], gaps], information[:, alike][..., gaps].mT
        )
        estimate[:, alike] = -fills[:, np.searchsorted(gaps, size // 2)]
    return np.asarray(mean[..., 0] + units * (basis @ estimate))
