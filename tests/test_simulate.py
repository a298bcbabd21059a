import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import samples, simulate


@pytest.fixture
def stack():
    return np.random.default_rng(0).uniform(100, 200, (20, 40, 50)).astype(np.float32)


@pytest.mark.parametrize("kind", ["salt_and_pepper", "impulses", "spikes", "gaps", "dead_lines"])
def test_damage_hits_the_share_asked_for(stack, kind):
    image, missing = simulate.damage(stack, **{kind: 0.3})
    assert np.mean(image != stack) == pytest.approx(0.3, abs=0.04)
    assert missing.mean() == pytest.approx(0.3 * (kind in ("gaps", "dead_lines")), abs=0.04)


def test_damage_is_scaled_to_the_range(stack):
    assert np.std(simulate.damage(stack, noise=0.1).image - stack) == pytest.approx(10, rel=0.02)
    ends = np.unique(simulate.damage(stack, salt_and_pepper=1).image)
    np.testing.assert_array_equal(ends, [stack.min(), stack.max()])
    rise = simulate.damage(stack, spikes=1).image - stack
    assert (rise.min(), rise.max()) == pytest.approx((30, 100), abs=0.1)


def test_dead_lines_are_whole_columns_with_bands_last(stack):
    missing = simulate.damage(np.moveaxis(stack, 0, -1), axis=-1, dead_lines=0.2).missing
    assert missing.any()
    np.testing.assert_array_equal(missing.any(axis=0), missing.all(axis=0))


@settings(deadline=None, derandomize=True, max_examples=30)
@given(
    st.sampled_from(["?", "u1", "i1", ">u2", "i4", "u8", "i8", "f2", "f4", "f8"]),
    st.lists(st.integers(5, 8), min_size=2, max_size=5),
    st.integers(0, 99),
)
def test_damage_is_seeded_and_keeps_the_dtype_and_the_input(dtype, shape, seed):
    image = np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)
    before = image.copy()
    options = {"impulses": 0.1, "spikes": 0.1, "noise": 0.05, "gaps": 0.1, "seed": seed}
    first, lazy = (simulate.damage(a, **options) for a in (image, da.from_array(image, 3)))
    assert first.image.dtype == image.dtype
    np.testing.assert_array_equal(first, lazy)
    np.testing.assert_array_equal(image, before)
    np.testing.assert_array_equal(simulate.damage(image).image, image)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u8", "i8"])
def test_spikes_clip_and_never_wrap(dtype):
    image = np.full((2, 8, 8), np.iinfo(dtype).max // 10 * 9, dtype)
    image[0, 0, 0] = 0
    assert (simulate.damage(image, spikes=1).image > image).all()


def test_nan_stays_and_counts_as_missing(stack):
    stack[3] = np.nan
    image, missing = simulate.damage(stack, impulses=0.5, noise=0.1)
    np.testing.assert_array_equal(np.isnan(image), np.isnan(stack))
    np.testing.assert_array_equal(missing, np.isnan(stack))


def test_bad_input_is_named(stack):
    with pytest.raises(ValueError, match="impulses is a share from 0 to 1, but is 10"):
        simulate.damage(stack, impulses=10)
    with pytest.raises(TypeError, match="complex"):
        simulate.damage(stack.astype(complex))
    with pytest.raises(ValueError, match="no values"):
        simulate.damage(stack * np.nan)


def test_paper_data_has_its_rank_and_unit_outliers():
    clean, damaged = simulate.paper_data(rank=7, outliers=0.2)
    assert np.linalg.matrix_rank(clean.reshape(100, -1)) == 7
    assert np.unique(np.round(damaged - clean, 4)).tolist() == [-1, 0, 1]
    assert np.mean(damaged != clean) == pytest.approx(0.2, abs=0.005)


def test_calcium_movie_has_shot_noise():
    clean, damaged = simulate.calcium_movie((50, 40, 40), cells=5, spikes=0)
    assert np.var((damaged - clean) / np.sqrt(clean)) == pytest.approx(1, abs=0.02)
    assert np.ptp(clean, axis=0).max() > 70


@pytest.mark.parametrize(
    "make", [samples.indian_pines, samples.paper_simulation, samples.calcium_movie]
)
def test_samples_are_damaged_the_same_way_each_time(make):
    sample = make()
    assert sample.clean.shape == sample.damaged.shape
    assert (sample.clean != sample.damaged).mean() > 0.05
    np.testing.assert_array_equal(sample.damaged, make().damaged)


def test_indian_pines_carries_wavelengths_and_credit():
    sample = samples.indian_pines()
    assert len(sample.metadata["wavelengths"]) == len(sample.clean) == 200
    assert "10.4231/R7RX991C" in sample.metadata["credit"]


def test_nodata_is_neither_damaged_nor_part_of_the_range(stack):
    stack[:, :5] = -9999
    image, missing = simulate.damage(stack, salt_and_pepper=0.5, gaps=0.5, nodata=-9999)
    assert (image[:, :5] == -9999).all()
    assert not missing[:, :5].any()
    assert image[:, 5:].min() >= 100


def test_a_stack_larger_than_memory_is_refused_at_once():
    with pytest.raises(MemoryError, match="crop"):
        simulate.damage(da.zeros((10**5, 10**4, 10**4), chunks=(10**3, -1, -1)), gaps=0.1)
