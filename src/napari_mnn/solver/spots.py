"""Small, brief spots among many impulses, told from chance clusters by their shape.

The rounds cannot predict such a spot, and so doubt it with the impulses. Here each cluster of like
errors is compared with a set of small shapes. Where one explains it far better than impulses do,
the values that fit it are taken back, and the shape fills in the rest.
"""

import itertools
import math
from functools import cache

import numpy as np

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    like,
    namespace,
    per_tile,
    plane_mean,
    real,
    tile_mean,
)
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import Matrix, across_space, averaging, bell, distances, unshared
from napari_mnn.solver.neighbours import Offsets, around

COMMON = 0.005
"""With fewer outliers than this, a spot has company enough to be kept without its shape."""

WIDTHS, SHIFTS = (1.0, 1.35, 1.9), (-1 / 3, 0, 1 / 3)
"""The σ of the Gaussian shapes, and their centres along each axis, in pixels."""

MISFIT = 0.1
"""How far, as a share of its height, a real spot may depart from the nearest shape."""

EVIDENCE = 14
"""The log-odds that a spot needs: about one chance cluster in a million values reaches it."""

BACKGROUND = 5
"""The σ, in pixels, over which a plane's own level and noise are averaged."""


def recover_spots(
    batch: Batch, predicted: Array, inlier: Array, plain: Array
) -> tuple[Array, Array]:
    """Return `predicted` and `inlier`, with the spots put back."""
    xp, values = namespace(inlier), batch.values
    doubted = (inlier < 0.5) & batch.observed
    common = tile_mean(doubted) > COMMON * tile_mean(batch.observed)
    if not bool(xp.any(common)):
        return predicted, inlier
    estimate = predicted + inlier * (values - predicted)
    own = own_detail(estimate)
    background = estimate - own
    variance = usual(own * own) + per_tile(batch.step**2 + 1e-6, own)
    error = (values - background) * plain
    rate = tile_mean(doubted & plain) / (tile_mean(plain) + 1e-6) + 1e-3
    agreement = _agreement(error, variance, plain, doubted)
    majority = xp.abs(agreement) > (0.2 + rate).clip(0.51, 0.95)
    (centres,) = xp.nonzero((majority & common).reshape(-1))
    anywhere = (rate / (1.002 - rate) / per_tile(batch.span, values)).reshape(-1)
    offsets, shapes = _shapes(values.ndim - 2)
    predicted, inlier, best = predicted * 1, inlier * 1, xp.zeros_like(values).reshape(-1)
    step = max(512, math.prod(values.shape) // shapes.size)
    for start in range(0, len(centres), step):
        centre = centres[start : start + step]
        at, inside = around(centre, values.shape, offsets)
        seen, noise = plain.reshape(-1)[at] & inside, variance.reshape(-1)[centre]
        side = xp.sign(agreement.reshape(-1)[centre])
        odds = anywhere[centre // math.prod(values.shape[1:])]
        evidence, spot, fits = _match(error.reshape(-1)[at] * side, seen, noise, odds, shapes)
        spot *= side
        # Where spots overlap, each value follows the surest.
        claim = evidence * (inside & (spot * spot > noise) & (evidence > EVIDENCE))
        if bool(xp.any(claim > 0)):
            for row, claims in enumerate(claim):
                won = claims > best[at[row]]
                here = at[row][won]
                best[here] = claims[won]
                predicted.reshape(-1)[here] = background.reshape(-1)[here] + spot[row][won]
                inlier.reshape(-1)[here] = xp.maximum(inlier.reshape(-1)[here], fits[row][won])
    return predicted, inlier


def own_detail(planes: Array) -> Array:
    """What neither the other planes nor a wide blur can say of each value."""
    own = unshared(planes - by_plane(plane_mean(planes), planes))
    return own - _blurred(own)


def usual(square: Array) -> Array:
    """The mean of `square` around each value, to which a spot adds little."""
    return _blurred(namespace(square).minimum(square, 9 * by_plane(plane_mean(square), square)))


def _blurred(array: Array) -> Array:
    return across_space(
        [like(averaging(bell(n, BACKGROUND)), array) for n in array.shape[2:]], array
    )


def _agreement(error: Array, variance: Array, plain: Array, doubted: Array) -> Array:
    """Near doubted values: the share of neighbours over 2 σ off to one side, with that sign."""
    xp = namespace(error)
    box = [like(averaging(distances(n) <= 1), error) for n in error.shape[2:]]
    far = error * error > 4 * variance
    above, below = (across_space(box, real(far & side)) for side in (error > 0, error < 0))
    voters = 1 if bool(xp.all(plain)) else across_space(box, real(plain)).clip(0.6, 1)
    return xp.where(above > below, above, -below) / voters * (across_space(box, real(doubted)) > 0)


def _match(
    error: Array, seen: Array, variance: Array, anywhere: Array, shapes: Matrix
) -> tuple[Array, Array, Array]:
    """Fit each upright shape to pixels × windows, against outliers of the density `anywhere`.

    Returns, for the best, its log-odds, its heights, and the probability that each value fits it.
    """
    xp, profiles = namespace(error), like(shapes[..., None], error)
    core = int((shapes > 0).all(axis=0).sum())
    raised = seen[:core] & (error[:core] > 0)
    heights = xp.where(raised, error[:core] / profiles[:, :core], math.inf)
    middle = (xp.sum(raised, axis=0) - 1).clip(0) // 2
    spots = profiles * xp.take_along_axis(xp.sort(heights, axis=1), middle[None, None], axis=1)
    fits = _density(error - spots, variance + (MISFIT * spots) ** 2)
    odds = (fits + anywhere) / (_density(error, variance) + anywhere)
    evidence = xp.sum(xp.log(odds) * seen, axis=1)
    best = xp.argmax(evidence, axis=0)[None, None]
    spot, fits = (xp.take_along_axis(array, best, axis=0)[0] for array in (spots, fits))
    return xp.max(evidence, axis=0), spot, seen * fits / (fits + anywhere)


def _density(error: Array, variance: Array) -> Array:
    """Student's t, with six degrees of freedom."""
    width = 5 * variance
    close = width / (width + error * error)
    return close * close * close * namespace(error).sqrt(close / width) * (15 / 16)


@cache
def _shapes(dimensions: int) -> tuple[Offsets, Matrix]:
    """A window's offsets, from its middle outwards, and shapes on them: Gaussian and flat."""
    grid = itertools.product(range(-2, 3), repeat=dimensions)
    offsets = np.array(sorted(grid, key=lambda offset: np.dot(offset, offset)))
    offsets = offsets[(offsets**2).sum(axis=1) <= 5]
    centres = np.array(list(itertools.product(SHIFTS, repeat=dimensions)))
    squares = ((offsets - centres[:, None]) ** 2).sum(axis=2)
    flat = [np.abs(offsets).max(axis=1) <= reach for reach in (1, 2)]
    shapes = np.vstack([*(np.exp(-squares / (2 * width**2)) for width in WIDTHS), *flat])
    return tuple((0, *offset) for offset in offsets.tolist()), shapes
