"""`region` gives a part of the very result that the whole run gives."""

from functools import cache

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import restore
from napari_mnn.blocks import tiling
from napari_mnn.simulate import calcium_movie

SHAPE = 30, 90, 100
CASES = {"faults": {}, "stripes": {"stripes": "rows"}, "noise": {"denoise": True}}


@cache
def damaged():
    image = calcium_movie(SHAPE, spikes=0, rays=25, hot_pixels=6)[1].astype("f4")
    image[:, :, :11] = image[:, 5:30, 70:95] = np.nan  # a border, and a wide hole
    return image


def run(case, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "BLOCK_VALUES", 150_000)
        return restore(damaged(), tile=(16, 32, 32), **CASES[case], **options)


whole = cache(run)
sides = [st.lists(st.integers(0, n), min_size=2, max_size=2, unique=True) for n in SHAPE]


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.tuples(*sides))
def test_any_region_is_part_of_the_whole(case, ends):
    region = tuple(slice(*sorted(pair)) for pair in ends)
    part = run(case, region=region)
    for name in ("restored", "sparse", "replaced"):
        np.testing.assert_array_equal(getattr(part, name), getattr(whole(case), name)[region])


def test_a_region_inside_a_hole_is_filled_from_few_tiles():
    region = np.s_[3:5, 15:20, 80:85]
    part = run("faults", region=region)
    np.testing.assert_array_equal(part.restored, whole("faults").restored[region])
    assert 0 < part.report["tiles"] < whole("faults").report["tiles"] / 3


def test_regions_of_other_axes_and_of_lazy_arrays():
    image = np.moveaxis(damaged()[:, 40:70, 20:50].reshape(3, 10, 30, 30), 1, -1)
    part = restore(da.from_array(image, 7), axis=-1, region=np.s_[1:, -9:])
    np.testing.assert_array_equal(part.restored, restore(image, axis=-1).restored[1:, -9:])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"region": (1, 2)}, "slices"),
        ({"region": np.s_[:, :, :, :]}, "at most 3"),
        ({"region": np.s_[::2]}, "without steps"),
        ({"region": np.s_[:, 20:]}, "hold some"),
        ({"region": np.s_[:2], "channel_axis": 0}, "all its channels"),
        ({"region": np.s_[:2], "store": "x.zarr"}, "either region or store"),
    ],
)
def test_a_bad_region_is_refused(options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        restore(np.ones((5, 8, 8)), **options)
