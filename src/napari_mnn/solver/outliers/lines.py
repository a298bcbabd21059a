"""Rows and columns, or parts of them, that are dead or offset in a few planes."""

import numpy as np
from scipy import ndimage

from napari_mnn.solver.arrays import by_plane, like, per_tile, plane_mean, real
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import averaging, distances, in_other_planes
from napari_mnn.solver.neighbours import Around, flood, moved, other_planes, space_axes, touching
from napari_mnn.solver.outliers.screen import RIM, Floats, Mask, double_difference
from napari_mnn.solver.sensor.traces import STRIPED

LENGTH, OUTSIDE = 15, 4
"""A line is at least this long, and less than `OUTSIDE` pixels wide and planes deep."""

MOSTLY, EVEN = 0.8, 0.25
"""The share of a line's values that must show it, and of its height by which it may vary."""


def suspect_lines(batch: Batch, filled: Floats) -> Mask:
    """Stretches that are stuck or evenly offset, unlike the lines and planes nearby."""
    axes, found = space_axes(filled), np.zeros(filled.shape, bool)
    if len(axes) != 2:
        return found
    change = double_difference(batch, filled, (OUTSIDE, 2 * OUTSIDE), ())
    for along, across in axes, axes[::-1]:
        if filled.shape[along] >= LENGTH and filled.shape[across] > 2 * OUTSIDE:
            found |= _stuck(batch, filled, along, across)
            found |= _offset(batch, filled, change, along, across)
    return np.asarray(found & batch.observed & ~batch.keep)


def confirmed(lines: Mask, score: Floats, least: float) -> Mask:
    """Those of `lines` whose errors, in σ of the prediction, reach `least` on average."""
    labels = ndimage.label(lines, touching(lines.ndim, range(2, lines.ndim)))[0]
    total, count = (np.bincount(labels[lines], w) for w in (np.abs(score[lines]), None))
    return np.asarray((total > least * count)[labels])


def _mean(array: Floats, along: int) -> Floats:
    """Over LENGTH values of each line."""
    window = like(averaging(distances(array.shape[along]) <= LENGTH // 2), array)
    return np.asarray(real(array) @ window.T if along == array.ndim - 1 else window @ real(array))


def _stuck(batch: Batch, values: Floats, along: int, across: int) -> Mask:
    same = (values == moved(values, along, 1)) & (values == moved(values, along, -1))
    if not (core := _mean(~same, along) == 0).any():
        return np.asarray(core)
    lags = (-OUTSIDE, OUTSIDE)
    beside = [moved(values, across, lag) for lag in lags]
    planes = [values[:, other_planes(batch.planes, lag)] for lag in lags if batch.is_stack]
    jump, change = (
        np.min([abs(a - values) for a in near], 0) for near in (beside, planes or beside)
    )
    # A clipped region is flat too, but it runs on smoothly into the lines beside it.
    core &= _mean((jump > EVEN**2 * change) & (change > 0), along) > MOSTLY
    line = touching(values.ndim, [along])
    return np.asarray(flood(flood(core, line, same), line))


def _offset(batch: Batch, values: Floats, change: Floats, along: int, across: int) -> Mask:
    sides = [(across, OUTSIDE), (across, OUTSIDE + 2)]
    error = double_difference(batch, change, (), sides)
    size = np.abs(offset := _mean(error, along))
    usual = in_other_planes(batch.planes, size, OUTSIDE).clip(by_plane(plane_mean(size), size))
    striped = np.quantile(size[..., ::3, ::3].reshape(len(size), -1), 1 - STRIPED, axis=1) / 2
    score = size / (usual.clip(per_tile(striped, size)) + batch.floor)
    if (core := score > 2 * RIM).any():
        core &= _mean(np.abs(error - offset), along) < EVEN * size
    if not core.any():
        return np.asarray(core)
    shows, in_plane = (
        e * offset > offset**2 / 2 for e in (error, double_difference(batch, values, (), sides))
    )
    core &= shows & in_plane
    at, step = Around(batch.planes, core), np.eye(values.ndim, dtype=np.intp)[across, 2:]
    bar = np.ones(len(at.index[0]), bool)
    for side in (-step, step):  # a flat top must end abruptly on both sides
        outward = np.array([at(offset, k * side) for k in range(1, OUTSIDE)]) / at(offset)
        edge = np.argmax(np.abs(outward - 1) > EVEN, axis=0)
        bar &= (np.take_along_axis(outward, edge[None], 0)[0] < EVEN) & at.inside(side)
    core[core] = bar
    core &= _mean(core, along) > 0.5
    line = touching(values.ndim, [along])
    return np.asarray(flood(core, line, score > RIM) & shows)
