"""Results that go to disk: where to, and clearing up after a cancel."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from napari.layers import Image

from napari_mnn import Cancelled
from napari_mnn.plugin.job import Job, Progress
from napari_mnn.plugin.outputs import Run
from napari_mnn.storage.layout import partial_of
from napari_mnn.storage.results import discard, store_path


def free_store(layer: Image) -> Path:
    """Return an unused Zarr path beside the layer's file, or else in the home folder."""
    folder = Path(layer.source.path or "").parent
    if not (layer.source.path and folder.is_dir()):
        folder = Path.home()
    stem = re.sub(r"[^\w-]+", "_", layer.name).strip("_")[:100]
    numbers = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    paths = (folder / f"{stem}_restored{number}.zarr" for number in numbers)
    return next(path for path in paths if not path.exists())


def run_leaving_nothing(job: Job, progress: Progress) -> Run:
    """Run `job`, and on a cancel delete its unfinished store, unless an earlier run began it."""
    if job.options.get("store") is None:
        return Run.of(job, progress)
    store = store_path(job.options["store"])
    ours = not partial_of(store).exists()
    try:
        return Run.of(job, progress)
    except Cancelled:
        if ours:
            with suppress(FileExistsError):  # another job has taken it over, or the user has
                discard(store, finished=False)
        raise
