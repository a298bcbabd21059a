"""How often the stack axis is guessed right, and whether a preview equals the full run.

python benchmarks/looks.py [FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from folder import HELP, header, row, stacks
from napari.layers import Image

from napari_mnn import restore
from napari_mnn.checkup import bands_seem_last
from napari_mnn.plugin.region import WHOLE_VALUES, Trial
from napari_mnn.plugin.request import Request

OPTIONS = {"faults": {}, "stripes": {"stripes": "columns"}, "noise": {"denoise": True}}


def guesses(every):
    rng = np.random.default_rng(1)
    crops = [
        stack[*(slice(rng.integers(min(n, 12), n + 1)) for n in stack.shape)]
        for stack in every
        for _ in range(8)
    ]
    header("stacks", "number", "stack first: kept", "bands last: recognised")
    for name, group in {"whole": every, "random crops": crops}.items():
        kept = sum(not bands_seem_last(stack) for stack in group)
        row(name, len(group), kept, sum(bands_seem_last(np.moveaxis(s, 0, 2)) for s in group))


def previews(every):
    """In a box of 64 pixels, on the stacks that are too large to be previewed whole."""
    large = [stack for stack in every if stack.size > WHOLE_VALUES]
    header(f"on {len(large)} stacks", "replaced", "flagged otherwise", "RMS over removed", "worst")
    for name, options in OPTIONS.items() if large else ():
        counts, shares = np.zeros(2, int), []
        for stack in large:
            space = (slice(n // 4, n // 4 + min(64, n // 2)) for n in stack.shape[1:])
            box = slice(0, min(256, len(stack))), *space
            full = restore(stack, **options)
            part = Trial().restore(Request.from_layers(Image(stack), **options), box).result
            counts += full.replaced[box].sum(), (full.replaced[box] != part.replaced).sum()
            if removed := np.std(stack[box] - full.restored[box]):
                shares.append(np.std(part.restored - full.restored[box]) / removed)
        row(name, *counts, f"{np.median(shares):.2f}", f"{max(shares):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    every = [stack for _, stack in stacks(parser.parse_args().folder)]
    guesses(every)
    previews(every)


if __name__ == "__main__":
    main()
