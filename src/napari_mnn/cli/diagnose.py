"""``napari-mnn diagnose``: print what is wrong with each file."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from napari_mnn import io
from napari_mnn.api import axes_of
from napari_mnn.batch import noting
from napari_mnn.checkup import Checkup, bands_seem_last
from napari_mnn.cli.arguments import as_flags, explain
from napari_mnn.cli.restore import warn


def diagnose_all(paths: Sequence[Path], variable: str | None, given: Mapping[str, Any]) -> int:
    """Look at every file, whichever of them fail, and return the exit status."""
    status = 0
    for path in paths:
        try:
            print(*_lines(path, variable, given), sep="\n  ", flush=True)
        except Exception as error:
            print(f"{path}: failed: {explain(error)}", file=sys.stderr)
            status = 1
    return status


def _lines(path: Path, variable: str | None, given: Mapping[str, Any]) -> list[str]:
    with noting(notes := list[str]()):
        stack = io.read(path, variable)
    warn(notes)
    data, lines = stack.data, []
    options = io.steering(stack.metadata, stack.axis_labels, data.shape, given)
    if not options.keys() & {"axis", "channel_axis", "spatial_axes"} and bands_seem_last(data):
        options["axis"] = 2
        lines.append("The last axis looks like the stack axis. Restore it with --axis 2.")
    axis = axes_of(data.shape, options).axis
    along = "one image" if axis is None else f"along axis {axis}"
    lines += [as_flags(each.sentence) for each in Checkup.of(data, options).with_rays().findings]
    return [f"{path}: {' x '.join(map(str, data.shape))} {data.dtype}, {along}", *lines]
