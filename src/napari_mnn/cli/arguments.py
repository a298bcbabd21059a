"""The command line's options. Those of a task are made from `napari_mnn.options`."""

import argparse
import inspect
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from napari_mnn import TASKS, __version__
from napari_mnn.api import DEFAULT_TASK, MASKS, defaults
from napari_mnn.batch import FileRequest
from napari_mnn.io.formats import WRITABLE
from napari_mnn.io.results import PARTS
from napari_mnn.io.settings import load_settings
from napari_mnn.options import OPTIONS, checked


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


_PARSERS: dict[str, tuple[Callable[[str], Any], str, str]] = {
    "whole": (int, "integer", "N"),
    "number": (float, "number", "X"),
    "wholes": (_integers, "integer list", "N,N"),
    "choice": (str, "text", ""),
    "kernel": (kernel, "kernel", "NAME"),
}
_FROM_FILE = ("axis", "channel_axis", "spatial_axes", "nodata")


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all the commands."""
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
    _add_files(restore)
    _add_masks(restore.add_argument_group("masks", "Files that are non-zero at what they mark."))
    task = restore.add_argument_group("task", "These win over --settings and the file.")
    task.add_argument("--settings", type=Path, metavar="FILE", help="as saved by the widget")
    task.add_argument("--task", choices=TASKS, help=f"default: {DEFAULT_TASK}")
    _add_options(task, OPTIONS)
    diagnose = commands.add_parser(
        "diagnose",
        help="say what is wrong with files",
        description="Print each file's rays, hot pixels, noise and stripes, with their remedies.",
    )
    diagnose.add_argument("inputs", nargs="+", type=Path, metavar="FILE", help="an image")
    _add_options(diagnose, _FROM_FILE)
    for command in (restore, diagnose):
        command.add_argument(
            "--variable", metavar="NAME", help="which image, if a file has several"
        )
        # argparse takes -inf for a flag, and has no setting for that.
        command._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
    demo = commands.add_parser("demo", help="restore two samples, in napari if there is a screen")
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
    add("--html", type=Path, metavar="FILE", help="also write a one-page report on the batch")
    add("--reference", metavar="FILE", help="a clean stack to measure the result against")
    add("--scheduler", metavar="ADDRESS", help="solve on this dask.distributed cluster")
    add("-q", "--quiet", action="store_true", help="print only failures and warnings")


def _add_masks(group: Any) -> None:
    for name, meaning in MASKS.items():
        group.add_argument(f"--{name}", metavar="FILE", help=meaning)
    group.add_argument(
        "--invert", action="append", default=[], choices=MASKS, help="this mask marks by zeros"
    )


def _add_options(group: Any, names: Iterable[str]) -> None:
    for option in (OPTIONS[name] for name in names):
        tasks = [task for task in TASKS if option.name in defaults(task)]
        notes = [", ".join(tasks)] * (len(tasks) < len(TASKS))
        notes += [f"with {_flag(option.needs)}"] if option.needs else []
        known = option.default is not None
        if option.name in _FROM_FILE:
            notes.append("default: from the file" + f", else {option.default}" * known)
        elif known:
            notes.append(f"default: {option.default}")
        how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        if option.kind != "switch":
            convert, name, metavar = _PARSERS[option.kind]
            how = {"type": _or_none(convert, name), "metavar": "|".join(option.choices) or metavar}
        meaning = option.meaning + f" ({'; '.join(notes)})" * bool(notes)
        group.add_argument(_flag(option.name), default=argparse.SUPPRESS, help=meaning, **how)


def given_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given as flags."""
    return {name: value for name, value in vars(arguments).items() if name in OPTIONS}


def file_request(arguments: argparse.Namespace) -> FileRequest:
    """Return the batch that the flags and the settings file ask for."""
    task, options = DEFAULT_TASK, dict[str, Any]()
    if arguments.settings:
        task, options = load_settings(arguments.settings)
    task = arguments.task or task
    options |= given_options(arguments)
    masks = {name: text for name in MASKS if (text := getattr(arguments, name))}
    for name in (*options, *masks):
        if name not in inspect.signature(TASKS[task]).parameters:
            others = [key for key in TASKS if name in inspect.signature(TASKS[key]).parameters]
            raise ValueError(f"{_flag(name)} is for --task {' or '.join(others)}, not {task}.")
    for name in set(arguments.invert) - set(masks):
        raise ValueError(f"--invert {name} needs a mask. Add --{name} FILE.")
    checked(chosen := defaults(task) | options)
    for name in (name for name, option in OPTIONS.items() if option.needs == "denoise"):
        if getattr(arguments, name, None) is not None and not chosen["denoise"]:
            raise ValueError(f"--{name} is used only to remove noise. Add --denoise, or drop it.")
    if "events" in arguments.save and task != "restore":
        raise ValueError(f"--save events is for --task restore, not {task}.")
    noisy = ("denoise", "stripes", *(("sigma", "weight") if task == "complete" else ()))
    if "noise" in arguments.save and not any(map(chosen.get, noisy)):
        raise ValueError(
            "--save noise needs noise to be removed: add --denoise, --stripes or --sigma."
        )
    flags: dict[str, Any] = {
        field.name: getattr(arguments, field.name, None) for field in fields(FileRequest)
    }
    flags.update(task=task, options=options, masks=masks)
    return FileRequest(**flags)


def as_flags(text: str) -> str:
    """Return `text` with its keyword arguments spelled as flags."""
    text = re.sub(r"\b(overwrite|denoise)=True", r"--\1", text)
    text = re.sub(r"\b(outliers|defects)=False", r"--no-\1", text)
    return re.sub(rf"(?<![\w/-])({'|'.join(OPTIONS)})=", lambda m: _flag(m[1]) + "=", text)


def explain(error: BaseException) -> str:
    """Return an error's message, with keyword arguments spelled as flags."""
    text = as_flags(str(error))
    expected = isinstance(error, ValueError | TypeError | OSError | ImportError)
    return text if expected and text else f"{type(error).__name__}: {text}"


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
