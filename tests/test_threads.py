"""What a run does to the settings of the libraries under it."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from napari_mnn import restore, rpca
from napari_mnn.blocks import workers


def blas_threads():
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_blas_is_serial_until_the_last_of_two_runs_ends():
    before, began, may_end = blas_threads(), threading.Event(), threading.Event()

    def other_run():
        with workers.serial_blas():
            began.set()
            may_end.wait()

    other = threading.Thread(target=other_run)
    other.start()
    began.wait()
    with workers.serial_blas():
        may_end.set()
        other.join()
        assert blas_threads() == {1}
    assert blas_threads() == before


def test_the_callers_own_limit_returns(scene):
    seen = []
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        restore(scene((8, 20, 20), 0.01), progress=lambda _: seen.append(blas_threads()))
        assert (seen[-2], blas_threads()) == ({1}, before)


def test_every_thread_that_works_sets_its_own_limit(scene, monkeypatch):
    """MKL and OpenMP builds have one for each thread."""
    limited, working, limit = set(), set(), workers._limit
    monkeypatch.setattr(
        workers, "_limit", lambda: limited.add(threading.current_thread()) or limit()
    )
    eigh = np.linalg.eigh
    monkeypatch.setattr(
        np.linalg, "eigh", lambda a: working.add(threading.current_thread()) or eigh(a)
    )
    restore(scene((30, 120, 120), 0.01), denoise=True)
    assert len(working) > 1
    assert working <= limited


@pytest.mark.parametrize("precision", ["high", "medium"])
def test_a_lower_precision_in_pytorch_is_not_used_and_stays_set(scene, precision, monkeypatch):
    import torch

    image, seen = scene((8, 20, 20), 0.01), set()
    products = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    expected, eigh = rpca(image, device="torch:cpu").restored, torch.linalg.eigh
    monkeypatch.setattr(
        torch.linalg,
        "eigvalsh",
        lambda a: seen.update(p.fp32_precision for p in products) or eigh(a)[0],
    )
    monkeypatch.setattr(
        "array_api_compat.torch.linalg.eigvalsh", torch.linalg.eigvalsh, raising=False
    )
    torch.set_float32_matmul_precision(precision)
    try:
        np.testing.assert_array_equal(rpca(image, device="torch:cpu").restored, expected)
        assert (seen, torch.get_float32_matmul_precision()) == ({"ieee"}, precision)
    finally:
        torch.set_float32_matmul_precision("highest")
