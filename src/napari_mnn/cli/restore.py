"""``napari-mnn restore``: run a batch, and print what became of each file."""

import sys
from functools import partial
from pathlib import Path

from napari_mnn.batch import FileRequest, noting, plan, restore_files
from napari_mnn.cli.arguments import explain
from napari_mnn.cli.bar import bar


def restore_all(request: FileRequest, *, quiet: bool) -> int:
    """Restore every input, whichever of them fail, and return the exit status."""
    failures, notes = dict[Path, str](), list[str]()
    with noting(notes):
        batch = plan(request)
    warn(notes)
    for row in restore_files(batch, partial(bar, quiet=quiet)):
        warn(row.notes)
        if row.error:
            failures[row.path] = explain(row.error)
            print(f"{row.path}: failed: {failures[row.path]}", file=sys.stderr)
        elif not quiet:
            print(f"{row.path} -> {row.output}: {row.outcome}", flush=True)
    if batch.passed_over and not quiet:
        print("Passed over:", *batch.passed_over, sep="\n  ", flush=True)
    if len(batch.outputs) > 1:
        _summarise(len(batch.outputs), failures, quiet=quiet)
    return int(bool(failures))


def warn(notes: list[str]) -> None:
    """Print what the readers had to say, as plain lines."""
    for note in notes:
        print(f"napari-mnn: warning: {note}", file=sys.stderr)


def _summarise(count: int, failures: dict[Path, str], *, quiet: bool) -> None:
    if failures:
        lines = [f"  {path}: {reason}" for path, reason in failures.items()]
        heading = f"\n{count - len(failures)} of {count} restored, {len(failures)} failed:"
        print(heading, *lines, sep="\n", file=sys.stderr)
    elif not quiet:
        print(f"All {count} restored.")
