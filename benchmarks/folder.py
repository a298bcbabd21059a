"""Real stacks for the benchmarks: a folder of .npz files, or the shipped samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from napari_mnn import samples

HELP = "folder of .npz files whose `data` has the stack axis first (default: the shipped samples)"


def stacks(
    folder: Path | None, most: tuple[int, int, int] | None = None, names: list[str] | None = None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each stack's name and its central crop of at most `most`, as float32.

    Of a stack with four axes, the middle colour or depth is taken. `names` picks files.
    """
    if folder is None:
        named = ((s.name, s.clean) for s in (samples.indian_pines(), samples.calcium_movie()))
    elif paths := [folder / f"{name}.npz" for name in names or ()] or sorted(folder.glob("*.npz")):
        named = ((path.stem, np.load(path)["data"]) for path in paths)
    else:
        raise SystemExit(f"{folder} holds no .npz file.")
    for name, data in named:
        if data.ndim == 4:
            axis = 3 if data.shape[3] <= 4 else 1
            data = data.take(data.shape[axis] // 2, axis)
        size = most or data.shape
        starts = np.maximum(np.subtract(data.shape, size), 0) // 2
        yield name, data[*map(slice, starts, starts + size, strict=True)].astype(np.float32)


def row(*cells: object) -> None:
    """Print a row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    row(*["---"] * len(cells))
