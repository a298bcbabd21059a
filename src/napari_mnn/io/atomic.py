"""Make outputs appear whole or not at all, and never in place of an input."""

import glob
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

ZARR_MARKERS = ("zarr.json", ".zarray", ".zgroup")


def is_zarr(path: Path) -> bool:
    """Return whether `path` is the folder of a Zarr array or group."""
    return any((path / marker).is_file() for marker in ZARR_MARKERS)


def check_not_input(targets: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse a target that is an input under any name, lies inside one, or holds one."""
    sources = {_identity(path): path for path in map(Path, inputs) if path.exists()}
    for target in targets:
        hit = [sources[place] for place in _lineage(target) if place in sources]
        if target.is_dir():
            hit += [source for source in sources.values() if _identity(target) in _lineage(source)]
        if hit:
            raise FileExistsError(
                f"Writing {target} would change the input {hit[0]}, which is never overwritten. "
                "Choose another name."
            )


def check_free(targets: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse a target that exists, unless `overwrite`, and any folder but a Zarr store."""
    for target in targets:
        if target.is_dir() and not is_zarr(target):
            raise FileExistsError(f"{target} is a folder, not a result. Choose another name.")
        if os.path.lexists(target) and not overwrite:
            raise FileExistsError(f"{target} exists. Choose another name, or pass overwrite=True.")


@contextmanager
def staged(
    targets: Sequence[Path], *, overwrite: bool, inputs: Sequence[str | Path] = ()
) -> Iterator[Path]:
    """Yield a hidden folder to write `targets` in, by name, and then move them into place.

    The targets share a parent. They appear in order, so the one that vouches for the others
    (a header, a report) goes last. If the body raises, the parent is left as it was.
    """
    check_not_input(targets, inputs)
    check_free(targets, overwrite=overwrite)
    parent, prefix = targets[-1].parent, f".{targets[-1].name}."
    if not parent.is_dir():
        raise FileNotFoundError(f"The folder {parent} does not exist. Create it first.")
    for left_by_a_killed_run in parent.glob(f"{glob.escape(prefix)}{'?' * 8}.writing"):
        shutil.rmtree(left_by_a_killed_run)
    with tempfile.TemporaryDirectory(".writing", prefix, parent) as name:
        new, old = Path(name, "new"), Path(name, "old")
        new.mkdir()
        old.mkdir()
        yield new
        check_free(targets, overwrite=overwrite)
        _swap(targets, new, old)


def _swap(targets: Sequence[Path], new: Path, old: Path) -> None:
    """Move the old targets out and the new ones in, or else undo it all."""
    moves = [(target, old / target.name) for target in reversed(targets) if os.path.lexists(target)]
    moves += [(new / target.name, target) for target in targets]
    if len(targets) == 1 and not targets[0].is_dir() and moves[-1][0].is_file():
        moves = moves[-1:]  # one file replaces another in a single step
    done = []
    try:
        for source, destination in moves:
            source.replace(destination)
            done.append((source, destination))
    except BaseException:
        for source, destination in reversed(done):
            destination.replace(source)
        raise


def _identity(path: Path) -> object:
    """Return what is the same for a file under every name, links and letter case included."""
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _lineage(path: Path) -> list[object]:
    """Return the identities of `path` and of the folders that it lies in."""
    path = path.resolve()
    return [_identity(place) for place in (path, *path.parents) if place.exists()]
