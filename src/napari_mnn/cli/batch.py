"""Restore the inputs one by one, and say what became of each."""

import argparse
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn import io
from napari_mnn.cli.arguments import MASKS, explain, task_and_options
from napari_mnn.cli.job import Job, Recipe
from napari_mnn.cli.plan import plan
from napari_mnn.io.lazy import Computed

_CONNECT_SECONDS = 10


def restore_all(arguments: argparse.Namespace) -> int:
    """Restore every input, whichever of them fail, and return the exit status."""
    task, options = task_and_options(arguments)
    batch = plan(arguments, options)
    given = {name: text for name in (*MASKS, "reference") if (text := getattr(arguments, name))}
    with _printing_warnings():
        extras = {name: _read_extra(text) for name, text in given.items()}
    extra_files = [file for stack in extras.values() for file in stack.metadata["source_files"]]
    protected = [*batch.files, *extra_files]
    failures = {}
    with _connect(arguments.scheduler) if arguments.scheduler else nullcontext() as client:
        recipe = Recipe(
            task=task,
            options=options,
            masks={
                name: _mask(extras[name], name in arguments.invert)
                for name in MASKS
                if name in extras
            },
            reference=extras["reference"].data if "reference" in extras else None,
            variable=arguments.variable,
            parts=("restored", *dict.fromkeys(arguments.save)),
            origin=(given, sorted(arguments.invert)),
            extra_files=extra_files,
            protected=protected + [arguments.settings] * bool(arguments.settings),
            overwrite=arguments.overwrite,
            quiet=arguments.quiet,
            client=client,
        )
        for path, output in batch.outputs.items():
            axis = {"axis": batch.axes[path]} if path in batch.axes else {}
            try:
                with _printing_warnings():
                    job = Job(path, output, replace(recipe, options=options | axis))
                outcome = job.run()
            except Exception as error:
                failures[path] = explain(error)
                print(f"{path}: failed: {failures[path]}", file=sys.stderr)
            else:
                note = f", along axis {axis['axis']} like the others" if axis else ""
                if not arguments.quiet:
                    print(f"{path} -> {output}: {outcome}{note}", flush=True)
    if batch.passed_over and not arguments.quiet:
        print("Passed over:", *batch.passed_over, sep="\n  ", flush=True)
    if len(batch.outputs) > 1:
        _summarise(len(batch.outputs), failures, quiet=arguments.quiet)
    return int(bool(failures))


@contextmanager
def _printing_warnings() -> Iterator[None]:
    """Print what the readers have to say, as plain lines."""
    with warnings.catch_warnings(action="always", category=io.FileWarning):
        warnings.showwarning = _print_warning
        yield


def _print_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"napari-mnn: warning: {message}", file=sys.stderr)


def _summarise(count: int, failures: dict[Path, str], *, quiet: bool) -> None:
    if failures:
        lines = [f"  {path}: {reason}" for path, reason in failures.items()]
        heading = f"\n{count - len(failures)} of {count} restored, {len(failures)} failed:"
        print(heading, *lines, sep="\n", file=sys.stderr)
    elif not quiet:
        print(f"All {count} restored.")


def _read_extra(text: str) -> io.Stack:
    """Open a mask or a reference, given as ``FILE`` or ``FILE::VARIABLE``."""
    path, _, variable = text.partition("::")
    return io.read(path, variable or None)


def _mask(stack: io.Stack, inverted: bool) -> Any:
    one_band = stack.axis_labels[0] == "band" and stack.data.shape[0] == 1
    data = stack.data[0] if one_band else stack.data
    return Computed(np.logical_not, data) if inverted else data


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
