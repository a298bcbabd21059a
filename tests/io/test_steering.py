import numpy as np
import pytest

from napari_mnn.io import steering


@pytest.mark.parametrize(
    ("labels", "shape", "expected"),
    [
        (("", "", ""), (9, 8, 7), {}),
        (("-3", "-2", "-1"), (9, 8, 7), {}),
        (("Y", "X", "Wavelength"), (9, 8, 3), {"axis": 2, "spatial_axes": (0, 1)}),
        (("t", "z", "y", "x"), (2, 30, 8, 4), {"axis": 1, "spatial_axes": (2, 3)}),
        (("t", "band", "y", "x"), (30, 2, 8, 8), {"axis": 1, "spatial_axes": (2, 3)}),
        (("t", "band", "y", "x"), (30, 1, 8, 8), {"axis": 0, "spatial_axes": (2, 3)}),
        (("t", "y", "x"), (9, 8, 7, 3), {"axis": 0, "channel_axis": 3, "spatial_axes": (1, 2)}),
        (("", ""), (8, 7, 3), {"axis": None, "channel_axis": 2}),
    ],
)
def test_labels_choose_the_axes(labels, shape, expected):
    assert steering({}, labels, shape) == expected


def test_the_users_options_win_without_clashing():
    labels, shape = ("t", "z", "y", "x"), (5, 30, 8, 8)
    assert steering({"nodata": 0}, labels, shape, {"axis": -1, "nodata": None}) == {
        "axis": -1,
        "nodata": None,
    }
    assert steering({}, labels, shape, {"spatial_axes": (1, 2, 3)})["axis"] == 0


def test_bad_bands_and_alpha_are_ignored_as_well_as_the_users_mask():
    shape, corner = (3, 6, 5), np.zeros((6, 5), bool)
    corner[0, 0] = True
    joined = steering({"bad_bands": [1]}, ("band", "y", "x"), shape, {"ignore": corner})["ignore"]
    np.testing.assert_array_equal(joined, corner | (np.arange(3) == 1)[:, None, None])
    assert steering({}, ("y", "x", "rgb"), (6, 5, 4))["ignore"].tolist() == [[[0, 0, 0, 1]]]


def test_bad_bands_of_another_stack_are_refused():
    with pytest.raises(ValueError, match="another stack"):
        steering({"bad_bands": [1], "wavelengths": [1, 2, 3, 4]}, ("band", "y", "x"), (3, 6, 5))
