import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from napari_mnn import TASKS, complete, simulate
from napari_mnn.metrics import held_out_error


def scene(shape=(12, 40, 40), noise=0.5):
    rng = np.random.default_rng(0)
    images = ndimage.gaussian_filter(rng.normal(size=(3, *shape[1:])), (0, 2, 2))
    stack = 100 * np.tensordot(rng.random((shape[0], 3)), images, 1)
    return (stack + rng.normal(0, noise, shape)).astype(np.float32)


def rms(values):
    return np.sqrt(np.mean(values**2))


@pytest.mark.parametrize("task", TASKS)
def test_estimate_is_near_the_true_error(task):
    truth = scene()
    image, missing = simulate.damage(truth, gaps=0.4)
    true_error = rms((TASKS[task](image, missing).restored - truth)[missing])
    assert held_out_error(image, missing, task=task) == pytest.approx(true_error, rel=0.3)


def test_holes_are_judged_as_holes():
    truth = scene((12, 64, 64))
    missing = np.zeros((64, 64), bool)
    for y, x in np.ndindex(4, 4):
        missing[16 * y + 5 : 16 * y + 10, 16 * x + 5 : 16 * x + 10] = True
    scattered = held_out_error(truth, task="complete")
    true_error = rms((complete(truth, missing).restored - truth)[:, missing])
    assert true_error > 4 * scattered
    assert held_out_error(truth, missing, task="complete") == pytest.approx(true_error, rel=0.3)


def test_a_huge_lazy_stack_with_bands_last_and_no_data_at_its_centre(tmp_path):
    corner = np.moveaxis(scene((12, 64, 64)), 0, -1)
    image = da.pad(da.from_array(corner), [(0, 6400), (0, 6400), (0, 0)], constant_values=-9999)
    options = {"axis": -1, "nodata": -9999, "store": tmp_path / "out.zarr"}
    error = held_out_error(image, task="complete", **options)
    assert error == pytest.approx(held_out_error(corner, task="complete", axis=-1))
    assert not list(tmp_path.iterdir())


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="restore, rpca, complete"):
        held_out_error(scene(), task="fill")
    with pytest.raises(ValueError, match="Too few values"):
        held_out_error(scene() * np.nan)
