"""Results that go to disk: where to, and clearing up after a cancel."""

import itertools
import re
from contextlib import suppress
from pathlib import Path

from napari_mnn import Cancelled
from napari_mnn.plugin.outputs import Run
from napari_mnn.plugin.request import Progress, Request
from napari_mnn.storage.layout import partial_of
from napari_mnn.storage.results import discard, store_path


def free_store(name: str, file: str | None) -> Path:
    """Return an unused Zarr path for a layer, beside its file, or else in the home folder."""
    folder = Path(file or "").parent
    if not (file and folder.is_dir()):
        folder = Path.home()
    stem = re.sub(r"[^\w-]+", "_", name).strip("_")[:100]
    numbers = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    paths = (folder / f"{stem}_restored{number}.zarr" for number in numbers)
    return next(path for path in paths if not path.exists())


def run_leaving_nothing(request: Request, progress: Progress) -> Run:
    """On a cancel, delete the unfinished store, unless an earlier run began it."""
    if request.options.get("store") is None:
        return Run.of(request, progress)
    store = store_path(request.options["store"])
    ours = not partial_of(store).exists()
    try:
        return Run.of(request, progress)
    except Cancelled:
        if ours:
            with suppress(FileExistsError):  # another run or the user has taken it over
                discard(store, finished=False)
        raise
