"""The quick look before a run, and the figures that Inspect plots."""

import math

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import checkup, samples
from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.blocks.regions import extent
from napari_mnn.blocks.source import Source
from napari_mnn.checkup import Checkup, bands_seem_last
from napari_mnn.parts import middle_box
from napari_mnn.profiles import Planes, components, plane_snr, region_traces, spectra
from napari_mnn.simulate import calcium_movie


def planes(image, nodata=None):
    return Planes(Source.checked(image, resolve_axes(image.shape, 0, None, None), nodata), ())


def test_a_sample_says_so_and_points_into_the_whole(monkeypatch):
    monkeypatch.setattr(checkup, "MEASURED", 40 * 48 * 48)
    monkeypatch.setattr(checkup, "SEARCHED", 20 * 48 * 48)
    movie = calcium_movie((100, 48, 48), cells=6, spikes=0)[1]
    movie[52, 10, 11] = movie[2, 5, 5] = 3000
    movie[:, 30, 31] += 400
    movie[35] = 0
    found = {each.topic: each for each in Checkup.of(da.from_array(movie), {}).with_rays().findings}
    assert found["outliers"][1::2] == ("1 ray in a sample of 20%", (52, 10, 11))
    assert found["defects"][1::2] == ("1 hot or dead pixel", (50, 30, 31))
    assert (found["blank_planes"].text, found["blank_planes"].example[0]) == (
        "Blank planes: 35",
        35,
    )


def test_dense_impulses_are_given_as_a_share():
    first, *others = Checkup.of(samples.indian_pines().damaged[:30], {}).with_rays().findings
    assert first.text.startswith("Impulses in about")
    assert [each.text[:16] for each in others] == ["Noise of at most"]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(5, 5000)] * 4), st.integers(0, 3))
def test_a_sample_is_bounded_and_whole_if_it_can_be(shape, axis):
    axes = resolve_axes(shape, axis, None, None)
    box = middle_box(axes, 2**22)
    assert all(0 <= side.start < side.stop <= n for side, n in zip(box, shape, strict=True))
    assert min(math.prod(axes.extent), 2**21) <= math.prod(extent(box)) <= 2**22


@pytest.mark.parametrize("sample", [samples.indian_pines, samples.calcium_movie])
@pytest.mark.parametrize("crop", [np.s_[:], np.s_[:, :15, :15], np.s_[:, :30, :40], np.s_[:20]])
def test_the_stack_axis_is_told_from_the_data(sample, crop):
    stack = sample().clean[crop]
    assert not bands_seem_last(stack)
    assert bands_seem_last(np.moveaxis(stack, 0, -1))


@pytest.mark.parametrize("value", [0, np.nan])
def test_data_that_say_nothing_keep_the_first_axis(value):
    assert not bands_seem_last(np.full((15, 15, 200), value))


def test_the_snr_of_planes_follows_their_noise():
    clean = samples.indian_pines().clean[20:50].astype(float)
    ratios = np.linspace(0, 12, 30)[np.argsort(np.arange(30) % 7)]
    sigma = clean.std(axis=(1, 2)) / 10 ** (ratios / 20)
    noisy = clean + sigma[:, None, None] * np.random.default_rng(0).normal(size=clean.shape)
    error = plane_snr(planes(noisy)) - ratios  # detail that no neighbour shows counts as noise
    assert -3 < error.min() < error.max() < 1


def test_traces_and_spectra_leave_no_data_out(monkeypatch):
    monkeypatch.setattr("napari_mnn.profiles.SLAB_VALUES", 50)
    image = np.random.default_rng(0).integers(1, 99, (7, 5, 6))
    image[:, 0, 0] = image[3] = -1
    known = np.ma.masked_equal(image, -1).astype(float)
    regions = [np.array([(0, 0), (0, 1), (4, 2)]), np.array([(0, 1)])]
    expected = [known[:, *region.T].mean(axis=1).filled(np.nan) for region in regions]
    np.testing.assert_allclose(region_traces(planes(image, -1), regions), expected)
    rows, _, highest = spectra(planes(image, -1))
    np.testing.assert_array_equal(rows.T, known.reshape(7, -1).filled(np.nan))
    np.testing.assert_array_equal(highest, known.max(axis=(1, 2)).filled(np.nan))


def test_components_are_those_of_the_svd():
    image = calcium_movie((30, 20, 24), cells=4)[0]
    images, weights, shares, _ = components(planes(image))
    flat = image.reshape(30, -1) - image.mean(axis=(1, 2))[:, None]
    squares = np.linalg.svd(flat, compute_uv=False) ** 2
    assert shares == pytest.approx(squares[:6] / squares.sum(), abs=1e-5)
    np.testing.assert_allclose(weights.T @ images.reshape(6, -1), flat, atol=0.01)
