"""The probability that each value is an inlier, given a prediction of it from all the others.

An inlier misses its prediction by a Student-t error, whose scale is that of the inliers around it.
An outlier lands anywhere in the range, or on one of two piles (pepper and salt), at fitted `Rates`.
"""

import math

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    like,
    namespace,
    per_tile,
    plane_mean,
    real,
    to_numpy,
)
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import across_planes, across_space, distances, plane_distances
from napari_mnn.solver.neighbours import near_mode
from napari_mnn.solver.outliers.company import DENSE, LIKE, SPARSE, in_a_run, in_company
from napari_mnn.solver.outliers.rates import Rates, inlier_share
from napari_mnn.solver.outliers.scale import LocalScale

RAREST = 1e-5
"""The rate assumed where none is seen. It puts the threshold for a lone spike near 13 σ."""

CROWDED, HOPELESS = 0.36, 0.8
"""Rates beyond which medians mislead, and beyond which the "outliers" are simply the data."""

MANY_PLANES = 8
"""Among fewer, a plane that is unlike the others may only be coarse or noisy."""

SCATTERED = 0.002
"""The rate from which a pile is doubted from the outset."""

GRACE = 3
"""Rounds for which a point target is trusted, while the model learns it."""

WIDTH, PEAK = 3.6, 15 / 16
"""Student's t with ν = 6 is PEAK·(1 + e²/w)^-3.5 / √w, and w is about (ν - 2) σ²."""

NARROWEST = 3, 10
"""The least range of outliers, in σ: at first, when they still inflate σ, and in the end."""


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
        self._observed, self._gaps = real(batch.observed), not bool(xp.all(batch.observed))
        self._clusters: list[Array] = []
        self._targets: list[Array] = []  # what to trust in each of the next rounds
        self._keep = real(batch.keep) if bool(xp.any(batch.keep)) else None
        self._narrowest = self._widening = per_tile(np.full(len(values), NARROWEST[0]), values)
        self._span = per_tile(batch.span, values)
        piles = [(values == pile) & batch.observed for pile in (batch.low_pile, batch.high_pile)]
        self.plain = batch.observed & ~(piles[0] | piles[1])
        self._rates = Rates(batch, self.plain, piles)
        self.inlier, self.closeness = self._observed * 1, self._observed
        places = (xp.nonzero(pile.reshape(-1))[0] for pile in piles)
        self._piles = [(at, at // math.prod(values.shape[2:])) for at in places]
        if any(len(at) for at, _ in self._piles):
            self._doubt_piles(piles)

    @property
    def rate(self) -> NDArray[np.float64]:
        """By tile, the share of outliers that land anywhere in the range."""
        return to_numpy(self._rates.tile)[:, 0, 0].astype(float)

    def _doubt_piles(self, piles: list[Array]) -> None:
        """Doubt the values on a pile, except where they are denser than its rate explains."""
        xp, batch, values = self._xp, self._batch, self._batch.values
        box = [like(distances(n) <= 2, values) for n in values.shape[2:]]
        stack = like(plane_distances(batch.planes) <= 1, values)
        for kind, pile in enumerate(piles, 1):
            rate = by_plane(self._rates.planes[:, kind], values)
            if bool(xp.any(rate > SCATTERED)):
                excess = real(pile) - (0.4 + 0.6 * rate) * self._observed
                scattered = across_planes(stack, across_space(box, excess)) < 0
                self.inlier *= ~(pile & scattered & (rate > SCATTERED) & ~batch.keep)

    def start(self, predicted: Array) -> Array:
        """The first `inlier`, from a prediction that needs no model."""
        xp, batch = self._xp, self._batch
        self.weigh(predicted, first=True)
        # A heavy plane's outliers inflate its scale, so its first rate is far too low.
        least = 0 if len(batch.planes) >= MANY_PLANES else CROWDED
        crowded = (self._rates.tile[:, 0] > CROWDED) | (self._rates.heavy[:, 0] > least)
        crowded = by_plane(crowded, predicted)
        self._widening = 1 - 0.7 * real(crowded)
        self._narrowest = NARROWEST[0] + self._widening
        if bool(xp.any(crowded)):
            plain = real(self.plain & ~batch.keep)
            mode = near_mode(batch.values, plain, self._span, plane_distances(batch.planes))
            self.inlier += crowded * plain * (mode - self.inlier)
        return self.inlier

    def find_targets(self, detail: Array) -> Array:
        """Return `inlier`, with 1 where a pixel differs steadily from those beside it, by `detail`.

        Among dense outliers the first medians miss a point target, and no model would learn it.
        """
        if LIKE * self.rate.max() > DENSE:
            usual = plane_mean(self.inlier * abs(detail)) / (plane_mean(self.inlier) + 1e-10)
            far = self.plain & (abs(detail) > 4 * by_plane(usual, detail))
            found = in_a_run(detail, far, self.rate, plane_distances(self._batch.planes))
            self.inlier.reshape(-1)[found] = 1
            self._targets = [found] * GRACE
        return self.inlier

    def weigh(self, predicted: Array, first: bool = False) -> Array:
        """Update and return `inlier`."""
        xp, error = self._xp, self._batch.values - predicted
        if self._gaps:
            error *= self._observed
        square = error * error
        width = self._scale.variance(square, self.inlier, first)
        width *= WIDTH / self._sensitivity**2
        self.closeness = close = width / (width + square)
        tail = close * close
        tail *= close
        odds = self._odds_against_anywhere(square, width, tail)
        self._rates.fit(odds, tail, square, first, PEAK)
        rates = self._rates.planes
        hopeful = rates[:, 0] < HOPELESS
        rates = (rates + RAREST) / inlier_share(rates)
        against = by_plane(rates[:, 0] / PEAK * hopeful + 1e-30, odds)
        odds /= odds + against
        for kind, (at, plane) in enumerate(self._piles, 1):
            # An inlier is on a pile if it was clipped: a tail probability in place of a density.
            clipped = tail.reshape(-1)[at]
            clipped *= 0.16 + 0.84 * clipped * clipped * clipped
            odds.reshape(-1)[at] = clipped / (clipped + rates[:, kind].reshape(-1)[plane])
        if self._gaps:
            odds *= self._observed
        self.inlier = odds if self._keep is None else xp.maximum(odds, self._keep)
        self._take_back(error, first)
        return self.inlier

    def _take_back(self, error: Array, first: bool) -> None:
        """Trust the doubted values that have more company than chance would give them."""
        anywhere, low, high = to_numpy(self._rates.tile)[..., 0].T.astype(float)
        piled, counted = 2 * np.maximum(low, high), self._batch.observed
        if piled.max() > SPARSE:  # then a value on a pile neither has company nor is any
            counted = self.plain | (counted & (per_tile(piled, error) <= SPARSE))
            error *= counted
        if bool(self._xp.any(self._rates.heavy > 0)):  # likewise where a plane is heavy
            heavy = [by_plane(self._rates.heavy[:, kind] > 0, error) for kind in range(3)]
            counted = counted & ~heavy[0] & (self.plain | ~(heavy[1] | heavy[2]))
            error *= counted
        chance = np.clip(LIKE * anywhere + piled * (piled <= SPARSE), 1e-6, 0.9)
        doubted = (self.inlier < 0.5) & counted
        spread, lasting = in_company(error, doubted, chance)
        if first:  # a model would soon absorb part of a cluster and then doubt the rest of it
            tile = spread // math.prod(error.shape[1:])
            self._clusters = [spread[like(chance, error)[tile] < SPARSE]]
        found = [spread, lasting, *self._clusters, *self._targets[:1]]
        self.inlier.reshape(-1)[self._xp.concat(found)] = 1
        del self._targets[:1]

    def _odds_against_anywhere(self, square: Array, width: Array, tail: Array) -> Array:
        """The inliers' density, less its PEAK, over the outliers', which is one over their range.

        That range is the data's, but no less than the error, nor than NARROWEST: outliers any
        closer are noise.
        """
        endless, least = like(np.inf, square), self._narrowest**2 / 4
        self._narrowest = (self._narrowest + self._widening).clip(*NARROWEST)
        odds = square.clip(self._span**2, endless)
        odds /= width
        odds = odds.clip(least, endless)
        odds *= self.closeness
        odds **= 0.5
        odds *= tail
        return odds
