"""`denoise=True` against tuned blurs and truncated SVDs, and what each of its stages earns.

python benchmarks/noise.py [FOLDER] [--quiet NAME ...] [--movies NAME ...] [--ablation]

Noise is added to the quiet stacks. The movies keep their own.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
from folder import HELP, header, row, stacks
from scipy import ndimage

from napari_mnn import restore
from napari_mnn.solver.noise import model, variance

CROP, SIGMA = (48, 72, 72), 0.07

STAGES = {  # what to patch under napari_mnn.solver.noise, and with what
    "correlation": (
        "removal.correlation_matrices",
        lambda lags, *a: model.correlation_matrices(0 * lags, *a),
    ),
    "shot noise": (
        "removal.fit_variance",
        lambda square, light, *a: variance.fit_variance(square, 0 * light, *a),
    ),
    "noisy pixels": ("removal.noisy_pixels", lambda white: np.ones_like(white[:, :1])),
    "motion": ("removal.find_shifts", lambda tile, planes: np.zeros((len(planes), tile.ndim - 2))),
    "plane means": ("removal._noise_in_means", lambda batch, mean, *a: 0 * mean),
    "stationary filter": ("removal.stationary_wiener", lambda tile, *a: tile),
    "scales": ("wiener.LEVELS", 0),
    "bilateral filter": ("removal.joint_bilateral", lambda values, guide, *a: guide),
    "non-local Bayes": ("removal.nonlocal_bayes", lambda noisy, noise, guide: guide),
    "support": ("removal.with_events", lambda measured, result, *a: result),
    "footprints": ("support.AGAIN", 1e3),
}


def switched_off(stage):
    name, stand_in = STAGES[stage]
    return patch(f"napari_mnn.solver.noise.{name}", stand_in)


def added_noise(truth, rng):
    """Yield each kind's name, the noisy stack and its truth."""
    white = rng.normal(size=truth.shape)
    offsets = 0.3 * rng.normal(size=(*truth.shape[:2], 1))
    for kind, noise in {
        "white": white,
        "in space": ndimage.gaussian_filter(white, (0, 0.7, 0.7)),
        "along rows": ndimage.uniform_filter1d(white, 2) + offsets,
        "along the stack": ndimage.uniform_filter1d(white, 2, axis=0),
        "noisy pixels": white * np.where(rng.random(truth.shape[1:]) < 0.02, 5, 1),
    }.items():
        yield kind, truth + SIGMA * noise / noise.std(), truth
    for photons in 0.1, 5:
        light = photons * truth / truth.mean()
        yield f"{photons} photons", rng.poisson(light), light
    moves = rng.normal(0, 1.5, (len(truth), 2))
    shaken = np.array(list(map(ndimage.shift, truth, moves, strict=True)))[:, 4:-4, 4:-4]
    yield "shaken", shaken + SIGMA * white[:, 4:-4, 4:-4], shaken


def cases(options):
    """Yield a kind, a noisy stack, its judge, and the variance of the judge's own noise."""
    for _, stack in stacks(options.folder, CROP, options.quiet):
        truth = (stack - stack.min()) / np.ptp(stack)
        for case in added_noise(truth, np.random.default_rng(0)):
            yield *case, 0
    if options.movies:
        for name, movie in stacks(options.folder, (300, 128, 128), options.movies):
            even, odd = movie[:-1:2], movie[1::2]
            yield name, even, odd, np.var(even - odd) / 2


def peers(image):
    image = image.astype(np.float32)
    left, values, right = np.linalg.svd(image.reshape(len(image), -1), full_matrices=False)
    for across in 0.5, 0.8, 1.2, 1.8, 2.7, 4:
        for along in 0, 0.7, 1.5, 3, 6, 12:
            yield ndimage.gaussian_filter(image, (along, across, across))
        for rank in 1, 2, 3, 5, 8, 12:
            low = (left[:, :rank] * values[:rank] @ right[:rank]).reshape(image.shape)
            yield ndimage.gaussian_filter(low, (0, across - 0.5, across - 0.5))


def denoised(image):
    yield restore(image, denoise=True).restored


def gains(cases, results):
    """By kind: for each case, the dB that the best of `results` gains over the noisy stack."""
    found = defaultdict(list)
    for kind, image, judge, floor in cases:
        before, *after = (np.mean((x - judge) ** 2) - floor for x in (image, *results(image)))
        found[kind].append(10 * np.log10(before / min(after)))
    return found


def spikes_kept():
    """In %: the height of one-frame events of 8%, in cells that have 100 photons a pixel."""
    rng, (rows, columns) = np.random.default_rng(0), np.indices((48, 48))
    cells = np.array([np.hypot(rows - y, columns - x) < 4.5 for y in (12, 35) for x in (12, 35)])
    signal = 8 * np.tensordot(rng.random((400, 4)) < 0.03, 1.0 * cells, 1)
    counts = rng.poisson(100 + signal)
    return 100 * np.vdot(next(denoised(counts)) - 100, signal) / np.vdot(counts - 100, signal)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    parser.add_argument("--quiet", nargs="+", help="only these names")
    parser.add_argument("--movies", nargs="+", help="even frames are restored, and odd ones judge")
    parser.add_argument("--ablation", action="store_true")
    options = parser.parse_args()
    every = list(cases(options))
    ours, theirs, kept = gains(every, denoised), gains(every, peers), spikes_kept()
    header("noise", "gain", "of the peer", "least lead")
    for kind in ours:
        least = np.subtract(ours[kind], theirs[kind]).min()
        row(kind, f"{np.mean(ours[kind]):.1f}", f"{np.mean(theirs[kind]):.1f}", f"{least:+.1f}")
    print(f"\nOne-frame events keep {kept:.0f}% of their height.")
    if options.ablation:
        header("without", *ours, "events")
        for stage in STAGES:
            with switched_off(stage):
                changes = [np.mean(g) - np.mean(ours[k]) for k, g in gains(every, denoised).items()]
                row(stage, *(f"{change:+.1f}" for change in (*changes, spikes_kept() - kept)))


if __name__ == "__main__":
    main()
