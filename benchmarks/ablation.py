"""Switch each stage of `restore` off in turn, and print what is lost.

python benchmarks/ablation.py [FOLDER] [--stages NAME ...]
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import numpy as np
from faults import FAULTS, gain, scenes, with_faults
from folder import HELP, header, row, stacks

from napari_mnn import restore, simulate

CROP = 48, 64, 80
DAMAGES = {
    "spikes": {"spikes": 0.002},
    "10% random": {"impulses": 0.1},
    "50% random": {"impulses": 0.5},
    "salt and pepper": {"salt_and_pepper": 0.4},
    "gaps": {"gaps": 0.85},
}


def nothing(batch, filled):
    return np.zeros(filled.shape, bool)


def never(at, *arguments):
    return np.zeros(len(at.index[0]), bool)


def always(batch, at, *arguments):
    return ~never(at)


STAGES = {  # what to patch under napari_mnn.solver, and with what
    "screen": ("outliers.mixture.suspect_rays", lambda *a: (nothing(*a),) * 2),
    "lines": ("outliers.mixture.suspect_lines", nothing),
    "mode": ("outliers.mixture.CROWDED", 1),
    "point masses": ("outliers.mixture.Mixture._flag_point_masses", lambda self: None),
    "sharpness": ("outliers.verdict.sharpness", lambda *a: (always(*a),) * 2),
    "context": ("outliers.verdict._stands_out", always),
    "charge": ("outliers.verdict._is_charge", always),
    "shared": ("outliers.verdict._is_shared", never),
    "duration": ("outliers.verdict._lasts", never),
    "target": ("outliers.verdict.is_target", never),
    "common": ("outliers.verdict._is_common", never),
    "outline": ("outliers.verdict.OUTLINE", 1e9),
    "shapes": ("outliers.shapes.EVIDENCE", np.inf),
    "region growing": ("outliers.shapes.HIGH", np.inf),
    "long steps": ("automatic.rounds.LONG_ROUNDS", (-1,)),
    "second solve": ("automatic.method.ROUGH", 0),
    "local step": ("automatic.method.sharpen", lambda estimate, *a: estimate),
}


def switched_off(stage):
    name, stand_in = STAGES[stage]
    return patch(f"napari_mnn.solver.{name}", stand_in)


def features(shape):
    """Blinks of σ = 1, blocks of two planes, and single pixels with a broad spectrum."""
    signal, (planes, rows, columns) = np.zeros(shape, np.float32), np.indices(shape, sparse=True)
    for number, (z, y, x) in enumerate(np.random.default_rng(1).random((18, 3)) * shape):
        plane, row, column = int(z), int(y), int(x)
        if number % 3 == 0:
            signal[plane] += np.exp(-((rows[0] - y) ** 2 + (columns[0] - x) ** 2) / 2)
        elif number % 3 == 1:
            signal[plane - 2 : plane, row - 3 : row, column - 2 : column] += 1
        else:
            signal[:, row, column] += np.exp(-((planes.ravel() - z) ** 2) / 50)
    return 0.4 * signal


def measure(truths, raws):
    """Mean dB on each damage, % of the features kept, and values replaced per million of raw."""
    figures = []
    for truth in truths:
        cases = [(with_faults(truth, add), None) for add in FAULTS]
        cases += [simulate.damage(truth, **damage) for damage in DAMAGES.values()]
        figures.append([gain(truth, case[0], restore(*case).restored) for case in cases])
        signal = features(truth.shape)
        for rate in 0, 0.05:
            restored = restore(simulate.damage(truth + signal, impulses=rate).image).restored
            figures[-1].append(100 * np.vdot(restored - truth, signal) / np.vdot(signal, signal))
    replaced = np.mean([1e6 * restore(raw).replaced.mean() for raw in raws])
    return np.r_[np.mean(figures, axis=0), replaced]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help=HELP)
    parser.add_argument("--stages", nargs="+", default=STAGES, choices=STAGES)
    options = parser.parse_args()
    data = (
        list(dict(scenes(options.folder)).values()),
        list(dict(stacks(options.folder, CROP)).values()),
    )
    names = (add.__name__ for add in FAULTS)
    header("without", *names, *DAMAGES, "features", "among 5% random", "replaced in raw")
    whole = measure(*data)
    row("nothing", *(f"{figure:.1f}" for figure in whole))
    for stage in options.stages:
        with switched_off(stage):
            row(stage, *(f"{change:+.1f}" for change in measure(*data) - whole))


if __name__ == "__main__":
    main()
