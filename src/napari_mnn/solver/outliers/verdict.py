"""Which of the values that the prediction misses are the detector's faults.

A fault is confined to one exposure or one detector element, and did not pass through the optics.
Each test below can only spare a value.
"""

import numpy as np
from scipy import ndimage, special

from napari_mnn.solver.batch import Batch
from napari_mnn.solver.neighbours import (
    Around,
    beside,
    directions,
    flood,
    ring_steps,
    space_axes,
    touching,
)
from napari_mnn.solver.outliers.screen import (
    LONG,
    NEAR,
    WIDE,
    Floats,
    Mask,
    double_difference,
    is_target,
    local_scale,
)
from napari_mnn.solver.outliers.sharpness import sharpness
from napari_mnn.solver.robust import group_peaks

SURE, BLATANT = 6, 30
"""In σ: how far a fault's peak lies from its prediction, and if its context casts doubt on that."""

ALIKE, SAME_TRACE = 0.25, 0.9
"""Values are part of one feature down to this ratio, and two pixels' traces down to this cosine."""

OUTLINE = 0.7
"""The prediction of a cluster leaves less than this share of the steps around it."""

CHANCE = 1e-4
"""A plane is crowded if chance would put as many like faults in it less often than this."""


def rare_faults(
    batch: Batch, estimate: Floats, error: Floats, score: Floats, flagged: Mask
) -> Mask:
    """Judge the `flagged` values, whose errors are `score` σ. `estimate` is the scene without them.

    A cluster of them is a fault if it has a peak that is sure, sharp and brief.
    """
    axes, at = space_axes(error), Around(batch.planes, flagged)
    left = (batch.values - estimate) * batch.observed
    light, sides = estimate + left, [(axis, WIDE) for axis in axes]
    excess = left + double_difference(batch, estimate, (*NEAR, WIDE), sides)
    noise, own, like = local_scale(batch, excess * ~flagged, WIDE), at(error), error * flagged
    ring = ring_steps(error)
    alone = np.all([at(like, step) / own < ALIKE for step in ring], axis=0)
    single = alone & np.all([at(like, lag=lag) / own < ALIKE for lag in (-1, 1)], axis=0)

    peaks = np.abs(at(score)) > np.where(_stands_out(batch, at, estimate, alone), SURE, BLATANT)
    peaks &= single | _is_charge(batch, at, estimate, own)
    # Where the scene moves, the other planes are a poor background, and the plane's own a check.
    ground = np.median([at(estimate, 2 * step) for step in ring] or [0 * own], axis=0)
    height = at(batch.values) - ground
    wing = np.abs(height) * np.exp(-2 / at(batch.blur) ** 2)  # of a real spot, in that ground
    edge, tip = sharpness(batch, at, light, wing, ground)
    sharp, top = sharpness(batch, at, excess, at(noise))
    in_plane = alone & tip & (height / own > 0.5) & sharpness(batch, at, excess, 0)[0]
    peaks &= edge & (in_plane | (sharp & top & (at(excess) / own > 0.5)))
    members = flagged.copy()
    if batch.is_stack:
        members[flagged] = ~_is_shared(at, light, own, excess, noise)
        detail = light - beside(estimate)
        abrupt = single & at(batch.observed, lag=-1) & at(batch.observed, lag=1)
        peaks &= ~_lasts(at, detail, own) & (abrupt | ~is_target(at, detail, batch.observed))
    found, seeds = np.zeros((2, *flagged.shape), bool)
    seeds[flagged] = peaks & at(members) & ~_is_common(at, flagged, np.abs(own))
    joined = touching(error.ndim, axes) | touching(error.ndim, [1])
    for side in (error > 0, error < 0):
        if (seeds & side).any():
            found |= flood(seeds & side, joined, members & side)
    return np.asarray(found)


def has_outline(batch: Batch, predicted: Floats, faulty: Mask) -> Mask:
    """Whether a value's cluster differs more from the pixels around it than its prediction does.

    A fault has an outline in its plane. But in a plane that is unlike all others, good values can
    flag each other until they are a hole, and then it is their prediction that has one.
    """
    at, trusted = Around(batch.planes, faulty), batch.observed & ~faulty
    gain, joined = np.zeros(len(at.index[0])), np.zeros(len(at.index[0]), bool)
    for step in ring_steps(faulty):
        before, after = (np.abs(at(a) - at(batch.values, step)) for a in (batch.values, predicted))
        gain += (OUTLINE * before - after) * at(trusted, step)
        joined |= at(faulty, step)
    labels = at(ndimage.label(faulty, touching(faulty.ndim, space_axes(faulty)))[0])
    return np.asarray((np.bincount(labels, gain)[labels] >= 0) | ~joined)


def _stands_out(batch: Batch, at: Around, estimate: Floats, alone: Mask) -> Mask:
    """Whether an error can be taken at face value. That of a cluster, or amid gaps, is inflated."""
    steps = [k * step for step in directions(estimate) for k in (-2, -1, 1, 2)]
    scene, value = np.array([at(estimate), *(at(estimate, s) for s in steps)]), at(batch.values)
    known = np.mean([at(batch.observed), *(at(batch.observed, s) for s in steps)], axis=0)
    return np.asarray((alone | (value > scene.max(0)) | (value < scene.min(0))) & (known > 0.6))


def _is_charge(batch: Batch, at: Around, estimate: Floats, error: Floats) -> Mask:
    """Rays add charge. A dark cluster is a fault only as a dropout: the darkest of its plane."""
    darkest = estimate.min(axis=tuple(range(2, estimate.ndim)), keepdims=True)
    return np.asarray((error > 0) | (at(batch.values) < at(darkest) + ALIKE * error))


def _is_shared(at: Around, light: Floats, error: Floats, excess: Floats, noise: Floats) -> Mask:
    """Whether a value lasts two planes, and the pixel beside it has the same trace."""

    def trace(step: Floats | None) -> Floats:
        values = np.array([at(excess, step, lag) for lag in range(-2, 3)])
        return np.asarray(values * (np.abs(values) > 2 * at(noise)))

    def alike(a: Floats, b: Floats) -> Mask:
        return np.asarray(a * b > ALIKE * np.maximum(a * a, b * b))

    own = trace(None)
    shared = np.zeros(own.shape[1], bool)
    for step in (step for step in ring_steps(excess) if step @ step == 1):
        other = trace(step)
        lit = (at(light) - at(light, step)) / error < SAME_TRACE  # in the plane itself too
        both = alike(own, other) & lit
        lengths = np.linalg.norm(own, axis=0) * np.linalg.norm(other, axis=0)
        same = (own * other).sum(axis=0) > SAME_TRACE * lengths
        shared |= same & both[2] & (both & alike(own, own[2]))[[1, 3]].any(axis=0)
    return shared


def _lasts(at: Around, detail: Floats, error: Floats) -> Mask:
    """Whether a pixel's own detail falls off too slowly along the stack for a ray."""

    def level(lag: int) -> Floats:
        return np.asarray(np.median([at(detail, lag=lag + k) for k in (-1, 0, 1)], axis=0))

    near, middle, far = (
        (at(detail) - (level(lag) + level(-lag)) / 2) / error for lag in (LONG // 2, LONG, 2 * LONG)
    )
    return np.asarray((near < 0.6 * middle.clip(1)) & (middle < 0.7 * far.clip(1)))


def _is_common(at: Around, flagged: Mask, size: Floats) -> Mask:
    """An a-contrario test: whether like errors crowd a value's plane, as faults would not."""
    labels = at(ndimage.label(flagged, touching(flagged.ndim, range(1, flagged.ndim)))[0]) - 1
    peaks = group_peaks(labels, size)
    (tile, plane), size = (index[peaks] for index in at.index[:2]), size[peaks]

    def rivals(group: Floats) -> Floats:
        """How many others in each peak's group are at least half as large."""
        rank, half = (np.searchsorted(np.sort(size), least) for least in (size, size / 2))
        keys, start = np.sort(group * len(size) + rank), group * len(size)
        return np.asarray(
            np.searchsorted(keys, start + len(size)) - np.searchsorted(keys, start + half) - 1
        )

    planes = flagged.shape[1]
    chance = special.bdtrc(rivals(tile * planes + plane) - 1, rivals(tile), 1 / planes)
    return np.asarray(chance[labels] < CHANCE)
