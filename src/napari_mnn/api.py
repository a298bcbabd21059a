"""The three public functions."""

import inspect
import math
import os
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from napari_mnn.blocks.axes import Axes, resolve_axes
from napari_mnn.blocks.labels import AXIS_OPTIONS
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.source import Source, as_array
from napari_mnn.blocks.task import Stage, Survey, Task
from napari_mnn.dataarrays import steered
from napari_mnn.diagnosis import Diagnosis
from napari_mnn.job import Delivery, number, run, tile_size
from napari_mnn.result import Result
from napari_mnn.solver.automatic.method import WINDOW_ROUNDS, Automatic, default_tiles
from napari_mnn.solver.noise.removal import Denoiser
from napari_mnn.solver.paper.convex import Convex
from napari_mnn.solver.paper.operators import resolve_kernel
from napari_mnn.storage.targets import flag

WHOLE_VALUES, WHOLE_PLANES = 2**23, 512
"""`rpca` and `complete` solve a problem in one piece up to this many values and planes."""

LONGEST_SIDE = 512
"""Of a tile of `restore`, whose cost per value grows with its sides."""

STRONGEST = 4

OPERATOR, TOL, MAX_NUM_ITER = "sobel", 1e-3, 500


@steered
def restore(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    fill_nodata: bool = False,
    keep: Any = None,
    outliers: bool = True,
    sensitivity: float = 1.0,
    defects: bool = True,
    denoise: bool = False,
    strength: float = 1.0,
    gain: float | None = None,
    offset: float | None = None,
    stripes: Literal["rows", "columns"] | None = None,
    keep_dtype: bool = False,
    diagnosis: Diagnosis | None = None,
    tile: int | Sequence[int] | None = None,
    device: str = "cpu",
    store: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: Callback = None,
) -> Result:
    """Replace the detector's faults and fill gaps, choosing every weight from the data.

    A fault is confined to one exposure or one detector element, and did not pass through the
    optics. All other observed values return bit for bit, unless `denoise` or `stripes` is set.

    Parameters
    ----------
    image : array
        Real numbers with two or more axes: NumPy, masked, memmap, dask or Zarr. Never written to.
        An ``xarray.DataArray`` sets the axes and `nodata` by its dimensions and fill value.
    missing : array, optional
        True or non-zero where a value is bad. It has the image's shape, the spatial shape, or
        lengths of 1 that broadcast. NaN, ±inf and masked entries are missing too, but for a
        border that is NaN in every plane.
    axis : int or None
        The band, time or depth axis. A lone 2-D image is a stack of one plane.
    channel_axis : int, optional
        A colour axis, whose planes join those of `axis`.
    spatial_axes : sequence of int, optional
        One to three axes; by default the last two of the others. Each index of any remaining
        axes is restored by itself.
    ignore : array, optional
        A mask of what lies outside the scene: neither fitted, filled nor changed.
    nodata : float, optional
        A value that marks the same.
    fill_nodata : bool
        Fill `nodata` inside the scene, and leave only the border around it.
    keep : array, optional
        A mask of observed values that are returned as they are.
    outliers : bool
        False only fills or denoises.
    sensitivity : float
        Above 1 replaces fainter outliers; below 1 only more blatant ones.
    defects : bool
        With `outliers`: also replace hot, dead and blinking pixels, and dead or offset lines.
    denoise : bool
        Also remove dense noise: read and shot noise, whether independent or correlated.
    strength : float
        With `denoise`: 0 keeps the measurement, 1 aims at the least error, up to 4 is smoother.
    gain, offset : float, optional
        With `denoise`: the image's units per photon, and its value at no light (0 if only `gain`
        is given). Estimated from the data by default.
    stripes : {"rows", "columns"}, optional
        Also remove stripes, of offset or of gain, that run along rows or down columns.
    keep_dtype : bool
        Round the result of `denoise` or `stripes` to the image's dtype.
    diagnosis : Diagnosis, optional
        What `diagnose` found in this image, so that it is not measured again.
    tile : int or sequence of int, optional
        The approximate side of a tile in pixels, or planes followed by the side on each axis;
        at most 512.
    device : str
        "cpu", or "cuda" or "cuda:<number>" for a GPU through PyTorch.
    store : path, optional
        Write the result to this Zarr store and return it lazily. The same call resumes a run
        that was stopped.
    overwrite : bool
        Let `store` replace an earlier result.
    client : distributed.Client, optional
        Solve the tiles on this cluster instead of on local threads.
    progress : callable
        Called with the share done, from any thread. Raise `Cancelled` from it to stop.

    Returns
    -------
    Result
        `restored` keeps the image's dtype, or is floating point with `denoise` or `stripes`
        unless `keep_dtype` is set.
    """
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(
        image, axes, nodata, fill_nodata, missing=missing, ignore=ignore, keep=keep
    )
    source = source.near_zero()
    if offset is not None and gain is None:
        raise ValueError(f"offset={offset} needs the camera's gain too. Pass both, or neither.")
    if number("strength", strength, inclusive=True) > STRONGEST:
        raise ValueError(f"strength={strength} must be between 0 and {STRONGEST}.")
    denoise, keep_dtype = flag("denoise", denoise), flag("keep_dtype", keep_dtype)
    denoiser = Denoiser(
        strength=float(strength),
        gain=None if gain is None else number("gain", gain),
        offset=None if offset is None else number("offset", offset, -math.inf),
    )
    repair: dict[str, Any] = {
        "outliers": flag("outliers", outliers),
        "sensitivity": number("sensitivity", sensitivity),
        "defects": flag("defects", defects),
    }
    size, overlap = default_tiles(axes.extent, axes.channels, denoise)
    size = tile_size(tile, size, axes)
    planes, *sides = map(min, size, axes.extent, strict=True)
    if max(planes * axes.channels, *sides) > LONGEST_SIDE:
        raise ValueError(
            f"A tile of {planes * axes.channels} planes and {sides} pixels is over the limit of "
            f"{LONGEST_SIDE} a side. Use a smaller tile, and `axis` for bands, not `channel_axis`."
        )
    # Faults are judged in short tiles, also where long ones are then denoised.
    short, narrow = default_tiles(axes.extent, axes.channels, False)
    short = tuple(map(min, short, size, strict=True)) if denoise else size
    screen = repair["sensitivity"] * repair["outliers"]
    method, brief = (
        Automatic(**repair, polish=not denoise),
        Automatic(**repair, polish=False, rounds=WINDOW_ROUNDS),
    )
    stages = [Stage(method, short, narrow, device, screen=screen, in_windows=brief)]
    if denoise:
        stages.append(Stage(denoiser, size, overlap, device, rewrites=True, alone=True))
    if not isinstance(diagnosis, Diagnosis | None):
        raise TypeError(f"diagnosis must be what diagnose(image) returned, not {diagnosis!r}.")
    known = None if diagnosis is None else diagnosis.instruments(source)
    task = Task(
        tuple(stages),
        noise=denoise or stripes is not None,
        keep_dtype=keep_dtype,
        stripes=_stripe_axis(stripes, axes),
        survey=Survey(repair["outliers"] and repair["defects"], known),
    )
    settings = repair | {"denoise": denoise} | vars(denoiser)
    settings |= {"stripes": stripes, "keep_dtype": keep_dtype}
    return run("restore", source, task, settings, Delivery(store, overwrite, client, progress))


@steered
def rpca(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    fill_nodata: bool = False,
    operator: str | ArrayLike = OPERATOR,
    weight: float | None = None,
    tol: float = TOL,
    max_num_iter: int = MAX_NUM_ITER,
    tile: int | Sequence[int] | None = None,
    device: str = "cpu",
    store: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: Callback = None,
) -> Result:
    """The paper's robust PCA: minimise ‖AX‖* + λ‖M − X‖₁ over the observed values of M.

    It alters undamaged values and flattens short events; `restore` does neither.

    Parameters
    ----------
    operator : str or array
        A: a name in `OPERATORS` or a kernel, which is scaled to unit Frobenius norm.
    weight : float, optional
        λ, by default 1/√max(pixels, planes). Larger leaves more of the image as it is.
    tol : float
        Stop when the residuals, relative to the data's spread, are below this.
    max_num_iter : int
        Stop here in any case, with `report["converged"]` false.
    tile : int or sequence of int, optional
        By default one piece, up to 2²³ values and 512 planes, and tiles of 64 pixels beyond.

    The other parameters are those of `restore`.

    Returns
    -------
    Result
        `restored` is X, in floating point, and `sparse` is M − X.
    """
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(image, axes, nodata, fill_nodata, missing=missing, ignore=ignore)
    settings = _stopping(tol, max_num_iter)
    settings["weight"] = None if weight is None else number("weight", weight)
    method = Convex(
        resolve_kernel(operator, len(axes.spatial)), robust=True, sigma=None, **settings
    )
    settings["operator"] = np.asarray(operator).tolist()
    task = _convex_task(method, axes, tile, device)
    return run("rpca", source, task, settings, Delivery(store, overwrite, client, progress))


@steered
def complete(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = 0,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    fill_nodata: bool = False,
    operator: str | ArrayLike = OPERATOR,
    sigma: float | None = None,
    weight: float | None = None,
    tol: float = TOL,
    max_num_iter: int = MAX_NUM_ITER,
    tile: int | Sequence[int] | None = None,
    device: str = "cpu",
    store: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: Callback = None,
) -> Result:
    """The paper's completion: minimise ‖AX‖* with the observed values of M held.

    With `sigma` or `weight` they are noisy, and it minimises μ‖AX‖* + ½‖M − X‖² over them.

    Parameters
    ----------
    sigma : float, optional
        The noise's standard deviation, in the image's units. It sets μ = (√pixels + √planes)·√p·σ,
        where p is the observed share.
    weight : float, optional
        μ itself, in the image's units. Larger smooths more.

    The other parameters are those of `rpca`.

    Returns
    -------
    Result
        `restored` keeps the image's dtype, or is floating point in the noisy form.
    """
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(image, axes, nodata, fill_nodata, missing=missing, ignore=ignore)
    settings = _stopping(tol, max_num_iter)
    for name, value in (("sigma", sigma), ("weight", weight)):
        settings[name] = None if value is None else number(name, value, inclusive=True)
    method = Convex(resolve_kernel(operator, len(axes.spatial)), robust=False, **settings)
    settings["operator"] = np.asarray(operator).tolist()
    task = _convex_task(method, axes, tile, device)
    return run("complete", source, task, settings, Delivery(store, overwrite, client, progress))


TASKS: Mapping[str, Callable[..., Result]] = MappingProxyType(
    {"restore": restore, "rpca": rpca, "complete": complete}
)


MASKS = "missing", "keep", "ignore"


def axes_of(shape: Sequence[int], options: Mapping[str, Any]) -> Axes:
    """The roles of the axes in a call with these options."""
    defaults = inspect.signature(restore).parameters
    return resolve_axes(
        shape, *(options.get(name, defaults[name].default) for name in AXIS_OPTIONS)
    )


def scene_of(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a call's options that say how to read the image: its axes, and what to leave out."""
    return {name: options[name] for name in (*AXIS_OPTIONS, "ignore", "nodata") if name in options}


def convex_tile(axes: Axes) -> tuple[int, ...]:
    """The default tile of `rpca` and `complete`: planes, then pixels along each spatial axis."""
    length, *space = axes.extent
    depth = length if length * axes.channels <= WHOLE_PLANES else max(1, 256 // axes.channels)
    if axes.channels * depth * math.prod(space) > WHOLE_VALUES:
        space = [round(4096 ** (1 / len(space)))] * len(space)
    return (depth, *space)


def _convex_task(method: Convex, axes: Axes, tile: int | Sequence[int] | None, device: str) -> Task:
    size = tile_size(tile, convex_tile(axes), axes)
    overlap, rewrites = tuple(min(16, n // 4) for n in size), method.robust or method.noisy
    stage = Stage(method, size, overlap, device, method.centred, rewrites, quorum=0.0)
    return Task((stage,), noise=method.noisy)


def _stopping(tol: float, max_num_iter: int) -> dict[str, Any]:
    return {
        "tol": number("tol", tol, inclusive=True),
        "max_num_iter": int(number("max_num_iter", max_num_iter, 1, inclusive=True)),
    }


def _stripe_axis(stripes: str | None, axes: Axes) -> int | None:
    if stripes is None:
        return None
    if stripes not in ("columns", "rows"):
        raise ValueError(f'stripes={stripes!r} is unknown. Use "rows", "columns" or None.')
    if len(axes.spatial) != 2:
        raise ValueError(f"stripes needs two spatial axes, but spatial_axes is {axes.spatial}.")
    return 1 if stripes == "columns" else 2
