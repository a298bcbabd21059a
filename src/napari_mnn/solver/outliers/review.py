"""The last word on doubted values: checks on the data itself, which can only spare them."""

import numpy as np

from napari_mnn.solver.arrays import Array, namespace, per_tile, real, tile_mean
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import blurred
from napari_mnn.solver.neighbours import BRIEF, around, shifted
from napari_mnn.solver.outliers.rates import COMMON, heavy_planes, rate_of

FAINT, FAR = 5, 7
"""In σ: a rare outlier must be beyond the first, and enough of a population beyond the second."""

CLUSTERING = 0.25
"""How much likelier than chance an impulse may be beside another, since spots are doubted too.
Heavy planes are allowed less: a plane that is only unlike the others is doubted along its edges."""

VICINITY = 4
"""The σ, in pixels, over which the rate of impulses is taken to be even."""


def review(batch: Batch, predicted: Array, inlier: Array, closeness: Array, plain: Array) -> Array:
    """Return `inlier`, with 1 wherever the doubt was only of noise, texture or a small spot."""
    xp, error = namespace(inlier), batch.values - predicted
    doubted = (inlier < 0.5) & batch.observed
    if not bool(xp.any(doubted)):
        return inlier
    size = xp.abs(error)
    far = (closeness < 4 / (4 + FAR**2)) & (size > 3 * _roughness(predicted + inlier * error))
    loose, piled = doubted & plain, doubted & ~plain
    heavy = loose & heavy_planes(loose, batch.observed)
    groups = (loose & ~heavy, CLUSTERING), (heavy, CLUSTERING / 3), (piled, None)
    for members, clustering in groups:
        if bool(xp.any(members)):
            population = _Population(real(members), batch.observed)
            bounded = xp.minimum(size, per_tile(batch.span, size))
            anywhere, common = clustering is not None, population.rate > COMMON
            least = xp.clip(30 * population.rate, None, 0.15) + anywhere * population.rate / 2
            natural = population.mean(far) < least
            if clustering is not None and bool(xp.any(common)):
                natural |= common & population.is_patterned(error, bounded, clustering)
            if bool(xp.any(natural)):
                spared = members & natural & (size < 5 * population.mean(bounded))
                inlier, doubted = xp.maximum(inlier, real(spared)), doubted & ~spared
    rare = doubted & (rate_of(doubted, batch.observed) <= COMMON)
    if not bool(xp.any(rare)):
        return inlier
    faint = rare & (closeness > 4 / (4 + FAINT**2))
    blunt = _is_blunt(batch, error, predicted + inlier * error, doubted, rare & ~faint)
    return xp.maximum(inlier, real(faint | blunt))


def _roughness(estimate: Array) -> Array:
    """Each tile's noise level with no model: from differences along the stack and the last axis."""
    xp, scale = namespace(estimate), 1.25
    for axis in (1, -1):
        if estimate.shape[axis] > 1:
            estimate, scale = xp.diff(estimate, axis=axis), scale / 2**0.5
    return scale * tile_mean(xp.abs(estimate).clip(0, 2))


def _is_blunt(batch: Batch, error: Array, estimate: Array, doubted: Array, asked: Array) -> Array:
    """Which of the `asked` values fail to stand out, abruptly, by about their error.

    The top of a spot with σ ≥ 1 rises less over its neighbours than they do over theirs. If the
    spot is brief, its top is hard to predict too, and only an error that dwarfs the spot counts.
    """
    xp, blunt = namespace(error), namespace(error).zeros_like(asked)
    (positions,) = xp.nonzero(asked.reshape(-1))
    along, *steps = np.eye(error.ndim - 1, dtype=np.intp)[np.greater((2, *error.shape[2:]), 1)]
    if len(positions) == 0 or len(steps) == 0:
        return asked
    ring, outer, far = (
        around(positions, error.shape, tuple(tuple(s * step) for step in moves for s in (n, -n)))[0]
        for moves, n in ((steps, 1), (steps, 2), ([along], BRIEF))
    )
    values, observed, estimate = (a.reshape(-1) for a in (batch.values, batch.observed, estimate))
    own, error = values[positions], error.reshape(-1)[positions]
    say = 1.001 - real(doubted.reshape(-1)[ring])  # the other half of a peak is no background
    beside = xp.sum(estimate[ring] * say, axis=0) / xp.sum(say, axis=0)
    measured = xp.where(observed[ring], values[ring], estimate[ring])
    level = xp.sum((own - measured) / error < 0.25, axis=0)
    rise, flank = (own - beside) / error, (beside - xp.mean(estimate[outer], axis=0)) / error
    on_a_spot = (flank > 0.25) & xp.all((beside - estimate[far]) / error > 0.4, axis=0)
    blunt.reshape(-1)[positions] = (level > 1) | (rise > 1.7) | (rise - flank < 0.2) | on_a_spot
    return blunt


class _Population:
    """The doubted values of one kind, in each tile."""

    def __init__(self, members: Array, observed: Array) -> None:
        self._members, self._count = members, tile_mean(members) + 1e-12
        self.rate = self.mean(rate_of(members, observed))

    def mean(self, array: Array) -> Array:
        return tile_mean(self._members * array) / self._count

    def is_patterned(self, error: Array, size: Array, clustering: float) -> Array:
        """Impulses fall independently, unlike a texture, and do not thin out from one side,
        unlike the bursts of a photon detector.
        """
        xp, centred = namespace(size), size - self.mean(size)
        square = centred * centred
        skewed = self.mean(square * centred) > 0.6 * self.mean(square) ** 1.5
        patterned = skewed & (self.mean(error > 0) > 0.95)
        expected = self.mean(blurred(self._members, VICINITY))
        allowed = clustering * (1 - expected) ** 2 + 0.02
        for beside in shifted(self._members)[::2]:
            patterned |= xp.abs(self.mean(beside) - expected) > allowed
        return patterned
