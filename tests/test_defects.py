import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import Cancelled, restore, samples, simulate
from napari_mnn.defects import find_defects

SCENE = samples.indian_pines().clean[::4].astype(np.float32)


def movie(shape=(30, 48, 56), seed=0):
    """A slope with noise of σ = 1."""
    return 100 + np.arange(shape[-1]) / 2 + np.random.default_rng(seed).normal(size=shape)


def places(mask):
    return np.argwhere(mask).tolist()


def test_offsets_far_below_the_texture_of_a_real_scene_are_found():
    rng = np.random.default_rng(0)
    bad = rng.random(SCENE.shape[1:]) < 0.005
    found = find_defects(SCENE + bad * rng.choice([-120, 120], bad.shape))
    assert SCENE.std(axis=(1, 2)).mean() > 120
    assert found[bad].mean() >= 0.95
    assert found[~bad].mean() < 0.0005


@pytest.mark.parametrize("value", [0, 2500, 65535, -3.4e38])
def test_stuck_pixels_and_lines_are_found(value):
    bad = np.zeros(SCENE.shape[1:], bool)
    bad[10, 10] = bad[0, 70] = bad[60, 61] = bad[:, 30] = True
    found = find_defects(np.where(bad, value, SCENE))
    assert found[bad].all()
    assert found[~bad].mean() < 0.0005


@pytest.mark.parametrize("planes", [1, 2, 30])
def test_corners_clusters_and_double_lines(planes):
    bad = np.zeros((48, 56), bool)
    bad[0, 0] = bad[47, 20] = bad[10:12, 10:12] = bad[20, 5:7] = bad[30] = bad[:, 40:42] = True
    assert places(find_defects(movie((planes, 48, 56)) + 30 * bad)) == places(bad)


def test_a_hot_pixel_in_a_blank_stack():
    image = np.zeros((5, 20, 20), np.uint8)
    assert not find_defects(image).any()
    image[:, 4, 9] = 200
    assert places(find_defects(image)) == [[4, 9]]


@pytest.mark.parametrize("damage", [{"spikes": 0.002}, {"impulses": 0.1}, {"gaps": 0.3}])
def test_passing_damage_neither_hides_defects_nor_passes_for_them(damage):
    image = movie()
    image[:, 20, 20] += 25
    image, missing = simulate.damage(image, **damage)
    assert places(find_defects(np.ma.masked_array(image, missing))) == [[20, 20]]


Y, X = np.indices((48, 56))
SPOT = np.exp(-((Y - 20) ** 2 + (X - 20) ** 2) / 2)


@pytest.mark.parametrize(
    "feature",
    [SPOT, np.minimum(SPOT, 0.5), X > 30, np.exp(-((X - 30) ** 2) / 2)],
    ids=["spot", "saturated spot", "edge", "blurred line"],
)
def test_still_features_are_not_defects(feature):
    assert not find_defects(movie() + 1000 * feature).any()


def test_a_line_that_stops_does_not_flag_its_column():
    line = (X == 30) & (Y < 30)
    assert not find_defects(movie() + 1000 * line)[~line].any()


@pytest.mark.parametrize("rate", [0.01, 0.35, 3])
def test_photon_counts_are_not_defects(rate):
    assert not find_defects(np.random.default_rng(0).poisson(rate, (60, 64, 64))).any()


def test_what_is_outside_the_scene_is_never_flagged():
    image = movie()
    image[:, :, 25] += 30
    image[:, :6] = image[:, 30, 10] = -9999
    image[:, 40, 40] = 500
    found = find_defects(image, nodata=-9999, ignore=(Y == 40) & (X == 40))
    assert places(found) == places((X == 25) & (Y >= 6))


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.permutations(range(5)), st.floats(-12, 12), st.integers(0, 99))
def test_axis_order_and_scale_change_nothing(order, exponent, seed):
    image = movie((2, 5, 3, 20, 24), seed)
    image[..., 7, 15] -= 12
    _, axis, channel_axis, *space = np.argsort(order)
    found = find_defects(
        image.transpose(order) * 10**exponent,
        axis=axis,
        channel_axis=channel_axis,
        spatial_axes=space,
    )
    assert places(found) == [[7, 15] if space[0] < space[1] else [15, 7]]


def test_only_a_sample_of_a_long_lazy_stack_is_read():
    reads = []

    def plane(block_id=None):
        reads.append(block_id)
        return movie((1, 48, 56), block_id[0]) + 20 * ((Y == 3) & (X == 4))

    image = da.map_blocks(plane, chunks=((1,) * 5000, (48,), (56,)), meta=np.empty((0, 0, 0)))
    assert places(find_defects(image)) == [[3, 4]]
    assert len(reads) <= 64


def test_restore_fills_what_was_found():
    truth = movie()
    image = np.where((X == 25) | ((Y == 9) & (X == 9)), 0, truth)
    assert np.abs(restore(image, find_defects(image)).restored - truth).max() < 10


def test_cancel_and_bad_input():
    def cancel(done):
        raise Cancelled

    with pytest.raises(Cancelled):
        find_defects(movie(), progress=cancel)
    with pytest.raises(ValueError, match=r"shape \(1, 56\)"):
        find_defects(movie((9, 1, 56)))
    with pytest.raises(ValueError, match="threshold"):
        find_defects(movie(), threshold=0)
