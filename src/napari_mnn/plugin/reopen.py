"""The run behind a layer, also where the layer was opened from a result's store."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Layer

from napari_mnn import open_result
from napari_mnn.api import axes_of, scene_of
from napari_mnn.blocks.dtypes import cast
from napari_mnn.io.lazy import Computed
from napari_mnn.plugin.files import PART
from napari_mnn.plugin.outputs import RUNS, Run
from napari_mnn.plugin.request import InputLayer, Request


def is_reopened(layer: Layer) -> bool:
    """Whether `layer` is the restored layer of a store."""
    return bool(layer.metadata.get(PART, {}).get("part") == "restored")


def run_of(layer: Layer, layers: Iterable[Layer]) -> Run | None:
    """Return the run that made a restored layer. `layers` has any that were opened with it."""
    if is_reopened(layer):
        opening = layer.metadata[PART]["id"]
        alike = [each for each in layers if each.metadata.get(PART, {}).get("id") == opening]
        run = next((RUNS[each] for each in alike if each in RUNS), None) or _reopen(layer, alike)
        for each in alike:
            run.layers[each.metadata[PART]["part"]][each.metadata[PART]["channel"]] = each
        RUNS.update(dict.fromkeys(filter(is_reopened, alike), run))
    return RUNS.get(layer)


def _reopen(layer: Layer, alike: list[Layer]) -> Run:
    store = Path(layer.metadata["source_files"][0])
    result, split = open_result(store), layer.metadata[PART]["split"]
    report, shape = result.report, result.restored.shape
    restored = {each.metadata[PART]["channel"]: each for each in filter(is_reopened, alike)}
    sources = (
        InputLayer.of(restored.get(i, layer)) for i in range(1 if split is None else shape[split])
    )
    options = scene_of(report["settings"])
    options["store"] = store
    options["nodata"] = None if options["nodata"] is None else float(options["nodata"])
    parts = [part for part in (result.restored, result.sparse, result.noise) if part is not None]
    request = Request(
        report["task"],
        Computed(partial(_input, np.dtype(report["dtype"])), *parts),
        options,
        axes_of(shape, options),
        None,
        tuple(replace(each, name=each.name.replace(" restored", "", 1)) for each in sources),
        {"task": report["task"]},
        split,
    )
    return Run.finish(request, result)


def _input(dtype: np.dtype[Any], *parts: Any) -> Any:
    """The sum of a result's arrays, in which gaps are filled."""
    total = np.sum(parts, axis=0, dtype=float)
    return total.astype(dtype) if dtype.kind == "f" else cast(total, dtype)
