"""A result's store, from the claim on its name to the moment that it appears."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from napari_mnn.storage.inputs import clashes, files_behind
from napari_mnn.storage.layout import (
    FORMAT,
    JOURNAL,
    KEY,
    MARKERS,
    check_own_partial,
    check_own_result,
    partial_of,
)
from napari_mnn.storage.targets import check_local, claimed, move_all, workspace


def store_path(store: str | os.PathLike[str]) -> Path:
    """Return the absolute path that the `store` option names."""
    if not isinstance(store, str | os.PathLike):
        raise TypeError(f'store must be a path such as "result.zarr", not {store!r}.')
    check_local(store)
    return Path(store).expanduser().resolve()


def check_spares(path: Path, arrays: Sequence[Any]) -> None:
    """Refuse a store whose writing would change what `arrays` read."""
    for _, used in clashes([path, partial_of(path)], files_behind(*arrays)):
        raise ValueError(f"store={path} would overwrite the input {used}. Choose another.")


@dataclass(frozen=True)
class Claim:
    """The sole right to write a store. The work goes into `partial`, and `publish` ends it."""

    path: Path
    overwrite: bool

    @property
    def partial(self) -> Path:
        return partial_of(self.path)

    def check(self) -> None:
        """Refuse to go on if the result would take the place of anything not given up."""
        if self.path.exists():
            check_own_result(self.path)
            if not self.overwrite:
                raise FileExistsError(
                    f"{self.path} exists. Choose another store, or pass overwrite=True."
                )

    def start_afresh(self) -> None:
        """Make `partial` an empty folder."""
        self.abandon()
        self.partial.mkdir()

    def abandon(self) -> None:
        """Remove `partial`, if it is there."""
        _remove(self.partial, self.path)

    def publish(self, report: Any) -> None:
        """Mark the work as a result, and put it in the place of any earlier one."""
        import zarr

        try:
            self.check()
        except FileExistsError as error:
            raise FileExistsError(
                f"{error} It changed during the run. The work is kept in {self.partial.name}, "
                "and the same call finishes it."
            ) from None
        zarr.open_group(self.partial, mode="a").attrs[KEY] = {"format": FORMAT, "report": report}
        with workspace(self.path) as aside:
            earlier = [(self.path, aside / "old")] * (self.overwrite and self.path.exists())
            move_all([*earlier, (self.partial, self.path)])
            (self.path / JOURNAL).unlink()
            (self.path / MARKERS).rename(aside / MARKERS)


@contextmanager
def claim_store(
    store: str | os.PathLike[str], overwrite: bool, inputs: Sequence[Any]
) -> Iterator[Claim]:
    """Lock a store, if writing there can lose nothing that was not given up."""
    claim = Claim(store_path(store), bool(overwrite))
    check_spares(claim.path, inputs)
    claim.path.parent.mkdir(parents=True, exist_ok=True)
    with claimed(claim.path):
        claim.check()
        if os.path.lexists(claim.partial):
            check_own_partial(claim.partial)
        yield claim


def discard(path: Path, *, finished: bool) -> None:
    """Remove the unfinished work on a store, and if `finished` the result too.

    What another job is writing, or anyone has added to, stays: that raises `FileExistsError`.
    """
    checks = {partial_of(path): check_own_partial} | ({path: check_own_result} if finished else {})
    with claimed(path):
        for folder, check in checks.items():
            if folder.exists():
                check(folder)
                _remove(folder, path)


def _remove(folder: Path, store: Path) -> None:
    """Take the name away first: a journal that outlived its chunks would resume into zeros."""
    if folder.exists():
        with workspace(store) as aside:
            folder.rename(aside / "old")
