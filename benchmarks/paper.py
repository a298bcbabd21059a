"""The paper's section III: phase-transition diagrams and convergence curves."""

import argparse
import itertools
from pathlib import Path

import numpy as np
from folder import header, row
from matplotlib.figure import Figure
from tqdm import tqdm

from napari_mnn import OPERATORS, TASKS
from napari_mnn.simulate import paper_data

EXACT = 0.05  # the paper's bound on the relative error
TOL = 1e-4
COARSE = {
    "ranks": [2, 10, 20, 30, 40, 50],
    "rpca": [0.01, 0.1, 0.2, 0.3, 0.4, 0.5],
    "complete": [0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95],
    "trials": 1,
}
FULL = {
    "ranks": list(range(1, 51)),
    "rpca": [n / 100 for n in range(1, 51)],
    "complete": [n / 100 for n in range(1, 100, 2)],
    "trials": 10,
}
DAMAGE = {"rpca": "outliers", "complete": "missing"}
CURVES = {"rpca": 0.1, "complete": 0.8}  # at rank 10
ITERATIONS = [1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 100, 200, 400]


def solve(task, operator, rank, share, seed=0, **options):
    """Run one simulated problem, and return its relative error and its report."""
    clean, image = paper_data(rank=rank, outliers=share * (task == "rpca"), seed=seed)
    missing = None
    if task == "complete":
        missing = np.random.default_rng([seed, 1]).random(clean.shape) < share
        image[missing] = 0
    result = TASKS[task](image, missing, operator=operator, **options)
    return np.linalg.norm(result.restored - clean) / np.linalg.norm(clean), result.report


def sweep(task, operator, grid):
    """Return the errors, as shares × ranks × trials, and the share of runs that converged."""
    cases = list(itertools.product(grid[task], grid["ranks"], range(grid["trials"])))
    errors, converged = [], []
    for share, rank, seed in tqdm(cases, f"{task}, {operator}", leave=False, disable=None):
        error, report = solve(task, operator, rank, share, seed, tol=TOL)
        errors.append(error)
        converged.append(report["converged"])
    return np.reshape(errors, (len(grid[task]), len(grid["ranks"]), -1)), np.mean(converged)


def draw_diagram(axes, errors, ranks, shares):
    """Colour each cell by its share of exact runs and, if there is room, write its error."""
    success = (errors <= EXACT).mean(axis=2)
    axes.imshow(success, vmin=0, vmax=1, origin="lower", aspect="auto")
    step = 1 + len(ranks) // 8
    axes.set_xticks(range(0, len(ranks), step), ranks[::step])
    axes.set_yticks(range(0, len(shares), step), [f"{share:.0%}" for share in shares[::step]])
    if step == 1:
        for (y, x), error in np.ndenumerate(np.median(errors, axis=2)):
            colour = "black" if success[y, x] > 0.5 else "white"
            axes.text(x, y, f"{error:.2f}", color=colour, ha="center", va="center", size=8)


def phase_transitions(grid):
    figure = Figure((14, 6), layout="constrained")
    figure.suptitle(f"Relative error. Yellow is exact recovery: at most {EXACT}")
    header("task", "operator", "runs exact", "median error", "runs converged")
    for task, panels in zip(DAMAGE, figure.subplots(2, len(OPERATORS)), strict=True):
        panels[0].set_ylabel(f"{task}: {DAMAGE[task]}")
        for operator, axes in zip(OPERATORS, panels, strict=True):
            errors, converged = sweep(task, operator, grid)
            draw_diagram(axes, errors, grid["ranks"], grid[task])
            axes.set(title=operator, xlabel="rank")
            exact = np.mean(errors <= EXACT)
            row(task, operator, f"{exact:.0%}", f"{np.median(errors):.4f}", f"{converged:.0%}")
    return figure


def convergence():
    figure = Figure((10, 7), layout="constrained")
    header("task", "operator", "iterations to an exact result", "final error")
    for (task, share), (top, bottom) in zip(CURVES.items(), figure.subplots(2, 2).T, strict=True):
        for operator in OPERATORS:
            runs = [solve(task, operator, 10, share, tol=0, max_num_iter=n) for n in ITERATIONS]
            errors, residuals = [error for error, _ in runs], runs[-1][1]["residuals"]
            top.loglog(ITERATIONS, errors, ".-", label=operator)
            bottom.loglog(np.arange(len(residuals)) + 1, residuals)
            exact = (n for n, error in zip(ITERATIONS, errors, strict=True) if error <= EXACT)
            row(task, operator, next(exact, "never"), f"{errors[-1]:.4f}")
        top.axhline(EXACT, color="grey", linestyle=":")
        top.set(title=f"{task}: rank 10, {share:.0%} {DAMAGE[task]}", ylabel="relative error")
        top.legend()
        bottom.set(xlabel="iteration", ylabel="solver residual")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="the paper's grid: 250,000 runs")
    parser.add_argument("--out", type=Path, default=Path("build"), help="folder for the figures")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    convergence().savefig(arguments.out / "paper-convergence.png", dpi=80)
    grid = FULL if arguments.full else COARSE
    phase_transitions(grid).savefig(arguments.out / "paper-phases.png", dpi=80)
    print(f"\nThe figures are in {arguments.out.absolute()}")
