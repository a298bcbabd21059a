"""Add the faults of real detectors to real stacks, and compare `restore` with two peers.

python benchmarks/faults.py [FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from astroscrappy import detect_cosmics
from folder import HELP, header, row, stacks
from scipy.ndimage import median_filter

from napari_mnn import restore

CROP = 48, 64, 80


def rays(image, rng):
    """Tracks of two to nine pixels in one plane, each with a little charge beside it."""
    for _ in range(2 + image.size // 5000):
        plane, *start = rng.random(3) * image.shape
        angle, steps = rng.uniform(0, np.pi), np.arange(rng.integers(2, 10))
        at = (start + np.outer(steps, [np.sin(angle), np.cos(angle)])).astype(int)
        for (y, x), height in zip(at % image.shape[1:], rng.uniform(0.3, 1, len(at)), strict=True):
            image[int(plane), y, x] += height
            image[int(plane), y - 1, x] += rng.uniform(0, 0.3) * height


def long_rays(image, rng):
    """Runs of two to eight planes in one pixel."""
    for _ in range(2 + image.size // 5000):
        first, y, x = rng.integers(0, image.shape)
        run = image[first : first + rng.integers(2, 9), y, x]
        run += rng.uniform(0.3, 1, len(run))


def hot_pixels(image, rng):
    """One pixel in 300, every other of which blinks."""
    for number in range(max(2, image[0].size // 300)):
        on = (np.arange(len(image)) // rng.integers(6, 12) % 2 == 0) | (number % 2 == 0)
        image[:, *rng.integers(0, image.shape[1:])] += on * rng.uniform(0.15, 0.6)


def lines(image, rng):
    """Dead columns and offset rows, in one or two planes."""
    for _ in range(4):
        first, y, x = rng.integers(0, image.shape)
        image[first : first + 2, :, x] = 0
        image[first // 2, y] += rng.uniform(0.2, 0.6)


FAULTS = rays, long_rays, hot_pixels, lines


def with_faults(truth, add):
    image = truth.copy()
    add(image, np.random.default_rng(0))
    return image


def gain(truth, image, restored):
    """In dB over the damaged image."""
    before, after = (np.mean((x - truth) ** 2, dtype=float) for x in (image, restored))
    return 10 * np.log10(before / max(after, before / 1e4))


def switched_medians(image):
    for size in (1, 3, 3), (1, 5, 5), (5, 1, 1), (3, 3, 3):
        median = median_filter(image, size, mode="mirror")
        for threshold in 0.05, 0.1, 0.2, 0.3, 0.5:
            yield np.where(np.abs(image - median) > threshold, median, image)


def la_cosmics(image):
    """Plane by plane, told each plane's noise as differences between neighbours show it."""
    detail = np.diff(np.diff(image, axis=1), axis=2) / 2
    noises = (1.48 * np.median(np.abs(detail), axis=(1, 2))).clip(1e-3)
    for sigclip in 4.5, 9, 20, 40, 100:
        options = {"sigclip": sigclip, "sepmed": False, "invar": np.ones(image.shape[1:], "f4")}
        pairs = zip(image, noises, strict=True)
        yield np.stack([n * detect_cosmics(plane / n, **options)[1] for plane, n in pairs])


def scenes(folder):
    """Crops from 0 to 1. Their own faults go first, or removing them would count as error."""
    for name, stack in stacks(folder, CROP):
        if len(stack) >= 20:
            stack = restore(stack).restored
            yield name, (stack - stack.min()) / np.ptp(stack)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    truths = dict(scenes(parser.parse_args().folder))
    print(len(truths), "stacks")
    header(
        "fault", "median gain", "switched median", "L.A.Cosmic", "stacks ahead", "least lead", "on"
    )
    for add in FAULTS:
        gains = []
        for truth in truths.values():
            image = with_faults(truth, add)
            peers = switched_medians(image), la_cosmics(image)
            theirs = [max(gain(truth, image, other) for other in peer) for peer in peers]
            gains.append((gain(truth, image, restore(image).restored), *theirs))
        leads = np.array([ours - max(theirs) for ours, *theirs in gains])
        medians = (f"{figure:.1f}" for figure in np.median(gains, axis=0))
        worst = list(truths)[leads.argmin()]
        row(add.__name__, *medians, np.sum(leads > 0), f"{leads.min():+.1f}", worst)


if __name__ == "__main__":
    main()
