import inspect

import numpy as np
import pytest

from napari_mnn import TASKS, restore, rpca
from napari_mnn.api import defaults
from napari_mnn.options import OPTIONS


@pytest.mark.parametrize("task", TASKS)
def test_signatures_and_docstrings_follow_the_one_description(task):
    function = TASKS[task]
    parameters, text = inspect.signature(function).parameters, " ".join(function.__doc__.split())
    for name, default in defaults(task).items():
        assert parameters[name].default == default
        assert f"\n{name} : " in function.__doc__
        assert OPTIONS[name].meaning[:30] in text


def test_numbers_may_come_in_any_type():
    image = np.random.default_rng(0).random((4, 9, 9))
    options = {"axis": np.int8(0), "spatial_axes": range(1, 3), "tile": np.array([4, 9, 9])}
    report = restore(image, sensitivity=np.float32(2), denoise=np.True_, **options).report
    assert (report["settings"]["sensitivity"], report["settings"]["denoise"]) == (2, True)
    assert rpca(image, max_num_iter=2.0, tol=0, operator=np.eye(2)).report["iterations"] == 2
    assert restore(image > 0.5, nodata=False, outliers=False).report["settings"]["nodata"] == 0
