"""Make outputs appear whole or not at all, and never in place of an input."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from napari_mnn.storage.inputs import clashes
from napari_mnn.storage.layout import check_own_image, is_zarr
from napari_mnn.storage.targets import check_local, claimed, flag, move_all, workspace


def check_not_input(targets: Iterable[Path], inputs: Iterable[str | Path]) -> None:
    """Refuse a target that is an input under any name, lies inside one, or holds one."""
    for target, source in clashes(targets, inputs):
        raise FileExistsError(
            f"Writing {target} would change the input {source}, which is never overwritten. "
            "Choose another name."
        )


def check_free(targets: Iterable[Path], *, overwrite: bool) -> None:
    """Refuse a target that exists, unless `overwrite`, and any folder but our own Zarr image."""
    for target in targets:
        if target.is_dir():
            if not is_zarr(target):
                raise FileExistsError(f"{target} is a folder, not a result. Choose another name.")
            check_own_image(target)
        if os.path.lexists(target) and not overwrite:
            raise FileExistsError(f"{target} exists. Choose another name, or pass overwrite=True.")


@contextmanager
def staged(
    targets: Sequence[Path],
    *,
    overwrite: bool,
    inputs: Sequence[str | Path] = (),
    check: Callable[[], None] = lambda: None,
) -> Iterator[Path]:
    """Yield a hidden folder to write `targets` in, by name, and then move them into place.

    The targets share a parent. They appear in order, so the one that vouches for the others
    (a header, a report) goes last. If the body raises, the parent is left as it was. `check` is a
    format's own reason to refuse. It is asked first, and again before the move.
    """
    flag("overwrite", overwrite)
    check_local(targets[-1])
    check_not_input(targets, inputs)
    if not (parent := targets[-1].parent).is_dir():
        raise FileNotFoundError(f"The folder {parent} does not exist. Create it first.")
    check()
    check_free(targets, overwrite=overwrite)
    with ExitStack() as stack:
        for target in targets:
            stack.enter_context(claimed(target))
        folder = stack.enter_context(workspace(targets[-1]))
        new, old = folder / "new", folder / "old"
        new.mkdir()
        old.mkdir()
        yield new
        check()
        check_free(targets, overwrite=overwrite)
        _swap(targets, new, old)


def _swap(targets: Sequence[Path], new: Path, old: Path) -> None:
    """Move the old targets out and the new ones in, or else undo it all."""
    moves = [(target, old / target.name) for target in reversed(targets) if os.path.lexists(target)]
    moves += [(new / target.name, target) for target in targets]
    if len(targets) == 1 and not targets[0].is_dir() and moves[-1][0].is_file():
        moves = moves[-1:]  # one file replaces another in a single step
    move_all(moves)
