"""What the public functions return."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from napari_mnn.blocks.chunks import piece_shape, pieces
from napari_mnn.blocks.progress import Callback
from napari_mnn.blocks.sink import StoreSink, open_store, write_events
from napari_mnn.storage.layout import ARRAYS
from napari_mnn.storage.results import claim_store
from napari_mnn.storage.targets import flag

_CHUNK_BYTES = 2**21


class Report(TypedDict):
    """The facts of a run, as a plain dict that `json.dumps` accepts."""

    task: str
    version: str
    settings: dict[str, Any]
    shape: list[int]
    dtype: str
    tiles: int
    iterations: int
    converged: bool
    seconds: float
    replaced_share: float
    outlier_share: float
    filled_share: float
    noise_level: float
    effective_rank: float
    singular_values: list[float]
    residuals: list[float]
    choices: dict[str, float]
    failed_tiles: NotRequired[int]
    findings: NotRequired[list[str]]
    edits: NotRequired[list[dict[str, Any]]]
    residual_structure: NotRequired[float]
    planes: NotRequired[dict[str, list[float | None]]]


@dataclass(frozen=True, eq=False)
class Result:
    """Arrays of the input's shape and units: NumPy, or lazy dask arrays when they are in a store.

    Attributes
    ----------
    restored
        The restored image.
    sparse
        What was taken out as outliers; zero elsewhere and where values were missing.
    replaced
        True where a value was filled in or replaced as an outlier.
    report
        Settings, convergence and figures of the run.
    noise
        The dense noise and stripes that were removed, if any were asked to be. Wherever the input
        was observed it equals `restored + sparse + noise`.
    events
        From `restore`: what was replaced, as NumPy columns of equal length, with the highest event
        first and at most 10,000. "kind" is "ray", "defect" or "line"; "position-0" and so on give
        the place of its peak, "size" its number of values, and "height" what was taken there.
    """

    restored: Any
    sparse: Any
    replaced: Any
    report: Report
    noise: Any = None
    events: dict[str, Any] | None = None


def open_result(store: str | os.PathLike[str]) -> Result:
    """Open, lazily, the result that a run with `store=` wrote."""
    arrays, report = open_store(store)
    return Result(**arrays, report=report)


def save_result(
    result: Result,
    store: str | os.PathLike[str],
    overwrite: bool = False,
    *,
    inputs: Sequence[Any] = (),
    progress: Callback = None,
) -> None:
    """Write all of a result, with its events and edits, to a store that `open_result` opens.

    `overwrite` replaces an earlier result, unless `result` or an array in `inputs` is read from it.
    """
    arrays = {name: array for name in ARRAYS if (array := getattr(result, name)) is not None}
    types = {name: array.dtype for name, array in arrays.items()}
    chunks = piece_shape(result.sparse, _CHUNK_BYTES)
    with claim_store(store, flag("overwrite", overwrite), [*arrays.values(), *inputs]) as claim:
        if claim.partial.exists():
            raise FileExistsError(f"{claim.partial} is an unfinished run. Choose another name.")
        try:
            sink = StoreSink(claim, result.restored.shape, chunks, types, "saving")
            for done, (name, array) in enumerate(arrays.items()):
                for box, values in pieces(array, None, chunks):
                    sink.arrays[name][box] = values
                    if progress:
                        progress((done + box[0].stop / len(array)) / len(arrays))
            write_events(claim.partial, result.events)
            claim.publish(result.report)
        finally:
            claim.abandon()
