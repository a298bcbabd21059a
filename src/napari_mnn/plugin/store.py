"""Results that go to disk: where to, and clearing up after a cancel."""

import itertools
import re
import shutil
from pathlib import Path

from napari.layers import Image

from napari_mnn import Cancelled
from napari_mnn.plugin.job import Job, Progress
from napari_mnn.plugin.outputs import Run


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
    store = job.options.get("store")
    unfinished = Path(f"{store}.partial")
    ours = store is not None and not unfinished.exists()
    try:
        return Run.of(job, progress)
    except Cancelled:
        if ours and unfinished.exists():
            shutil.rmtree(unfinished)
        raise
