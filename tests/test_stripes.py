import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import restore, samples, simulate
from napari_mnn.solver.robust import nan_median
from napari_mnn.solver.sensor.stripes import find_stripes

SCENE = samples.indian_pines().clean[40:64].astype(np.float32)


def stripes(planes=24, share=1.0, seed=0):
    rng = np.random.default_rng(seed)
    shape = (planes, 1, 96)
    return (rng.normal(0, 400, shape) * (rng.random(shape) < share)).astype(np.float32)


def gain(found, true):
    return 10 * np.log10(np.mean(true**2) / np.mean((found - true) ** 2))


@pytest.mark.parametrize("share", [0.1, 1])
@pytest.mark.parametrize("kind", ["own", "shared", "lone plane"])
@pytest.mark.parametrize("damage", [{}, {"impulses": 0.1, "noise": 0.02}, {"gaps": 0.3}])
def test_stripes_are_found(kind, share, damage):
    true = stripes(24 if kind == "own" else 1, share)
    image, missing = simulate.damage(SCENE[: 1 if kind == "lone plane" else 24] + true, **damage)
    assert gain(find_stripes(np.where(missing, np.nan, image), 1), true) > 6


@settings(deadline=None, derandomize=True, max_examples=10)
@given(st.floats(-12, 12), st.floats(-1e4, 1e4))
def test_scale_offset_and_direction_change_nothing(exponent, offset):
    image, scale = SCENE + stripes(), np.float32(10**exponent)
    moved = find_stripes(scale * (image + offset).swapaxes(1, 2), 2)
    assert (moved.shape, moved.dtype) == ((24, 96, 1), np.float32)
    np.testing.assert_allclose(moved.swapaxes(1, 2) / scale, find_stripes(image, 1), atol=1)


@pytest.mark.parametrize("along", [1, 2])
def test_an_unstriped_scene_is_left_alone(along):
    assert find_stripes(SCENE, along).std() < 1e-3 * np.ptp(SCENE)


@pytest.mark.parametrize("noise", [0, 0.02])
@pytest.mark.parametrize(
    "profile",
    [
        lambda x: x > 30,
        lambda x: x / 64,
        lambda x: (x >= 20) & (x < 24),
        lambda x: x // 8 % 2,
        lambda x: np.exp(-((x - 30) ** 2) / 2 / 1.5**2),
    ],
    ids=["edge", "ramp", "bar", "grating", "blurred line"],
)
def test_straight_features_stay(profile, noise):
    image = profile(np.arange(64)) + np.random.default_rng(0).normal(0, noise, (5, 64, 64))
    assert np.abs(find_stripes(image.astype(np.float32), 1)).max() < 0.02


def test_an_edge_stays_among_stripes():
    true = stripes(1) / 8000
    image = np.broadcast_to((np.arange(96) > 50) + true, (3, 40, 96)).astype(np.float32)
    assert np.abs(find_stripes(image, 1) - true).max() < 0.1


def test_one_striped_plane_does_not_mark_the_others():
    image = SCENE.copy()
    image[5] += stripes(1)[0]
    found = find_stripes(image, 1)
    assert gain(found[5], stripes(1)[0]) > 6
    assert np.delete(found, 5, axis=0).std() < 4


def test_blank_planes_and_lost_lines_get_no_offset():
    true = stripes(1)
    image = SCENE + true
    image[0], image[1], image[:, :, 40] = 7, np.nan, np.nan
    found = find_stripes(image, 1)
    assert not found[:2].any()
    assert np.abs(found[:, :, 40]).max() < 0.01
    assert gain(*(np.delete(a, 40, axis=2) for a in (found[2:], true))) > 6


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.tuples(*[st.integers(1, 8)] * 3), st.sampled_from([0, 0.5, 1]), st.integers(0, 99))
def test_any_small_block_gives_finite_offsets(shape, lost, seed):
    rng = np.random.default_rng(seed)
    image = np.where(rng.random(shape) < lost, np.nan, rng.integers(0, 3, shape)).astype("f4")
    assert (np.abs(find_stripes(image, 1)) < 4).all()


def test_nan_median_matches_numpy():
    values = np.random.default_rng(0).normal(size=(9, 50))
    values[values > 0.5] = np.nan
    values[0] = 0
    np.testing.assert_allclose(nan_median(values, 0), np.nanmedian(values, 0))
    assert np.isnan(nan_median(np.full((2, 3), np.nan), 1)).all()


def test_restore_gains_6_db_from_the_option():
    image = SCENE + stripes()
    with_option, without = (restore(image, stripes=s).restored - SCENE for s in ("columns", None))
    assert np.mean(with_option**2) < np.mean(without**2) / 4


def test_a_gain_is_removed_better_than_any_offset_could(scene):
    truth = scene((12, 64, 96), 0.002) * np.linspace(0.1, 1, 64)[:, None]
    image = truth * (1 + stripes(1, share=0.2) / 2000)
    best_offset = (image - truth).mean(axis=1, keepdims=True)
    left = restore(image, stripes="columns").restored - truth
    assert np.mean(left**2) < np.mean((image - best_offset - truth) ** 2) / 2


def test_saturated_values_get_no_stripes():
    ceiling = np.quantile(SCENE, 0.5)
    image = np.minimum(SCENE + stripes(1) / 4 + np.linspace(-1500, 1500, 96)[:, None], ceiling)
    restored = restore(image, stripes="columns").restored
    assert np.mean(restored[image == ceiling] == ceiling) > 0.99
