"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def bar(title: str, *, quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a `progress` callback that draws on stderr; in a log file, twice a minute."""
    with tqdm(
        desc=title,
        total=1.0,
        disable=quiet,
        leave=False,
        miniters=0,
        mininterval=0.1 if sys.stderr.isatty() else 30,
        bar_format="{l_bar}{bar}| {elapsed} gone, {remaining} left",
    ) as meter:

        def show(fraction: float) -> None:
            meter.update(max(0.0, fraction - meter.n))

        yield show
