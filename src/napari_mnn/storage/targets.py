"""Take a name for writing, and move things to it whole or not at all."""

import glob
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

_URL = re.compile(r"[a-z][a-z0-9+.-]+(::|:[/\\])", re.IGNORECASE)
"""A `Path` keeps only one slash of "s3://", and a single letter is a Windows drive."""


def check_local(target: str | os.PathLike[str]) -> None:
    """Refuse a URL, which would otherwise be taken for the name of a folder."""
    if _URL.match(os.fspath(target)):
        raise ValueError(
            f"{target} is a URL, but results lie only on a local or mounted disk. Give a path "
            "there, and copy the result to or from it."
        )


def flag(name: str, value: object) -> bool:
    """Refuse a value such as "no", which would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


@contextmanager
def claimed(target: Path) -> Iterator[None]:
    """Keep every other job, in any process, from writing `target`.

    The lock is the operating system's, so it ends with a process that is killed.
    """
    from filelock import FileLock, Timeout  # slow to import

    file = _hidden(target, "napari-mnn-lock")
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(file, blocking=False))
        except Timeout:
            raise FileExistsError(
                f"Another job is writing {target}. Wait until it ends, or choose another name."
            ) from None
        stack.callback(_remove_lock_file, file)
        pattern = f"{glob.escape(f'.{target.name}')}.{'?' * 8}.writing"
        for left_by_a_killed_run in target.parent.glob(pattern):
            shutil.rmtree(left_by_a_killed_run)
        yield


def _remove_lock_file(file: Path) -> None:
    """Safe only while it is held: filelock rejects a lock won on a file that has been removed."""
    with suppress(OSError):  # Windows keeps an open file, and there filelock removes it itself
        file.unlink()


@contextmanager
def workspace(target: Path) -> Iterator[Path]:
    """Yield a hidden folder beside a claimed `target`, and then remove it with all that it holds.

    It is no `TemporaryDirectory`, whose owner-only permissions stay with its files on Windows.
    """
    folder = _hidden(target, f"{secrets.token_hex(4)}.writing")
    folder.mkdir()
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def move_all(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make each move in turn, or else undo them all."""
    done = []
    try:
        for source, destination in moves:
            source.replace(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.replace(source)
        raise


def _hidden(target: Path, ending: str) -> Path:
    return target.with_name(f".{target.name}.{ending}")
