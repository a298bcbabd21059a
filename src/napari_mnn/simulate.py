"""Seeded damage for any stack, and synthetic stacks whose truth is known."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.blocks.dtypes import cast
from napari_mnn.blocks.passes import SECOND_PASS, plane_groups, value_range
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.sink import TooLargeError, fits_in_memory
from napari_mnn.blocks.source import Source, as_array
from napari_mnn.dataarrays import steered

Floats = NDArray[np.float32]


class Damaged(NamedTuple):
    """A damaged copy of a stack, and a mask of its shape that is true where a value was lost."""

    image: NDArray[Any]
    missing: NDArray[np.bool_]


@steered
def damage(
    image: Any,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    salt_and_pepper: float = 0.0,
    impulses: float = 0.0,
    spikes: float = 0.0,
    noise: float = 0.0,
    gaps: float = 0.0,
    dead_lines: float = 0.0,
    seed: int = 0,
    ignore: Any = None,
    nodata: float | None = None,
    progress: Callback = None,
) -> Damaged:
    """Damage a copy of a stack, to measure a restoration against the original.

    Parameters
    ----------
    image : array-like
        The stack. Its range runs from its lowest to its highest finite value.
    axis, channel_axis, spatial_axes
        As in `napari_mnn.restore`.
    salt_and_pepper : float
        Share of the values, from 0 to 1, that are set to either end of the range.
    impulses : float
        Share of the values that are set to a random value within the range.
    spikes : float
        Share of the values that are raised by 0.3 to 1 times the range.
    noise : float
        Standard deviation of Gaussian noise, as a share of the range.
    gaps : float
        Share of the values that are lost.
    dead_lines : float
        Share of the columns that are lost, drawn anew for each plane.
    seed : int
        The same seed and options give the same damage.
    ignore, nodata, progress
        As in `napari_mnn.restore`. What lies outside the scene is not damaged.

    Returns
    -------
    Damaged
        `image` is in memory and has the input's dtype: integers are rounded and clipped. Lost
        values hold the low end of the range and are true in `missing`. Values that were NaN,
        infinite or masked are left as they were, and are true in `missing` too.
    """
    _check_shares(
        salt_and_pepper=salt_and_pepper,
        impulses=impulses,
        spikes=spikes,
        noise=noise,
        gaps=gaps,
        dead_lines=dead_lines,
    )
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(image, axes, nodata, ignore=ignore)
    if not fits_in_memory(axes.shape, image.dtype):
        raise TooLargeError(f"A damaged copy of shape {axes.shape} is too large. Pass a crop.")
    low, span = value_range(source, progress)
    result = Damaged(np.empty(image.shape, image.dtype), np.empty(image.shape, bool))
    rng = np.random.default_rng(seed)
    for group in plane_groups(axes, progress, SECOND_PASS):
        block = source.block(*group)
        planes, missing = (axes.arrange(array[axes.index(*group)]) for array in result)
        planes[...], valid = block.values, block.observed
        if noise:
            _put(planes, valid, planes[valid] + rng.normal(0, noise * span, valid.sum()))
        hit = _draw(valid, spikes, rng)
        _put(planes, hit, planes[hit] + span * rng.uniform(0.3, 1, hit.sum()))
        hit = _draw(valid, impulses, rng)
        _put(planes, hit, low + span * rng.random(hit.sum()))
        hit = _draw(valid, salt_and_pepper, rng)
        _put(planes, hit, low + span * rng.integers(0, 2, hit.sum()))
        columns = (1, planes.shape[1], *[1] * (planes.ndim - 3), planes.shape[-1])
        lost = _draw(valid, gaps, rng) | (valid & (rng.random(columns) < dead_lines))
        _put(planes, lost, np.array(low))
        missing[...] = lost | block.missing
    return result


def paper_data(
    shape: tuple[int, int, int] = (100, 50, 50),
    *,
    rank: int = 10,
    outliers: float = 0.1,
    seed: int = 0,
) -> tuple[Floats, Floats]:
    """Make the low-rank, piecewise constant data of the paper's section III.

    The stack mixes `rank` images, which are constant on the same `rank` random Voronoi cells.
    The cells' values and the mixing weights are normal, with a standard deviation of 1 / `rank`.
    Where the paper's text and its authors' code differ, this follows the code.

    Parameters
    ----------
    shape : tuple of int
        Planes, rows and columns.
    rank : int
        Number of images that are mixed.
    outliers : float
        Share of the values to which -1 or +1 is added.
    seed : int
        The same seed gives the same data.

    Returns
    -------
    clean, damaged : ndarray of float32
    """
    _check_shares(outliers=outliers)
    if rank < 1:
        raise ValueError(f"rank must be at least 1, but is {rank}.")
    rng = np.random.default_rng(seed)
    cells = _distances(shape[1:], rank, rng).argmin(axis=0)
    spectra = rng.normal(0, 1 / rank, (shape[0], rank)) @ rng.normal(0, 1 / rank, (rank, rank))
    clean = spectra.astype(np.float32).take(cells, axis=1)
    sparse = (rng.random(shape) < outliers) * rng.choice([-1, 1], shape)
    return clean, clean + sparse.astype(np.float32)


def calcium_movie(
    shape: tuple[int, int, int] = (200, 96, 96),
    *,
    cells: int = 30,
    spikes: float = 0.002,
    rays: int = 0,
    hot_pixels: int = 0,
    seed: int = 0,
) -> tuple[Floats, NDArray[np.uint16]]:
    """Make a movie of cells that flash and fade over a smooth background.

    Parameters
    ----------
    shape : tuple of int
        Frames, rows and columns.
    cells : int
        Number of cells.
    spikes : float
        Share of the values that a detector spike raises.
    rays : int
        Number of cosmic rays, each a short track in one frame.
    hot_pixels : int
        Number of pixels that read too high in every frame.
    seed : int
        The same seed gives the same movie.

    Returns
    -------
    clean : ndarray of float32
        The expected number of photons.
    damaged : ndarray of uint16
        The photons counted, with shot noise, plus the faults.
    """
    _check_shares(spikes=spikes)
    rng = np.random.default_rng(seed)
    distance = _distances(shape[1:], cells, rng)
    bodies = np.exp(-((distance / rng.uniform(3, 5, (cells, 1, 1))) ** 4))
    haze = ndimage.gaussian_filter(rng.normal(size=shape[1:]), 10)
    background = 40 + 15 * haze / np.abs(haze).max()
    clean = background + np.tensordot(40 + 150 * _transients(shape[0], cells, rng), bodies, 1)
    hits = (rng.random(shape) < spikes) * rng.uniform(300, 800, shape)
    counts = rng.poisson(clean) + hits
    for _ in range(rays):
        frame, *start = rng.integers(shape)
        steps = np.arange(rng.integers(1, 9))[:, None] * rng.uniform(-1, 1, 2)
        track = np.rint(start + steps).astype(int).clip(0, np.subtract(shape[1:], 1))
        counts[frame, *track.T] += rng.uniform(300, 800) * rng.uniform(0.6, 1, len(track))
    counts[:, *rng.integers(shape[1:], size=(hot_pixels, 2)).T] += rng.uniform(100, 400, hot_pixels)
    return clean.astype(np.float32), counts.astype(np.uint16)


def _check_shares(**shares: float) -> None:
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"{name} is a share from 0 to 1, but is {share}. Write 10% as 0.1.")


def _draw(valid: NDArray[np.bool_], share: float, rng: np.random.Generator) -> NDArray[np.bool_]:
    return valid & (rng.random(valid.shape) < share) if share else np.zeros_like(valid)


def _put(planes: NDArray[Any], where: NDArray[np.bool_], values: NDArray[Any]) -> None:
    """Assign floating-point values in the planes' dtype, without wrapping or overflow."""
    planes[where] = cast(values, planes.dtype)


def _distances(shape: tuple[int, int], count: int, rng: np.random.Generator) -> NDArray[Any]:
    """Return each pixel's distance from each of `count` random points."""
    rows, columns = np.indices(shape, sparse=True)
    y, x = (rng.uniform(0, size, (count, 1, 1)) for size in shape)
    return np.asarray(np.hypot(rows - y, columns - x))


def _transients(frames: int, cells: int, rng: np.random.Generator) -> NDArray[Any]:
    """Return traces (frames × cells) that rise at once and decay over eight frames."""
    traces = (rng.random((frames, cells)) < 0.02) * rng.uniform(0.5, 1.5, (frames, cells))
    for frame in range(1, frames):
        traces[frame] += np.exp(-1 / 8) * traces[frame - 1]
    return traces
