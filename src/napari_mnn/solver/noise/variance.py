"""The variance of dense noise: a level for each plane, plus shot noise that grows with light."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, flat, like, namespace, split, to_numpy
from napari_mnn.solver.filters import Matrix, across_planes, across_space, dct, laplacian
from napari_mnn.solver.noise.model import power

RUN = 64
"""A plane is predicted from about this many others."""


FLAT = 1e-3
"""Light that varies by less than this share of the noise's variance says little of the gain."""


def residual(tile: Array, stack: Matrix, space: Sequence[Matrix]) -> Array:
    """The finest detail that other planes cannot predict, scaled to the noise's variance.

    This is HySime's regression, on those planes that share none of a plane's noise.
    """
    shape = tile.shape[2:]
    roughness = laplacian(shape)
    fine = roughness >= np.quantile(roughness, 0.4)
    spectrum = reduce(np.multiply.outer, (power(dct(len(c)), c) for c in space))
    detail = across_space([like(dct(n), tile) for n in shape], tile) * like(fine, tile)
    regression = unpredicted(detail, stack, fine.sum() / 4)
    spare = 1 - ((regression != 0).sum(axis=1, keepdims=True) - 1) / fine.sum()
    regression /= np.sqrt(spare * np.mean(spectrum * fine))
    detail = across_planes(like(regression, tile), detail)
    return across_space([like(dct(n).T, tile) for n in shape], detail)


def unpredicted(tile: Array, stack: Matrix, most: float) -> Matrix:
    """Rows that take from each plane its regression on at `most` this many others near it."""
    regression = np.zeros(stack.shape)
    for run in split(len(stack), math.ceil(len(stack) / np.clip(most, 1, RUN))):
        rows = flat(tile[:, run])[0]
        gram = to_numpy(rows @ rows.mT).astype(float)
        regression[run, run] = _regression(gram, stack[run, run] != 0)
    return regression


def _regression(gram: Matrix, shares: NDArray[np.bool_]) -> Matrix:
    """Rows that take from each plane its fit by all the planes that `shares` does not mark."""
    inverse = np.linalg.inv(gram + np.diag(1e-5 * np.diag(gram) + 1e-12))
    rows: Matrix = inverse / np.diag(inverse)[:, None]
    for plane in np.flatnonzero(shares.sum(axis=1) > 1):
        own = np.flatnonzero(shares[plane])
        rows[plane] = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own])[own == plane]
    return rows * (~shares | np.eye(len(rows), dtype=bool))


def fit_variance(
    square: Array, light: Array, gain: float | None, shot: Array
) -> tuple[Array, float]:
    """Fit squared residuals with a level for each plane and one slope in the light: the gain.

    This is reweighted least squares, with the squares capped so that edges count for little. No
    level falls below `shot`.
    """
    xp, shape = namespace(square), square.shape
    square, light = flat(square), flat(light)
    light = light - xp.mean(light, axis=2, keepdims=True)
    level = xp.mean(square, axis=2, keepdims=True) + 1e-10
    least, variance = level / 20, level + 0 * light
    for _ in range(3):
        capped = xp.minimum(square, 25 * variance)
        trust = (xp.min(least) / xp.maximum(variance, level / 4)) ** 2 + 1e-20
        total = xp.sum(trust, axis=2, keepdims=True)
        centre = xp.vecdot(trust, light)[..., None] / total
        lever = trust * (light - centre)
        rise, run = (float(xp.sum(xp.vecdot(lever, a))) for a in (capped, light))
        slope = gain or max(0.0, rise / (abs(run) + FLAT * float(xp.sum(total * level))))
        own = xp.vecdot(trust, capped)[..., None] / total - slope * centre
        variance = xp.maximum(xp.maximum(own, flat(shot)) + slope * light, least)
    return variance.reshape(shape), slope


def noisy_pixels(white: Array) -> Array:
    """By pixel: how many times the fitted variance it has, where chance cannot explain that.

    It is read from changes along the stack, which a spectrum of the pixel's own hardly has.
    """
    xp = namespace(white)
    if white.shape[1] < 3:
        return xp.ones_like(white[:, :1])
    size = xp.mean(xp.abs(white[:, 1:] - white[:, :-1]), axis=1, keepdims=True)
    middle, high = np.quantile(to_numpy(size), [0.5, 0.84]).tolist()
    return 1 + (size**2 / (middle + 3 * (high - middle) + 1e-6) ** 2 - 1).clip(0, None) * 2
