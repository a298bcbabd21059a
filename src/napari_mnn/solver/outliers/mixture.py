"""The probability that each value is an inlier, given a prediction of it from all the others.

An inlier misses its prediction by a Student-t error, whose scale is that of the inliers around it.
An outlier lands anywhere in the range, or on pepper or salt, at the rates that were diagnosed.
"""

import math

import numpy as np

from napari_mnn.solver.arrays import Array, by_plane, like, namespace, per_tile, real, to_numpy
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import across_planes, across_space, distances, plane_distances
from napari_mnn.solver.neighbours import Vicinity, median_prediction, near_mode, rough_fill
from napari_mnn.solver.outliers.lines import suspect_lines
from napari_mnn.solver.outliers.scale import local_variance, tamed
from napari_mnn.solver.outliers.screen import suspect_rays

RAREST, SUSPECT = 0.003, 0.1
"""The prior chance of an outlier: at least, and in or beside what the screen found."""

CROWDED = 0.36
"""The rate beyond which a median follows the outliers, and the mode is used."""

WIDTH, PEAK = 3.6, 15 / 16
"""Student's t with ν = 6 is PEAK·(1 + e²/w)^-3.5 / √w, and w is about (ν - 2) σ²."""

NARROWEST = 10
"""The least range of outliers, in σ."""


class Mixture:
    """Weighs the values of a batch.

    Attributes
    ----------
    inlier
        The current probabilities; 0 where nothing is observed.
    variance
        Of the inliers' errors around each value.
    """

    def __init__(self, batch: Batch, lines: bool) -> None:
        self._xp = xp = namespace(batch.values)
        self._batch, values, apart = batch, batch.values, plane_distances(batch.planes)
        self._vicinity, self._span = Vicinity(apart, values), per_tile(batch.span, values)
        self._observed, self._keep = real(batch.observed), real(batch.keep)
        self._floor = batch.floor**2
        # A model learned from few pixels predicts them better than it would new ones.
        planes, pixels = values.shape[1], math.prod(values.shape[2:])
        self._overfit = (1 - min(0.9, planes / pixels)) ** -2 * (1 + 500 / (planes * pixels))
        sound = 1 - xp.sum(batch.rates, axis=2).clip(0, 0.95)
        anywhere, pepper, salt = (by_plane(batch.rates[..., k] / sound, values) for k in range(3))
        self._massed = batch.pepper | batch.salt
        self._any_massed = bool(xp.any(self._massed))
        self._odds = (anywhere + RAREST) / PEAK + 0 * values
        self.inlier = self._observed * 1
        if self._any_massed:
            self._odds = xp.where(self._massed, xp.where(batch.salt, salt, pepper), self._odds)
            self._flag_point_masses()
        filled = rough_fill(values, self.inlier, batch.planes)
        host = batch.on_host(), to_numpy(filled)
        self.lines = suspect_lines(*host) if lines else np.zeros(values.shape, bool)
        found, near = (like(mask | self.lines, values) for mask in suspect_rays(*host))
        self._odds += SUSPECT * near
        self.weigh(median_prediction(values, batch.observed, filled, apart), first=True)
        self.inlier *= 1 - found
        crowded = by_plane(batch.rates[..., 0] > CROWDED, values)
        if bool(xp.any(crowded)):
            plain = self._observed * ~self._massed * ~batch.keep
            mode = near_mode(values, plain, self._span, apart)
            self.inlier += crowded * plain * (mode - self.inlier)

    def _flag_point_masses(self) -> None:
        """Flag the values on a point mass, except where they are denser than its rate explains."""
        batch, values = self._batch, self._batch.values
        box = [like(distances(n) <= 2, values) for n in values.shape[2:]]
        stack = like(plane_distances(batch.planes) <= 1, values)
        for kind, mass in enumerate((batch.pepper, batch.salt), 1):
            expected = 0.4 + 0.6 * by_plane(batch.rates[..., kind], values)
            excess = across_planes(stack, across_space(box, real(mass) - expected * self._observed))
            self.inlier *= ~(mass & (excess < 0) & ~batch.keep)

    def weigh(self, predicted: Array, first: bool = False) -> Array:
        """Update and return `inlier`."""
        square = self._batch.error(predicted) ** 2
        weight = tamed(square, self.inlier, self._floor) if first else self.inlier
        self.variance = local_variance(self._vicinity, square, weight, self._floor)
        self.variance *= 1 if first else self._overfit
        self.inlier = self.posterior(square, self.variance)
        return self.inlier

    def posterior(self, square: Array, variance: Array) -> Array:
        """The probability of an inlier, for squared errors where inliers have this variance."""
        xp, width = self._xp, WIDTH * variance
        close = width / (width + square)
        tail = close * close
        tail *= close
        # Outliers range over the data's span, and no less than the error or the noise.
        reach = xp.maximum(square, self._span**2) / width
        likely = tail * xp.sqrt(reach.clip(NARROWEST**2 / WIDTH, math.inf) * close)
        if self._any_massed:  # an inlier on a point mass was clipped: a tail, not a density
            likely = xp.where(self._massed, tail * (0.16 + 0.84 * tail * tail * tail), likely)
        likely /= likely + self._odds
        likely *= self._observed
        return xp.maximum(likely, self._keep)
