"""The probability that each value is an inlier, given a prediction of it from all the others.

An inlier misses its prediction by a Student-t error, whose scale is that of the inliers around it.
An outlier lands anywhere in the range, or on one of two piles (pepper and salt). The rates of these
three kinds are fitted by expectation-maximisation.
"""

import math

import numpy as np

from napari_mnn.solver.arrays import Array, by_plane, flat, like, namespace, per_tile, real, to_numpy
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import (
    across_planes,
    across_space,
    averaging,
    coprime_stride,
    distances,
    plane_distances,
)
from napari_mnn.solver.neighbours import BRIEF, in_company, median_prediction, shifted

RAREST = 1e-5
"""The rate assumed where none is seen. It puts the threshold for a lone spike near 13 σ."""


class Outliers:
    """Holds `inlier`, the current probabilities. They are 0 where nothing is observed."""

    def __init__(self, batch: Batch, sensitivity: float) -> None:
        self._xp = xp = namespace(batch.values)
        self._batch, self._sensitivity = batch, sensitivity
        values, space = batch.values, batch.values.shape[2:]
        self._apart = plane_distances(batch.planes)
        self._observed = real(batch.observed)
        self._keep = real(batch.keep) if bool(xp.any(batch.keep)) else None
        self._floor = per_tile(batch.step**2 / 4 + 1e-8, values)
        self._span = per_tile(batch.span, values)
        self._stride = coprime_stride(math.prod(values.shape[1:]), 8000)

        # The neighbourhood for the local scale: a soft 5×5 box, and the same pixel further along.
        scale = (0.5 / (3.8 ** len(space) - 1)) ** (1 / len(space))
        boxes = [(distances(n) <= 1) + 0.4 * (distances(n) == 2) for n in space]
        lasting = averaging((self._apart >= BRIEF) * (self._apart < 16) * np.exp(-self._apart / 4))
        self._box = [like(scale * box, values) for box in boxes]
        self._lasting = like(0.4 * lasting - scale ** len(space) * np.eye(len(lasting)), values)

        piles = [(values == pile) & batch.observed for pile in (batch.low_pile, batch.high_pile)]
        self._piles = [real(pile) for pile in piles]
        self._piled = real(piles[0] | piles[1]) if bool(xp.any(piles[0] | piles[1])) else None
        plain = batch.observed & ~piles[0] & ~piles[1]
        self.plain = plain
        self._kinds = xp.stack([real(self._sample(kind)) for kind in (plain, *piles)], axis=1)
        self._rates = like(np.tile([[0.1], [0], [0]], (len(values), 1, 1)), values)
        self.inlier = self._observed * 1
        if self._piled is not None:
            self._doubt_piles(plain, piles)

    def _sample(self, array: Array) -> Array:
        return array.reshape(array.shape[0], -1)[:, :: self._stride]

    def _doubt_piles(self, plain: Array, piles: list[Array]) -> None:
        """Start by doubting piled values, except where they are too dense to be scattered."""
        xp, values = self._xp, self._batch.values
        first, second = shifted(plain)[-2:]
        between = real(self._sample(first & second & self._batch.observed))[:, None]
        # Between two plain values, saturated regions and true zeros are rare but impulses are not.
        shares = xp.mean(self._kinds, axis=2, keepdims=True)
        shares /= xp.sum(shares, axis=1, keepdims=True) + 1e-30
        hits = xp.sum(self._kinds * between, axis=2, keepdims=True) + shares * (shares < 0.5)
        self._rates[:, 1:] = (hits / (xp.sum(between, axis=2, keepdims=True) + 1))[:, 1:]
        box = [like(distances(n) <= 2, values) for n in values.shape[2:]]
        for kind, pile in enumerate(piles, 1):
            rate = by_plane(self._rates[:, kind], values)
            if bool(xp.any(rate > 0.002)):
                excess = self._piles[kind - 1] - (0.4 + 0.6 * rate) * self._observed
                excess = across_planes(like(self._apart <= 1, values), across_space(box, excess))
                self.inlier *= ~(pile & (excess < 0) & (rate > 0.002) & ~self._batch.keep)

    def guess(self, filled: Array) -> Array:
        """A prediction to start from, before there is a model."""
        return median_prediction(self._batch.values, filled, self._apart)

    def weigh(self, predicted: Array, first: bool = False) -> Array:
        """Update and return `inlier`."""
        xp = self._xp
        error = self._batch.values - predicted
        error *= self._observed
        square = error * error
        width = self._variance(square, self._tame(square) if first else self.inlier)
        width *= 4 * self._sensitivity**-2  # (ν - 2) σ², for ν = 6 degrees of freedom
        near = width / (width + square)
        tail = near * near
        tail *= near
        # The inlier's density over the outlier's, one over the range, the error or 8 σ.
        odds = xp.maximum(square, self._span**2)
        odds /= width
        odds = xp.maximum(odds, like(16, odds))
        odds *= near
        odds = xp.sqrt(odds)
        odds *= 15 / 16 * tail
        self._fit_rates(xp.stack([self._sample(odds), *[self._sample(tail)] * 2], axis=1))
        rates = (self._rates + RAREST) / self._good()
        against = by_plane(rates[:, 0], odds)
        if self._piled is not None:
            # An inlier is on a pile if it was clipped: a tail probability in place of a density.
            odds += self._piled * (tail * (0.16 + 0.84 * tail * tail * tail) - odds)
            for kind, pile in enumerate(self._piles, 1):
                against = against + pile * by_plane(rates[:, kind] - rates[:, 0], odds)
        odds /= odds + xp.maximum(against, like(1e-7, odds))
        odds *= self._observed
        self.inlier = odds if self._keep is None else xp.maximum(odds, self._keep)
        self._protect(error)
        return self.inlier

    def _tame(self, square: Array) -> Array:
        """Weights that keep gross errors out of the scale while none is known to be an outlier."""
        xp, every = self._xp, coprime_stride(flat(square).shape[2], 200)
        trusted = flat(self.inlier)[..., ::every]
        ordered = xp.sort(flat(square)[..., ::every] + 1e13 * (1 - trusted), axis=2)
        rank = xp.astype(0.6 * xp.sum(trusted, axis=2, keepdims=True), xp.int64)
        typical = xp.clip(xp.take_along_axis(ordered, rank, axis=2), None, 1)
        size = square / (30 * (by_plane(typical, square) + self._floor))
        return self.inlier / (1 + xp.minimum(size, like(1e9, size)) ** 2)

    def _variance(self, square: Array, weight: Array) -> Array:
        """The inliers' mean squared error around each value, leaning on that of its plane."""
        xp = self._xp
        energy = weight * square
        plane = xp.sum(flat(energy), axis=2) / (xp.sum(flat(weight), axis=2) + 1e-6)
        plane = by_plane(plane, square) + self._floor
        energy /= plane
        variance = self._around(energy)
        variance /= self._around(weight)
        variance *= plane
        variance += self._floor
        return variance

    def _around(self, array: Array) -> Array:
        total = across_space(self._box, array)
        total += across_planes(self._lasting, array)
        total = self._xp.abs(total)
        total += 0.2
        return total

    def _good(self) -> Array:
        return self._xp.clip(1 - self._xp.sum(self._rates, axis=1, keepdims=True), 0.05, None)

    def _fit_rates(self, odds: Array) -> None:
        """`odds` is tiles × kinds × samples. Piles get the whole tail, so that doubt favours them."""
        xp = self._xp
        share = self._kinds / (xp.sum(self._kinds, axis=(1, 2), keepdims=True) + 1e-6)
        self._rates = self._rates + 1e-3
        for _ in range(4):
            posterior = self._rates / (self._rates + self._good() * odds + 1e-30)
            self._rates = xp.vecdot(posterior, share)[..., None]

    def _protect(self, error: Array) -> None:
        doubted = (self.inlier < 0.5) & self._batch.observed
        anywhere, low, high = to_numpy(self._rates)[..., 0].T.astype(float)
        chance = np.clip(0.6 * anywhere + np.maximum(low, high), 1e-6, 0.9)
        self.inlier.reshape(-1)[in_company(error, doubted, chance)] = 1
