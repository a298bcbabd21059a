"""How good a stack is: against a reference, or on values hidden from the restoration."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.blocks.passes import SECOND_PASS, plane_groups, value_range
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.source import Block, Source, as_array
from napari_mnn.dataarrays import steered
from napari_mnn.held_out import held_out_error

__all__ = ["Metrics", "compare", "held_out_error"]

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

SSIM_WINDOW = 7
SSIM_CONSTANTS = 0.01**2, 0.03**2
CACHED_VALUES = 2**15  # planes are measured in batches and bands of about this size


@dataclass(frozen=True)
class Metrics:
    """How close a stack is to its reference. A figure that is undefined is NaN.

    Attributes
    ----------
    psnr : float
        Peak signal-to-noise ratio of the whole stack in dB, infinite if there is no error.
    ssim : float
        Structural similarity, averaged over the planes. At best 1.
    ergas : float
        100 × the root mean square, over the planes, of RMS error ÷ reference mean. Planes whose
        mean is zero are left out. At best 0.
    sam : float
        Mean angle in degrees between the two spectra (or time traces) of a pixel. Pixels where
        either is all zero are left out. At best 0.
    plane_psnr, plane_ssim : ndarray
        The same for each index of the stack axis.
    """

    psnr: float
    ssim: float
    ergas: float
    sam: float
    plane_psnr: Doubles
    plane_ssim: Doubles

    def overall(self) -> dict[str, float]:
        """Return the four figures for the whole stack, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, float)}


@steered
def compare(
    reference: Any,
    image: Any,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    progress: Callback = None,
) -> Metrics:
    """Measure a stack against its reference.

    The peak of PSNR and SSIM is the range of the whole reference. SSIM has scikit-image's
    defaults: a uniform window of 7, here shortened to fit a smaller plane. Values that are NaN,
    infinite or masked in either stack are left out. Lazy stacks are read a few planes at a time.

    Parameters
    ----------
    reference, image : array-like
        Two stacks of one shape, in the same units.
    axis, channel_axis, spatial_axes, ignore, nodata, progress
        As in `napari_mnn.restore`. What is ignored, or `nodata` in either stack, is left out.

    Returns
    -------
    Metrics
    """
    reference, image = as_array("reference", reference), as_array("image", image)
    if tuple(reference.shape) != tuple(image.shape):
        raise ValueError(
            f"The reference has shape {tuple(reference.shape)} and the image "
            f"{tuple(image.shape)}. Choose a reference of the image's shape."
        )
    axes = resolve_axes(reference.shape, axis, channel_axis, spatial_axes)
    sources = (
        Source.checked(reference, axes, nodata, ignore=ignore),
        Source(image, axes, {}, nodata),
    )
    _, peak = value_range(sources[0], progress)
    length, *space = axes.extent
    sums, angles, products = [], np.zeros(2), np.zeros((3, *space))
    for problem, region in plane_groups(axes, progress, SECOND_PASS):
        for x, y, valid in _batches(*(source.block(problem, region) for source in sources)):
            x, y = _scaled(x, valid, peak), _scaled(y, valid, peak)
            sums.append(_plane_sums(x, y, valid))
            for total, a, b in zip(products, (x, y, x), (x, y, y), strict=True):
                total += np.einsum("b...,b...->...", a, b)
        if region[0].stop == length:
            angles += _angle_sum(products)
            products[...] = 0
    by_plane = np.hstack(sums).reshape(4, -1, length, axes.channels)
    return _summarise(by_plane, float(_ratio(*angles)))


def _batches(first: Block, second: Block) -> Iterator[Sequence[NDArray[Any]]]:
    """Yield a few planes of both blocks, and where both are observed. Each channel is a plane."""
    arrays = first.values, second.values, first.observed & second.observed
    step = max(1, CACHED_VALUES // first.values[:, 0].size)
    for start in range(0, first.values.shape[1], step):
        parts = (array[:, start : start + step].swapaxes(0, 1) for array in arrays)
        yield [np.ascontiguousarray(part).reshape(-1, *part.shape[2:]) for part in parts]


def _scaled(planes: NDArray[Any], valid: Mask, peak: float) -> Doubles:
    """Return the planes in units of the peak, with zero where they are not valid."""
    scaled: Doubles = np.divide(planes, peak, dtype=np.float64)
    scaled[~valid] = 0
    return scaled


def _plane_sums(x: Doubles, y: Doubles, valid: Mask) -> Doubles:
    """Return four rows: each plane's count, reference sum, squared error and SSIM."""
    count = np.count_nonzero(valid.reshape(len(x), -1), axis=1)
    total = x.reshape(len(x), -1).sum(axis=1)
    error = (x - y).reshape(len(x), -1)
    similarity = _ssim(x, y, valid, total / np.maximum(count, 1))
    return np.array([count, total, np.einsum("bn,bn->b", error, error), similarity])


def _ssim(x: Doubles, y: Doubles, valid: Mask, mean: Doubles) -> Doubles:
    """Return each plane's SSIM, from the valid values of the windows with a valid centre."""
    widths = [min(SSIM_WINDOW, size - 1 + size % 2) for size in x.shape[1:]]
    mean = mean.reshape(-1, *[1] * len(widths))
    rows = max(32, CACHED_VALUES // x[:, 0].size)
    sums = np.zeros((2, len(x)))
    for start in range(0, x.shape[1] - widths[0] + 1, rows):
        band = np.s_[:, start : start + rows + widths[0] - 1]
        sums += _ssim_sums(x[band], y[band], valid[band], mean, widths)
    return _ratio(*sums)


def _ssim_sums(
    x: Doubles, y: Doubles, valid: Mask, mean: Doubles, widths: Sequence[int]
) -> tuple[NDArray[np.floating], NDArray[np.floating]]:
    """Return, for each plane, the sum and the number of its windows' similarities."""
    # Centred values keep their variance in float32; the clip keeps their fourth powers finite.
    weights = valid.astype(np.float32)
    a, b = (np.clip(planes - mean, -1e8, 1e8).astype(np.float32) * weights for planes in (x, y))
    count = math.prod(widths) if valid.all() else np.maximum(_box_sum(weights, widths), 1)
    mean_a, mean_b, power, gap = (
        _box_sum(values, widths) / count for values in (a, b, a * a + b * b, (a - b) ** 2)
    )
    unbias = np.float32(count / np.maximum(count - 1, 1))
    shift = (mean_a - mean_b) ** 2
    variances = unbias * np.maximum(power - mean_a**2 - mean_b**2, 0)
    level = mean.astype(np.float32)
    luminance = 1 - shift / ((mean_a + level) ** 2 + (mean_b + level) ** 2 + SSIM_CONSTANTS[0])
    structure = 1 - unbias * (gap - shift) / (variances + SSIM_CONSTANTS[1])
    centres = weights[:, *(slice(w // 2, -(w // 2) or None) for w in widths)]
    space = tuple(range(1, x.ndim))
    return (luminance * structure * centres).sum(space), centres.sum(space)


def _box_sum(planes: NDArray[Any], widths: Sequence[int]) -> NDArray[Any]:
    """Sum each window that fits. Shifted views are faster than a filter, and lose no digits."""
    for axis, width in enumerate(widths, start=1):
        view = planes.swapaxes(0, axis)
        size = len(view) - width + 1
        total = view[:size].copy(order="K")
        for shift in range(1, width):
            total += view[shift : shift + size]
        planes = total.swapaxes(0, axis)
    return planes


def _angle_sum(products: Doubles) -> tuple[float, int]:
    """Return the sum and the number of the angles that x·x, y·y and x·y define."""
    norms = np.sqrt(products[0] * products[1])
    cosines = products[2][norms > 0] / norms[norms > 0]
    return float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).sum()), cosines.size


def _summarise(sums: Doubles, sam: float) -> Metrics:
    """Turn `_plane_sums`, as 4 × stacks × planes × channels, into the metrics."""
    count, total, error, similarity = sums
    if not count.any():
        raise ValueError("Nothing to compare: no value is finite in both stacks.")
    relative = _ratio(error * count, total**2)
    with np.errstate(divide="ignore"):
        psnr = -10 * np.log10(error.sum() / count.sum())
        plane_psnr = -10 * np.log10(_ratio(error.sum((0, 2)), count.sum((0, 2))))
    return Metrics(
        psnr=float(psnr),
        ssim=float(_mean(similarity)),
        ergas=100 * math.sqrt(_mean(relative)),
        sam=sam,
        plane_psnr=plane_psnr,
        plane_ssim=_mean(similarity, (0, 2)),
    )


def _ratio(top: Any, bottom: Any) -> Doubles:
    """Divide, with NaN where the divisor is zero."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom), np.float64)


def _mean(values: Doubles, axis: tuple[int, ...] | None = None) -> Doubles:
    """Average the values that are not NaN."""
    return _ratio(np.nansum(values, axis), np.sum(~np.isnan(values), axis))
