"""The error of a restoration on observed values that were hidden from it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.api import TASKS, axes_of
from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.regions import Region
from napari_mnn.blocks.source import Block, Source, as_array
from napari_mnn.dataarrays import steered

Mask = NDArray[np.bool_]

CROP_PLANES = 64
CROP_PIXELS = 64 * 64
CROP_PLACES = 0.5, 0.25, 0.75, 0.0, 1.0  # along the array's diagonal
HIDDEN_SHARE = 0.05
MOST_HIDDEN = 0.2
NOT_FOR_A_CROP = "store", "overwrite", "client"


@steered
def held_out_error(
    image: Any, missing: Any = None, *, task: str = "restore", **options: Any
) -> float:
    """Estimate the error of filled gaps, without a reference.

    On a crop of at most 64 planes of 4096 pixels, some observed values are hidden, filled and
    compared with what was observed. The hidden values are a shifted copy of the crop's own gaps,
    so that lines and holes count as lines and holes. Where that would hide over a fifth of the
    observed values, or next to none, a scattered 5% are hidden. The error includes the noise of
    the hidden values, but not those that `restore` takes for outliers.

    Parameters
    ----------
    image, missing : array-like
        As for the task.
    task : {"restore", "rpca", "complete"}
        The function that fills the gaps.
    **options
        The task's options. `store`, `overwrite` and `client` are not used.

    Returns
    -------
    float
        Root mean square error, in the image's units.
    """
    if task not in TASKS:
        raise ValueError(f"task must be one of {', '.join(TASKS)}, but is {task!r}.")
    image = as_array("image", image)
    run = TASKS[task]
    axes = axes_of(image.shape, options)
    masks = {"missing": missing, "ignore": options.get("ignore"), "keep": options.get("keep")}
    nodata, fill_nodata = options.get("nodata"), options.get("fill_nodata", False)
    source = Source.checked(image, axes, nodata, fill_nodata, **masks)
    crop = max((source.block(*_window(axes, place)) for place in CROP_PLACES), key=_usefulness)
    if crop.observed.sum() < 2:
        raise ValueError("Too few values are observed in the crops tried to hide any of them.")
    options = {k: v for k, v in options.items() if k not in NOT_FOR_A_CROP} | _crop_options(crop)
    trusted = crop.observed
    if task == "restore":
        progress = options.get("progress") or (lambda done: None)
        options["progress"] = lambda done: progress(done / 2)
        trusted = trusted & ~run(crop.values, crop.missing, **options).replaced
        options["progress"] = lambda done: progress((1 + done) / 2)
    hidden = _hide(crop.missing, trusted)
    filled = run(crop.values, crop.missing | hidden, **options).restored
    return float(np.sqrt(np.mean((filled[hidden].astype(np.float64) - crop.values[hidden]) ** 2)))


def _window(axes: Axes, place: float) -> tuple[tuple[int, ...], Region]:
    """Return the problem and the region that lie `place` of the way along every axis."""
    side = round(CROP_PIXELS ** (1 / len(axes.spatial)))
    region = []
    for size, most in zip(axes.extent, (CROP_PLANES, *[side] * len(axes.spatial)), strict=True):
        start = round(place * max(size - most, 0))
        region.append(slice(start, min(start + most, size)))
    return tuple(round(place * (axes.shape[axis] - 1)) for axis in axes.others), tuple(region)


def _usefulness(crop: Block) -> tuple[int, int]:
    """Prefer a crop with both gaps and observed values."""
    observed = int(crop.observed.sum())
    return min(int(crop.missing.sum()), observed), observed


def _crop_options(crop: Block) -> dict[str, Any]:
    """Return the options that describe a crop, which is channels × stack × space."""
    axes = {"channel_axis": 0, "axis": 1, "spatial_axes": tuple(range(2, crop.values.ndim))}
    keep = {} if crop.keep is None else {"keep": crop.keep}
    return {**axes, **keep, "ignore": ~(crop.observed | crop.missing)}


def _hide(gaps: Mask, observed: Mask) -> Mask:
    shifted = observed & np.roll(gaps, [size // 3 for size in gaps.shape], range(gaps.ndim))
    if 100 <= shifted.sum() <= MOST_HIDDEN * observed.sum():
        return shifted
    places = np.flatnonzero(observed)
    count = max(1, round(HIDDEN_SHARE * places.size))
    hidden = np.zeros(gaps.shape, bool)
    hidden.flat[np.random.default_rng(0).choice(places, count, replace=False)] = True
    return hidden
