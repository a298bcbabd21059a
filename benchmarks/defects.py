"""Add fixed defects and stripes to real stacks, and measure how well they are found."""

import argparse
from pathlib import Path

import numpy as np
from folder import HELP, header, row, stacks

from napari_mnn import restore
from napari_mnn.defects import find_defects

DEFECT_SHARE = 0.001
FEWEST_DEFECTS = 100
STRIPES = {  # differ by plane, share of the lines, σ as a share of the range
    "own, all lines": (True, 1.0, 0.05),
    "own, 10%": (True, 0.1, 0.1),
    "shared, all lines": (False, 1.0, 0.05),
    "shared, 10%": (False, 0.1, 0.1),
}


def noise_level(stack):
    """The σ of one plane's noise, from second differences along both axes, where there is any."""
    residual = np.diff(np.diff(stack, 2, axis=1), 2, axis=2) / 6
    return 1.4826 * np.median(np.abs(residual[residual != 0]))


def choose(shape, share, rng):
    """A mask with that share of each row set, and at least one value."""
    order = rng.permuted(np.broadcast_to(np.arange(shape[-1]), shape), axis=-1)
    return order < max(1, round(share * shape[-1]))


def add_defects(stack, kind, sigma, rng):
    """Return the stack with defects, the pixels changed, and those of them that are above 8σ."""
    space = stack.shape[1:]
    if kind == "lines":
        bad = choose(space[:1], 0.01, rng)[:, None] | choose(space[1:], 0.01, rng)
        return stack + np.float32(bad * rng.choice([-1, 1]) * rng.uniform(8, 16) * sigma), bad, bad
    bad = choose((stack[0].size,), DEFECT_SHARE, rng).reshape(space)
    if kind == "stuck":
        value = rng.choice([stack.min(), stack.max()], space)
        far = np.abs(np.median(stack, axis=0) - value) > 8 * sigma
        return np.where(bad, value, stack), bad, bad & far
    height = rng.choice([-1, 1], space) * rng.uniform(8, 16, space) * sigma
    return stack + np.float32(bad * height), bad, bad


def measure_defects(folder):
    """Print the share found of each kind of defect, and the share of good pixels flagged."""
    header("stack", "offset, 8 to 16σ", "stuck", "lines, 8 to 16σ", "good pixels flagged")
    table = []
    for name, stack in stacks(folder, (2000, 512, 512)):
        rng, sigma = np.random.default_rng(0), noise_level(stack)
        found, flagged = [], []
        for kind in ("offset", "stuck", "lines"):
            hits = []
            pixels = FEWEST_DEFECTS / max(1, DEFECT_SHARE * stack[0].size)
            for _ in range(6 if kind == "lines" else int(np.ceil(pixels))):
                image, bad, counted = add_defects(stack, kind, sigma, rng)
                mask = find_defects(image)
                hits.extend(mask[counted])
                flagged.append(mask[~bad].mean())
            found.append(np.mean(hits))
        table.append([*found, np.mean(flagged)])
        row(name, *(f"{share:.0%}" for share in found), f"{np.mean(flagged):.3%}")
    *found, flagged = np.mean(table, axis=0)
    row("**mean**", *(f"{share:.1%}" for share in found), f"{flagged:.3%}")


def measure_stripes(folder):
    """Print the dB that `stripes=` gains over plain `restore`, and its harm without stripes."""
    header("stack", *STRIPES, "no stripes: PSNR")
    table = []
    for name, stack in stacks(folder, (32, 128, 128)):
        rng = np.random.default_rng(0)
        span = np.quantile(stack, 0.9999) - stack.min()

        def psnr(image, stripes, truth=stack, span=span):
            error = (restore(image, stripes=stripes).restored - truth) / span
            return -10 * np.log10(max(np.mean(error**2), 1e-10))

        gains = []
        for own, share, sigma in STRIPES.values():
            shape = (len(stack) if own else 1, 1, stack.shape[2])
            offsets = choose(shape, share, rng) * rng.normal(0, sigma * span, shape)
            image = stack + np.float32(offsets)
            gains.append(psnr(image, "columns") - psnr(image, None))
        table.append(gains)
        harm = psnr(stack, "columns", truth=restore(stack).restored)
        row(name, *(f"{gain:+.1f}" for gain in gains), f"{harm:.0f}")
    row("**mean**", *(f"{gain:+.1f}" for gain in np.mean(table, axis=0)), "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    parser.add_argument("--only", choices=["defects", "stripes"])
    arguments = parser.parse_args()
    if arguments.only != "stripes":
        measure_defects(arguments.folder)
    if arguments.only != "defects":
        measure_stripes(arguments.folder)
