"""Where a fault may be, from a few passes over the raw values. All else needs no solve.

A fault begins abruptly in space and along the stack, so it shows in the second difference, along
the stack, of each plane's Laplacian. A constant false alarm rate detector finds the large values of
that, and those few are then tested one by one. The verdict itself comes from the solve.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import correlate1d

from napari_mnn.solver.arrays import split
from napari_mnn.solver.filters import coprime_stride
from napari_mnn.solver.outliers.lines import LENGTH
from napari_mnn.solver.outliers.screen import LONG
from napari_mnn.solver.robust import nan_median

Floats = NDArray[Any]
Places = NDArray[np.intp]

MARGIN = 4
"""The tests look this many pixels each way."""

GROUP, CELL = 16, 1300
"""The usual error is a mean over about this many planes and values, to which a ray adds little."""

SEED = 6
"""How many σ a suspect's error stands out."""

IN_PLANE, IN_PIXEL = (5.5, 0.67), (3.5, 0.8)
"""And how many times which quantile of the errors near it: in its plane, and in other planes."""

LINE = 15
"""Likewise in σ for the mean of a whole line. A fainter one is not even enough to be replaced."""

COUNTS = 3
"""A suspect stands this many counts or photons higher still."""


class Screen:
    """Searches planes × space, which it flattens so that each neighbour lies a fixed step away."""

    def __init__(self, values: Floats, quantum: float, sensitivity: float) -> None:
        self._margins = [0, *(MARGIN * (n > 1) for n in values.shape[1:])]
        self._inside = tuple(slice(m, -m or None) for m in self._margins)
        self._values = np.pad(values, np.transpose([self._margins] * 2), "reflect")
        self._plane, *steps = (s // values.itemsize for s in self._values.strides)
        self._steps = list(itertools.compress(steps, self._margins[1:]))
        pairs = itertools.combinations(self._steps, 2)
        half = np.array([*self._steps, *(a + k * b for a, b in pairs for k in (1, -1))], np.intp)
        self._ring, self._keen = np.r_[half, -half], sensitivity**0.5
        self._gain = 4 * len(self._steps)  # of both differences, for one value
        few = np.sort(values.flat[:: values.size // 500 | 1])
        span = float(few[-1 - len(few) // 100] - few[len(few) // 100])
        self._floor = self._gain * COUNTS * max(quantum, 1e-3 * span)

    @np.errstate(over="ignore")  # a limit may be infinite
    def suspects(self) -> tuple[Places, Places]:
        """Rows of places: of what may be rays, and of what may lie in lines."""
        length, sharp = len(self._values), self._laplacian()
        rays, lines, error = [], [], np.empty_like(sharp)
        for lag in {min(lag, length // 2) for lag in (1, LONG)}:
            np.subtract(sharp[lag:], sharp[: length - lag], out=error[lag:])
            np.subtract(sharp[:lag], sharp[lag : 2 * lag], out=error[:lag])
            # Beyond either end of the stack, the plane on the other side counts twice.
            error[: length - lag] -= error[lag:]
            error[length - lag :] *= 2
            error = error if lag else 2 * sharp
            at = self._large(error)
            for some in np.array_split(at, 1 + len(at) // 2**14):
                rays.append(self._lonely(error, self._peaks(error, some, lag), lag))
                lines.append(self._in_lines(error, some))
            if lag == min(LONG, length // 2) and len(self._steps) == error.ndim - 1 == 2:
                lines += self._faint_lines(error)
        return self._places(rays), self._places(lines)

    def _laplacian(self) -> Floats:
        """From here on, it and the values are NaN in the margins."""
        sharp = self._values * (2 * len(self._steps))
        flat, values = sharp.ravel(), self._values.ravel()
        for step in self._steps:
            flat[step:] -= values[:-step]
            flat[:-step] -= values[step:]
        for array, (axis, margin) in itertools.product(
            (sharp, self._values), enumerate(self._margins)
        ):
            if margin:
                view = array.swapaxes(0, axis)
                view[:margin] = view[-margin:] = np.nan
        return np.asarray(sharp)

    def _large(self, error: Floats) -> Places:
        """The flat places whose error exceeds what is usual around them, and in their plane."""
        found, limit = [], np.full(error.shape[1:], np.inf, error.dtype)
        for group in split(len(error), max(1, len(error) // GROUP)):
            size = np.abs(error[group])
            side = max(2 * MARGIN, round((CELL / len(size)) ** (1 / len(self._steps)))) | 1
            usual = size.sum(axis=0)[self._inside[1:]].astype(float)
            for axis in range(usual.ndim):  # a running sum would keep the rounding of a huge value
                usual = correlate1d(usual, np.full(side, 1 / side), axis, mode="mirror")
            limit[self._inside[1:]] = (1.25 * SEED / len(size) * usual + self._floor) / self._keen
            at = np.flatnonzero(size > limit)
            if len(at):
                few = size.reshape(len(size), -1)[:, :: coprime_stride(self._plane, 400)]
                (rough,) = _quantiles(few.T, 0.75)
                rough = (
                    rough / (np.sort(rough)[len(rough) // 2] + 1e-3 * rough.max() + 1e-30)
                ).clip(1)
                at = at[size.flat[at] / rough[at // self._plane] > limit.flat[at % self._plane]]
            found.append(at + group.start * self._plane)
        return np.concatenate(found)

    def _peaks(self, error: Floats, at: Places, lag: int) -> Places:
        """Those that rise above most of the pixels around, and above the planes on both sides."""
        sign, height = np.sign(error.flat[at]), np.abs(error.flat[at]) / self._gain
        value = sign * self._values.flat[at]
        around = sign * _near(self._values, at, 2 * self._ring)
        middle, high = _quantiles(around, 0.5, 0.75)
        ground = np.fmax(middle + height / 2, high)
        if lag:
            beside = sign * _near(self._values, at, [-lag * self._plane, lag * self._plane])
            ground = np.fmax(ground, np.fmax(*beside) + height / 2)
        return np.asarray(at[~(value <= ground)])

    def _lonely(self, error: Floats, at: Places, lag: int) -> Places:
        """Those amid much smaller errors: a moving edge or a noisy pixel has many like them."""
        far = (2 * lag + np.arange(1, 11)) * self._plane  # beyond its own echoes
        pixels = [0, *self._steps, *np.negative(self._steps)]
        radii = 2 + np.arange(max(3, 24 // len(self._ring)))  # a line scan has few neighbours
        in_plane, in_pixel = np.outer(radii, self._ring), np.add.outer([*far, *-far], pixels)
        for (factor, share), steps in (IN_PLANE, in_plane), (IN_PIXEL, in_pixel):
            (others,) = _quantiles(np.abs(_near(error, at, steps.ravel())), share)
            at = at[~(np.abs(error.flat[at]) * self._keen < factor * others)]
        return at

    def _in_lines(self, error: Floats, at: Places) -> Places:
        """Those in a stretch of a row or column that is off, in its plane and along the stack."""
        own, found = error.flat[at], np.zeros(len(at), bool)
        for along, across in itertools.permutations(self._steps) if len(self._steps) == 2 else ():
            line = np.arange(-6, 7, 2) * along
            (long,) = np.nonzero((_near(error, at, line) / own > 1 / 3).sum(0) >= len(line) - 1)
            sides = np.outer([-MARGIN, MARGIN], [across, self._plane]).reshape(-1, 1)
            rise = _near(self._values, at[long], line) - _near(self._values, at[long], line + sides)
            rise = np.fmin.reduce(rise / own[long])
            found[long] |= (rise * self._gain > 0.7).sum(axis=0) >= len(line) - 1
        return at[found]

    def _faint_lines(self, error: Floats) -> Iterator[Places]:
        """The places of whole rows and columns whose errors stand out, all along them."""
        for way in (0, 1, 2), (0, 2, 1):
            lines = error[self._inside].transpose(way)
            if (count := lines.shape[2]) >= LENGTH:
                mean = np.abs(np.einsum("ijk->ij", lines)) / count
                usual = np.maximum(nan_median(mean, 0), nan_median(mean, 1)[:, None])
                limit = (1.5 * LINE * usual + self._floor / COUNTS) / self._keen
                plane, line = np.nonzero(mean > limit)
                ends = np.sort(lines[plane, line])[:, [count // 5, -1 - count // 5]]
                off = np.maximum(ends[:, 0], -ends[:, 1]) > limit[plane, line] / 2
                along, across = (self._steps[axis - 1] for axis in way[:0:-1])
                starts = plane[off] * self._plane + (line[off] + MARGIN) * across
                yield np.add.outer(starts, (np.arange(count) + MARGIN) * along).ravel()

    def _places(self, found: list[Places]) -> Places:
        at = np.unravel_index(np.unique(np.concatenate(found)), self._values.shape)
        return np.asarray(np.transpose(at) - self._margins)


def _near(array: Floats, at: Places, steps: Any) -> Floats:
    """Steps × places: the values that lie these flat steps away, or NaN beyond the array."""
    there = np.add.outer(steps, at)
    inside = (there >= 0) & (there < array.size)
    return np.asarray(np.where(inside, array.take(there, mode="clip"), np.nan))


def _quantiles(values: Floats, *shares: float) -> list[Floats]:
    """Along the first axis, among the values that are not NaN."""
    ordered = np.sort(values.T, axis=1)
    count, rows = np.count_nonzero(ordered == ordered, axis=1), np.arange(len(ordered))
    return [ordered[rows, (share * (count - 1)).astype(int)] for share in shares]
