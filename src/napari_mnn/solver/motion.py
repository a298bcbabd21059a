"""Rigid motion between the planes of a tile: measuring it, and working as if there were none."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import Array, by_plane, fft, flat, like, namespace, plane_mean, real
from napari_mnn.solver.filters import Matrix, across_planes, averaging, blurred, plane_distances
from napari_mnn.solver.robust import nan_median

FARTHEST, STEPS = 8, 4
"""The largest shift in pixels from the usual position, and the steps that refine the shifts."""

FINE, COARSE = 0.8, 4
"""Planes are compared in the band between Gaussian blurs of these widths."""

EVIDENCE, MOST_CELLS = 35, 510
"""The log-likelihood that a plane's shift must gain, over at most this many independent cells.
Matching noise to noise gains about 5."""

SLIGHT, AGREEMENT = 0.6, 0.06
"""Shifts are followed if they spread over more pixels than this, and two halves of the tile
disagree on no more than this share of their variance: parts that move by themselves do."""


JOLT = 0.5
"""Otherwise only those planes are followed whose shift leaves this share of their misfit."""


class Motion:
    """A canvas on which the planes of one tile stand still, and the way back.

    A shift is a phase ramp, which is orthogonal: the noise stays as it is, and `undo` returns
    exactly what `align` was given.
    """

    def __init__(self, shifts: Matrix, space: Sequence[int], planes: NDArray[np.intp]) -> None:
        self.shifts, self._planes = shifts, planes
        self._still = not shifts.any()
        margins = np.ceil(np.abs(shifts).max(axis=0)).astype(int)
        self._mirror = [
            np.pad(np.arange(n), (m, _fast(n + 2 * m) - n - m if m else 0), "symmetric")
            for n, m in zip(space, margins, strict=True)
        ]
        self._inside = (..., *(slice(m, m + n) for n, m in zip(space, margins, strict=True)))

    def overlap(self) -> Matrix:
        """Planes × planes: how much of the noise that two planes share is in one place."""
        return np.asarray(np.sinc(np.abs(self.shifts[:, None] - self.shifts).clip(0, 1)).prod(2))

    def mirrored(self, array: Array) -> Array:
        """`array` on the canvas, with its mirror image where a plane shows nothing."""
        return array if self._still else _translated(self._padded(array), self.shifts)

    def weights(self, weight: Array) -> Array:
        """Shares between 0 and 1 on the canvas, which are 0 where a plane shows nothing."""
        if self._still:
            return weight
        padded = namespace(weight).zeros_like(self._padded(weight))
        padded[self._inside] = weight
        return _translated(padded, self.shifts.round()).clip(0, 1)

    def align(self, array: Array) -> Array:
        """`array` on the canvas, with what other planes show where a plane shows nothing."""
        if self._still:
            return array
        seen = self.weights(namespace(array).ones_like(array)) + 1e-3
        others = like(_others(self._planes), array)
        template = across_planes(others, seen * self.mirrored(array))
        padded = _translated(template / (across_planes(others, seen) + 1e-9), -self.shifts)
        padded[self._inside] = array
        return _translated(padded, self.shifts)

    def undo(self, canvas: Array) -> Array:
        return canvas if self._still else self.cropped(_translated(canvas, -self.shifts))

    def cropped(self, canvas: Array) -> Array:
        return canvas[self._inside]

    def _padded(self, array: Array) -> Array:
        xp = namespace(array)
        for axis, index in enumerate(self._mirror, 2):
            array = xp.take(array, xp.asarray(index, device=array.device), axis=axis)
        return array


def find_shifts(
    tile: NDArray[np.float32], planes: NDArray[np.intp], farthest: int = FARTHEST
) -> Matrix:
    """Planes × axes: the shifts that align one tile, or zeros unless they clearly help.

    Each plane goes to the peak of its cross-correlation with the others, as aligned so far.
    """
    space, others = tile.shape[2:], real(_others(planes))
    reach = np.minimum(farthest, np.array(space) // 4)
    shifts = np.zeros((len(planes), len(space)))
    fine = blurred(tile, FINE)
    aligned = detail = fine - blurred(tile, COARSE)
    detail /= by_plane(np.sqrt(plane_mean((tile - fine) ** 2)), tile) + 1e-9
    cells = math.prod(space) / (2 * math.pi**0.5 * FINE) ** len(space)
    template = across_planes(others, detail)
    misfit = _misfit(detail, template)
    for step in range(STEPS):
        shifts = shifts - _peaks(aligned, template, reach)
        shifts = (shifts - np.median(shifts, axis=0)).clip(-reach, reach)
        motion = Motion(shifts, space, planes)
        aligned = motion.cropped(motion.mirrored(detail))
        if step == 0:
            jolted = _misfit(aligned, template) < JOLT * misfit
            jolts = shifts * jolted[:, None] * (np.abs(shifts).max(axis=1, keepdims=True) > 1.5)
        template = across_planes(others, aligned)
        gained = np.log(misfit.mean() / _misfit(aligned, template).mean())
        if not gained * min(cells, MOST_CELLS) / 2 > EVIDENCE * (step + 1) / STEPS:
            return np.asarray(jolts)
    half = sum(np.ix_(*(4 * np.arange(n) // n for n in space))) % 2 == 0
    error = np.subtract(*(_peaks(aligned * part, template, reach) for part in (half, ~half))) / 2
    return shifts if np.mean(error**2) < AGREEMENT * (np.mean(shifts**2) - SLIGHT**2) else jolts


def largest_shift(planes: NDArray[np.float32]) -> float:
    """How far any of these planes lies from the usual position, in pixels."""
    tile = np.where(np.isfinite(planes), planes, np.nan_to_num(nan_median(planes, 0)))[None]
    shifts = find_shifts(tile, np.argwhere(np.ones(tile.shape[:2])), max(planes.shape))
    return round(float(np.linalg.norm(shifts, axis=1).max()), 1)


def _misfit(planes: Array, template: Array) -> Matrix:
    return np.asarray(plane_mean((planes - template) ** 2).ravel() + 1e-12)


def _others(planes: NDArray[np.intp]) -> Matrix:
    """A mean over the other planes, in which the near ones count for more."""
    apart = plane_distances(planes)
    return averaging((apart > 0) / (apart + 3) ** 1.5)


def _peaks(planes: Array, template: Array, reach: NDArray[np.intp]) -> Matrix:
    """Where each plane's cross-correlation with its template peaks, by a parabola on each axis."""
    axes = tuple(range(1, planes.ndim - 1))
    sides = [_fast(n + r) for n, r in zip(planes.shape[2:], reach, strict=True)]
    own, other = (fft(array).rfftn(array[0], sides, axes) for array in (planes, template))
    match = fft(planes).irfftn(own * other.conj(), sides, axes)
    match = match[:, *np.ix_(*(np.arange(-r, r + 1) for r in reach))]
    peak = np.transpose(np.unravel_index(flat(match[None])[0].argmax(axis=1), match.shape[1:]))
    steps = np.multiply.outer([-1, 0, 1], np.eye(len(axes), dtype=int))
    beside = (peak + steps[:, :, None]).clip(0, 2 * reach)
    low, top, high = match[np.arange(len(match)), *np.moveaxis(beside, -1, 0)]
    return np.asarray(peak - reach + ((high - low) / (2 * (2 * top - low - high) + 1e-20)).T)


def _fast(length: int) -> int:
    from scipy.fft import next_fast_len

    return int(next_fast_len(length, real=True))


def _translated(array: Array, shifts: Matrix) -> Array:
    xp, space, axes = namespace(array), array.shape[2:], tuple(range(2, array.ndim))
    spectrum = fft(array).rfftn(array, axes=axes)
    for axis, n, shift in zip(axes, space, shifts.T[..., None], strict=True):
        frequency = np.fft.fftfreq(n)[: spectrum.shape[axis]]
        turns = frequency * np.where(frequency == -0.5, shift.round(), shift)  # Nyquist stays real
        ramp = np.expand_dims(np.exp(-2j * np.pi * turns), [a - 1 for a in axes if a != axis])
        spectrum *= xp.asarray(ramp.astype(np.complex64), device=array.device)
    return fft(array).irfftn(spectrum, s=space, axes=axes)
