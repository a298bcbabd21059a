"""What a batch will do: its inputs, the output and stack axis of each, and what it passes over."""

import json
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from napari_mnn import io
from napari_mnn.api import DEFAULT_TASK
from napari_mnn.blocks.labels import roles
from napari_mnn.io import envi, formats
from napari_mnn.io.lazy import Computed

_Axes = tuple[tuple[str, ...], tuple[int, ...]]  # labels and shape


@dataclass(frozen=True)
class FileRequest:
    """What the user asks of a batch. Masks and the reference are ``FILE`` or ``FILE::VARIABLE``."""

    inputs: Sequence[Path]
    output: Path
    task: str = DEFAULT_TASK
    options: Mapping[str, Any] = field(default_factory=dict)
    masks: Mapping[str, str] = field(default_factory=dict)
    invert: Sequence[str] = ()
    reference: str | None = None
    settings: Path | None = None
    variable: str | None = None
    format: str | None = None
    save: Sequence[str] = ()
    html: Path | None = None
    recursive: bool = False
    sequence: bool = False
    overwrite: bool = False
    scheduler: str | None = None

    @property
    def extras(self) -> dict[str, str]:
        """The masks and the reference, by name."""
        return dict(self.masks) | ({"reference": self.reference} if self.reference else {})


@dataclass(frozen=True)
class Plan:
    """A request with its files found, and its masks and reference opened as `extras`.

    `axes` has the stack axis of each input that would take another if it were alone.
    """

    request: FileRequest
    outputs: dict[Path, Path]
    axes: dict[Path, int]
    extras: dict[str, io.Stack]
    protected: list[str | Path]
    passed_over: list[Path]

    def options(self, path: Path) -> dict[str, Any]:
        """Return the options that were chosen for an input, without the masks."""
        return dict(self.request.options) | ({"axis": self.axes[path]} if path in self.axes else {})

    def masks(self) -> dict[str, Any]:
        """Return the masks as lazy arrays."""
        request = self.request
        return {name: _mask(self.extras[name], name in request.invert) for name in request.masks}


def plan(request: FileRequest) -> Plan:
    """Look at every input, without reading its values. A bad one fails in its turn."""
    places, folders = dict[Path, Path](), set[Path]()
    for given in request.inputs:
        searched = list(_folders(given, request))
        places.update(_search(given, searched, request))
        folders.update(searched)
    inputs, shapes, files, in_sets = [], {}, set(), set[Path]()
    for path in {_identity(path): path for path in places}.values():
        if path.resolve() in in_sets:  # each file of an OME set stands for the whole set
            continue
        inputs.append(path)
        sources, axes = _look(path, request.variable)
        files |= sources | {file.resolve() for file in _files_behind(path)}
        in_sets |= set() if path.is_dir() else sources
        if axes:
            shapes[path] = axes
    taken = {*files, *(path.resolve() for path in (*inputs, request.output))}
    listed = {path for folder in folders for path in folder.iterdir()} - folders
    passed_over = sorted(path for path in listed if path.resolve() not in taken)
    outputs = _outputs({path: places[path] for path in inputs}, request)
    extras = {name: _read_extra(text) for name, text in request.extras.items()}
    protected = [*files, *(f for stack in extras.values() for f in stack.metadata["source_files"])]
    protected += [request.settings] * bool(request.settings)
    axes_shared = _shared_axes(shapes, request.options)
    return Plan(request, outputs, axes_shared, extras, protected, passed_over)


def report_of(output: Path) -> Path:
    """Return where the report on an output lies."""
    return output.with_name(f"{output.name}.json")


def read_report(output: Path) -> dict[str, Any]:
    """Return the report on an output, which is empty if there is none."""
    try:
        report = json.loads(report_of(output).read_bytes())
    except OSError, ValueError:
        return {}
    return report if isinstance(report, dict) else {}


def _read_extra(text: str) -> io.Stack:
    path, _, variable = text.partition("::")
    return io.read(path, variable or None)


def _mask(stack: io.Stack, inverted: bool) -> Any:
    one_band = stack.axis_labels[0] == "band" and stack.data.shape[0] == 1
    data = stack.data[0] if one_band else stack.data
    return Computed(np.logical_not, data) if inverted else data


def _look(path: Path, variable: str | None) -> tuple[set[Path], _Axes | None]:
    """Return the files that an input is read from, and its axes, as far as it opens."""
    sources, axes = set[Path](), None
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        if formats.kind_of(path) != "MATLAB":  # which may be read whole, and has one stack axis
            sources = formats.sources_of(found := formats.read_all(path, variable))
            stack = formats.choose(path, found, variable)
            axes = stack.axis_labels, tuple(stack.data.shape)
    return sources, axes


def _shared_axes(shapes: dict[Path, _Axes], options: Mapping[str, Any]) -> dict[Path, int]:
    """Steer inputs that have the same axes by the median length of each axis, and not their own."""
    alike = defaultdict(list)
    for path, (labels, _) in shapes.items():
        alike[tuple(sorted(roles(labels)))].append(path)
    axes = {}
    for paths in alike.values():
        orders = {path: np.argsort(roles(shapes[path][0]), stable=True) for path in paths}
        median = np.median([np.take(shapes[path][1], orders[path]) for path in paths], axis=0)
        for path in paths:
            labels, shape = shapes[path]
            typical = np.ceil(median)[np.argsort(orders[path])].astype(int).tolist()
            own, shared = (
                io.steering({}, labels, s, options).get("axis") for s in (shape, typical)
            )
            if shared is not None and shared != own and shape[shared] > 1:
                axes[path] = shared
    return axes


def _outputs(inputs: dict[Path, Path], request: FileRequest) -> dict[Path, Path]:
    """Return the output of each input, given the subfolder that it goes in."""
    output, suffix = request.output, formats.split_name(request.output)[1]
    if suffix and not (output.is_dir() and not suffix.endswith(".zarr")):
        formats.files_of(output)  # refuses a format that cannot be written
        if len(inputs) > 1 or request.format:
            reason = "--format is" if request.format else f"{len(inputs)} inputs are"
            raise ValueError(f"{reason} given, so -o must be a folder and not {output.name}.")
        return dict.fromkeys(inputs, output)
    if output.is_file() or (output.suffix[1:].isalpha() and not output.exists()):
        raise ValueError(
            f"-o {output} is neither a folder nor a name that ends in one of "
            f"{', '.join(formats.WRITABLE)}. For a folder with a dot in its name, create it first."
        )
    taken: dict[str, Path] = {}
    names = {path: place / _result_name(path, request.format) for path, place in inputs.items()}
    for path, name in names.items():
        key = str(formats.files_of(output / name)[-1]).casefold()
        if taken.setdefault(key, path) != path:
            raise ValueError(
                f"{taken[key]} and {path} would both be saved as {name}. Rename one, or restore "
                "them into different folders."
            )
    return {path: output / name for path, name in names.items()}


def _result_name(path: Path, chosen: str | None) -> str:
    stem, suffix = formats.split_name(path)
    if suffix not in formats.WRITABLE:
        suffix = {"ENVI": ".hdr", "Zarr": ".zarr"}.get(formats.kind_of(path) or "", ".tif")
    return f"{stem}_restored{f'.{chosen}' if chosen else suffix}"


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not formats.kind_of(path) and not formats.is_unfinished(path)


def _folders(path: Path, request: FileRequest) -> Iterator[Path]:
    """Yield the folders to search. Hidden ones, links and the output's are not entered."""
    if _is_folder(path):
        yield path
        for inner in sorted(path.iterdir()) if request.recursive else ():
            hidden = inner.name.startswith(".") or inner.is_symlink()
            if not hidden and inner.resolve() != request.output.resolve():
                yield from _folders(inner, request)


def _search(given: Path, folders: list[Path], request: FileRequest) -> list[tuple[Path, Path]]:
    """Return the inputs that a path stands for, each with the subfolder of its result."""
    found = []
    for folder in folders:
        place, images = folder.relative_to(given), formats.images_in(folder)
        if request.sequence:
            found += [(folder, place.parent)] * bool(images)
        else:
            made = _made_of(images, folder, request.output / place, request.format)
            found += [(image, place) for image in images if image.name not in made]
    return found or [(given, Path())]  # a file; or a folder without images, which fails in its turn


def _made_of(images: list[Path], folder: Path, output: Path, suffix: str | None) -> set[str]:
    """Return the names that an earlier run wrote into the folder of its inputs."""
    if not (output.is_dir() and output.samefile(folder)):
        return set()
    reports = (read_report(folder / _result_name(image, suffix)) for image in images)
    return {name for report in reports for name in report.get("files", ())}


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
