"""From a solved block to the arrays of the result."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_mnn.blocks.dtypes import cast
from napari_mnn.blocks.source import Block, Mask, Source
from napari_mnn.blocks.task import Task


def write_outputs(
    task: Task, source: Source, block: Block, out: dict[str, NDArray[Any]]
) -> NDArray[Any]:
    """Fill the zeroed arrays in `out`. Returns what each outlier has lost."""
    estimate, outlier, restored = block.estimate, block.outliers, out["restored"]
    assert estimate is not None and outlier is not None
    replaced, at = _index(outlier | block.missing), _index(outlier)
    out["replaced"][replaced] = True
    if source.origin and restored.dtype.kind == "u":
        restored = restored.view(np.int64)  # about the origin, values are signed
    restored[...] = block.values
    if task.rewrites:
        changed = block.observed if block.keep is None else block.observed & ~block.keep
        np.copyto(restored, cast(estimate, restored.dtype), where=changed | block.missing)
    else:
        if block.stripes is not None:
            even = cast(np.where(block.observed, block.values, 0) - block.stripes, restored.dtype)
            np.copyto(restored, even, where=block.observed)
        restored[replaced] = cast(estimate[replaced], restored.dtype)
    options: Any = {"dtype": out["sparse"].dtype, "casting": "unsafe"}
    with np.errstate(over="ignore", invalid="ignore"):
        out["sparse"][at] = taken = np.subtract(block.values[at], restored[at], **options)
        if "noise" in out:
            out["noise"][...] = np.subtract(block.values, restored, **options)
            np.copyto(out["noise"], 0, where=outlier | ~block.observed)
    if source.origin:
        restored = out["restored"]
        restored += restored.dtype.type(source.origin)
    if source.nodata is not None:
        _step_off(source.nodata, restored, block.observed | block.missing, estimate + source.origin)
    return np.asarray(taken)


def _index(mask: Mask) -> Any:
    """The quicker way to select a mask's values: by their places if they are few."""
    return places(mask) if np.count_nonzero(mask) < mask.size / 32 else mask


def places(mask: Mask) -> tuple[NDArray[np.intp], ...]:
    """`np.nonzero`, which is many times slower with several axes."""
    return np.unravel_index(np.flatnonzero(mask), mask.shape)


def _step_off(nodata: float, restored: NDArray[Any], scene: Mask, estimate: NDArray[Any]) -> None:
    """Move values in the scene that would read as no-data by one step, towards their estimates."""
    with np.errstate(over="ignore"):
        hit = scene & (restored == nodata)
    values, up = restored[hit], estimate[hit] >= nodata
    if restored.dtype.kind == "f":
        restored[hit] = np.nextafter(values, np.where(up, np.inf, -np.inf).astype(values.dtype))
    elif restored.dtype.kind == "b":
        restored[hit] = ~values
    else:
        limits = np.iinfo(restored.dtype)
        up = (up | (values == limits.min)) & (values < limits.max)
        restored[hit] = values + up - ~up
