"""How common impulses are, from small patches of every plane.

Impulses differ from photon bursts, fine texture and the zeros of a threshold in one testable way:
where they fall says nothing about the scene. So a rate is what remains in the quietest places.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import by_plane, real
from napari_mnn.solver.filters import plane_distances
from napari_mnn.solver.neighbours import Vicinity, beside, moved, rough_fill, shifted
from napari_mnn.solver.outliers.scale import local_variance, tamed
from napari_mnn.solver.robust import nan_median

Floats = NDArray[Any]
Mask = NDArray[np.bool_]

GROSS = 0.25
"""An error of this share of the range is more than texture."""

EVEN = 0.3, 0.7
"""Impulses that land anywhere put about half of such errors in the farther half of their room.
A noise's tail thins out, and counts take only a few values."""

FOLLOWS = 0.15
"""Bright values follow the scene if they lie this many σ into its lighter places, on average."""

FAR = 6
"""In σ of the local noise."""

RAREST, HOPELESS = 0.002, 0.88
"""Rarer impulses need no rate, and commoner ones are simply the data."""


class Probes:
    """Patches × planes × space, scaled to a range of 0 to 1. Every rate is by plane."""

    def __init__(self, values: Floats, planes: NDArray[np.intp]) -> None:
        self._values, self._planes = values, planes
        self._vicinity = Vicinity(plane_distances(planes), values)
        rim = [(int(n > 4),) * 2 for n in values.shape[2:]]  # there a median counts pixels twice
        self._inner = np.pad(np.ones(np.array(values.shape[2:]) - np.sum(rim, 1), bool), rim)

    def mass_rate(self, mass: Mask, level: float, plain: Mask, seen: Mask, step: float) -> Floats:
        """Count where no neighbour is on the point mass, and where the noise cannot reach it."""
        predicted = beside(rough_fill(self._values, real(plain), self._planes))
        miss = np.sum((self._values - predicted).clip(-1, 1) ** 2, where=plain) / (plain.sum() + 1)
        alone = seen & ~np.logical_or.reduce(shifted(mass))
        among = alone & (np.abs(level - predicted) > 4 * (miss**0.5 + step))
        return self._scattered(real(mass), among, seen)

    def level(self, seen: Mask) -> Floats:
        """The median of the values around each, in its own plane and the two beside it.

        Where most of those are gaps, a value cannot be judged and stands for itself.
        """
        around = [np.where(seen, self._values, np.nan)]
        for axis in range(1, seen.ndim):
            lags = (-1, 1) * (seen.shape[axis] > 1)
            around += [moved(array, axis, lag) for array in around for lag in lags]
        others = np.stack(around[1:] or around, axis=-1)
        enough = np.isfinite(others).sum(axis=-1) > others.shape[-1] / 4
        return np.where(enough, nan_median(others, -1), self._values)

    def even_rate(self, level: Floats, seen: Mask) -> Floats:
        """The rate of values that are spread evenly over the range and do not follow the light."""
        # Only the side with more room counts: among many impulses, the scene lies on the other.
        error = np.where(level < 0.5, self._values - level, level - self._values)
        room, inner = (0.5 + np.abs(level - 0.5)).clip(0, 1) - GROSS, seen & self._inner
        # Fine texture that moves makes such errors too, but in the same pixels again and again.
        busy = np.sum(inner & (np.abs(error) > GROSS), axis=1, keepdims=True)
        usual = np.median(busy[..., self._inner]) + 1
        inner = inner & (busy < usual + 3 * usual**0.5)
        gross = inner & (error > GROSS)
        outer = gross & (2 * (error - GROSS) > room)
        rate = self._scattered(2 * real(outer) / room, inner, inner)
        dark = inner & (level < 0.5)
        top, light = dark & (self._values > 1 - GROSS), self._around(self._values, dark, seen)
        sums = np.array([_total(part) for part in (outer, gross, dark, top, top * light, light**2)])
        outer, gross, dark, top, lean, spread = sums @ _alike(rate)
        even = (outer - gross**0.5 > EVEN[0] * gross) & (outer < EVEN[1] * gross)
        follows = lean > (FOLLOWS * top + 3 * top**0.5) * (spread / (dark + 1)) ** 0.5
        return np.asarray(rate * (even & ~follows))

    def far_rate(self, level: Floats, seen: Mask, floor: Floats) -> Floats:
        """The rate of values that lie far beyond the noise around them."""
        square, least = (self._values - level) ** 2 * seen, by_plane(real(floor[None] ** 2), seen)
        variance = local_variance(self._vicinity, square, tamed(square, real(seen), least), least)
        inner = seen & self._inner
        return self._scattered(real(square > FAR**2 * variance), inner, inner)

    def _around(self, array: Floats, among: Mask, seen: Mask) -> Floats:
        """The mean of `array` around each value, less that of its plane."""
        mean = self._vicinity.total(array * seen) / (self._vicinity.total(real(seen)) + 1e-6)
        usual = real(_total(mean * among) / (_total(among) + 1e-6))
        return np.asarray((mean - usual.reshape(-1, *[1] * (array.ndim - 2))) * among)

    def _scattered(self, hits: Floats, among: Mask, seen: Mask) -> Floats:
        """The mean of `hits`, regressed to places with 2 σ fewer around them than usual."""
        cue = self._around(hits, among, seen)
        hits = hits * among
        sums = np.array([_total(part) for part in (among, hits, hits**2, hits * cue, cue**2)])
        own, error = (figure / (sums[0] + 10) for figure in (sums[1], sums[2] ** 0.5))
        count, total, square, covariance, variance = sums @ _alike(own, error)
        chance = 3 * (square * variance / (count + 1e-6)) ** 0.5
        rate = total - 2 * (covariance - chance).clip(0) * (count / (variance + 1e-20)) ** 0.5
        rate = (rate - 2 * square**0.5) / (count + 10)  # only what is sure
        return np.asarray(
            np.where((rate > RAREST) & (total + count**0.5 < HOPELESS * count), rate, 0)
        )


def _total(array: NDArray[Any]) -> Floats:
    return np.asarray(array.sum(axis=(0, *range(2, array.ndim)), dtype=np.float64))


def _alike(rate: Floats, error: Any = 0.0) -> Mask:
    """Planes × planes: whether their rates agree, so that their counts can be pooled."""
    rate, error = np.broadcast_arrays(rate, error)
    slack = RAREST + np.add.outer(rate, rate) / 4 + 2 * np.hypot.outer(error, error)
    return np.asarray(np.abs(np.subtract.outer(rate, rate)) < slack)
