"""Small real features among impulses, told from chance clusters by their shape.

The rounds cannot predict a blink or a narrow line, and so flag it with the impulses. Here a
generalised likelihood ratio test compares each cluster with a bank of shapes. Where one explains it
far better than faults do, the values that fit are taken back, and the shape fills in the rest.
"""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from napari_mnn.solver.arrays import by_plane, like, per_tile, real
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import Matrix, own_detail, usual
from napari_mnn.solver.neighbours import Around, Offsets, around, beside, space_axes
from napari_mnn.solver.outliers.screen import LONG, WIDE, Floats, Mask, double_difference

MISFIT = 0.1
"""How far, as a share of its height, a real feature may depart from the nearest shape."""

EVIDENCE = 12
"""The log-odds that a shape needs: a few chance clusters in a million values reach it."""

CLOSE, HIGH = 3, 24
"""In σ: how closely a value must follow a feature beside it, and how high that must be."""

CLUSTERED = 0.3
"""The chance that a value in the window of a ray belongs to it."""


class Bank(NamedTuple):
    """A window, shapes × its values, and the share of them that must be flagged."""

    offsets: Offsets
    shapes: Matrix
    flagged: float = 0.5
    misfit: float = MISFIT


def recover_shapes(batch: Batch, estimate: Floats, faulty: Mask) -> tuple[Floats, Mask]:
    """Return what features add to `estimate`, and the `faulty` values that are no part of one."""
    added, surest = np.zeros((2, faulty.size), np.float32)
    fitting, axes = np.zeros(faulty.size, bool), estimate.ndim - 2
    left, residual = batch.values - estimate, own_detail(estimate)
    detail = estimate - beside(estimate)
    noise, texture = (usual(own * own) + batch.floor**2 for own in (residual, detail))
    for own, variance, banks in (residual, noise, _brief(axes)), (detail, texture, _broad(axes)):
        for at, evidence, value, fits in _search(batch, left, own, variance, faulty, banks):
            fitting[at[fits]] = True
            np.maximum.at(surest, at, evidence)
            won = evidence == surest[at]
            added[at[won]] = value[won]
    faulty = faulty & ~fitting.reshape(faulty.shape)
    return added.reshape(faulty.shape), _grow_features(batch, estimate, np.sqrt(noise), faulty)


def _grow_features(batch: Batch, estimate: Floats, noise: Floats, faulty: Mask) -> Mask:
    """Region growing: take back what rises exactly as a trusted value beside it does."""
    sides = [(axis, WIDE) for axis in space_axes(estimate)]
    rise = batch.values - estimate + double_difference(batch, estimate, (WIDE, LONG), sides)
    high = (np.abs(rise) > HIGH * noise) & ~(batch.pepper | batch.salt)
    steps = [(sign * step, 0) for step in np.eye(len(sides), dtype=np.intp) for sign in (-1, 1)]
    for _ in range(2):
        at, trusted = Around(batch.planes, faulty & high), batch.observed & ~faulty
        for step in *steps, (None, -1), (None, 1):
            close = np.abs(at(rise, *step) - at(rise)) < CLOSE * at(noise)
            faulty[at.index] &= ~(close & at(trusted, *step))
    return faulty


def _search(
    batch: Batch, left: Floats, own: Floats, noise: Floats, faulty: Mask, banks: list[Bank]
) -> Iterator[list[Floats]]:
    """Match shapes to what is `left` of the values plus the detail that the estimate has, `own`.

    `noise` is the usual square of that. Yields flat positions in features, their log-odds, what
    they add, and whether the values fit.
    """
    seen = batch.observed & ~((batch.pepper | batch.salt) & faulty)  # those say nothing
    error = (left + own) * seen
    rate = by_plane(batch.rates[..., 0], own) + 1e-3
    far = error * error > 4 * noise
    # Four counts in one pass, as the hexadecimal digits of one sum.
    flags = far & (error > 0), far & (error < 0), seen, faulty
    packed = np.add.reduce([flag * np.uint16(16**k) for k, flag in enumerate(flags)], 0, np.uint16)
    settings = np.broadcast_arrays(noise, rate, per_tile(batch.span, own))
    for bank in banks:
        # Most of a window's core must be over 2 σ off to one side.
        core = np.array([offset for offset in bank.offsets if max(map(abs, offset[1:])) <= 1])
        counts = _box_sum(packed, core)
        up, down, known, flagged = (counts >> 4 * digit & 15 for digit in range(4))
        least = real(known).clip(0.6 * len(core)) * (0.4 + rate / 2)
        centres = np.flatnonzero(
            (np.maximum(up, down) > least) & (flagged > bank.flagged * len(core))
        )
        for part in np.array_split(centres, 1 + len(centres) * bank.shapes.size // 2**20):
            at, inside = around(part, own.shape, bank.offsets)
            errors, known, had = error.flat[at], seen.flat[at] & inside, own.flat[at]
            evidence, shape, fits = _match(bank, errors, known, *(a.flat[part] for a in settings))
            # A real shape that the rounds have followed is not improved by a rough likeness.
            held = known & ~faulty.flat[at]
            gain = np.where(held, -((errors - shape) ** 2), inside * (shape - had) ** 2).sum(axis=0)
            reached = inside & (shape**2 > noise.flat[part]) & (gain > 0) & (evidence > EVIDENCE)
            yield [a[reached] for a in np.broadcast_arrays(at, real(evidence), shape - had, fits)]


def _box_sum(array: Floats, box: Matrix) -> Floats:
    """At each position, the sum over the box that holds these offsets."""
    for axis, side in enumerate(box.T, 1):
        array, total = array.swapaxes(0, axis), np.zeros_like(array).swapaxes(0, axis)
        for lag in set(side):
            count, ahead, behind = max(0, len(array) - abs(lag)), max(0, lag), max(0, -lag)
            total[behind : behind + count] += array[ahead : ahead + count]
        array = total.swapaxes(0, axis)
    return array


def _match(
    bank: Bank, error: Floats, seen: Mask, noise: Floats, rate: Floats, span: Floats
) -> tuple[Floats, Floats, Mask]:
    """Fit each shape to values × windows, against faults that land anywhere at this rate.

    Returns, for the best, its log-odds, its heights, and whether each value fits it.
    """
    profiles = like(bank.shapes[..., None], error)
    core = bank.shapes.mean(axis=0) > 0.3
    side = np.sign(np.sign(error * (error * error > 4 * noise))[core].sum(axis=0))
    raised = (seen & (error * side > 0))[core]
    heights = np.sort(np.where(raised, (error * side / profiles)[:, core], 1e9), axis=1)
    height = np.take_along_axis(heights, ((raised.sum(axis=0) - 1).clip(0) // 2)[None, None], 1)
    fitted, anywhere = profiles * height * side, 1 / np.maximum(span, height)
    fits = _density(error - fitted, noise + (bank.misfit * fitted) ** 2)
    odds, plain = rate / (1.002 - rate) * anywhere, _density(error, noise)
    # The fitted height explains any one value, which is therefore no evidence.
    free = np.log(_density(0 * height, noise + (bank.misfit * height) ** 2) / anywhere)[:, 0]
    lone, ray = (
        (np.log((fits + odds) / (plain + prior)) * seen).sum(axis=1)
        for prior in (odds, np.maximum(odds, CLUSTERED * anywhere))
    )
    evidence = (lone - free) * (ray > 0)
    best = evidence.argmax(axis=0)[None, None]
    fitted, fits = (
        np.take_along_axis(a, best, 0)[0] for a in (fitted, fits > CLUSTERED * anywhere)
    )
    return evidence.max(axis=0), fitted, fits & seen


def _density(error: Floats, variance: Floats) -> Floats:
    """Student's t, with six degrees of freedom."""
    width = 5 * variance
    close = width / (width + error * error)
    return np.asarray(close * close * close * np.sqrt(close / width) * (15 / 16))


@cache
def _brief(axes: int) -> list[Bank]:
    """Gaussian spots in one plane, and lines that two planes and adjacent pixels share."""
    grid = np.array(list(itertools.product(range(-2, 3), repeat=axes)))
    disc = grid[(grid**2).sum(axis=1) <= 5]
    centres = np.array(list(itertools.product((-1 / 3, 0, 1 / 3), repeat=axes)))
    squares = ((disc - centres[:, None]) ** 2).sum(axis=2)
    spots = np.vstack([np.exp(-squares / (2 * width**2)) for width in (1, 1.35, 1.9)])
    banks = [Bank(tuple((0, *offset) for offset in disc.tolist()), spots, flagged=0)]
    for sides in list(itertools.product((1, 2), repeat=axes))[1:]:
        block = tuple(itertools.product(*map(range, (2, *sides))))
        planes = [(1, 1), (1, 0.7), (0.7, 1), (1, 0.5), (0.5, 1)]
        shapes = np.repeat(planes, len(block) // 2, axis=1)
        banks += [Bank(block, shapes[:1], misfit=0)] if len(block) == 4 else [Bank(block, shapes)]
    return banks


@cache
def _broad(axes: int) -> list[Bank]:
    """Stretches of a broad spectrum in one pixel."""
    lags = np.arange(-6, 7)
    shapes = [np.exp(-((lags - c) ** 2) / (2 * w**2)) for w in (4, 5.5, 8, 30) for c in (-2, 0, 2)]
    return [Bank(tuple((lag, *[0] * axes) for lag in lags.tolist()), np.array(shapes))]
