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
from napari_mnn.job import Delivery, run, tile_size
from napari_mnn.options import DEFAULT, OPTIONS, checked, documented
from napari_mnn.result import Result
from napari_mnn.solver.automatic.method import WINDOW_ROUNDS, Automatic, default_tiles
from napari_mnn.solver.noise.removal import Denoiser
from napari_mnn.solver.paper.convex import Convex
from napari_mnn.solver.paper.operators import resolve_kernel

WHOLE_VALUES, WHOLE_PLANES = 2**23, 512
"""`rpca` and `complete` solve a problem in one piece up to this many values and planes."""

LONGEST_SIDE = 512
"""Of a tile of `restore`, whose cost per value grows with its sides."""


@steered
@documented
def restore(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = DEFAULT.axis,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    fill_nodata: bool = DEFAULT.fill_nodata,
    keep: Any = None,
    outliers: bool = DEFAULT.outliers,
    sensitivity: float = DEFAULT.sensitivity,
    defects: bool = DEFAULT.defects,
    denoise: bool = DEFAULT.denoise,
    strength: float = DEFAULT.strength,
    gain: float | None = None,
    offset: float | None = None,
    stripes: Literal["rows", "columns"] | None = None,
    keep_dtype: bool = DEFAULT.keep_dtype,
    diagnosis: Diagnosis | None = None,
    tile: int | Sequence[int] | None = None,
    device: str = DEFAULT.device,
    region: Sequence[slice] | None = None,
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
    ignore : array, optional
        A mask of what lies outside the scene: neither fitted, filled nor changed.
    keep : array, optional
        A mask of observed values that are returned as they are.
    {options}
    diagnosis : Diagnosis, optional
        What `diagnose` found in this image, so that it is not measured again.
    region : sequence of slice, optional
        Return only ``result[region]``, and solve only the tiles that bear on it. It has no events.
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
    source, chosen = source.near_zero(), checked(locals())
    if offset is not None and gain is None:
        raise ValueError(f"offset={offset} needs the camera's gain too. Pass both, or neither.")
    denoise, keep_dtype = chosen.denoise, chosen.keep_dtype
    denoiser = Denoiser(chosen.strength, chosen.gain, chosen.offset)
    repair = chosen.model_dump(include={"outliers", "sensitivity", "defects"})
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
    return run(
        "restore", source, task, settings, Delivery(region, store, overwrite, client, progress)
    )


@steered
@documented
def rpca(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = DEFAULT.axis,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    fill_nodata: bool = DEFAULT.fill_nodata,
    operator: str | ArrayLike = DEFAULT.operator,
    weight: float | None = None,
    tol: float = DEFAULT.tol,
    max_num_iter: int = DEFAULT.max_num_iter,
    tile: int | Sequence[int] | None = None,
    device: str = DEFAULT.device,
    region: Sequence[slice] | None = None,
    store: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: Callback = None,
) -> Result:
    """The paper's robust PCA: minimise ‖AX‖* + λ‖M − X‖₁ over the observed values of M.

    It alters undamaged values and flattens short events; `restore` does neither.

    Parameters
    ----------
    {options}

    By default λ is 1/√max(pixels, planes), and the stack is one piece up to 2²³ values and 512
    planes, and tiles of 64 pixels beyond.
    The other parameters are those of `restore`.

    Returns
    -------
    Result
        `restored` is X, in floating point, and `sparse` is M − X.
    """
    settings = checked(locals()).model_dump(include={"tol", "max_num_iter", "weight"})
    if weight == 0:
        raise ValueError("weight=0 would take the whole image for outliers. Use more than 0.")
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(image, axes, nodata, fill_nodata, missing=missing, ignore=ignore)
    method = Convex(
        resolve_kernel(operator, len(axes.spatial)), robust=True, sigma=None, **settings
    )
    settings["operator"] = np.asarray(operator).tolist()
    task = _convex_task(method, axes, tile, device)
    return run("rpca", source, task, settings, Delivery(region, store, overwrite, client, progress))


@steered
@documented
def complete(
    image: Any,
    missing: Any = None,
    *,
    axis: int | None = DEFAULT.axis,
    channel_axis: int | None = None,
    spatial_axes: Sequence[int] | None = None,
    ignore: Any = None,
    nodata: float | None = None,
    fill_nodata: bool = DEFAULT.fill_nodata,
    operator: str | ArrayLike = DEFAULT.operator,
    sigma: float | None = None,
    weight: float | None = None,
    tol: float = DEFAULT.tol,
    max_num_iter: int = DEFAULT.max_num_iter,
    tile: int | Sequence[int] | None = None,
    device: str = DEFAULT.device,
    region: Sequence[slice] | None = None,
    store: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    client: Any = None,
    progress: Callback = None,
) -> Result:
    """The paper's completion: minimise ‖AX‖* with the observed values of M held.

    With `sigma` or `weight` they are noisy, and it minimises μ‖AX‖* + ½‖M − X‖² over them.

    Parameters
    ----------
    {options}

    `sigma` sets μ = (√pixels + √planes)·√p·σ, where p is the observed share.
    The other parameters are those of `rpca`.

    Returns
    -------
    Result
        `restored` keeps the image's dtype, or is floating point in the noisy form.
    """
    settings = checked(locals()).model_dump(include={"tol", "max_num_iter", "weight", "sigma"})
    image = as_array("image", image)
    axes = resolve_axes(image.shape, axis, channel_axis, spatial_axes)
    source = Source.checked(image, axes, nodata, fill_nodata, missing=missing, ignore=ignore)
    method = Convex(resolve_kernel(operator, len(axes.spatial)), robust=False, **settings)
    settings["operator"] = np.asarray(operator).tolist()
    task = _convex_task(method, axes, tile, device)
    return run(
        "complete", source, task, settings, Delivery(region, store, overwrite, client, progress)
    )


TASKS: Mapping[str, Callable[..., Result]] = MappingProxyType(
    {"restore": restore, "rpca": rpca, "complete": complete}
)


DEFAULT_TASK = "restore"

MASKS = {
    "missing": "Values to fill in, such as dead pixels. NaN is always filled.",
    "ignore": "Values outside the scene: neither used nor changed.",
    "keep": "Values that are never replaced.",
}


def defaults(task: str) -> dict[str, Any]:
    """The options of `task` that a settings file can hold, with their defaults."""
    if not isinstance(task, str) or task not in TASKS:
        raise ValueError(f"The task is {task!r}; use one of {', '.join(TASKS)}.")
    names = inspect.signature(TASKS[task]).parameters
    return {name: OPTIONS[name].default for name in names if name in OPTIONS}


def labelled_settings(task: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """For people: the task's own switches and what else acts or was given, by label."""
    settings = defaults(task) | dict(given)
    return ({} if task == DEFAULT_TASK else {"Task": task}) | {
        option.label: ("no", "yes")[value] if isinstance(value, bool) else value
        for name, value in settings.items()
        if value is not None
        and settings.get((option := OPTIONS[name]).needs or "", True)
        and (name in given or name not in ("axis", "fill_nodata", "keep_dtype", "device"))
    }


def axes_of(shape: Sequence[int], options: Mapping[str, Any]) -> Axes:
    """The roles of the axes in a call with these options."""
    return resolve_axes(shape, *(options.get(name, OPTIONS[name].default) for name in AXIS_OPTIONS))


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


def _stripe_axis(stripes: str | None, axes: Axes) -> int | None:
    if stripes is None:
        return None
    if stripes not in ("columns", "rows"):
        raise ValueError(f'stripes={stripes!r} is unknown. Use "rows", "columns" or None.')
    if len(axes.spatial) != 2:
        raise ValueError(f"stripes needs two spatial axes, but spatial_axes is {axes.spatial}.")
    return 1 if stripes == "columns" else 2
