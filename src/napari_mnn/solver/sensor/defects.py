"""How far a pixel or a line stands out from its surroundings in the same way in every plane.

A score is a height divided by the noise and texture around it. Missing values are NaN.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import ndimage

from napari_mnn.solver.arrays import split
from napari_mnn.solver.filters import coprime_stride
from napari_mnn.solver.neighbours import beside
from napari_mnn.solver.robust import nan_median, typical, zero_for_nan
from napari_mnn.solver.sensor.traces import BRIEFEST, Traces, without_impulses

Array = NDArray[Any]
Mask = NDArray[np.bool_]

THRESHOLD = 5.0
WINDOW, TILE, MARGIN = 5, 96, 4
LARGEST = 1e36
ROUNDING = 1e-6
"""Below this share of the values, a difference is float32 rounding."""
MEDIAN_TRUST, CLUSTER_TRUST = 0.6, 0.6
"""Real detail shows more in the median image, and looks more like a cluster than a lone pixel."""
CLUSTER_SHOWS = 0.4
"""A cluster of 2×2 has a residual of at least this share of its score, in σ."""


def suspect_elements(
    planes: Array, total: int, threshold: float, tick: Callable[[], object], spread: Any = map
) -> tuple[Mask, Traces]:
    """Search planes × rows × columns, which are a sample of `total` planes, through `spread`.

    Returns what scores above `threshold`, and the traces by which each is then to be judged.
    """
    space, rank = planes.shape[1:], max(2, (BRIEFEST - 1) * len(planes) // total)
    scores, steps = np.empty(space, np.float32), np.empty((2, 2, *space), np.float32)

    def score_tile(tile: tuple[tuple[slice, slice, slice], ...]) -> None:
        outer, inner, place = zip(*tile, strict=True)
        score, step = _pixel_evidence(np.ascontiguousarray(planes[:, *outer]), rank, threshold)
        scores[place], steps[..., *place] = score[inner], step[..., *inner]
        tick()

    list(spread(score_tile, itertools.product(*map(_pieces, space))))
    rows, columns = _line_scores(steps[0].swapaxes(1, 2)), _line_scores(steps[1])
    found = (scores > threshold) | (rows > threshold)[:, None] | (columns > threshold)
    found &= ~np.isnan(np.fmax.reduce(planes))
    return found, Traces(planes, found, min(rank, len(planes) // 6))


def _pieces(size: int) -> Iterator[tuple[slice, slice, slice]]:
    """Cut an axis: yield each piece with its margin, its place in that, and in the axis."""
    for piece in split(size, max(1, round(size / TILE))):
        start, stop = piece.start, piece.stop
        first = max(0, start - MARGIN)
        yield slice(first, stop + MARGIN), slice(start - first, stop - first), piece


def _pixel_evidence(planes: Array, rank: int, threshold: float) -> tuple[Array, Array]:
    """Score each pixel: in the median image, in the matched image, and at its extremes.

    Scores that cannot reach `threshold` may be left at zero.

    Returns
    -------
    scores : ndarray
        Rows × columns.
    steps : ndarray
        For `_line_scores`: the difference from the previous row, and from the previous column, in
        each of the two images, as 2 × 2 × rows × columns.
    """
    # A blank plane hides the defects as it does the scene.
    planes = planes[np.fmax.reduce(planes, (1, 2)) > np.fmin.reduce(planes, (1, 2))]
    if not len(planes):
        return np.zeros(planes.shape[1:]), np.zeros((2, 2, *planes.shape[1:]))
    unit = typical(planes[:, ::3, ::3]) or typical(planes)
    limit = min(unit / ROUNDING, LARGEST)  # a fill value such as -3.4e38 must not overflow
    planes = np.clip(planes, -limit, limit)
    pixels = planes.reshape(len(planes), -1)
    level = nan_median(pixels[:, :: coprime_stride(pixels.shape[1], 300)], 1)
    level = nan_median(pixels, 1) if np.isnan(level).any() else level
    centred = (planes - level[:, None, None]) / unit
    median = nan_median(centred, 0)
    np.copyto(centred, median, where=np.isnan(centred))
    residuals = zero_for_nan(_residual(centred, 2))
    matched, strangeness = _matched(centred, residuals)
    constant = np.fmax.reduce(planes) == np.fmin.reduce(planes)
    most, least = float(np.abs(residuals).mean()), max(1, CLUSTER_SHOWS * threshold)
    steady, noise = _residual(median, 2), np.full(median.shape, _noise(median, most))
    at = (np.abs(steady) > least * noise) & ~constant
    noise[at] = np.fmax(noise[at], nan_median(np.abs(residuals[:, at] - steady[at]).T, 1))
    scores = np.maximum(
        MEDIAN_TRUST * _scores(median, noise, least),
        _scores(matched, _noise(matched, most) * strangeness, least),
    )
    if 0 < 2 * rank < len(planes):
        scores = np.fmax(scores, _blinking(centred, rank, threshold))
    if constant.any():
        scores[constant & _should_change(planes)] = np.inf
    images = unit * np.array([median, matched])
    return scores, np.array([np.diff(images, axis=axis, prepend=np.nan) for axis in (1, 2)])


def _line_scores(steps: Array) -> Array:
    """Score each line from images × along × across steps, in the image that shows it best."""
    scores = []
    for image in steps:
        profile = _profile(image)
        height = _residual(profile, 1)
        most = float(np.abs(np.nan_to_num(image)).mean(dtype=np.float64))
        noise = max(_noise(profile, most, typical(image)), min(typical(image), most) / 5)
        # A line has two sides, so the outermost ones, like edges, are none. And it is whole.
        rise = np.diff(profile, prepend=np.nan, append=np.nan)
        is_line = np.minimum(rise[:-1] * height, -rise[1:] * height) > -(height**2) / 3
        for part in np.array_split(image, 4):
            unseen = np.isnan(part).all(axis=0)
            is_line &= unseen | (_residual(_profile(part), 1) * height > height**2 / 4)
        scores.append(is_line * _scores(profile, np.full(len(profile), noise)))
    return np.asarray(np.max(scores, axis=0))


def _profile(steps: Array) -> Array:
    return np.asarray(np.nancumsum(nan_median(steps, 0), dtype=np.float64))


def _residual(images: Array, ndim: int) -> Array:
    """Each value less a prediction that is exact on slopes and, in 2-D, on rows and columns."""
    for axis in range(-ndim, 0):
        given, images = np.ascontiguousarray(images), np.empty(images.shape, images.dtype)
        # Flat, which is quicker; what runs over the ends of the axis is then put right.
        flat, step = given.ravel(), math.prod(given.shape[given.ndim + axis + 1 :])
        inner = np.add(flat[: -2 * step], flat[2 * step :], out=images.ravel()[step:-step])
        inner *= -0.5
        inner += flat[step:-step]
        old, new = given.swapaxes(0, axis), images.swapaxes(0, axis)
        new[0], new[-1] = old[0] - old[1], old[-1] - old[-2]
    return images


def _noise(image: Array, most: float, unit: float = 1.0) -> float:
    """The residuals' robust σ. `most` keeps a defect in a blank image from setting it."""
    return 1.48 * min(typical(_residual(image, image.ndim)), most) + (ROUNDING * unit or ROUNDING)


def _matched(planes: Array, residuals: Array) -> tuple[Array, Array]:
    """Mix the planes so that an offset common to all of them stays and the scene cancels.

    Also return how unusual the rest of each pixel's residual is, 1 being typical: a spike or a
    small target is unusual in many ways, a defect only in its offset.
    """
    flat = residuals.reshape(len(planes), -1).astype(np.float64)
    sizes = np.abs(flat).sum(axis=0)
    bounded = flat / np.maximum(1, sizes / (3 * typical(sizes) + ROUNDING))
    power, basis = np.linalg.eigh(bounded @ bounded.T)
    whiten = (basis / np.sqrt(np.abs(power) + 0.1 * np.median(np.abs(power)) + ROUNDING**2)).T
    weights = whiten.T @ whiten.sum(axis=1)
    weights /= weights.sum()
    rest = (whiten - np.outer(whiten.sum(axis=1), weights)) @ flat
    rest = np.sqrt(np.einsum("ij,ij->j", rest, rest)).reshape(planes.shape[1:])
    return np.tensordot(weights, planes, 1), np.maximum(1, rest / (typical(rest) + ROUNDING))


def _scores(image: Array, noise: Array, least: float = 1) -> Array:
    """Score each value of an image or a profile, alone and as one of a cluster two wide.

    Only those whose residual is over `least` times the noise are looked at.
    """
    ndim, size = image.ndim, WINDOW**image.ndim
    residual = _residual(image, ndim)
    at = np.nonzero(np.abs(residual) > least * noise)
    if not at[0].size:
        return np.zeros(image.shape)
    corner = np.clip(np.array(at) - WINDOW // 2, 0, np.array(image.shape)[:, None] - WINDOW)
    around, values = (
        sliding_window_view(array, (WINDOW,) * ndim)[*corner].reshape(-1, size)
        for array in (residual, image)
    )
    # Texture is what would be left of the residuals around a value if it alone were put right.
    around -= residual[at][:, None] * _footprints(ndim)[*(at - corner)]
    texture = np.sort(np.abs(around))[:, -(size // 4)] / 1.3
    level = nan_median(values, 1)
    spread = np.sort(np.abs(values - level[:, None]))[:, -(2**ndim) - 1] / 1.2
    alone, cluster = np.zeros((2, *image.shape))
    alone[at] = np.nan_to_num(np.abs(residual[at]) / np.maximum(texture, noise[at]))
    cluster[at] = np.nan_to_num(np.abs(image[at] - level) / np.maximum(spread, noise[at]))
    # The flat top of a saturated spot is below its prediction, but not below its neighbours.
    plain = (_residual(image, 1) + _residual(image.T, 1).T) / 2
    alone[plain * residual < residual**2 / 5] = 0
    scores = np.maximum(alone, CLUSTER_TRUST * cluster)
    echo = scores < ndimage.maximum_filter(scores, 3)  # a defect raises its neighbours' residuals
    return np.asarray(np.where(echo, CLUSTER_TRUST * cluster, scores))


@cache
def _footprints(ndim: int) -> Array:
    """The residuals, flattened, that a unit defect at each place of a window leaves in it."""
    window = (WINDOW,) * ndim
    return _residual(np.eye(WINDOW**ndim).reshape(-1, *window), ndim).reshape(*window, -1)


def _blinking(planes: Array, rank: int, threshold: float) -> Array:
    """How much farther a pixel often lies from those beside it than they do from theirs."""
    detail = zero_for_nan(planes - beside(planes[None])[0])
    detail = np.sort(without_impulses(detail), axis=0)
    reach = np.maximum(detail[-1 - rank], -detail[rank])
    others, usual = reach * 0, typical(reach)
    if (at := reach > threshold * usual).any():
        around = sliding_window_view(np.pad(reach, 1, "reflect"), (3, 3))[at]
        others[at] = np.sort(around.reshape(-1, 9))[:, -3]
    return np.asarray(at * reach / (np.maximum(others, usual) + ROUNDING))


def _should_change(planes: Array) -> Array:
    """Find pixels that are not saturated, and most of whose neighbours keep changing."""
    changes = np.count_nonzero(np.abs(np.diff(planes, axis=0)) > 0, axis=0)
    lively = (changes >= max(12, 0.75 * len(planes))).astype(np.uint8)
    surrounded = ndimage.correlate(lively, np.ones((3, 3)), mode="mirror") >= 6
    return np.asarray(surrounded & (planes < np.nanmax(planes)).all(axis=0))
