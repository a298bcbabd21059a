"""The last word on doubted values: checks on the data itself, which can only spare them."""

from napari_mnn.solver.arrays import Array, namespace, per_tile, real
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.neighbours import shifted

RARE = 0.02
"""Up to this share, outliers are checked one by one; beyond it, as a population."""


def review(batch: Batch, predicted: Array, inlier: Array, closeness: Array, plain: Array) -> Array:
    """Return `inlier`, with 1 wherever the doubt was only of noise, texture or a small spot."""
    xp, error = namespace(inlier), batch.values - predicted
    doubted = (inlier < 0.5) & batch.observed
    if not bool(xp.any(doubted)):
        return inlier
    estimate, size = predicted + inlier * error, xp.abs(error)
    far = (closeness < 4 / (4 + 7**2)) & (size > 3 * _roughness(estimate))
    observed = _total(real(batch.observed))
    rare = _total(real(doubted)) <= RARE * observed
    spared = rare & ~_is_sharp(batch, error, estimate) if bool(xp.any(rare)) else rare
    for members, anywhere in ((doubted & plain, True), (doubted & ~plain, False)):
        if bool(xp.any(members)):
            population = _Population(real(members), observed)
            bounded = xp.minimum(size, per_tile(batch.span, size))
            least = xp.clip(30 * population.rate, None, 0.15) + anywhere * population.rate / 2
            natural = population.mean(far) < least
            if anywhere and bool(xp.any(population.rate > RARE)):
                natural |= (population.rate > RARE) & population.is_patterned(error, bounded)
            spared = spared | (members & natural & (size < 5 * population.mean(bounded)))
    return xp.maximum(inlier, real(doubted & spared))


def _total(array: Array) -> Array:
    return namespace(array).sum(array, axis=tuple(range(1, array.ndim)), keepdims=True) + 1e-6


def _roughness(estimate: Array) -> Array:
    """Each tile's noise level with no model: from differences along the stack and the last axis."""
    xp, scale = namespace(estimate), 1.25
    for axis in (1, -1):
        if estimate.shape[axis] > 1:
            estimate, scale = xp.diff(estimate, axis=axis), scale / 2**0.5
    axes = tuple(range(1, estimate.ndim))
    return scale * xp.mean(xp.clip(xp.abs(estimate), None, 2), axis=axes, keepdims=True)


def _is_sharp(batch: Batch, error: Array, estimate: Array) -> Array:
    """Whether a value stands out from the pixels beside it by about its error, and abruptly.

    The top of a spot with σ ≥ 1 rises less over its neighbours than they do over theirs.
    """
    values, ring, outer = batch.values, shifted(estimate), shifted(estimate, 2)
    beside, beyond, square = sum(ring) / len(ring), sum(outer) / len(outer), error * error
    measured = shifted(estimate + batch.observed * (values - estimate))
    level = sum(real((values - other) * error < 0.25 * square) for other in measured)
    rise = (values - beside) * error
    return (level <= 1) & (rise < 1.7 * square) & (rise - (beside - beyond) * error > 0.2 * square)


class _Population:
    """The doubted values of one kind, in each tile."""

    def __init__(self, members: Array, observed: Array) -> None:
        self._members, self._count = members, _total(members)
        self.rate = self._count / observed

    def mean(self, array: Array) -> Array:
        return _total(self._members * array) / self._count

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
