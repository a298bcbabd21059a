"""Restore one file, so that a second run skips it if it was finished and resumes it if not."""

import csv
import glob
import hashlib
import json
import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from napari_mnn import TASKS, Result, __version__, io, open_result
from napari_mnn.api import scene_of
from napari_mnn.batch.plan import Plan, read_report, report_of
from napari_mnn.blocks.sink import fits_in_memory
from napari_mnn.events import MOST_EVENTS, in_words
from napari_mnn.io import formats
from napari_mnn.io.atomic import check_not_input, staged
from napari_mnn.io.results import PARTS, labelled, parts
from napari_mnn.io.stack import plain
from napari_mnn.storage.layout import partial_of
from napari_mnn.storage.results import discard

IN_MEMORY_VALUES = 2**26
"""Beyond this a job goes through a store even if it would fit, as it is long enough to resume."""


Watch = Callable[[str], AbstractContextManager[Callable[[float], None]]]
"""Takes the title of a step, and gives the `progress` callback for as long as that runs."""


class FileRun:
    """One input and its outputs. Whatever can be refused is refused before the solve."""

    def __init__(self, path: Path, batch: Plan, watch: Watch) -> None:
        self.path, self.output, self.watch = path, batch.outputs[path], watch
        self.request = request = batch.request
        stack = io.read(path, request.variable)
        chosen = batch.options(path) | batch.masks()
        self.options = io.steering(stack.metadata, stack.axis_labels, stack.data.shape, chosen)
        self.stack = labelled(stack, self.options)
        self.reference = batch.extras["reference"].data if request.reference else None
        self.inputs = [*stack.metadata["source_files"], *batch.protected]
        saved = [part for part in ("restored", *request.save) if part in PARTS]
        self.outputs = {part: _name_of(part, self.output) for part in saved}
        self.files = [file for path in self.outputs.values() for file in formats.files_of(path)]
        self._events = _name_of("events", self.output, ".csv") if "events" in request.save else None
        self.files += [self._events] if self._events else []
        self._key = partial(_fingerprint, stack, batch, batch.options(path))
        self.key = self._key(__version__)

    def restore(self, client: Any) -> str:
        """Write the outputs and then the report, and return a line about them."""
        if not self.request.overwrite and self._is_done():
            self._remove_work()
            return "already done"
        self._check()
        targets = [*self.files, report_of(self.output)]
        check = partial(formats.check_companions, *self.outputs.values())
        overwrite = self.request.overwrite
        with (
            _folder_unless_unused(self.output.parent),
            staged(targets, overwrite=overwrite, inputs=self.inputs, check=check) as folder,
        ):
            result = self._solve(client)
            self._write(result, folder)
            report = {**result.report, **self._metrics(result), **self._receipt(folder)}
            if result.events is not None:
                report["event_counts"] = Counter(result.events["kind"].tolist())
            text = json.dumps(plain(report), indent=2)
            (folder / targets[-1].name).write_text(text + "\n", encoding="utf-8")
        self._remove_work()
        return _outcome(report)

    def _is_done(self) -> bool:
        report = read_report(self.output)
        stamps = {file.name: _stamp(file) for file in self.files if file.exists()}
        whole = len(stamps) == len(self.files)
        same = report.get("job") == self._key(report.get("version"))  # an upgrade undoes nothing
        return whole and same and stamps.items() <= report["files"].items()

    def _check(self) -> None:
        formats.arranged(self.output, self.stack)
        reference, shape = self.reference, tuple(self.stack.data.shape)
        if reference is not None and tuple(reference.shape) != shape:
            raise ValueError(f"The reference has shape {reference.shape}, and the input {shape}.")

    def _solve(self, client: Any) -> Result:
        store = self.output.with_name(f"{self.output.name}.{self.key}.work")
        if store.exists():  # the last run was stopped while it wrote the outputs
            return open_result(store)
        shape, dtype = self.stack.data.shape, self.stack.data.dtype
        small = math.prod(shape) <= IN_MEMORY_VALUES and fits_in_memory(shape, dtype)
        begun = partial_of(store).exists()
        return self._solve_with(None if small and not begun else store, client)

    def _solve_with(self, store: Path | None, client: Any) -> Result:
        with self.watch(self.path.name) as progress:
            how = {"store": store, "client": client, "progress": progress}
            return TASKS[self.request.task](self.stack.data, **self.options, **how)

    def _write(self, result: Result, folder: Path) -> None:
        stacks = parts(self.stack, result)
        for part, path in self.outputs.items():
            with self.watch(f"Writing {path.name}") as progress:
                formats.write_into(folder, path, stacks[part], progress)
        if self._events and result.events is not None:
            with (folder / self._events.name).open("w", encoding="utf-8", newline="") as file:
                columns = (column.tolist() for column in result.events.values())
                csv.writer(file).writerows([result.events, *zip(*columns, strict=True)])

    def _metrics(self, result: Result) -> dict[str, Any]:
        if self.reference is None:
            return {}
        from napari_mnn.metrics import compare

        stacks = {"before": self.stack.data, "after": result.restored}
        reference, scene = self.reference, scene_of(self.options)
        measured = {when: compare(reference, data, **scene) for when, data in stacks.items()}
        return {"metrics": {when: metrics.overall() for when, metrics in measured.items()}}

    def _receipt(self, folder: Path) -> dict[str, Any]:
        """Return what tells a later run that this very job made these very files."""
        files = {file.name: _stamp(folder / file.name) for file in self.files}
        return {"input": str(self.path.absolute()), "job": self.key, "files": files}

    def _remove_work(self) -> None:
        """Remove this output's stores, also those of other settings, unless they are in use."""
        pattern = f"{glob.escape(self.output.name)}.{'[0-9a-f]' * len(self.key)}.work"
        for end in ("", ".partial"):
            for folder in self.output.parent.glob(pattern + end):
                store = folder.with_suffix("") if end else folder
                check_not_input([store, partial_of(store)], self.inputs)
                with suppress(FileExistsError):
                    discard(store, finished=True)


@contextmanager
def _folder_unless_unused(folder: Path) -> Iterator[None]:
    """Make a folder, and remove it again if it is new and stays empty."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with suppress(OSError):
            for path in new:
                path.rmdir()


def _name_of(part: str, output: Path, suffix: str = "") -> Path:
    stem = formats.split_name(output)[0]
    name = f"{stem.removesuffix('_restored')}_{part}{suffix or output.name[len(stem) :]}"
    return output if part == "restored" else output.with_name(name)


def _fingerprint(stack: io.Stack, batch: Plan, options: dict[str, Any], version: object) -> str:
    """Return a name for the job that changes with anything its result depends on."""
    request, stacks = batch.request, (stack, *batch.extras.values())
    files = [Path(file).resolve() for each in stacks for file in each.metadata["source_files"]]
    origin = request.extras, sorted(request.invert)
    what = [version, request.task, options, request.variable, origin]
    text = json.dumps([what, [(str(file), _stamp(file)) for file in files]], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _stamp(path: Path) -> str:
    """Return the size and modification time of a file, or of all the files in a folder."""
    statuses = [file.stat() for file in _files_in(path)]
    size, newest = (
        sum(s.st_size for s in statuses),
        max((s.st_mtime_ns for s in statuses), default=0),
    )
    return f"{size} bytes at {newest} ns"


def _files_in(path: Path) -> Iterator[Path]:
    return filter(Path.is_file, path.rglob("*") if path.is_dir() else [path])


def replaced(report: dict[str, Any]) -> str:
    """Say what a report's run replaced: by kind too, unless that was too much to list."""
    counts = report.get("event_counts", {})
    kinds = f" ({in_words(counts)})" * (0 < sum(counts.values()) < MOST_EVENTS)
    return f"{report['replaced_share']:.3%} of the values replaced{kinds}"


def _outcome(report: dict[str, Any]) -> str:
    words = [f"{replaced(report)} in {report['seconds']:.1f} s"]
    if metrics := report.get("metrics"):
        words.append(f"PSNR {metrics['before']['psnr']:.1f} -> {metrics['after']['psnr']:.1f} dB")
    if failed := report["failed_tiles"]:
        words.append(f"{failed} tiles FAILED and were left as measured")
    elif not report["converged"]:
        words.append("NOT converged")
    return ", ".join(words)
