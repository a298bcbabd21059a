"""The command line's options. Those of a task take their defaults from its signature."""

import argparse
import inspect
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_mnn import OPERATORS, TASKS, __version__
from napari_mnn.io import settings
from napari_mnn.io.formats import WRITABLE
from napari_mnn.io.results import PARTS

MASKS = {
    "missing": "values to fill",
    "ignore": "values outside the scene, neither fitted nor changed",
    "keep": "values that are never replaced",
}


def _or_none(convert: Callable[[str], Any], name: str) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        return None if text.lower() == "none" else convert(text)

    parse.__name__ = name  # argparse says "invalid <name> value"
    return parse


def _integers(text: str) -> Any:
    numbers = tuple(map(int, text.split(",")))
    return numbers if len(numbers) > 1 else numbers[0]


def kernel(text: str) -> Any:
    """Parse an operator's name, or its rows in JSON."""
    return json.loads(text) if text.startswith("[") else text


_INT, _FLOAT = _or_none(int, "integer"), _or_none(float, "number")
_INTS = _or_none(_integers, "integer list")
_FROM_FILE = ("axis", "channel_axis", "spatial_axes", "nodata")
_OPTIONS: dict[str, tuple[Any, str, str]] = {
    "axis": (_INT, "N", "the band, time or depth axis, from 0"),
    "channel_axis": (_INT, "N", "a colour axis, which joins the stack axis"),
    "spatial_axes": (_INTS, "N,N", "one to three axes of space"),
    "nodata": (_FLOAT, "VALUE", "the value of what lies outside the scene"),
    "fill_nodata": (bool, "", "fill no-data inside the scene, and leave the border"),
    "outliers": (bool, "", "find and replace rays and impulses"),
    "sensitivity": (float, "X", "above 1 replaces fainter outliers"),
    "defects": (bool, "", "also replace hot, dead and blinking pixels, and dead lines"),
    "denoise": (bool, "", "also remove read and shot noise"),
    "strength": (float, "X", "with --denoise, from 0 (as measured) to 4 (smoothest)"),
    "gain": (_FLOAT, "X", "with --denoise, the image's units per photon"),
    "offset": (_FLOAT, "X", "with --gain, the image's value at no light"),
    "stripes": (_or_none(str, "text"), "rows|columns", "also remove stripes along these"),
    "keep_dtype": (bool, "", "round the result to the input's type"),
    "operator": (kernel, "NAME", f"{', '.join(OPERATORS)}, or rows such as [[1,-1]]"),
    "weight": (_FLOAT, "X", "lambda of rpca, or mu of complete"),
    "sigma": (_FLOAT, "X", "the noise level of the observed values"),
    "tol": (float, "X", "the residual at which to stop"),
    "max_num_iter": (int, "N", "the most iterations"),
    "tile": (_INTS, "N", "a tile's side in pixels, or planes,rows,columns"),
    "device": (str, "NAME", "cpu, or cuda for a GPU through PyTorch"),
}


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of both commands."""
    parser = argparse.ArgumentParser(
        prog="napari-mnn", description="Restore image stacks with the modified nuclear norm."
    )
    parser.add_argument("--version", action="version", version=f"napari-mnn {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    restore = commands.add_parser(
        "restore",
        help="restore files",
        usage="%(prog)s INPUT... -o OUT [options]",
        description="Restore each input, and write the result with a JSON report beside it. "
        "After an interruption the same command goes on from where it was.",
    )
    # Before Python 3.14, argparse takes -3.4e38 and -2,-1 for flags, and has no setting for that.
    restore._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
    _add_files(restore)
    _add_masks(restore.add_argument_group("masks", "Files that are non-zero at what they mark."))
    _add_options(restore.add_argument_group("task", "These win over --settings and the file."))
    demo = commands.add_parser("demo", help="restore a sample, in napari if there is a screen")
    demo.add_argument(
        "--no-window",
        dest="window",
        action="store_false",
        help="print the metrics and write a picture, as without a screen",
    )
    return parser


def _add_files(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    formats = [suffix[1:] for suffix in WRITABLE]
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="an image, or a folder of images")
    add("-o", "--output", required=True, type=Path, metavar="OUT", help="a file, or a folder")
    add("--format", choices=formats, metavar="SUFFIX", help=f"in a folder: {', '.join(formats)}")
    add(
        "--save",
        action="append",
        default=[],
        choices=[*PARTS[1:], "events"],
        help="write this as well",
    )
    add("--overwrite", action="store_true", help="replace earlier results, but never an input")
    add("--sequence", action="store_true", help="take a folder's images as frames of one stack")
    add("-r", "--recursive", action="store_true", help="search subfolders, and mirror them in OUT")
    add("--variable", metavar="NAME", help="which image, in files that hold several")
    add("--reference", metavar="FILE", help="a clean stack to measure the result against")
    add("--scheduler", metavar="ADDRESS", help="solve on this dask.distributed cluster")
    add("-q", "--quiet", action="store_true", help="print only failures and warnings")


def _add_masks(group: Any) -> None:
    for name, meaning in MASKS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=meaning)
    group.add_argument(
        "--invert", action="append", default=[], choices=MASKS, help="this mask marks by zeros"
    )


def _add_options(group: Any) -> None:
    group.add_argument("--settings", type=Path, metavar="FILE", help="as saved by the widget")
    group.add_argument("--task", choices=TASKS, help=f"default: {next(iter(TASKS))}")
    by_task = {task: settings.defaults(task) for task in TASKS}
    for name, (kind, metavar, meaning) in _OPTIONS.items():
        tasks = [task for task in TASKS if name in by_task[task]]
        default = by_task[tasks[0]][name]
        notes = [", ".join(tasks)] * (len(tasks) < len(TASKS))
        if name in _FROM_FILE:
            notes.append("default: from the file" + f", else {default}" * (default is not None))
        elif default is not None:
            notes.append(f"default: {default}")
        how = {"type": kind, "metavar": metavar}
        group.add_argument(
            _flag(name),
            default=argparse.SUPPRESS,
            help=meaning + f" ({'; '.join(notes)})" * bool(notes),
            **({"action": argparse.BooleanOptionalAction} if kind is bool else how),
        )


def task_and_options(arguments: argparse.Namespace) -> tuple[str, dict[str, Any]]:
    """Return the task and the options that the user chose, by flag or in the settings file."""
    task, options = next(iter(TASKS)), dict[str, Any]()
    if arguments.settings:
        task, options = settings.load_settings(arguments.settings)
    task = arguments.task or task
    options |= {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    masks = [name for name in MASKS if getattr(arguments, name)]
    for name in (*options, *masks):
        if name not in inspect.signature(TASKS[task]).parameters:
            others = [key for key in TASKS if name in inspect.signature(TASKS[key]).parameters]
            raise ValueError(f"{_flag(name)} is for --task {' or '.join(others)}, not {task}.")
    for name in set(arguments.invert) - set(masks):
        raise ValueError(f"--invert {name} needs a mask. Add --{name} FILE.")
    chosen = settings.defaults(task) | options
    for name in ("strength", "gain", "offset"):
        if getattr(arguments, name, None) is not None and not chosen["denoise"]:
            raise ValueError(f"--{name} is used only to remove noise. Add --denoise, or drop it.")
    if "events" in arguments.save and task != "restore":
        raise ValueError(f"--save events is for --task restore, not {task}.")
    noisy = ("denoise", "stripes", *(("sigma", "weight") if task == "complete" else ()))
    if "noise" in arguments.save and not any(map(chosen.get, noisy)):
        raise ValueError(
            "--save noise needs noise to be removed: add --denoise, --stripes or --sigma."
        )
    return task, options


def explain(error: BaseException) -> str:
    """Return an error's message, with keyword arguments spelled as flags."""
    text = re.sub(r"\b(overwrite|denoise)=True", r"--\1", str(error))
    text = re.sub(rf"(?<![\w/-])({'|'.join(_OPTIONS)})=", lambda m: _flag(m[1]) + "=", text)
    expected = isinstance(error, ValueError | TypeError | OSError | ImportError)
    return text if expected and text else f"{type(error).__name__}: {text}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
