"""The steps that the three public functions share: check, run, and report."""

import json
import math
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, cast

import numpy as np

from napari_mnn.blocks.axes import Axes
from napari_mnn.blocks.dtypes import float_type
from napari_mnn.blocks.graph import execute
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.regions import Region, extent
from napari_mnn.blocks.sink import MemorySink, StoreSink, write_events
from napari_mnn.blocks.solve import Job
from napari_mnn.blocks.source import Source
from napari_mnn.blocks.task import Task
from napari_mnn.blocks.tiling import Tiling, tiles
from napari_mnn.events import Events, find_events
from napari_mnn.result import Report, Result, open_result
from napari_mnn.solver.arrays import check_device
from napari_mnn.solver.sensor.findings import describe
from napari_mnn.solver.tally import Tally
from napari_mnn.storage.results import claim_store
from napari_mnn.storage.targets import flag
from napari_mnn.version import __version__


@dataclass(frozen=True)
class Delivery:
    """The options that say where a run happens, and what goes where. None changes the answer."""

    region: Sequence[slice] | None
    store: str | os.PathLike[str] | None
    overwrite: bool
    client: Any
    progress: Callback


def run(name: str, source: Source, task: Task, options: dict[str, Any], to: Delivery) -> Result:
    """Run a task. `options` are its own settings, for the report."""
    started, axes, last = time.perf_counter(), source.axes, task.stages[-1]
    check_device(last.device)
    flag("overwrite", to.overwrite)
    width = len(task.stages) * axes.channels * float_type(source.image.dtype).itemsize // 4
    tiling = Tiling.plan(axes.extent, last.size, last.overlap, width)
    tile, _ = next(tiles(extent(tiling.span((0,) * len(axes.extent))), last.size, last.overlap))
    nodata = None if source.nodata is None else float(source.nodata)
    settings = (
        options
        | axes.as_options()
        | {
            "spatial_axes": list(axes.spatial),
            "nodata": nodata if nodata is None or math.isfinite(nodata) else str(nodata),
            "fill_nodata": source.fill_nodata,
            "tile": list(extent(tile)),
            "device": last.device,
        }
    )
    job = {
        "task": name,
        "version": __version__,
        "settings": settings,
        "shape": list(axes.shape),
        "dtype": source.image.dtype.name,
    }
    types = task.outputs(source.image.dtype)

    box = None if to.region is None else _box(to, axes)

    def fill(sink: MemorySink | StoreSink) -> tuple[Report, Events | None]:
        tally, instruments = execute(Job(source, task, tiling, sink, box), to.client, to.progress)
        events, findings = None, []
        if instruments:
            events = None if box else find_events(tally.taken, axes, instruments)
            findings = describe(list(instruments.values()))["findings"]
        report = _report(job, tally, findings, time.perf_counter() - started)
        if "residual_structure" in report["choices"]:
            report["residual_structure"] = report["choices"].pop("residual_structure")
            report["planes"] = tally.plane_columns(axes.extent[0])
        return report, events

    if to.store is None:
        memory = MemorySink(box or tuple(slice(0, n) for n in axes.shape), types)
        report, events = fill(memory)
        return Result(**memory.arrays, report=report, events=events)
    with claim_store(to.store, to.overwrite, [source.image, *source.masks.values()]) as claim:
        chunks, journal = axes.shape_of(tiling.chunk), json.dumps(job | vars(tiling))
        sink = StoreSink(claim, axes.shape, chunks, types, journal)
        report, events = fill(sink)
        write_events(claim.partial, events)
        claim.publish(report)
        return open_result(claim.path)


def _box(to: Delivery, axes: Axes) -> Region:
    """The `region` option, with a closed slice for each axis."""
    given = list(to.region) if isinstance(to.region, Sequence) else [to.region]
    sides = [*given, *[slice(None)] * (len(axes.shape) - len(given))]
    if len(sides) > len(axes.shape) or not all(isinstance(side, slice) for side in sides):
        raise TypeError(f"region must be at most {len(axes.shape)} slices, not {to.region!r}.")
    ranges = [range(n)[side] for n, side in zip(axes.shape, cast(list[slice], sides), strict=True)]
    cut = axes.channel_axis is not None and len(ranges[axes.channel_axis]) < axes.channels
    if cut or not all(each and each.step == 1 for each in ranges):
        raise ValueError(
            f"region={to.region} must hold some of an image of shape {axes.shape}, with all its "
            "channels and without steps."
        )
    if to.store is not None:
        raise ValueError("A region is returned in memory. Leave out either region or store.")
    return tuple(slice(each.start, each.stop) for each in ranges)


def _report(job: dict[str, Any], tally: Tally, findings: list[str], seconds: float) -> Report:
    if tally.failed:
        findings = [
            f"The solve failed in {tally.failed} of {tally.tiles} tiles. Their measured values "
            "were left as they are, and their gaps filled from the nearest values.",
            *findings,
        ]
    scene = max(1, tally.observed + tally.filled)
    figures = {name: total / count for name, (total, count) in tally.sums.items()}
    singular = np.array(tally.singular_values) / max(1, tally.tiles)
    shares = singular[singular > 0] / singular.sum()
    return Report(
        task=job["task"],
        version=job["version"],
        settings=job["settings"],
        shape=job["shape"],
        dtype=job["dtype"],
        tiles=tally.tiles,
        iterations=len(tally.residuals),
        converged=not tally.unconverged,
        seconds=seconds,
        replaced_share=(tally.outliers + tally.filled) / scene,
        outlier_share=tally.outliers / scene,
        filled_share=tally.filled / scene,
        noise_level=figures.pop("noise_level", 0.0),
        effective_rank=float(np.exp(-shares @ np.log(shares))) if shares.size else 0.0,
        singular_values=singular.tolist(),
        residuals=tally.residuals,
        choices=figures,
        failed_tiles=tally.failed,
        findings=findings,
    )


def tile_size(
    tile: int | Sequence[int] | None, default: tuple[int, ...], axes: Axes
) -> tuple[int, ...]:
    """The `tile` option as planes, then pixels along each spatial axis."""
    if tile is None:
        return default
    size: list[Any] = list(np.ravel(np.array(tile, object)))
    if np.ndim(tile) == 0:
        size = [default[0], *size * len(axes.spatial)]
    if len(size) != len(default) or not all(
        isinstance(n, Integral) and int(n) >= min(4, length)
        for n, length in zip(size, (1, *axes.extent[1:]), strict=True)
    ):
        raise ValueError(
            f"tile={tile!r} must be a whole number of pixels, at least 4, or {len(default)} "
            "numbers: planes, then pixels along each spatial axis."
        )
    return tuple(map(int, size))
