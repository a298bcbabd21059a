"""`restore` repairs each kind of damage, on simulated stacks."""

import numpy as np
import pytest

from napari_mnn import restore, simulate

SHAPE = (32, 56, 56)


def rms(array):
    return np.sqrt(np.mean(np.square(array, dtype=float)))


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        ({"spikes": 0.002}, 0.001),
        ({"salt_and_pepper": 0.1}, 0.002),
        ({"salt_and_pepper": 0.7}, 0.005),
        ({"impulses": 0.1}, 0.003),
        ({"impulses": 0.7}, 0.015),
        ({"gaps": 0.9}, 0.006),
        ({"dead_lines": 0.1, "impulses": 0.05}, 0.003),
    ],
    ids=str,
)
def test_damage_is_repaired(scene, damage, error):
    truth = scene(SHAPE, 0.003)
    result = restore(*simulate.damage(truth, **damage))
    assert rms(result.restored - truth) < error


@pytest.mark.parametrize("rate", [0.6, 0.7])
def test_a_majority_of_impulses_goes_from_a_dark_scene(scene, rate):
    truth = scene(SHAPE, 0.003) * np.linspace(0, 1, 56) ** 3
    assert rms(restore(simulate.damage(truth, impulses=rate).image).restored - truth) < 0.012


def test_a_clipped_scene_is_told_from_dense_salt_and_pepper(scene):
    truth = np.clip(scene((30, 60, 60), 0.005) * 900 - 300, 0, 255)
    assert rms(restore(simulate.damage(truth, salt_and_pepper=0.7).image).restored - truth) < 7


def test_gaps_in_small_features_are_filled_from_them(scene):
    truth = scene((48, 56, 56), 0.003)[:32]
    truth[10:12, 8:11, 8:11] += 0.5
    truth[20:23, 30:32, 30:33] += 0.5
    assert rms(restore(*simulate.damage(truth, gaps=0.3)).restored - truth) < 0.003


def test_fills_follow_brief_events(scene):
    truth, bump = 0.1 * scene((48, 56, 56), 0.003)[:32], np.hanning(8)
    for plane, y, x in np.random.default_rng(0).integers(0, (26, 48, 48), (20, 3)):
        truth[plane : plane + 6, y : y + 8, x : x + 8] += np.einsum("i,j,k", bump[1:-1], bump, bump)
    assert rms(restore(*simulate.damage(truth, gaps=0.7), outliers=False).restored - truth) < 0.0032


def test_a_hole_in_every_plane_is_filled(scene):
    truth, missing = scene(SHAPE, 0.003), np.zeros((56, 56), bool)
    missing[20:30, 10:22] = True
    assert rms((restore(truth, missing).restored - truth)[:, missing]) < 0.029


@pytest.mark.parametrize("planes", [[9], [0, 1], [4, 17, 18, 30]], ids=str)
@pytest.mark.parametrize("damage", [{"impulses": 0.4}, {"salt_and_pepper": 0.6}], ids=str)
def test_dense_damage_in_a_few_planes_is_repaired(scene, damage, planes):
    truth = scene(SHAPE, 0.003)
    image = truth.copy()
    image[planes] = simulate.damage(truth, **damage).image[planes]
    result = restore(image)
    assert rms(result.restored - truth) < 0.1 * rms(image - truth)
    assert np.delete(result.replaced, planes, axis=0).mean() < 1e-4


@pytest.mark.parametrize("seed", range(4))
def test_fills_stay_in_range_when_every_plane_is_damaged_differently(scene, seed):
    rng, truth = np.random.default_rng(seed), scene(SHAPE, 0.003, seed)
    truth[rng.integers(len(truth))] = scene(SHAPE, 0.05, seed + 9)[0]
    hit = rng.random(SHAPE) < rng.choice([0, 0, 0.05, 0.5], (len(truth), 1, 1))
    image = np.where(hit, rng.random(SHAPE), truth)
    restored = restore(image).restored
    assert image.min() - 0.1 < restored.min() < restored.max() < image.max() + 0.1
    assert rms(restored - truth) < 0.2 * rms(image - truth)


@pytest.mark.parametrize("seed", range(3))
def test_a_speckled_plane_does_not_shelter_the_spikes_of_the_others(scene, seed):
    rng, image = np.random.default_rng(seed), scene(SHAPE, 0.003, seed)
    image[11] *= rng.exponential(size=SHAPE[1:])
    hit = (rng.random(SHAPE) < 0.001) & (np.arange(len(image)) != 11)[:, None, None]
    assert restore(image + 0.4 * hit).replaced[hit].mean() > 0.97


@pytest.mark.parametrize("planes", [1, 2, 5])
def test_impulses_go_from_a_few_planes_with_a_zero_background(scene, planes):
    truth = (scene((planes, 70, 70)) - 0.5).clip(0)
    image = simulate.damage(truth, impulses=0.1).image
    assert rms(restore(image).restored - truth) < 0.3 * rms(image - truth)


@pytest.mark.parametrize("height", [0.3, 1e4, 1e30])
def test_one_spike_goes_and_nothing_else_changes(scene, height):
    truth = scene(SHAPE, 0.01)
    image = truth.copy()
    image[9, 30, 31] += height
    result = restore(image)
    assert np.argwhere(result.replaced).tolist() == [[9, 30, 31]]
    assert abs(result.restored - truth).max() < 0.05
    assert not restore(image, outliers=False).replaced.any()


def test_sensitivity_moves_the_threshold(scene):
    image = scene(SHAPE, 0.01)
    image.flat[np.random.default_rng(0).choice(image.size, 200)] += np.linspace(0.02, 0.2, 200)
    low, usual, high = (restore(image, sensitivity=s).replaced.sum() for s in (0.5, 1, 1.5))
    assert low < usual < high


@pytest.mark.parametrize("planes", [[0], [11], [10, 11, 12], [31]])
def test_lost_planes_are_filled(scene, planes):
    truth = scene(SHAPE)
    image = truth.copy()
    image[planes] = np.nan
    assert rms((restore(image).restored - truth)[planes]) < 0.01


@pytest.mark.parametrize("hole", [np.s_[:, 20:110, 20:110], np.s_[3:30]], ids=["space", "stack"])
def test_a_hole_wider_than_a_tile_is_filled_from_its_edges(hole):
    planes, rows, columns = np.indices((34, 130, 130))
    truth = (5 + rows / 130 - columns / 200 + planes / 50).astype(np.float32)
    image = truth.copy()
    image[hole] = np.nan
    assert np.abs(restore(image, tile=(12, 32, 32)).restored - truth).max() < 0.04 * np.ptp(truth)


def test_noise_that_differs_by_plane_is_removed_and_returned(scene):
    rng, truth = np.random.default_rng(0), scene(SHAPE)
    sigma = rng.uniform(0.02, 0.1, (SHAPE[0], 1, 1))
    image = (truth + sigma * rng.normal(size=SHAPE)).astype(np.float32)
    result = restore(image, denoise=True)
    assert rms(result.restored - truth) < 0.15 * rms(sigma)
    assert result.report["noise_level"] == pytest.approx(rms(sigma), rel=0.1)
    np.testing.assert_allclose(result.restored + result.sparse + result.noise, image, atol=1e-6)


@pytest.mark.parametrize("camera", [{}, {"gain": 4, "offset": 100}])
@pytest.mark.parametrize("photons", [0.5, 5, 200])
def test_shot_noise_is_removed_without_bias(scene, photons, camera):
    truth = photons * scene(SHAPE) ** 2
    image = (100 + 4 * np.random.default_rng(0).poisson(truth)).astype(np.uint16)
    result = restore(image, denoise=True, **camera)
    estimate = (result.restored - 100) / 4
    assert rms(estimate - truth) < 0.25 * rms(truth**0.5)
    assert estimate.mean() == pytest.approx((image.mean() - 100) / 4, rel=0.003)
    assert result.report["choices"]["gain"] == pytest.approx(4, rel=0.3)


@pytest.mark.parametrize("denoise", [False, True])
def test_no_seam_shows_between_tiles(scene, denoise):
    rng, truth = np.random.default_rng(0), scene((130, 100, 100))
    tile = {"tile": (72, 56, 56)} if denoise else {}
    image = truth + 0.05 * denoise * rng.normal(size=truth.shape)
    result = restore(image, rng.random(truth.shape) < 0.8 * (not denoise), denoise=denoise, **tile)
    assert result.report["tiles"] == 8  # so each axis has one seam, in its middle
    for axis in range(3):
        others = tuple({0, 1, 2} - {axis})
        steps = np.abs(np.diff(result.restored - truth, axis=axis)).mean(axis=others)[8:-8]
        seam = np.abs(np.arange(len(steps)) - len(steps) / 2) < 10
        assert steps[seam].max() < 1.1 * steps[~seam].max()
