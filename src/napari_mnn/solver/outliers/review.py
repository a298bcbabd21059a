"""The last word on doubted values: checks on the data itself, which can only spare them."""

import numpy as np

from napari_mnn.solver.arrays import Array, namespace, per_tile, real, tile_mean
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.neighbours import around, shifted

RARE = 0.005
"""Up to this share, outliers are checked one by one; beyond it, as a population."""

FAINT, FAR = 5, 7
"""In σ: a rare outlier must be beyond the first, and enough of a population beyond the second."""


def review(batch: Batch, predicted: Array, inlier: Array, closeness: Array, plain: Array) -> Array:
    """Return `inlier`, with 1 wherever the doubt was only of noise, texture or a small spot."""
    xp, error = namespace(inlier), batch.values - predicted
    doubted = (inlier < 0.5) & batch.observed
    if not bool(xp.any(doubted)):
        return inlier
    estimate, size = predicted + inlier * error, xp.abs(error)
    far = (closeness < 4 / (4 + FAR**2)) & (size > 3 * _roughness(estimate))
    observed = tile_mean(batch.observed)
    rare = doubted & (tile_mean(doubted) <= RARE * observed)
    faint = rare & (closeness > 4 / (4 + FAINT**2))
    spared = faint | _is_blunt(batch, error, estimate, rare & ~faint)
    for members, anywhere in ((doubted & plain, True), (doubted & ~plain, False)):
        if bool(xp.any(members)):
            population = _Population(real(members), observed)
            bounded = xp.minimum(size, per_tile(batch.span, size))
            least = xp.clip(30 * population.rate, None, 0.15) + anywhere * population.rate / 2
            natural = population.mean(far) < least
            if anywhere and bool(xp.any(population.rate > RARE)):
                natural |= (population.rate > RARE) & population.is_patterned(error, bounded)
            if bool(xp.any(natural)):
                spared = spared | (members & natural & (size < 5 * population.mean(bounded)))
    return xp.maximum(inlier, real(spared))


def _roughness(estimate: Array) -> Array:
    """Each tile's noise level with no model: from differences along the stack and the last axis."""
    xp, scale = namespace(estimate), 1.25
    for axis in (1, -1):
        if estimate.shape[axis] > 1:
            estimate, scale = xp.diff(estimate, axis=axis), scale / 2**0.5
    return scale * tile_mean(xp.abs(estimate).clip(0, 2))


def _is_blunt(batch: Batch, error: Array, estimate: Array, asked: Array) -> Array:
    """Which of the `asked` values fail to stand out, abruptly, by about their error.

    The top of a spot with σ ≥ 1 rises less over its neighbours than they do over theirs.
    """
    xp, blunt = namespace(error), namespace(error).zeros_like(asked)
    (positions,) = xp.nonzero(asked.reshape(-1))
    steps = np.eye(error.ndim - 1, dtype=np.intp)[1:][np.greater(error.shape[2:], 1)]
    if len(positions) == 0 or len(steps) == 0:
        return asked
    offsets = np.concatenate([n * steps for n in (1, -1, 2, -2)]).tolist()
    at = around(positions, error.shape, tuple(map(tuple, offsets)))[0]
    ring, outer = at[: 2 * len(steps)], at[2 * len(steps) :]
    values, observed, estimate = (a.reshape(-1) for a in (batch.values, batch.observed, estimate))
    own, error = values[positions], error.reshape(-1)[positions]
    beside, beyond = xp.mean(estimate[ring], axis=0), xp.mean(estimate[outer], axis=0)
    measured, square = xp.where(observed[ring], values[ring], estimate[ring]), error * error
    level = xp.sum((own - measured) * error < 0.25 * square, axis=0)
    rise = (own - beside) * error
    sharp = (level <= 1) & (rise < 1.7 * square) & (rise - (beside - beyond) * error > 0.2 * square)
    blunt.reshape(-1)[positions] = ~sharp
    return blunt


class _Population:
    """The doubted values of one kind, in each tile."""

    def __init__(self, members: Array, observed: Array) -> None:
        self._members, self._count = members, tile_mean(members) + 1e-12
        self.rate = self._count / observed

    def mean(self, array: Array) -> Array:
        return tile_mean(self._members * array) / self._count

    def is_patterned(self, error: Array, size: Array) -> Array:
        """Impulses fall independently, unlike a texture, and do not thin out from one side,
        unlike the bursts of a photon detector.
        """
        xp, centred = namespace(size), size - self.mean(size)
        square = centred * centred
        skewed = self.mean(square * centred) > 0.6 * self.mean(square) ** 1.5
        patterned = skewed & (self.mean(error > 0) > 0.95)
        space = tuple(range(2, size.ndim))
        expected = self.mean(xp.mean(self._members, axis=space, keepdims=True))
        for beside in shifted(self._members)[::2]:
            patterned |= xp.abs(self.mean(beside) - expected) > 0.25 * (1 - expected) + 0.02
        return patterned
