"""`restore` removes what real detectors add, and leaves what only looks like it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import complete, restore, samples, simulate
from napari_mnn.solver.automatic.method import Automatic

SHAPE = (32, 48, 48)
PINES = samples.indian_pines().clean[8:40, :64, :64].astype(np.float32)


def dot(fault):
    fault[3, 20, 20] = 1


def blob(fault):
    fault[7, 10:12, 30:33] = [[0.5, 1, 0.7], [0.6, 0.9, 0.4]]


def track(fault):
    fault[20, np.arange(5, 30), np.arange(50, 100, 2) // 3] = np.linspace(0.6, 1, 25)


def run_in_one_pixel(fault):
    fault[11:19, 33, 8] = [0.3, 0.7, 0.6, 1, 0.8, 0.9, 0.5, 0.3]


def hot_cluster(fault):
    fault[:, 5, 40] = fault[:, 30:32, 17] = 0.5


def blinking_pixel(fault):
    fault[2:9, 25, 25] = fault[15:27, 25, 25] = 0.6


def offset_column(fault):
    fault[9:11, :, 21:23] = 0.3


FAULTS = {
    dot: "ray",
    blob: "ray",
    track: "ray",
    run_in_one_pixel: "ray",
    hot_cluster: "defect",
    blinking_pixel: "defect",
    offset_column: "line",
}


@pytest.mark.parametrize("draw", FAULTS)
@pytest.mark.parametrize("real", [False, True])
def test_a_fault_goes_and_is_listed(scene, draw, real):
    truth = PINES / np.ptp(PINES) if real else scene(SHAPE, 0.005)
    fault = np.zeros_like(truth)
    draw(fault)
    result = restore(truth + fault)
    assert result.replaced[fault > 0].all()
    assert np.abs(result.restored - truth)[fault > 0].mean() < 0.1 * fault.max()
    assert result.replaced[fault == 0].mean() < 1e-3
    there = fault.any(axis=0)[result.events["position-1"], result.events["position-2"]]
    assert result.events["kind"][there][0] == FAULTS[draw]


@pytest.mark.parametrize("part", [np.s_[5:8, :, 20:23], np.s_[17, 30, 22:]], ids=["column", "row"])
def test_dead_lines_in_a_few_planes_are_filled(scene, part):
    truth = scene(SHAPE, 0.005) + 0.3
    image = truth.copy()
    image[part] = 0
    assert np.abs(restore(image).restored - truth).max() < 0.05
    assert restore(image, defects=False).replaced.sum() <= (image == 0).sum()


@pytest.mark.parametrize("seed", range(4))
def test_a_saturated_region_with_row_offsets_is_no_stuck_line(scene, seed):
    image = scene(SHAPE, 0.005, seed)
    image[10] *= 2.2
    offsets = np.random.default_rng(0).normal(0, 0.002, (32, 48, 1)).astype("f4")
    assert not restore(image.clip(None, 1) + offsets).replaced.any()


def test_each_channel_has_its_own_defects(scene):
    image = np.stack([scene(SHAPE, 0.005, seed) for seed in range(2)], axis=1)
    image[:, 1, 12, 30] += 0.5
    replaced = restore(image, channel_axis=1).replaced
    assert replaced[:, 1, 12, 30].all()
    assert replaced.sum() == len(image)
    assert not restore(image, channel_axis=1, defects=False).replaced.any()


def test_blank_planes_and_stripes_are_reported_and_left(scene):
    image = scene(SHAPE, 0.005) + np.random.default_rng(0).normal(0, 0.03, 48).astype("f4")
    image[13] = 0
    result = restore(image)
    assert not result.replaced.any()
    text = " ".join(result.report["findings"])
    assert 'stripes="columns"' in text
    assert "Blank planes: 13" in text


def test_a_dark_cluster_is_no_ray(scene):
    image = scene(SHAPE, 0.005) * 0.2 + np.linspace(0, 1, 48, dtype="f4")
    image[9, 20:22, 40] -= 0.3
    assert not restore(image).replaced.any()


def test_sharp_detail_that_crowds_one_plane_is_left(scene):
    image = scene(SHAPE, 0.005)
    image[9, 4::12, 6::12] += 0.3
    assert not restore(image).replaced.any()


def test_undersampled_molecules_set_the_blur():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((48, 48))
    light = np.full((60, 48, 48), 20.0)
    for plane, row, column, planes in rng.random((150, 4)) * (58, 47, 47, 3):
        spot = np.exp(-((rows - row) ** 2 + (columns - column) ** 2) / (2 * 0.62**2))
        light[int(plane) : int(plane + planes + 1)] += 900 * spot
    counts = rng.poisson(light)
    assert np.abs(restore(counts).sparse).sum() < 0.01 * (light - 20).sum()


@pytest.mark.parametrize("photons", [0.05, 0.5])
@pytest.mark.parametrize("camera", ["flat-fielded", "unbleached", "EMCCD"])
def test_corrected_photon_counts_keep_their_light(scene, photons, camera):
    rng = np.random.default_rng(0)
    counts = rng.poisson(2 * photons * scene(SHAPE))
    image = {
        "flat-fielded": counts * rng.normal(1, 0.01, SHAPE[1:]),
        "unbleached": counts * np.linspace(1, 1.3, len(counts))[:, None, None],
        "EMCCD": rng.gamma(counts + 1e-9, 40) + rng.normal(0, 2, SHAPE),
    }[camera]
    assert np.abs(restore(image).sparse).sum() < 0.005 * image.sum()


@pytest.mark.parametrize(
    "level", [np.quantile(PINES, 0.9), PINES.mean(0) + PINES.std(0)], ids=np.ndim
)
def test_a_thresholded_cube_is_left_alone(level):
    image = np.maximum(PINES - level, 0)
    result = restore(image)
    assert result.replaced.mean() < 0.002
    assert 0 <= result.restored.min() <= result.restored.max() <= image.max()


def test_more_sensitivity_never_runs_away():
    shares = [restore(PINES, sensitivity=s).replaced.mean() for s in (0.5, 1, 1.5, 2, 4)]
    assert shares == sorted(shares)
    assert 0 < shares[-1] < 0.03


@pytest.mark.parametrize("share", [0.5, 0.9])
def test_gaps_are_filled_as_well_as_by_complete(share):
    image, missing = simulate.damage(PINES, gaps=share)
    ours, theirs = (np.mean((f(image, missing).restored - PINES) ** 2) for f in (restore, complete))
    assert ours < 10**0.1 * theirs


def test_gaps_make_no_faults():
    image, missing = simulate.damage(PINES, gaps=0.9)
    assert np.count_nonzero(restore(image, missing).sparse) < 5


@pytest.mark.parametrize("gaps", [0, 0.5])
def test_a_point_target_with_absorption_bands_is_kept(scene, gaps):
    truth = 0.3 * scene((48, 56, 56), 0.003)
    bands = [0, 3, 6, 10, 22, 29, 34, 40, 47], [0.55, 0.5, 0, 0.5, 0.7, 0.1, 0, 1, 0.95]
    truth[:, 20, 20] += np.interp(np.arange(48), *bands)
    assert not restore(*simulate.damage(truth, gaps=gaps)).sparse.any()


@settings(deadline=None, derandomize=True, max_examples=6)
@given(st.permutations(range(3)), st.sampled_from([0.001, 0.1]))
def test_memory_order_changes_nothing(order, rate):
    image, missing = simulate.damage(PINES[:16, :40, :44], impulses=rate, gaps=0.1)
    stored = np.ascontiguousarray(image.transpose(order)).transpose(np.argsort(order))
    results = restore(image, missing), restore(stored, np.asfortranarray(missing))
    np.testing.assert_array_equal(*(result.restored for result in results))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_a_huge_integer_offset_changes_nothing(dtype):
    image = simulate.damage(PINES.astype(dtype), spikes=0.002).image
    plain, moved = restore(image), restore(image + dtype(2**60))
    assert plain.replaced.any()
    np.testing.assert_array_equal(moved.restored - dtype(2**60), plain.restored)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_no_fill_equals_nodata(dtype):
    image = np.broadcast_to(np.arange(40) + 80, (8, 30, 40)).astype(dtype)
    missing = image == 100
    image[missing] = 0
    restored = restore(image, missing, nodata=100).restored
    assert not (restored == 100).any()
    assert np.abs(restored[missing] - 100.0).max() <= 1


@pytest.mark.parametrize("failure", [np.nan, 1e9, np.linalg.LinAlgError])
def test_a_tile_whose_solve_fails_returns_its_measured_values(scene, monkeypatch, failure):
    solve = Automatic.__call__

    def fail(self, batch, runtime):
        if failure is np.linalg.LinAlgError:
            raise failure
        solution = solve(self, batch, runtime)
        solution.estimate[...] += failure
        return solution

    monkeypatch.setattr(Automatic, "__call__", fail)
    image, missing = simulate.damage(scene(SHAPE, 0.005), spikes=0.002, gaps=0.1)
    result = restore(image, missing)
    np.testing.assert_array_equal(result.restored[~missing], image[~missing])
    assert image.min() <= result.restored.min() <= result.restored.max() <= image.max()
    assert result.report["failed_tiles"] == result.report["tiles"]
    assert "The solve failed" in result.report["findings"][0]


@pytest.mark.parametrize("photons", [1, 2, 4, 8, 16])
def test_the_few_bright_planes_of_an_even_decay_are_not_impulses(photons):
    decay = photons * np.exp(-np.arange(64) / 8)[:, None, None]
    assert restore(np.random.default_rng(0).poisson(decay, (64, 64, 64))).replaced.sum() < 5
