"""PSNR of `restore` at its defaults against the best of some peers, and how real signal fares.

python benchmarks/quality.py [FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from folder import HELP, header, row, stacks
from scipy.ndimage import median_filter
from skimage.restoration import denoise_nl_means, inpaint_biharmonic

from napari_mnn import complete, restore, rpca, simulate

CROP = 48, 80, 112
DAMAGES = [
    {"spikes": 0.001},
    {"salt_and_pepper": 0.2},
    {"salt_and_pepper": 0.7},
    {"impulses": 0.05},
    {"impulses": 0.4},
    {"impulses": 0.7},
    {"impulses": 0.4, "planes": 0.1},
    {"gaps": 0.5},
    {"gaps": 0.9},
    {"dead_lines": 0.2},
    {"noise": 0.04, "impulses": 0.05},
]


def psnr(truth, image):
    return -10 * np.log10(np.mean((truth - image) ** 2, dtype=float) + 1e-20)


def biharmonic(image, missing):
    return np.stack(list(map(inpaint_biharmonic, image, missing, strict=True)))


def peers(image, missing, damage):
    """Each peer's answer. The best for a case is picked afterwards, with the truth in hand."""
    if missing.any():
        yield biharmonic(image, missing)
        for operator in ("identity", "sobel", "laplacian4"):
            yield complete(image, missing, operator=operator).restored
        return
    median = median_filter(image, 3)
    fits = [rpca(image, operator=name).restored for name in ("identity", "sobel", "laplacian4")]
    for fit in (median, *fits):
        switched = np.where(np.abs(image - fit) > 0.2, fit, image)
        yield from (fit, switched)
        if "noise" in damage:
            yield denoise_nl_means(switched, 3, 3, h=0.6 * damage["noise"], sigma=damage["noise"])
    if "salt_and_pepper" in damage:
        yield biharmonic(image, (image == 0) | (image == 1))


def spots(shape):
    """Twenty spots of σ = 1 pixel, each in one plane."""
    signal, (rows, columns) = np.zeros(shape, np.float32), np.indices(shape[1:])
    for plane, y, x in np.random.default_rng(0).random((20, 3)) * shape:
        signal[int(plane)] += 0.3 * np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / 2)
    return signal


def spots_kept(truth, damage):
    """Their height in the result. That with no spots is taken off, since denoising changes all."""
    signal = spots(truth.shape)
    with_spots, without = (
        restore(simulate.damage(image, **damage).image, denoise="noise" in damage).restored
        for image in (truth + signal, truth)
    )
    return np.vdot(with_spots - without, signal) / np.vdot(signal, signal)


def damaged(truth, damage):
    """With `planes`, only that share of the planes is damaged."""
    kinds = {kind: share for kind, share in damage.items() if kind != "planes"}
    image, missing = simulate.damage(truth, **kinds)
    order = np.random.default_rng(0).permutation(len(truth))
    spared = order >= damage.get("planes", 1) * len(truth)
    image[spared] = truth[spared]
    return image, missing


def label(damage):
    return ", ".join(f"{kind.replace('_', ' ')} {share:.1%}" for kind, share in damage.items())


def safety(truths):
    among = [{}, {"impulses": 0.1}, {"impulses": 0.3}, {"noise": 0.04}]
    header("undamaged stack", "changed", "dB", "spots kept", *map(label, among[1:]))
    for name, truth in truths.items():
        result, kept = restore(truth), [spots_kept(truth, damage) for damage in among]
        same = f"{psnr(truth, result.restored):.0f}" if result.replaced.any() else "∞"
        row(name, f"{result.replaced.mean():.3%}", same, *(f"{share:.1%}" for share in kept))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    truths = {n: (x - x.min()) / np.ptp(x) for n, x in stacks(parser.parse_args().folder, CROP)}
    safety(truths)
    header("damage", "mean dB", "median gain", "least gain", "on")
    for damage in DAMAGES:
        ours, gains = [], {}
        for name, truth in truths.items():
            image, missing = damaged(truth, damage)
            ours.append(psnr(truth, restore(image, missing, denoise="noise" in damage).restored))
            gains[name] = ours[-1] - max(psnr(truth, x) for x in peers(image, missing, damage))
        worst = min(gains, key=gains.get)
        typical = np.median(list(gains.values()))
        row(label(damage), f"{np.mean(ours):.1f}", f"{typical:+.1f}", f"{gains[worst]:+.1f}", worst)


if __name__ == "__main__":
    main()
