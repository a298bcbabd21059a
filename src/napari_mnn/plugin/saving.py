"""Saving a run: all of it as a store, or the restored image in any format."""

from collections.abc import Sequence
from pathlib import Path

from napari_mnn import io, save_result
from napari_mnn.io.atomic import check_not_input
from napari_mnn.io.formats import split_name
from napari_mnn.io.results import labelled, parts
from napari_mnn.io.zarrs import describe_result
from napari_mnn.plugin.outputs import Run
from napari_mnn.plugin.request import Progress


def save_run(
    run: Run, path: Path, overwrite: bool, spared: Sequence[str | Path], progress: Progress
) -> Path:
    """Write a run with its edits. No file in `spared` is replaced, and no store ever is."""
    like = labelled(run.request.as_stack(), run.request.options)
    if split_name(path)[1] == ".zarr":
        check_not_input([path], spared)
        save_result(run.result, path, inputs=[run.request.image], progress=progress)
        describe_result(path, like)
    else:
        restored = parts(like, run.result)["restored"]
        io.write(path, restored, overwrite, inputs=spared, progress=progress)
    return path
