"""Only the surroundings of what the screen finds are solved, and no plain fault gets past it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import restore
from napari_mnn.solver.outliers.suspects import Screen
from napari_mnn.solver.sensor.kriging import krige_elements

NOISE = 0.004


@pytest.fixture(scope="module")
def movie(scene):
    return scene((40, 190, 190), NOISE)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.sampled_from([(1, 40, 40), (3, 30, 30), (40, 15, 15), (30, 90), (20, 9, 12, 12)]),
    st.sampled_from(["dot", "track", "blob", "run"]),
    st.integers(0, 10**6),
)
def test_a_plain_fault_is_suspected_anywhere(shape, kind, seed):
    rng = np.random.default_rng(seed)
    image, size = rng.normal(size=shape).astype(np.float32), np.ones(len(shape), int)
    size[{"dot": [], "track": [-1], "blob": [1, -1], "run": [0]}[kind]] = 2 if kind == "blob" else 7
    size[-1] = min(size[-1], 3 if len(shape) == 2 else 7)  # more is not sharp in a line scan
    size = np.minimum(size, np.maximum(1, np.array(shape) // 2))
    corner = (rng.integers(-2, np.add(shape, 2))).clip(0, shape - size)
    image[tuple(map(slice, corner, corner + size, strict=True))] += 100 * rng.uniform(0.7, 1, size)
    rays, _ = Screen(image, 0, 1).suspects()
    assert ((rays >= corner) & (rays < corner + size)).all(axis=1).any()


def test_a_sound_stack_is_not_solved_but_has_its_figures(movie):
    result = restore(movie)
    assert not result.replaced.any()
    assert result.report["tiles"] == 1
    assert result.report["noise_level"] == pytest.approx(NOISE, rel=0.1)


def test_rare_faults_go_and_rare_signals_stay(scene, movie):
    truth, faults, signals = scene(movie.shape), np.zeros_like(movie), np.zeros_like(movie)
    faults[0, 0, 0] = faults[39, 189, 100] = faults[7, 20, 47] = 0.5
    faults[12, 150, 20:27] = faults[20:26, 30, 160] = [0.3]
    faults[30, 170:172, 170:173] = 0.4
    rows, columns = np.ogrid[:190, :190]
    signals[18] = 0.5 * np.exp(-((rows - 20) ** 2 + (columns - 100) ** 2) / 2)
    signals[5:7, 160:162, 100:102] = 0.5
    signals[:, 100, 20] = 0.5 * np.exp(-(((np.arange(40) - 20) / 8) ** 2))
    result = restore(movie + faults + signals)
    assert result.report["tiles"] == 1
    np.testing.assert_array_equal(result.replaced, faults > 0)
    assert np.abs(result.restored - truth)[faults > 0].max() < 5 * NOISE
    assert len(result.events["kind"]) == 6


def test_rare_lines_go_even_if_single_values_hardly_stand_out(scene):
    sound = scene((40, 190, 190), 10 * NOISE) / 10
    image = sound.copy()
    image[9, 14] += 10 * NOISE
    image[25, 100:140, 170] = -0.2
    np.testing.assert_array_equal(
        restore(image).replaced, (image != sound) | restore(sound).replaced
    )


def test_hot_pixels_are_filled_without_a_solve_even_beside_a_ray(scene, movie):
    hot, image = np.random.default_rng(0).random(movie.shape[1:]) < 0.003, movie.copy()
    row, column = np.argwhere(hot)[7]
    image[:, hot] += 0.5
    image[10, row, column + 1] += 5
    result = restore(image)
    assert result.report["tiles"] == 1
    np.testing.assert_array_equal(result.replaced, image != movie)
    assert np.abs(result.restored - scene(movie.shape))[result.replaced].max() < 6 * NOISE


@pytest.mark.parametrize("scale", [1e-25, 1, 1e25])
def test_kriging_beats_the_noise_in_clusters_and_on_borders(scene, scale):
    truth, faulty = scene((30, 50, 50)), np.zeros((50, 50), bool)
    faulty[0, 0] = faulty[49, 20] = faulty[10, 10] = faulty[30:32, 30:32] = True
    image = np.where(faulty, 9, scene(truth.shape, 0.01)) * np.float32(scale)
    assert np.std(krige_elements(image, faulty) / scale - truth[:, faulty]) < 0.01


LAYOUTS = [
    ((14, 60, 64), {}),
    ((1, 70, 70), {}),
    ((12, 50, 50, 3), {"channel_axis": -1}),
    ((20, 300), {"spatial_axes": [1], "tile": 40}),
    ((8, 24, 26, 25), {"spatial_axes": [1, 2, 3]}),
    ((14, 1, 200), {"tile": 40}),
    ((60, 64, 13), {"axis": -1}),
]


@pytest.mark.parametrize("dtype", ["u1", ">i2", "u8", "f2", "f4", "longdouble"])
@pytest.mark.parametrize(("shape", "options"), LAYOUTS)
def test_windows_work_on_every_layout_and_dtype(shape, options, dtype):
    rng, hit = np.random.default_rng(0), np.zeros(shape, bool)
    hit.flat[rng.integers(hit.size, size=3)] = True
    image = (40 + rng.normal(size=shape) + 80 * hit).astype(dtype)
    result = restore(image, **{"tile": 12} | options)
    assert result.restored[hit].max() < 50
    assert (result.restored == image)[~hit].mean() > 0.999


def test_a_huge_value_hides_no_fault_further_along_its_row(movie):
    image = movie.copy()
    image[5, 20, 3] = -3e38
    image[5, 20, 40::40] += 0.5
    np.testing.assert_array_equal(restore(image).replaced, image != movie)
