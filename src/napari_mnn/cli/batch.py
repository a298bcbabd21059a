"""Pair inputs with outputs, and restore them one by one."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn import io
from napari_mnn.cli.arguments import MASKS, explain, task_and_options
from napari_mnn.cli.job import Job, Recipe, files_written
from napari_mnn.io import envi, formats
from napari_mnn.io.lazy import Computed

_CONNECT_SECONDS = 10


def restore_all(arguments: argparse.Namespace) -> int:
    """Restore every input, whichever of them fail, and return the exit status."""
    task, options = task_and_options(arguments)
    outputs = _plan(arguments)
    given = {name: text for name in (*MASKS, "reference") if (text := getattr(arguments, name))}
    extras = {name: _read_extra(text) for name, text in given.items()}
    extra_files = [file for stack in extras.values() for file in stack.metadata["source_files"]]
    protected = [file for path in outputs for file in _files_behind(path)] + extra_files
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
        for path, output in outputs.items():
            try:
                outcome = Job(path, output, recipe).run()
            except Exception as error:
                failures[path] = explain(error)
                print(f"{path}: failed: {failures[path]}", file=sys.stderr)
            else:
                if not arguments.quiet:
                    print(f"{path} -> {output}: {outcome}", flush=True)
    if len(outputs) > 1:
        _summarise(len(outputs), failures, quiet=arguments.quiet)
    return int(bool(failures))


def _summarise(count: int, failures: dict[Path, str], *, quiet: bool) -> None:
    if failures:
        lines = [f"  {path}: {reason}" for path, reason in failures.items()]
        heading = f"\n{count - len(failures)} of {count} restored, {len(failures)} failed:"
        print(heading, *lines, sep="\n", file=sys.stderr)
    elif not quiet:
        print(f"All {count} restored.")


def _plan(arguments: argparse.Namespace) -> dict[Path, Path]:
    """Return the output of each input."""
    paths = [path for given in arguments.inputs for path in _expand(given, arguments)]
    inputs = list({_identity(path): path for path in paths}.values())
    output, suffix = arguments.output, formats.split_name(arguments.output)[1]
    if suffix and not (output.is_dir() and not suffix.endswith(".zarr")):
        formats.files_of(output)  # refuses a format that cannot be written
        if len(inputs) > 1 or arguments.format:
            reason = "--format is" if arguments.format else f"{len(inputs)} inputs are"
            raise ValueError(f"{reason} given, so -o must be a folder and not {output.name}.")
        return {inputs[0]: output}
    if output.is_file() or (output.suffix[1:].isalpha() and not output.exists()):
        raise ValueError(
            f"-o {output} is neither a folder nor a name that ends in one of "
            f"{', '.join(formats.WRITABLE)}. For a folder with a dot in its name, create it first."
        )
    taken: dict[str, Path] = {}
    for path in inputs:
        name = _result_name(path, arguments.format)
        key = str(formats.files_of(output / name)[-1]).casefold()
        if taken.setdefault(key, path) != path:
            raise ValueError(
                f"{taken[key]} and {path} would both be saved as {name}. Rename one, or restore "
                "them into different folders."
            )
    return {path: output / _result_name(path, arguments.format) for path in inputs}


def _result_name(path: Path, chosen: str | None) -> str:
    stem, suffix = formats.split_name(path)
    if suffix not in formats.WRITABLE:
        suffix = {"ENVI": ".hdr", "Zarr": ".zarr"}.get(formats.kind_of(path) or "", ".tif")
    return f"{stem}_restored{f'.{chosen}' if chosen else suffix}"


def _expand(path: Path, arguments: argparse.Namespace) -> list[Path]:
    """Return the images in a folder, less those that an earlier run made of the others."""
    if (
        not path.is_dir()
        or formats.kind_of(path)
        or formats.is_unfinished(path)
        or arguments.sequence
    ):
        return [path]
    images = formats.images_in(path)
    if not images:
        return [path]  # which fails in its turn
    if not (arguments.output.is_dir() and arguments.output.samefile(path)):
        return images
    results = [path / _result_name(image, arguments.format) for image in images]
    made = {name for result in results for name in files_written(result)}
    return [image for image in images if image.name not in made]


def _identity(path: Path) -> Path:
    """Return one name for an ENVI header and its only data file, which a wildcard gives both of."""
    files = _files_behind(path)
    return (files[-1] if len(set(files)) == 2 else path).resolve()


def _files_behind(path: Path) -> list[Path]:
    try:
        if path.is_dir() and not formats.kind_of(path):
            return [file for image in formats.images_in(path) for file in _files_behind(image)]
        return [path, *(envi.pair(path) if formats.kind_of(path) == "ENVI" else ())]
    except OSError:  # its turn in the batch reports why
        return [path]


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
