"""Restoring files one by one, for the command line and the Restore files widget."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from napari_mnn import Cancelled, io
from napari_mnn.batch.file_run import FileRun, Watch
from napari_mnn.batch.page import check_page, section, write_page
from napari_mnn.batch.plan import FileRequest, Plan, plan

__all__ = ["FileRequest", "Plan", "Row", "plan", "restore_files"]

_CONNECT_SECONDS = 10


@dataclass
class Row:
    """What became of one input: a line about its result, or its `error`; and readers' `notes`."""

    path: Path
    output: Path
    outcome: str = ""
    error: Exception | None = None
    notes: list[str] = field(default_factory=list)


def restore_files(batch: Plan, watch: Watch) -> Iterator[Row]:
    """Restore every input, whichever of them fail, and then write the page if one is asked for."""
    request, sections = batch.request, []
    if request.html:
        check_page(request.html, batch)
    with _connect(request.scheduler) if request.scheduler else nullcontext() as client:
        for path, output in batch.outputs.items():
            row, run = Row(path, output), None
            try:
                with noting(row.notes):
                    run = FileRun(path, batch, watch)
                row.outcome = run.restore(client)
            except Cancelled:
                raise
            except Exception as error:
                row.error = error.with_traceback(None)
            if path in batch.axes:
                row.outcome += f", along axis {batch.axes[path]} like the others"
            if request.html:
                sections.append(section(path, row.error or run))
            yield row
    if request.html:
        write_page(request.html, batch, sections)


@contextmanager
def noting(notes: list[str]) -> Iterator[None]:
    """Collect what the readers have to say."""
    with warnings.catch_warnings(action="always", category=io.FileWarning, record=True) as caught:
        try:
            yield
        finally:
            notes += [str(warning.message) for warning in caught]


@contextmanager
def _connect(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError(
            '--scheduler needs distributed. Install it with: pip install "napari-mnn[cluster]"'
        ) from error
    with Client(address, timeout=_CONNECT_SECONDS) as client:
        yield client
