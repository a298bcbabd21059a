"""`denoise=True` on the kinds of noise that instruments make, also on the real cube that ships."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from napari_mnn import open_result, restore, samples, simulate
from napari_mnn.solver.noise.model import Noise
from napari_mnn.solver.noise.support import residual_structure

SHAPE = 32, 56, 56


@pytest.fixture(scope="module")
def cube():
    """Quiet bands of Indian Pines, from 0 to 1."""
    crop = samples.indian_pines().clean[8:40, 40:104, 40:104].astype(float)
    return (crop - crop.min()) / np.ptp(crop)


@pytest.fixture(scope="module")
def texture():
    """A still movie with fine detail."""
    plane = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(72, 72)), 1.2)
    return np.tile(0.5 + 0.15 * plane / plane.std(), (32, 1, 1))


def normal(shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def rms(array):
    return np.sqrt(np.mean(np.square(array, dtype=float)))


def denoised(image, **options):
    return restore(image, denoise=True, **options).restored


def gain(image, truth, **options):
    """In dB over the noisy image."""
    return 20 * np.log10(rms(image - truth) / rms(denoised(image, **options) - truth))


def shaken(movie):
    moves = 2 * normal((len(movie), 2), 3).clip(-2.5, 2.5)
    return np.array(list(map(ndimage.shift, movie, moves, strict=True)))[:, 6:-6, 6:-6]


NOISES = {
    "white": lambda white: white,
    "resampled": lambda white: ndimage.gaussian_filter(white, (0, 0.7, 0.7)),
    "scanned": lambda white: ndimage.uniform_filter1d(white, 2) + 0.3 * white[..., :1],
    "averaged": lambda white: ndimage.uniform_filter1d(white, 2, axis=0),
    "sCMOS": lambda white: white * np.where(normal(white.shape[1:], 5) > 2, 5, 1),
}


@pytest.mark.parametrize(
    ("kind", "least"),
    [("white", 9.3), ("resampled", 8.4), ("scanned", 8.45), ("averaged", 8.5), ("sCMOS", 9)],
)
def test_noise_goes_from_a_real_cube(cube, kind, least):
    noise = NOISES[kind](normal(cube.shape))
    assert gain(cube + 0.06 * noise / noise.std(), cube) > least


@pytest.mark.parametrize(("photons", "least"), [(0.1, 22), (5, 13.3)])
def test_counts_of_a_real_cube_keep_their_light_and_stay_positive(cube, photons, least):
    truth = photons * cube**2 / np.mean(cube**2)
    counts = np.random.default_rng(0).poisson(truth)
    assert gain(counts, truth) > least
    restored = denoised(counts)
    assert restored.min() >= 0
    assert restored.sum() == pytest.approx(counts.sum(), rel=0.005)


def test_a_wide_faint_glow_is_found_across_scales():
    rows, columns = np.indices((64, 64))
    truth = 0.1 * np.sin(rows / 9 + normal((16, 1, 1), 1) * 9) * np.cos(columns / 11)
    assert gain(truth + normal(truth.shape), truth) > 28


def test_edges_that_move_by_themselves_stay_sharp():
    planes, rows, columns = np.indices(SHAPE)
    truth = 1.0 * (np.hypot(rows - 28, columns - 28) < 4 + 0.7 * planes)
    assert gain(truth + 0.1 * normal(SHAPE), truth, outliers=False) > 8


def test_a_longer_movie_is_denoised_better(texture):
    truth = np.tile(texture[:, :40, :40], (10, 1, 1))
    image = truth + 0.3 * normal(truth.shape)
    assert gain(image, truth) > gain(image[:64], truth[:64]) + 3


@pytest.mark.parametrize(("kind", "least"), [("white", 13), ("averaged", 13), ("sCMOS", 14)])
def test_motion_is_followed_and_nothing_moves(texture, kind, least):
    truth = shaken(texture)
    noise = NOISES[kind](normal(truth.shape))
    assert gain(truth + 0.1 * noise / noise.std(), truth) > least


def test_gaps_are_filled_along_the_motion(texture):
    truth = shaken(texture)
    assert rms(restore(*simulate.damage(truth, gaps=0.7)).restored - truth) < 0.01


def test_repeated_planes_are_denoised_like_the_others(scene):
    truth = scene(SHAPE)
    order = np.sort(np.r_[np.arange(32), 5, 20, 20])
    error = denoised((truth + 0.1 * normal(SHAPE))[order]) - truth[order]
    assert max(map(rms, error)) < 0.02


def test_plane_means_do_not_flicker(texture):
    truth = np.tile(texture[:, :20, :20], (4, 1, 1))
    flicker = (denoised(truth + 0.1 * normal(truth.shape)) - truth).mean(axis=(1, 2)).std()
    assert flicker < 0.3 * 0.1 / 20


@pytest.mark.parametrize(("photons", "height", "decay"), [(100, 0.08, 0), (2, 0.8, 0.9)])
def test_events_keep_their_size(photons, height, decay):
    rng, (rows, columns) = np.random.default_rng(0), np.indices((48, 48))
    cells = np.array([np.hypot(rows - y, columns - x) < 4.5 for y in (12, 35) for x in (12, 35)])
    fires, lag = rng.random((300, 4)) < 0.02, np.subtract.outer(*[np.arange(300)] * 2)
    traces = height * np.tril(decay ** np.abs(lag)) @ fires
    truth = photons * (1 + np.tensordot(traces, cells, 1))
    counts = rng.poisson(truth)
    restored = denoised(counts)
    raw, ours = (
        np.tensordot(x / photons - 1, cells.T, ((2, 1), (0, 1))) for x in (counts, restored)
    )
    assert ours[fires].sum() > 0.85 * raw[fires].sum()
    assert rms(restored - truth) < 0.15 * rms(counts - truth)


def test_brief_spots_keep_their_height_in_a_scene_that_changes_quickly():
    truth = ndimage.gaussian_filter(normal(SHAPE, 1), (2, 1.3, 1.3))
    spots = np.zeros(SHAPE)
    spots[*np.random.default_rng(0).integers(4, 28, (3, 16))] = 40
    spots = ndimage.gaussian_filter(spots, (0, 1, 1))
    image = 6 * truth / truth.std() + normal(SHAPE)
    assert np.vdot(denoised(image + spots) - denoised(image), spots) > 0.9 * np.vdot(spots, spots)


def test_decays_keep_their_lifetime_in_each_region():
    time, _, columns = np.indices((64, 64, 64))
    counts = np.random.default_rng(0).poisson(2 * np.exp(-time / np.where(columns < 32, 6, 14)))
    restored = denoised(counts)
    for region in np.s_[..., :28], np.s_[..., 36:]:
        raw, ours = (np.average(time[region], weights=x[region]) for x in (counts, restored))
        assert ours == pytest.approx(raw, rel=0.02)


def test_strength_runs_from_the_measurement_to_the_smoothest(cube):
    image = cube + 0.05 * normal(cube.shape)
    results = [denoised(image, strength=s, outliers=False) for s in (0, 0.3, 0.7, 1, 1.5, 2.5, 4)]
    np.testing.assert_allclose(results[0], image, atol=1e-5)
    assert np.all(np.diff([rms(result - image) for result in results]) > 0)
    assert np.all(np.diff([rms(np.diff(result)) for result in results]) < 0)
    assert np.argmin([rms(result - cube) for result in results]) == 3


@pytest.mark.parametrize("strength", [-0.1, 4.5, np.nan])
def test_a_strength_out_of_range_is_refused(strength):
    with pytest.raises(ValueError, match="strength"):
        denoised(normal((4, 8, 8)), strength=strength)


@pytest.mark.parametrize("options", [{"denoise": True}, {"stripes": "rows"}], ids=str)
def test_keep_dtype_rounds_and_clips(scene, options):
    image = (300 * scene(SHAPE, 0.03) - 20 + 5 * normal((56, 1))).clip(0, 255).astype(np.uint8)
    exact, kept = (restore(image, keep_dtype=keep, **options) for keep in (False, True))
    assert kept.restored.dtype == np.uint8
    assert np.abs(kept.restored - exact.restored.clip(0, 255)).max() <= 0.501
    np.testing.assert_allclose(kept.restored + kept.sparse + kept.noise, image, atol=1e-3)


def test_the_report_has_the_noise_of_each_plane(scene, tmp_path):
    sigma, truth = np.linspace(0.03, 0.12, 32), scene((32, 90, 90))
    image = truth + sigma[:, None, None] * normal(truth.shape)
    image[7] = np.nan
    result = restore(image, denoise=True, store=tmp_path / "out.zarr")
    report = open_result(tmp_path / "out.zarr").report["planes"]
    assert [column.pop(7) for column in report.values()] == [None] * 4
    np.testing.assert_allclose(report["noise_before"], np.delete(sigma, 7), rtol=0.1)
    left = rms(np.delete(np.asarray(result.restored) - truth, 7, axis=0))
    assert 0.5 < rms(report["noise_after"]) / left < 2
    assert np.all(np.subtract(report["snr_after"], report["snr_before"]) > 10)


def test_residual_structure_rises_when_signal_is_taken(cube):
    image = cube + 0.03 * normal(cube.shape)
    reports = [restore(image, denoise=True, strength=s).report for s in (1, 1.4, 2)]
    usual, more, most = (report["residual_structure"] for report in reports)
    assert usual < more < most
    assert usual < 1 < most


def test_residual_structure_is_one_for_noise_and_more_for_what_a_blur_takes(cube):
    white = normal(cube.shape).astype(np.float32)[None]
    noise = Noise(np.ones_like(white), np.eye(len(cube)), list(map(np.eye, cube.shape[1:])))
    taken = [(cube - ndimage.gaussian_filter(cube, (0, s, s))) / 0.05 for s in (0, 0.7, 1.5, 3)]
    figures = [residual_structure(white + np.float32(signal), noise) for signal in taken]
    assert figures[0] == pytest.approx(1, abs=0.03)
    assert np.all(np.diff(figures) > 0.1)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1e-12, 3, 1e15]), st.sampled_from([0, 50]))
def test_the_units_do_not_matter(scene, seed, scale, offset):
    image = scene((12, 24, 24), 0.05, seed).astype(float)
    result = restore(scale * (image + offset), denoise=True)
    assert rms(result.restored / scale - offset - denoised(image)) < 1e-3
    json.dumps(result.report, allow_nan=False)
