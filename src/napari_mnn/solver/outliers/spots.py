"""Small, brief spots among many impulses, told from chance clusters by their shape.

The rounds cannot predict such a spot, and so doubt it with the impulses. Here each cluster of like
errors is compared with a set of small shapes. Where one explains it far better than impulses do,
the values that fit it are taken back, and the shape fills in the rest.
"""

import itertools
import math
from collections.abc import Iterable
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
)
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import Matrix, across_space, averaging, blurred, distances, unshared
from napari_mnn.solver.neighbours import Offsets, around
from napari_mnn.solver.outliers.rates import COMMON, rate_of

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
    xp, shape = namespace(inlier), inlier.shape
    doubted = (inlier < 0.5) & batch.observed
    common = rate_of(doubted, batch.observed) > COMMON
    if not bool(xp.any(common)):
        return predicted, inlier
    estimate = predicted + inlier * (batch.values - predicted)
    search = _Search(batch, estimate, doubted, plain, common)
    predicted, inlier = (array.reshape(-1) * 1 for array in (predicted, inlier))
    surest = xp.zeros_like(inlier)
    step = max(512, len(inlier) // _shapes(len(shape) - 2)[1].size)
    for start in range(0, len(search.centres), step):
        # Offset by offset, so that no value is written twice at once. It follows the surest spot.
        for at, evidence, value, fits in search.examine(search.centres[start : start + step]):
            won = evidence > surest[at]
            at = at[won]
            surest[at], predicted[at] = evidence[won], value[won]
            inlier[at] = xp.maximum(inlier[at], fits[won])
    return predicted.reshape(shape), inlier.reshape(shape)


class _Search:
    """Each value's error against a background without spots, and where such errors cluster."""

    def __init__(
        self, batch: Batch, estimate: Array, doubted: Array, plain: Array, common: Array
    ) -> None:
        xp, self._shape = namespace(estimate), estimate.shape
        own = own_detail(estimate)
        variance = usual(own * own) + per_tile(batch.step**2 + 1e-6, own)
        seen = plain | (batch.observed & ~doubted)  # salt and pepper say nothing
        error = (batch.values - estimate + own) * seen
        rate = rate_of(doubted & seen, seen) + 1e-3
        agreement = _agreement(error, variance, seen, doubted)
        clustered = common & (xp.abs(agreement) > (0.2 + rate).clip(0.51, 0.95))
        (self.centres,) = xp.nonzero(clustered.reshape(-1))
        self._anywhere = (rate / (1.002 - rate) / per_tile(batch.span, own)).reshape(-1)
        self._by_centre = [array.reshape(-1) for array in (variance, xp.sign(agreement))]
        self._by_value = [a.reshape(-1) for a in (estimate, own, error, seen, seen & ~doubted)]

    def examine(self, centres: Array) -> Iterable[tuple[Array, ...]]:
        """For each offset from the centres that are spots: flat positions, the spot's log-odds
        (zero where it does not reach), its values, and the probability that those measured fit.
        """
        xp, (offsets, shapes) = namespace(centres), _shapes(len(self._shape) - 2)
        at, inside = around(centres, self._shape, offsets)
        variance, side = (array[centres] for array in self._by_centre)
        estimate, own, error, seen, held = (array[at] for array in self._by_value)
        anywhere = self._anywhere[centres // math.prod(self._shape[2:])]
        evidence, spot, fits = _match(error * side, seen & inside, variance, anywhere, shapes)
        spot *= side
        # A real shape that the rounds have followed is not improved by a rough likeness.
        added = xp.sum((spot - own) ** 2 * (inside & ~held), axis=0)
        found = (evidence > EVIDENCE) & (
            added > xp.sum((error - spot) ** 2 * (inside & held), axis=0)
        )
        if not bool(xp.any(found)):
            return ()
        parts = at, evidence * (inside & (spot * spot > variance)), estimate - own + spot, fits
        return zip(*(part[:, found] for part in parts), strict=True)


def own_detail(planes: Array) -> Array:
    """What neither the other planes nor a wide blur can say of each value."""
    own = unshared(planes - by_plane(plane_mean(planes), planes))
    return own - blurred(own, BACKGROUND)


def usual(square: Array) -> Array:
    """The mean of `square` around each value, to which a spot adds little."""
    capped = namespace(square).minimum(square, 9 * by_plane(plane_mean(square), square))
    return blurred(capped, BACKGROUND)


def _agreement(error: Array, variance: Array, seen: Array, doubted: Array) -> Array:
    """Near doubted values: the share of neighbours over 2 σ off to one side, with that sign."""
    xp = namespace(error)
    box = [like(averaging(distances(n) <= 1), error) for n in error.shape[2:]]
    far = error * error > 4 * variance
    above, below = (across_space(box, real(far & side)) for side in (error > 0, error < 0))
    voters = 1 if bool(xp.all(seen)) else across_space(box, real(seen)).clip(0.6, 1)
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
