"""The iteration of `restore`: a weighted MNN solve that learns its own weights.

Each round refits the penalty to the current estimate (`Prior`), takes two splitting steps, reads
off a prediction of every value from all the others, and weighs the values by it (`Mixture`).
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from napari_mnn.solver.arrays import (
    Array,
    by_plane,
    flat,
    namespace,
    plane_mean,
    tile_mean,
    to_numpy,
)
from napari_mnn.solver.automatic.prior import Prior
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import plane_distances
from napari_mnn.solver.neighbours import beside, rough_fill, steady_detail
from napari_mnn.solver.outliers.mixture import Mixture

RELAXATION = 1.7

LONG_ROUNDS = (0, 3)
"""Rounds that open with long steps, since short ones barely move a pixel that is mostly missing."""


class Fit(NamedTuple):
    """Where a round ends. `step` is by plane, in squared units of the values."""

    predicted: Array
    weight: Array
    variance: Array
    step: Array
    smoothness: Array


class Rounds:
    """Starts from `weight`, which stays as it is unless there is a `judge`."""

    def __init__(self, batch: Batch, weight: Array, judge: Mixture | None = None) -> None:
        self._xp = xp = namespace(batch.values)
        self._values, self._judge = batch.values, judge
        self.count = 0
        self._gaps = batch.has_gaps
        self._weight, self._estimate = weight, _start(batch, weight)
        self._prior = Prior(self._estimate)
        # The splitting's state, and how far that is from the data's proximal point.
        self._v, self._dual = self._estimate * 1, xp.zeros_like(self._estimate)

    def advance(self) -> tuple[Fit, NDArray[Any]]:
        """Run a round. Also returns, by tile, how far it moved the estimate."""
        xp, prior, values, weight = self._xp, self._prior, self._values, self._weight
        number, self.count = self.count, self.count + 1
        known, before = plane_mean(weight), prior.step
        prior.learn(self._estimate, known, settled=min(1, number / 8))
        if before is not None:
            self._shorten(by_plane(xp.clip(prior.step / before, None, 1), values))
        leverage = by_plane(prior.leverage, values)
        proximal_weight = weight * (1 - leverage)
        proximal_weight += leverage
        proximal_weight = xp.divide(weight, proximal_weight, out=proximal_weight)
        if self._gaps and number in LONG_ROUNDS:
            for power in range(12, 0, -1):
                self._split(proximal_weight, 1, 2.0**power)
                self._shorten(0.5)
        predicted = self._split(proximal_weight, 2)
        predicted += leverage * self._dual
        if self._judge is not None:
            self._weight = self._judge.weigh(predicted)
        previous, self._estimate = self._estimate, predicted + self._weight * (values - predicted)
        step = prior.step * prior.units**2
        variance = weight if self._judge is None else self._judge.variance
        fit = Fit(predicted, self._weight, variance, by_plane(step, values), prior.smoothness)
        return fit, _movement(self._estimate - previous, prior.leverage * step, known)

    @property
    def may_stop(self) -> bool:
        return not self._gaps or self.count > LONG_ROUNDS[-1]

    def _shorten(self, factor: Any) -> None:
        """Keep the dual variable, v - z over the step, as the step shrinks."""
        self._v += self._dual * (factor - 1)
        self._dual *= factor

    def _split(self, proximal_weight: Array, steps: int, longer: float = 1) -> Array:
        """Douglas–Rachford steps. Returns the penalty's proximal point."""
        v = self._v
        for _ in range(steps):
            reflected = self._values - v
            reflected *= proximal_weight
            z = v + reflected
            reflected += z
            x = self._prior.shrink(reflected, longer)
            z -= x
            z *= RELAXATION
            v -= z
        self._dual = v - self._values
        self._dual *= proximal_weight
        return x


def _movement(change: Array, variance: Array, known: Array) -> NDArray[Any]:
    """The size of a change against the error of a prediction, by tile."""
    square = flat(change * change)
    square *= known / (variance + 1e-20)
    # Capped, so that a few values which keep changing sides do not hold up the tile.
    return to_numpy(tile_mean(square.clip(0, 1)) ** 0.5 / (1 + tile_mean(known))).ravel()


def _start(batch: Batch, weight: Array) -> Array:
    """The first estimate, from neighbours alone."""
    spatial = beside(rough_fill(batch.values, weight, batch.planes))
    guess = spatial + steady_detail(batch.values - spatial, weight, plane_distances(batch.planes))
    return guess + weight * (batch.values - guess)
