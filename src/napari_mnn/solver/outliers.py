"""The probability that each value is an inlier, given a prediction of it from all the others.

An inlier misses its prediction by a Student-t error, whose scale is that of the inliers around it.
An outlier lands anywhere in the range, or on one of two piles (pepper and salt). The rates of these
three kinds are fitted by expectation-maximisation.
"""

import functools
import math
import operator

import numpy as np

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    flat,
    like,
    namespace,
    per_tile,
    real,
    to_numpy,
)
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.company import SPARSE, in_company
from napari_mnn.solver.filters import (
    across_planes,
    across_space,
    coprime_stride,
    distances,
    plane_distances,
)
from napari_mnn.solver.neighbours import near_mode, shifted
from napari_mnn.solver.scale import LocalScale

RAREST = 1e-5
"""The rate assumed where none is seen. It puts the threshold for a lone spike near 13 σ."""

CROWDED, HOPELESS = 0.36, 0.8
"""Rates beyond which medians mislead, and beyond which the "outliers" are simply the data."""


class Outliers:
    """Weighs the values of a batch.

    Attributes
    ----------
    inlier
        The current probabilities; 0 where nothing is observed.
    closeness
        About 4 / (4 + z²), where z is a value's error in standard deviations of the inliers.
    plain
        Whether a value is observed and on neither pile.
    """

    def __init__(self, batch: Batch, sensitivity: float) -> None:
        self._xp = xp = namespace(batch.values)
        self._batch, self._scale, self._sensitivity = batch, LocalScale(batch), sensitivity
        values = batch.values
        self._observed = real(batch.observed)
        self._keep = real(batch.keep) if bool(xp.any(batch.keep)) else None
        self._narrowest = self._widening = per_tile(np.full(len(values), 3), values)
        self._span = per_tile(batch.span, values)
        self._stride = coprime_stride(math.prod(values.shape[1:]), 5000)
        piles = [(values == pile) & batch.observed for pile in (batch.low_pile, batch.high_pile)]
        self.plain = batch.observed & ~(piles[0] | piles[1])
        self._kinds = xp.stack([real(self._sample(kind)) for kind in (self.plain, *piles)], axis=1)
        self._shares = self._kinds / (xp.sum(self._kinds, axis=(1, 2), keepdims=True) + 1e-6)
        self._rates = like(np.tile([[0.3], [0], [0]], (len(values), 1, 1)), values)
        self.inlier, self.closeness = self._observed * 1, self._observed
        self._piles = [real(pile) for pile in piles] if bool(xp.any(piles[0] | piles[1])) else []
        self._highest = 1 + 0 * self._rates
        if self._piles:
            self._doubt_piles(piles)

    def _sample(self, array: Array) -> Array:
        return array.reshape(array.shape[0], -1)[:, :: self._stride]

    def _doubt_piles(self, piles: list[Array]) -> None:
        """Bound the piles' rates, and doubt their values except where they are too dense."""
        xp, batch, values = self._xp, self._batch, self._batch.values
        # Amid plain values, saturated regions and true zeros are rare but impulses are not.
        amid = functools.reduce(
            operator.and_, shifted(self.plain | ~batch.observed), batch.observed
        )
        box = [like(distances(n) <= 2, values) for n in values.shape[2:]]
        stack = like(plane_distances(batch.planes) <= 1, values)
        for kind, pile in enumerate(piles, 1):
            hits, total = (
                real(xp.count_nonzero(flat(a), axis=(1, 2))) for a in (amid & pile, amid)
            )
            share = xp.sum(self._shares[:, kind], axis=1)
            rate = (hits + share * (share < 0.5)) / (total + 1)
            self._rates[:, kind, 0], self._highest[:, kind, 0] = rate, 1.5 * rate
            rate = by_plane(rate, values)
            if bool(xp.any(rate > 0.002)):
                excess = self._piles[kind - 1] - (0.4 + 0.6 * rate) * self._observed
                scattered = across_planes(stack, across_space(box, excess)) < 0
                self.inlier *= ~(pile & scattered & (rate > 0.002) & ~batch.keep)

    def start(self, predicted: Array) -> Array:
        """The first `inlier`, from a prediction that needs no model."""
        xp, batch = self._xp, self._batch
        self.weigh(predicted, first=True)
        crowded = by_plane(self._rates[:, 0] > CROWDED, predicted)
        self._widening = 1 - 0.7 * real(crowded)
        self._narrowest = 3 + self._widening
        if bool(xp.any(crowded)):
            plain = real(self.plain & ~batch.keep)
            mode = near_mode(batch.values, plain, self._span, plane_distances(batch.planes))
            self.inlier += crowded * plain * (mode - self.inlier)
        return self.inlier

    def weigh(self, predicted: Array, first: bool = False) -> Array:
        """Update and return `inlier`."""
        xp = self._xp
        error = self._batch.values - predicted
        error *= self._observed
        square = error * error
        width = self._scale.variance(square, self.inlier, first)
        width *= 3.6 / self._sensitivity**2  # about (ν - 2) σ², for ν = 6 degrees of freedom
        self.closeness = close = width / (width + square)
        tail = close * close
        tail *= close
        odds = self._odds_against_anywhere(square, width, tail)
        self._fit_rates(xp.where(self._sample(self.plain), self._sample(odds), self._sample(tail)))
        rates = (self._rates + RAREST) / self._inlier_share()
        against = by_plane(rates[:, 0] * (self._rates[:, 0] < HOPELESS) + 1e-30, odds)
        if self._piles:
            # An inlier is on a pile if it was clipped: a tail probability in place of a density.
            odds *= self.plain
            odds += (0.16 + 0.84 * tail * tail * tail) * tail * ~self.plain
            against = against * self.plain + 1e-30
            for kind, pile in enumerate(self._piles, 1):
                against += pile * by_plane(rates[:, kind], odds)
        odds /= odds + against
        odds *= self._observed
        self.inlier = odds if self._keep is None else xp.maximum(odds, self._keep)
        anywhere, low, high = to_numpy(self._rates)[..., 0].T.astype(float)
        chance = np.clip(0.6 * anywhere + 2 * np.maximum(low, high), 1e-6, 0.9)
        doubted = (self.inlier < 0.5) & self._batch.observed
        spread, lasting = in_company(error, doubted, chance)
        if first:  # a model would soon absorb part of a cluster and then doubt the rest of it
            self._clusters = spread[
                like(chance, error)[spread // math.prod(error.shape[1:])] < SPARSE
            ]
        for positions in (spread, lasting, self._clusters):
            self.inlier.reshape(-1)[positions] = 1
        return self.inlier

    def _odds_against_anywhere(self, square: Array, width: Array, tail: Array) -> Array:
        """The inliers' density over the outliers', which is one over their range.

        That range is the data's, but no less than the error, nor than 10 σ: outliers any closer
        are noise. That bound starts at 3 σ and widens by rounds, since at first they inflate σ.
        """
        xp = self._xp
        least = self._narrowest**2 / 4
        self._narrowest = xp.clip(self._narrowest + self._widening, None, 10)
        odds = xp.maximum(square, self._span**2)
        odds /= width
        odds = xp.maximum(odds, least)
        odds *= self.closeness
        odds = xp.sqrt(odds)
        odds *= tail
        odds *= 15 / 16
        return odds

    def _inlier_share(self) -> Array:
        return 1 - self._rates.sum(axis=1, keepdims=True).clip(0, 0.95)

    def _fit_rates(self, odds: Array) -> None:
        """`odds` is tiles × samples. Piles get both tails there, so that doubt spares them."""
        xp, rates = self._xp, self._rates + 1e-3
        for _ in range(5):
            prior = rates.mT @ self._kinds
            posterior = prior / (prior + self._inlier_share() * odds[:, None] + 1e-30)
            self._rates = rates = xp.minimum(self._shares @ posterior.mT, self._highest)
