"""Where rays may be, from medians of nearby values and no model.

A fault of several values would hide from a prediction by its own neighbours. So it is compared with
medians that lie just outside it, along the stack and then in space: a double difference.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.solver.arrays import by_plane, like, plane_mean
from napari_mnn.solver.batch import Batch
from napari_mnn.solver.filters import across_space, averaging, distances, in_other_planes
from napari_mnn.solver.neighbours import (
    Around,
    beside,
    flood,
    median_of,
    moved,
    other_planes,
    space_axes,
    touching,
)
from napari_mnn.solver.outliers.sharpness import sharpness

Floats = NDArray[Any]
Mask = NDArray[np.bool_]

SEED, RIM = 8, 2.5
"""In σ: where a suspect starts, and how far it is followed (hysteresis thresholding)."""

NEAR, WIDE, LONG = (1, 2), 3, 6
"""Lags just outside a ray: planes and pixels for a track, and planes for a run in one pixel."""


def suspect_rays(batch: Batch, filled: Floats) -> tuple[Mask, Mask]:
    """Return what may be a ray of several values, and that with the values next to it."""
    axes, open_ = space_axes(filled), batch.observed & ~batch.keep & batch.sparse
    found, near = np.zeros((2, *filled.shape), bool)
    if not open_.any():
        return found, near
    detail = filled - beside(filled)
    for stack, space, spreads in (NEAR, WIDE, axes), ((LONG, 2 * LONG), 1, [1]):
        error = double_difference(batch, filled, stack, [(axis, space) for axis in axes]) * open_
        scale, joined = local_scale(batch, error, stack[0]), touching(filled.ndim, spreads)
        seeds = np.abs(error) > SEED * scale
        at = Around(batch.planes, seeds)
        sharp, peak = sharpness(batch, at, error, at(scale))
        seeds[seeds] = sharp & peak & ~is_target(at, detail, batch.observed)
        for side in (error, -error):
            if (own := seeds & (side > 0)).any():
                cluster = flood(own, joined, side > RIM * scale)
                found |= cluster
                near |= flood(cluster, joined)
    return found, near


def is_target(at: Around, detail: Floats, observed: Mask) -> Mask:
    """Whether a pixel stands out in many planes, by varying amounts: a spectrum of its own."""
    tile, _, *space = at.index
    trace, seen = (np.moveaxis(array, 1, -1)[tile, *space] for array in (detail, observed))
    ratio = trace / (at(detail)[:, None] + 1e-12)
    alike = seen & (ratio > 0.4) & (np.abs(ratio - 1) > 0.1)
    return np.asarray(alike.sum(axis=1) / seen.sum(axis=1) * detail.shape[1] > 2 * LONG)


def double_difference(
    batch: Batch, values: Floats, stack: Sequence[int], space: Sequence[tuple[int, int]]
) -> Floats:
    """`values` less their median at lags along the stack, then at (axis, lag) pairs in space."""
    if stack and batch.is_stack:
        planes = [other_planes(batch.planes, sign * lag) for lag in stack for sign in (-1, 1)]
        values = values - median_of([values[:, other] for other in planes])
    around = [moved(values, axis, sign * lag) for axis, lag in space for sign in (-1, 1)]
    return values - median_of(around) if around else values


def local_scale(batch: Batch, error: Floats, guard: int) -> Floats:
    """The greater of the errors' σ around a pixel in other planes, and around it in its own.

    This is a greatest-of constant false alarm rate detector. A ray adds little to its own scale.
    """
    size = np.abs(error)
    near, wide = (
        [like(averaging(distances(n) <= reach), size) for n in size.shape[2:]] for reach in (1, 4)
    )
    others = in_other_planes(batch.planes, across_space(near, size), guard)
    capped = np.minimum(size, 4 * np.maximum(others, by_plane(plane_mean(size), size)))
    return np.asarray(1.25 * np.maximum(others, across_space(wide, capped)) + batch.floor)
