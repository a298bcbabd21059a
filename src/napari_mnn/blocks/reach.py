"""Whether the workers of a cluster can read the input and write the store themselves."""

from functools import partial
from pathlib import Path
from typing import Any

from napari_mnn.blocks.source import Source, read
from napari_mnn.storage.inputs import bytes_held, files_behind

SENT_BYTES = 2**23
"""Arrays that hold more than this in memory are not sent to every worker."""


def workers_reach(client: Any, source: Source, folder: Path) -> bool:
    """Each must see the run's own `folder`, the same files, and the same first values."""
    from distributed import futures_of

    arrays = [source.image, *source.masks.values()]
    if futures_of(arrays) or bytes_held(*arrays) > SENT_BYTES:
        return False
    paths = [folder, *files_behind(*arrays)]
    look = partial(_view, paths, arrays)  # as arguments, dask would compute the arrays
    ours = look()
    try:
        views = [client.submit(look, workers=worker, pure=False) for worker in client.nthreads()]
        return bool(views) and all(view == ours for view in client.gather(views))
    except Exception:  # an array that cannot be pickled, or anything that a worker lacks
        return False


def _view(paths: list[Path], arrays: list[Any]) -> list[Any]:
    stamps = [(status.st_size, status.st_mtime) for status in map(Path.stat, paths)]
    return [*stamps, *(read(array, (slice(1),) * len(array.shape)).tobytes() for array in arrays)]
