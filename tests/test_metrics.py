import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from napari_mnn.blocks import passes
from napari_mnn.metrics import compare


def pair(shape=(6, 20, 24), seed=0):
    rng = np.random.default_rng(seed)
    reference = 5 + np.cumsum(rng.normal(size=shape), axis=-1) / 3
    return reference, reference + rng.normal(0, 0.3, shape)


def figures(metrics):
    return np.hstack(list(vars(metrics).values()))


@settings(deadline=None, derandomize=True, max_examples=25)
@given(
    st.lists(st.integers(7, 12), min_size=1, max_size=3),
    st.floats(1e-6, 1e6),
    st.floats(-1e4, 1e4),
)
def test_psnr_and_ssim_match_scikit_image(space, scale, offset):
    reference, image = (scale * (a + offset) for a in pair((5, *space)))
    metrics = compare(reference, image, spatial_axes=tuple(range(1, reference.ndim)))
    peak = {"data_range": np.ptp(reference)}
    both = list(zip(reference, image, strict=True))
    ssim = [structural_similarity(*two, **peak) for two in both]
    assert metrics.psnr == pytest.approx(peak_signal_noise_ratio(reference, image, **peak))
    assert metrics.plane_psnr == pytest.approx([peak_signal_noise_ratio(*t, **peak) for t in both])
    assert metrics.plane_ssim == pytest.approx(ssim, abs=1e-4)
    assert metrics.ssim == pytest.approx(np.mean(ssim), abs=1e-4)


def test_ergas_and_spectral_angle_of_known_cases():
    reference = np.ones((2, 8, 8)) * [[[10]], [[0]]]
    metrics = compare(reference, reference + np.array([[[1]], [[11]]]))
    assert metrics.sam == pytest.approx(45)
    assert metrics.ergas == pytest.approx(10)  # the plane of zeros is left out
    reference, _ = pair()
    assert compare(reference, 3 * reference).sam == pytest.approx(0, abs=1e-5)


def test_unsigned_differences_do_not_wrap():
    reference = np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
    assert compare(reference, reference ^ 1).psnr == pytest.approx(20 * np.log10(255))


def test_layout_laziness_and_group_size_change_nothing(monkeypatch):
    reference, image = pair((2, 6, 12, 14, 3))
    expected = figures(compare(reference, image, axis=1, channel_axis=4))
    monkeypatch.setattr(passes, "GROUP_VALUES", 2100)
    moved = (da.from_array(a.transpose(2, 4, 3, 0, 1), 5) for a in (reference, image))
    metrics = compare(*moved, axis=4, channel_axis=1, spatial_axes=(0, 2))
    np.testing.assert_allclose(figures(metrics), expected, rtol=1e-5)


def test_a_lone_image_is_one_plane():
    reference, image = pair((20, 24))
    expected = figures(compare(reference[None], image[None]))
    np.testing.assert_allclose(figures(compare(reference, image)), expected)


@pytest.mark.parametrize("how", ["nan", "masked", "ignore"])
def test_values_that_are_left_out_do_not_count(how):
    reference, image = pair()
    out = np.zeros(image.shape, bool)
    out[2] = out[:, :, 18:] = True
    image[out] = np.nan if how == "nan" else 1e9
    reference[out] = 5
    metrics = compare(
        reference,
        np.ma.masked_array(image, out) if how == "masked" else image,
        ignore=out if how == "ignore" else None,
    )
    rest = compare(*(np.delete(a[:, :, :18], 2, axis=0) for a in (reference, image)))
    assert (metrics.psnr, metrics.ergas, metrics.sam) == pytest.approx(
        (rest.psnr, rest.ergas, rest.sam)
    )
    assert metrics.ssim == pytest.approx(rest.ssim, abs=0.02)
    assert np.isnan(metrics.plane_psnr).tolist() == [False, False, True, False, False, False]


@pytest.mark.parametrize("shape", [(3, 8, 8), (1, 1, 1), (4, 1, 9), (2, 2, 6)])
@pytest.mark.parametrize("value", [0, 7])
def test_equal_constant_stacks_are_perfect(shape, value):
    metrics = compare(np.full(shape, value), np.full(shape, value))
    assert (metrics.psnr, metrics.ssim) == (np.inf, 1)


def test_memory_is_bounded_on_a_lazy_stack(monkeypatch):
    monkeypatch.setattr(passes, "GROUP_VALUES", 2**17)
    stack = da.random.default_rng(0).random((256, 128, 128), chunks=(8, -1, -1))
    tracemalloc.start()
    metrics = compare(stack, stack + 0.1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert metrics.psnr == pytest.approx(20, abs=0.01)
    assert peak < stack.nbytes / 2


def test_bad_input_is_named():
    reference, image = pair()
    with pytest.raises(ValueError, match=r"\(6, 20, 24\) and the image \(5, 20, 24\)"):
        compare(reference, image[1:])
    with pytest.raises(ValueError, match="Nothing to compare"):
        compare(reference, image * np.nan)


def test_nodata_is_left_out_and_progress_rises_to_one(monkeypatch):
    monkeypatch.setattr(passes, "GROUP_VALUES", 1000)
    reference, image = pair()
    expected = compare(reference[1:], image[1:]).psnr
    reference[0] = -9999
    shares = []
    metrics = compare(reference, image, nodata=-9999, progress=shares.append)
    assert metrics.psnr == pytest.approx(expected)
    assert shares == sorted(shares)
    assert (len(shares), shares[-1]) == (6, pytest.approx(1))


def test_ssim_of_a_large_plane_matches_scikit_image():
    reference, image = pair((301, 400))
    expected = structural_similarity(reference, image, data_range=np.ptp(reference))
    assert compare(reference, image).ssim == pytest.approx(expected, abs=1e-5)
