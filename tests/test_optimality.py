"""`rpca` and `complete` reach the optimum that a plain, dense ADMM finds."""

import numpy as np
import pytest

from napari_mnn import OPERATORS, complete, rpca

SHAPE = (8, 10, 9)
KERNELS = {**OPERATORS, "custom": [[1, 2, 0], [0, -1, 3]]}
TIGHT = {"tol": 1e-6, "max_num_iter": 3000}


def problem(seed=0):
    rng = np.random.default_rng(seed)
    maps = rng.normal(size=(2, *SHAPE[1:])).cumsum(1).cumsum(2)
    truth = np.tensordot(rng.normal(size=(SHAPE[0], 2)), maps, 1) / 20
    hit = rng.random(SHAPE) < 0.1
    noisy = truth + 0.01 * rng.normal(size=SHAPE)
    return noisy, noisy + hit * rng.choice([-1, 1], SHAPE), rng.random(SHAPE) < 0.4


def unfold(stack):
    return stack.reshape(len(stack), -1).T.astype(float)


def convolution(name):
    """Periodic convolution with the unit-norm kernel, as a matrix."""
    kernel = np.atleast_2d(KERNELS[name]) / np.linalg.norm(KERNELS[name])
    basis = np.eye(SHAPE[1] * SHAPE[2]).reshape(-1, *SHAPE[1:])
    return unfold(sum(w * np.roll(basis, at, (1, 2)) for at, w in np.ndenumerate(kernel)))


def admm(a, start, data_step, rho):
    """Minimise ‖AX‖* + g(X), given g's proximal step."""
    solve = np.linalg.inv(a.T @ a + np.eye(len(a)))
    x, u, w = start, 0 * start, 0 * start
    for _ in range(2500):
        left, singular, right = np.linalg.svd(a @ x + u, full_matrices=False)
        y, z = left * np.maximum(singular - 1 / rho, 0) @ right, data_step(x + w, 1 / rho)
        x = solve @ (a.T @ (y - u) + z - w)
        u, w = u + a @ x - y, w + x - z
    return z


def options(name):
    return {"operator": name if name in OPERATORS else KERNELS[name], **TIGHT}


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_rpca_is_optimal(name, masked):
    _, image, missing = problem()
    a, m, lam = convolution(name), unfold(image), 90**-0.5
    weights = lam * unfold(~(missing & masked))

    def objective(x):
        return np.linalg.norm(a @ x, "nuc") + (weights * np.abs(m - x)).sum()

    best = admm(a, m, lambda v, t: v - np.clip(v - m, -weights * t, weights * t), 3)
    ours = rpca(image, missing & masked, **options(name)).restored
    assert objective(unfold(ours)) == pytest.approx(objective(best), rel=1e-3)


@pytest.mark.parametrize("name", KERNELS)
def test_completion_is_optimal(name):
    image, _, missing = problem()
    a, m, seen = convolution(name), unfold(image), unfold(~missing) > 0
    best = admm(a, m * seen, lambda v, t: np.where(seen, m, v), 3)
    ours = unfold(complete(image, missing, **options(name)).restored)
    assert np.array_equal(ours[seen], m[seen])
    assert np.linalg.norm(a @ ours, "nuc") == pytest.approx(np.linalg.norm(a @ best, "nuc"), 1e-3)


@pytest.mark.parametrize("name", KERNELS)
def test_noisy_completion_is_optimal(name):
    image, _, missing = problem()
    a, m, seen = convolution(name), unfold(image), unfold(~missing)
    mu = (90**0.5 + 8**0.5) * seen.mean() ** 0.5 * 0.01

    def objective(x):
        return mu * np.linalg.norm(a @ x, "nuc") + (seen * (m - x) ** 2).sum() / 2

    best = admm(a, m * seen, lambda v, t: v + seen * t / (t + mu) * (m - v), 3)
    result = complete(image, missing, sigma=0.01, **options(name))
    assert result.report["choices"]["weight"] == pytest.approx(mu)
    assert objective(unfold(result.restored)) == pytest.approx(objective(best), rel=1e-3)
    by_weight = complete(image, missing, weight=mu, **options(name))
    np.testing.assert_allclose(by_weight.restored, result.restored, atol=1e-3)


def test_a_larger_lambda_leaves_more_of_the_image():
    _, image, _ = problem()
    taken = [rpca(image, weight=w).sparse for w in (0.02, 0.2, 5)]
    small, medium, large = (np.abs(sparse).sum() for sparse in taken)
    assert small > medium > large == 0


def test_not_converging_is_reported():
    _, image, _ = problem()
    assert rpca(image).report["converged"]
    report = rpca(image, max_num_iter=3).report
    assert (report["converged"], report["iterations"], len(report["residuals"])) == (False, 3, 3)
