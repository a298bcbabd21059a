"""The protocol of the paper's Tables II and III, for the five operators, on real stacks."""

import argparse
from pathlib import Path

import numpy as np
from folder import HELP, header, row, stacks

from napari_mnn import OPERATORS, complete, rpca
from napari_mnn.metrics import compare
from napari_mnn.simulate import damage


def denoise(clean, rate, operator):
    # The paper's rate counts draws with replacement, so fewer values than that are hit.
    return rpca(damage(clean, salt_and_pepper=1 - np.exp(-rate)).image, operator=operator)


def fill(clean, rate, operator):
    return complete(*damage(clean, gaps=1 - rate), operator=operator)


def score(clean, result):
    """PSNR and SSIM, each averaged over the planes, and whether the solver converged."""
    metrics = compare(clean, result.restored)
    psnr = metrics.plane_psnr[np.isfinite(metrics.plane_psnr)].mean()
    return psnr, metrics.ssim, result.report["converged"]


def cells(scores):
    """Format the operators' scores, with the best PSNR in bold."""
    for psnr, ssim, converged in scores:
        bold = "**" * bool(psnr == scores[:, 0].max())
        yield f"{bold}{psnr:.2f}{bold} / {ssim:.3f}{' †' * bool(converged < 1)}"


def table(title, run, rate, folder, crop):
    header(f"{title} {rate:.0%}", *OPERATORS)
    scores = []
    for name, stack in stacks(folder, crop):
        clean = (stack - stack.min()) / np.ptp(stack)
        scores.append(np.array([score(clean, run(clean, rate, op)) for op in OPERATORS]))
        row(name, *cells(scores[-1]))
    row("mean", *cells(np.mean(scores, axis=0)))
    row("best on", *np.bincount(np.argmax(scores, axis=1)[:, 0], minlength=len(OPERATORS)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    parser.add_argument("--noise", type=float, nargs="*", default=[0.1, 0.3], help="Table II rates")
    parser.add_argument("--sampled", type=float, nargs="*", default=[0.05, 0.1], help="Table III")
    parser.add_argument("--crop", type=int, nargs=3, default=[64, 96, 96], help="largest shape")
    arguments = parser.parse_args()
    print("PSNR in dB / SSIM. † marks a run that had not converged.")
    for rate in arguments.noise:
        table("salt and pepper", denoise, rate, arguments.folder, arguments.crop)
    for rate in arguments.sampled:
        table("sampled", fill, rate, arguments.folder, arguments.crop)
