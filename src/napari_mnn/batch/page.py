"""The report of a batch as one HTML page, which needs no other file."""

import base64
import math
from collections.abc import Sequence
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from napari_mnn import __version__, io
from napari_mnn.api import axes_of, defaults, labelled_settings
from napari_mnn.batch.file_run import FileRun, replaced
from napari_mnn.batch.plan import Plan, read_report
from napari_mnn.blocks.source import Source, as_dask
from napari_mnn.citing import methods
from napari_mnn.io import formats
from napari_mnn.io.atomic import check_free, check_not_input, staged
from napari_mnn.profiles import Planes, removal
from napari_mnn.solver.sensor.findings import counted

_HEAD = '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="napari-mnn">\n'
_STYLE = """
body { font: 15px/1.45 sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em }
section { break-inside: avoid; border-top: 1px solid #ccc }
figure { display: inline-block; width: 24%; margin: 0 0.5% 1em 0; vertical-align: top }
img { width: 100%; max-height: 320px; object-fit: contain; image-rendering: pixelated }
figcaption { font-size: 13px }
th { text-align: left; padding-right: 2em; font-weight: normal }
.failed { color: #b00020 }
"""
_LONGEST_SIDE = 512


def check_page(path: Path, batch: Plan) -> None:
    """Refuse, before any work, a name that the page could not take."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The report is to be {path.name}. End its name in .html.")
    check_not_input([path], batch.protected)
    check_free([path], overwrite=_may_replace(path, batch))


def write_page(path: Path, batch: Plan, sections: Sequence[str]) -> None:
    """Write the files' sections between a methods sentence and the settings."""
    request = batch.request
    settings = defaults(request.task) | dict(request.options)
    sentence, references = methods(request.task, settings)
    rows = labelled_settings(request.task, request.options)
    rows |= {f"Mask: {name}": text for name, text in request.masks.items()}
    table = (f"<tr><th>{k}</th><td>{escape(str(v))}</td></tr>" for k, v in rows.items())
    parts = [
        f"{_HEAD}<title>Restoration report</title><style>{_STYLE}</style>",
        f"<h1>Restoration report</h1><p>{counted(len(sections), 'file')}, napari-mnn {__version__}",
        f"<h2>Methods</h2><p>{escape(sentence)}</p><ol>",
        *(f"<li>{escape(reference)}</li>" for reference in references),
        f"</ol><h2>Settings</h2><table>{''.join(table)}</table><h2>Files</h2>",
        *sections,
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged([path], overwrite=_may_replace(path, batch)) as folder:
        (folder / path.name).write_text("\n".join(parts), "utf-8", "replace")


def section(path: Path, run: FileRun | Exception | None) -> str:
    """The part of the page for a file that was restored, or for its failure."""
    if isinstance(run, FileRun):
        report = read_report(run.output)
        lines = [f"{replaced(report)}.", *report.get("findings", ())]
        body = f"<p>{' × '.join(map(str, report['shape']))}, {report['dtype']}, saved as "
        body += f"{escape(run.output.name)} by napari-mnn {escape(report['version'])}.</p><ul>"
        body += "".join(f"<li>{escape(line)}</li>" for line in lines) + "</ul>" + _figures(run)
    else:
        body = f'<p class="failed">Failed: {escape(str(run))}</p>'
    return f"<section><h3>{escape(str(path))}</h3>{body}</section>"


def _may_replace(path: Path, batch: Plan) -> bool:
    """An earlier page may go, so that the same command can be run again."""
    if batch.request.overwrite or not path.is_file():
        return batch.request.overwrite
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(_HEAD)) == _HEAD


def _figures(run: FileRun) -> str:
    """The plane that lost most, and the loss at each pixel, from the file as it was written."""
    like = formats.arranged(run.output, run.stack)
    same = like.axis_labels == run.stack.axis_labels and like.data.shape == run.stack.data.shape
    options = run.options if same else io.steering({}, like.axis_labels, like.data.shape)
    axes, written = axes_of(like.data.shape, options), io.read(run.output).data
    if tuple(written.shape) != axes.shape:  # a format has dropped or added axes of length 1
        written = as_dask(written).reshape(axes.shape)
    middle = tuple(axes.shape[axis] // 2 for axis in axes.others)
    before, after = (
        Planes(Source.checked(data, axes, run.options.get("nodata")), middle)
        for data in (like.data, written)
    )
    with run.watch(f"Drawing {run.path.name}") as progress:
        by_pixel, by_plane = removal(lambda r: before.read(r) - after.read(r), before, progress)
    plane = int(by_plane.argmax())
    first, second = (p.read((slice(plane, plane + 1), *p.whole[1:]))[0] for p in (before, after))
    known, lost = second[np.isfinite(second)], np.nan_to_num(first - second)
    low, high = np.quantile(known, (0.002, 0.998)) if known.size else (0, 1)
    reach = float(np.quantile(abs(lost[lost != 0]), 0.98)) if lost.any() else 0
    reach = max(reach, float(high - low) / 100)  # or rounding would fill the picture
    most = float(np.quantile(by_pixel[by_pixel > 0], 0.98)) if by_pixel.any() else 0
    return (
        _figure(first, low, high, f"Input, plane {plane}, which lost most")
        + _figure(second, low, high, "Restored, with the same contrast")
        + _figure(lost, -(reach or 1), reach or 1, f"Removed: grey is 0, white {reach:.3g}")
        + _figure(by_pixel, 0, most, f"RMS removed along the stack: white is {most:.3g}")
    )


def _figure(plane: Any, low: float, high: float, caption: str) -> str:
    plane = np.atleast_2d(plane[len(plane) // 2] if plane.ndim == 3 else plane)
    grey = np.nan_to_num((plane - low) / ((high - low) or 1)).clip(0, 1)
    picture = Image.fromarray(np.round(255 * grey).astype(np.uint8))
    picture.reduce(math.ceil(max(picture.size) / _LONGEST_SIDE)).save(file := BytesIO(), "PNG")
    source = f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<figure><img alt="" src="{source}"><figcaption>{caption}</figcaption></figure>'
