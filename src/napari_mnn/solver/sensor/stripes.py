"""Stripes: one offset and one gain for each line of each plane.

The median step from one line to the next is the step of the offsets plus that of the scene.
Offsets are independent from line to line, so each rise is followed by a fall; the scene's steps
are not. Both get a heavy-tailed prior whose scale is fitted, which lets a few stripes be strong,
leaves a straight edge to the scene, and shrinks the offsets of an unstriped plane to nothing.
Gains are found in the same way, from how much larger a step is in the light than in the dark.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from napari_mnn.solver.robust import nan_median

Array = NDArray[Any]

PARTS = 6
"""A line is cut into parts, whose disagreement shows how much of its step may be scene."""
STRIPE_TAIL, SCENE_TAIL = 1.5, 4.0
"""Degrees of freedom of the two Student-t priors."""
ITERATIONS = 20
TINY, HUGE = 1e-8, 1e8
"""Bounds on a variance, in units of the mean squared step."""


LINE = np.dtype([(name, "f8") for name in ("offset", "gain", "pivot", "lowest", "highest")])
"""A line adds offset + gain·(value - pivot) to its values, except where its plane is clipped."""

FEWEST_LINES = 24
"""In smaller planes the scene itself passes for stripes, so none are reported."""


def fit_lines(planes: Array, along: int) -> NDArray[np.void]:
    """The `LINE` of each line. The arguments and the shape are those of `find_stripes`."""
    shape = [1 if axis == along else n for axis, n in enumerate(planes.shape)]
    lines = np.zeros(shape, LINE)
    for name, end, none in ("lowest", np.fmin, -np.inf), ("highest", np.fmax, np.inf):
        level = end.reduce(planes, axis=(1, 2), keepdims=True)
        clipped = np.sum(planes == level, axis=(1, 2), keepdims=True) > 2 * planes.shape[along]
        lines[name] = np.where(clipped, level, none)
    planes = np.where((planes > lines["lowest"]) & (planes < lines["highest"]), planes, np.nan)
    lines["pivot"] = np.nan_to_num(nan_median(planes.reshape(len(planes), -1), 1))[:, None, None]
    lines["gain"] = -np.expm1(-_by_line(planes, along, _median_slopes).clip(-1, 1))
    lines["offset"] = find_stripes(planes - stripes_in(planes, lines), along)
    return lines


def stripes_in(values: Array, lines: NDArray[np.void]) -> Array:
    """What `lines` add to these floating-point values."""
    added = lines["offset"] + lines["gain"] * (values - lines["pivot"])
    unclipped = (values > lines["lowest"]) & (values < lines["highest"])
    return np.asarray(np.where(unclipped, added, 0), values.dtype)


def find_stripes(planes: Array, along: int) -> Array:
    """Estimate the offset of each line, whether the planes share their stripes or not.

    Parameters
    ----------
    planes : ndarray
        Planes × rows × columns, floating point, with NaN where a value is missing.
    along : {1, 2}
        The axis along which the stripes run.

    Returns
    -------
    ndarray
        What to subtract: the planes' shape and dtype, with length 1 on `along`.
    """
    return _by_line(planes, along, _median_steps)


def _by_line(planes: Array, along: int, steps: Callable[[Array], list[Array]]) -> Array:
    lines = planes if along == 1 else planes.swapaxes(1, 2)
    offsets = np.zeros((len(lines), lines.shape[2]), planes.dtype)
    if lines.shape[1] >= 2 and lines.shape[2] >= 3:
        medians = np.array([steps(plane) for plane in lines], np.float64)
        varying = (np.abs(medians[:, 0]) > 0).any(axis=1)
        if varying.any():
            offsets[varying] = _offsets(medians[varying].swapaxes(0, 1))
    return np.expand_dims(offsets, along)


def stripe_levels(planes: Array) -> dict[str, float]:
    """The RMS offset of the rows and of the columns, in the middle of a few of the planes."""
    if planes.ndim != 3 or min(planes.shape[1:]) < FEWEST_LINES:
        return {"rows": 0.0, "columns": 0.0}
    window = [slice(max(0, n // 2 - 128), n // 2 + 128) for n in planes.shape[1:]]
    planes = planes[:: -(-len(planes) // 4), *window].astype(np.float64).clip(-1e36, 1e36)
    ways = {"rows": 2, "columns": 1}
    return {way: float(np.sqrt(np.mean(find_stripes(planes, k) ** 2))) for way, k in ways.items()}


def _median_steps(plane: Array) -> list[Array]:
    """The median step to the next line: over the whole line, then over each of its parts."""
    steps = np.diff(plane, axis=1).T.copy()
    parts = np.array_split(steps, min(PARTS, len(plane)), axis=1)
    return [nan_median(piece, 1) for piece in (steps, *parts)]


def _median_slopes(plane: Array) -> list[Array]:
    """Likewise, how a step grows with the light. The lines on either side say how light it is."""
    beside = np.pad(plane, [(0, 0), (1, 1)], mode="reflect")
    steps, light = np.diff(plane, axis=1).T, (beside[:, :-3] + beside[:, 3:]).T / 2
    light = np.where(np.isnan(steps), np.nan, light)
    rank = np.argsort(light, axis=1)
    # Each value of the darker half is paired with its like in the lighter half.
    half = np.isfinite(light).sum(axis=1, keepdims=True) // 2
    darker = np.linspace(0, 1, len(plane) // 2, endpoint=False) * half // 1
    pairs = [np.take_along_axis(rank, (darker + k * half).astype(int), axis=1) for k in (0, 1)]
    rise, run = (
        np.take_along_axis(a, pairs[1], axis=1) - np.take_along_axis(a, pairs[0], axis=1)
        for a in (steps, light)
    )
    slopes = rise / np.where(run > 0, run, np.nan)
    parts = np.array_split(slopes, min(PARTS, slopes.shape[1]), axis=1)
    return [nan_median(piece, 1) for piece in (slopes, *parts)]


def _offsets(medians: Array) -> Array:
    """Find the shared offsets, then each plane's own, from (1 + parts) × planes × steps."""
    steps = medians[0]
    scatter = medians[1:] - steps
    scatter[:, np.count_nonzero(~np.isnan(scatter), axis=0) < 2] = np.nan
    usual = nan_median(steps, 0)
    filled = np.where(np.isnan(steps), usual, steps)
    weights = _mix(np.nan_to_num(filled - usual), np.nan_to_num(scatter))
    shared, shared_scatter = weights @ filled, weights @ np.nan_to_num(scatter)
    shared_scatter[np.isnan(scatter).all(axis=1)] = np.nan
    own = _separate(steps - shared, scatter - shared_scatter[:, None])
    return np.asarray(own + _separate(shared[None], shared_scatter[:, None]))


def _mix(departures: Array, scatter: Array) -> Array:
    """Weights with a sum of 1 that best cancel the scene and the planes' own stripes."""
    samples = np.hstack(list(scatter))
    scene = samples @ samples.T / samples.shape[1] / 2
    own = 2 * _stripe_variance(departures)[:, 0] + np.median(np.linalg.eigvalsh(scene)) / 3
    covariance = scene + np.diag(np.abs(own))
    covariance += np.eye(len(scene)) * (TINY * covariance.max() or 1)
    weights = np.linalg.solve(covariance, np.ones(len(scene)))
    return np.asarray(weights / weights.sum())


def _stripe_variance(steps: Array) -> Array:
    """Independent offsets show as a negative covariance between successive steps."""
    return np.asarray(np.maximum(-np.mean(steps[:, 1:] * steps[:, :-1], 1, keepdims=True), 0))


def _separate(steps: Array, scatter: Array) -> Array:
    """Split each row of steps into stripes and scene, by variational empirical Bayes."""
    known = np.nan_to_num(steps)
    unit = np.sqrt(np.mean(known**2, axis=1, keepdims=True))
    steps = known / np.where(unit > 0, unit, 1)
    # The variance of the whole line's median, from the median squared scatter of its parts.
    uncertainty = 2.2 * nan_median(scatter**2, 0) / len(scatter) / np.where(unit > 0, unit, 1) ** 2
    uncertainty = np.fmin(uncertainty, HUGE)
    stripe_scale = np.maximum(_stripe_variance(steps), 1e-3)
    scene_scale = np.maximum(1 - 2 * stripe_scale, 1e-2)
    stripe, scene = stripe_scale.repeat(steps.shape[1] + 1, axis=1), scene_scale + uncertainty
    for _ in range(ITERATIONS):
        offsets, offset_error, step_error = _posterior(steps, stripe, scene)
        rest = steps - np.diff(offsets)
        share = scene_scale / (scene_scale + uncertainty)
        stripe_scale = _rescale(stripe_scale, offsets**2 / stripe, 1 - offset_error / stripe)
        scene_scale = _rescale(
            scene_scale, share * rest**2 / scene, share * (1 - step_error / scene)
        )
        stripe = (STRIPE_TAIL * stripe_scale + offsets**2 + offset_error) / (STRIPE_TAIL + 1)
        scene = (SCENE_TAIL * (scene_scale + uncertainty) + rest**2 + step_error) / (SCENE_TAIL + 1)
    return np.asarray(offsets * unit)


def _rescale(scale: Array, seen: Array, expected: Array) -> Array:
    """Move a prior's scale by the ratio of the energy seen to the energy it expected."""
    ratio = seen.sum(1, keepdims=True) / np.maximum(expected.sum(1, keepdims=True), TINY)
    return np.asarray(np.clip(scale * ratio, TINY, 1))


def _posterior(steps: Array, stripe: Array, scene: Array) -> tuple[Array, Array, Array]:
    """Given both variances, return the offsets, their variances and those of their steps.

    The rows are joined end to end into one tridiagonal system.
    """
    link = np.pad(1 / scene, [(0, 0), (0, 1)]).ravel()[:-1]
    diagonal = 1 / stripe.ravel() + np.r_[0, link] + np.r_[link, 0]
    forward, lower, _ = lapack.dpttrf(diagonal, -link)
    backward = lapack.dpttrf(diagonal[::-1], -link[::-1])[0][::-1]
    information = -np.diff(np.pad(steps / scene, [(0, 0), (1, 1)]))
    offsets = lapack.dpttrs(forward, lower, information.ravel())[0]
    error = 1 / (forward + backward - diagonal)
    step_error = np.r_[error[:-1] + error[1:] * (1 + 2 * lower), 0]
    shape = stripe.shape
    return offsets.reshape(shape), error.reshape(shape), step_error.reshape(shape)[:, :-1]
