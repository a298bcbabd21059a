"""Whether a pixel that stands out is a faulty element, or holds a signal of its own.

A faulty element keeps to one level, or jumps between levels (random telegraph noise), and leaves
the pixels beside it alone. A small target has a spectrum or a time course, or lights them too.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.neighbours import median_of, moved
from napari_mnn.solver.robust import nan_median

Floats = NDArray[Any]
Mask = NDArray[np.bool_]

MIDDLE, STEP, GRADUAL = 0.3, 0.25, 0.1
"""A trace is gradual where three values running lie this near its middle and to each other, as
shares of its range. A signal is gradual in this share of the planes in which it is off."""

APART, FLANK = 0.6, 0.08
"""Shares of a fault's height: by which it clears its neighbours, and that they may be raised."""

STRIPED = 0.03
"""Where more than this share of the lines are offset, they are stripes, and hold the scene."""

BRIEFEST = 11
"""An element that is off in fewer planes was hit by a ray."""


class Traces:
    """Follows some pixels through runs of planes, in memory that does not grow with their number.

    Attributes
    ----------
    at
        2 × pixels: their rows and columns.
    heights
        How far each lies from the pixels beside it while it is off.
    """

    def __init__(self, sample: Floats, suspects: Mask, rank: int) -> None:
        """The levels come from a `sample` of planes, less its `rank` most extreme values."""
        self.at, self._shape = np.array(np.nonzero(suspects)), suspects.shape
        traces, beside = self._read(sample)
        low, high = _extremes(traces, rank)
        self._middle, self._range = (low + high) / 2, high - low
        self.heights = np.where(high[0] > -low[0], high[0], low[0])
        low, high = _extremes(sample[:, *self._ring(1)] - beside[:, None], rank)
        self._usual = nan_median(high - low, 0)
        self._gradual, self._changes = np.zeros((2, *self._middle.shape), int)
        self._off, self._high, self._planes = np.zeros((3, len(self.heights)), int)
        self._length = 0

        off = (traces[:, :1] * self.heights >= self.heights**2 / 2) & (self.heights != 0)
        near, far = (
            nan_median(np.where(off & ~suspects[*at], traces[:, 1:] - sample[:, *at], np.nan), 0)
            / np.where(self.heights != 0, self.heights, 1)
            for at in map(self._ring, (1, 2))
        )
        flank = nan_median((far - near)[[1, 3, 4, 6]], 0)
        self._isolated = ~(np.fmin.reduce(near) < APART) & ~(flank > FLANK)

    def _ring(self, reach: int) -> NDArray[np.intp]:
        """2 × 8 × pixels: the places this far off in every direction, mirrored at the borders."""
        steps, last = np.argwhere(np.ones((3, 3))).T - 1, np.array(self._shape)[:, None, None] - 1
        ring = np.abs(self.at[:, None] + reach * steps[:, steps.any(axis=0), None])
        return np.asarray(last - np.abs(last - ring))

    def _read(self, planes: Floats) -> tuple[Floats, Floats]:
        """Planes × 2 × pixels: each pixel less those beside it, and as it is. Then those beside."""
        own, ring = (planes[:, *at].astype(np.float64) for at in (self.at, self._ring(1)))
        beside = nan_median(ring, 1)
        return np.stack([own - beside, own], axis=1), beside

    def follow(self, planes: Floats) -> None:
        """Take the next planes."""
        traces = _closed_up(self._read(planes)[0])
        steps = np.abs(np.diff(traces, axis=0))
        gentle = (np.abs(traces - self._middle) < MIDDLE * self._range)[1:-1]
        gentle &= np.maximum(steps[1:], steps[:-1]) < STEP * self._range
        self._gradual += gentle.sum(axis=0)
        self._changes += (steps > 0).sum(axis=0)
        self._off += (traces[:, 0] * self.heights >= self.heights**2 / 4).sum(axis=0)
        self._high += (traces[:, 0] * self.heights >= APART * self.heights**2).sum(axis=0)
        self._planes += np.isfinite(traces[:, 1]).sum(axis=0)
        self._length += len(planes)

    @staticmethod
    def joined(stretches: Sequence[Traces]) -> Traces:
        """From copies that each followed a part of the stack."""
        whole = copy.copy(stretches[0])
        for count in "_gradual", "_changes", "_off", "_high", "_planes", "_length":
            setattr(whole, count, sum(getattr(each, count) for each in stretches))
        return whole

    def without_signal(self) -> Mask:
        """Whether each pixel's trace, in the planes so far, only stays level or jumps."""
        abrupt = self._gradual <= GRADUAL * self._off
        dead = abrupt[1] & (2 * self._range[1] < self._range[0])
        return self._by_lines(abrupt[0] | dead | (self._range[0] <= 2 * self._usual))

    def faulty(self, rate: float, quantum: float) -> Mask:
        """Whether each is also beyond doubt, among impulses at `rate` and photons of `quantum`."""
        chance = np.minimum(
            rate * self._planes + 6 * (rate * self._planes) ** 0.5, 0.6 * self._planes
        )
        lasting = (self._high >= chance) & (self._off >= min(BRIEFEST, self._length))
        clear = (self._stuck() | (self._isolated & lasting)) & (
            np.abs(self.heights) > (2 * self._usual).clip(3 * quantum)
        )
        faulty, stripes = self._by_lines(self.without_signal() & clear), self.stripes()
        for along, across in (1, 2), (2, 1):
            lines = len(set(self.at[across - 1, stripes == along]))
            faulty &= (stripes != along) | (lines <= max(3, STRIPED * self._shape[across - 1]))
        return faulty

    def stripes(self) -> NDArray[np.intp]:
        """The axis, 1 or 2, along which each pixel's line stands out but is not stuck, or 0."""
        along = np.zeros(len(self.heights), np.intp)
        for axis, line in (1, self.at[1]), (2, self.at[0]):
            along[2 * np.bincount(line, ~self._stuck())[line] > self._shape[axis - 1]] = axis
        return along

    def _stuck(self) -> Mask:
        still = (self._range[1] == 0) & (self._changes[1] == 0)
        return np.asarray(still & (self._planes >= BRIEFEST))

    def _by_lines(self, verdict: Mask) -> Mask:
        """Extend a verdict on most of a row or column to the rest of it."""
        for line, length in zip(self.at, self._shape[::-1], strict=True):
            verdict = verdict | (2 * np.bincount(line, verdict)[line] > length)
        return verdict


def without_impulses(planes: Floats) -> Floats:
    """The median of each three planes running."""
    return np.asarray(median_of([moved(planes, 0, -1), planes, moved(planes, 0, 1)]))


def _closed_up(traces: Floats) -> Floats:
    """With the gaps along the first axis moved to its end."""
    gaps = np.isnan(traces)
    return np.take_along_axis(traces, gaps.argsort(0, stable=True), 0) if gaps.any() else traces


def _extremes(traces: Floats, rank: int) -> tuple[Floats, Floats]:
    """Along the first axis, the values that `rank` others lie below, and above; fewer in gaps."""
    ordered = np.sort(without_impulses(_closed_up(traces)), axis=0)
    count = np.isfinite(ordered).sum(axis=0, keepdims=True)
    skip = rank * count // len(ordered)
    low, high = (np.take_along_axis(ordered, at, 0)[0] for at in (skip, count - 1 - skip))
    return low, high
