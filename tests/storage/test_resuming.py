"""A resumed run equals a fresh one, whatever happened to the input in between."""

import numpy as np
import pytest

from napari_mnn import restore
from napari_mnn.blocks import tiling


@pytest.fixture(autouse=True)
def _one_tile_a_block(monkeypatch):
    monkeypatch.setattr(tiling, "BLOCK_VALUES", 1)


@pytest.fixture
def check(stopped):
    def resumed_equals_fresh(before, after, beyond, **options):
        stopped(restore, before, store="r.zarr", beyond=beyond, **options)
        resumed, fresh = restore(after, store="r.zarr", **options), restore(after, **options)
        for name in ("restored", "sparse", "replaced"):
            np.testing.assert_array_equal(getattr(resumed, name), getattr(fresh, name))
        assert resumed.report | {"seconds": 0} == fresh.report | {"seconds": 0}

    return resumed_equals_fresh


@pytest.mark.parametrize("changed", [np.s_[:2], np.s_[50], np.s_[-1], np.s_[0:0]], ids=str)
@pytest.mark.parametrize("stripes", [None, "columns"])
def test_after_some_planes_changed(scene, check, changed, stripes):
    before = scene((120, 20, 20), 0.01)
    after = before.copy()
    after[changed] += 0.3
    check(before, after, 0.8, tile=(16, 20, 20), stripes=stripes)


def test_after_the_far_side_of_a_long_gap_of_planes_changed(scene, check):
    before = scene((160, 20, 20), 0.01)
    before[20:140] = np.nan
    after = before.copy()
    after[140:] += 5
    check(before, after, 0.6, tile=(16, 20, 20))


def test_after_the_far_side_of_a_wide_hole_changed(scene, check):
    before = scene((8, 200, 24), 0.01)
    before[:, 20:180] = np.nan
    after = before.copy()
    after[:, 180:] += 5
    check(before, after, 0.6, tile=24)


@pytest.mark.parametrize("beyond", [0.3, 0.5, 0.7, 0.9])
def test_where_three_tiles_overlap(scene, check, beyond):
    image = scene((91, 16, 16), 0.01)
    (first,), _, (third,), *_ = (region for region, _ in tiling.tiles([91], [32], [16]))
    assert third.start < first.stop
    check(image, image, beyond, tile=(32, 16, 16), denoise=True)
