"""Everyday repair and denoising of large stacks against two median filters, as ratios from one run.

python benchmarks/everyday.py FOLDER [--stacks NAME ...]

A stack of under 30 million values is mirrored out to 128×512×512.
"""

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from folder import HELP, header, row, stacks
from scipy.ndimage import median_filter
from speed import on_cores, seconds

from napari_mnn import restore

SHAPE, RAYS, HOT = (128, 512, 512), 300, 0.003


def damaged(stack):
    """As uint16, with spikes and tracks of up to nine pixels; and the same with hot pixels."""
    if stack.size < 30e6:
        stack = stack[: SHAPE[0], : SHAPE[1], : SHAPE[2]]
        stack = np.pad(stack, np.c_[[0] * 3, np.subtract(SHAPE, stack.shape)], "reflect")
    rng, image = np.random.default_rng(0), stack - stack.min()
    span = np.ptp(np.quantile(image[::7, ::7], [0.001, 0.999]))
    for number in range(RAYS):
        plane, *start = rng.integers(0, image.shape)
        angle, steps = rng.uniform(0, np.pi), np.arange(rng.integers(2, 10) if number % 2 else 1)
        at = (start + np.outer(steps, [np.sin(angle), np.cos(angle)])).astype(int)
        image[plane, *(at % image.shape[1:]).T] += span * rng.uniform(0.3, 1, len(at))
    hot = (rng.random(image.shape[1:]) < HOT) * rng.uniform(0.2, 0.6, image.shape[1:]) * span
    return [each.clip(0, 2**16 - 1).astype(np.uint16) for each in (image, image + hot)]


def thresholded_median(image, threshold):
    medians = (cv2.medianBlur(plane, 3) for plane in image)
    pairs = zip(image, medians, strict=True)
    return [
        np.where(cv2.absdiff(plane, median) > threshold, median, plane) for plane, median in pairs
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    parser.add_argument("--stacks", nargs="+", help="only these names")
    options = parser.parse_args()
    print("How many times faster than a 3×3×3 median, than OpenCV, and on two cores than on one.")
    header("stack", "rays", "and hot pixels", "denoising", "rays, than OpenCV", "two cores")
    for name, stack in stacks(options.folder, names=options.stacks):
        rays, hot = damaged(stack)
        median, ours = seconds(partial(median_filter, rays, 3), 1), seconds(partial(restore, rays))
        ratios = [
            median / ours,
            median / seconds(partial(restore, hot), 1),
            median / seconds(partial(restore, rays, denoise=True), 1),
            seconds(partial(thresholded_median, rays, rays.max() // 4)) / ours,
            on_cores(1, partial(restore, rays), 1) / ours,
        ]
        row(name, *(f"{ratio:.3g}" for ratio in ratios))


if __name__ == "__main__":
    main()
