"""Real signal survives `restore` at its defaults, alone and among outliers."""

from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from napari_mnn import restore, simulate

ROWS, COLUMNS = np.mgrid[:48, :48]


def spot(row, column, sigma):
    return np.exp(-((ROWS - row) ** 2 + (COLUMNS - column) ** 2) / (2 * sigma**2))


def particle(signal):
    for plane in range(len(signal)):
        signal[plane] += spot(4 + plane, 5 + 0.9 * plane, 1.0)


def blinks(signal):
    for plane, row, column in [
        (0, 9, 9),
        (7, 20.5, 30.5),
        (19, 0, 24),
        (20, 33, 12.3),
        (39, 47, 47),
    ]:
        signal[plane] += spot(row, column, 1.0)


def target(signal):
    signal[:, 30, 11] = np.exp(-((np.arange(len(signal)) - 18) ** 2) / (2 * 5**2))


def shared_line(signal):
    signal[12:14, 20:22, 30:32] = 1
    signal[24:27, 8, 10:12] = 1
    signal[31:33, [40, 40, 41], [7, 8, 8]] = 1


@pytest.mark.parametrize("spikes", [0, 0.001])
@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize("height", [0.15, 0.6, 40])
@pytest.mark.parametrize("draw", [particle, blinks, target, shared_line])
def test_small_signals_survive(scene, draw, height, noise, spikes):
    rng = np.random.default_rng(0)
    signal = np.zeros((40, 48, 48))
    draw(signal)
    image = scene((40, 48, 48), noise) + height * signal
    hit = (rng.random(image.shape) < spikes) & (signal < 1e-3)
    result = restore(image + 3 * hit)
    lost = ((image - result.restored) * signal).sum() / (height * (signal**2).sum())
    assert abs(lost) < 0.01
    assert result.replaced[hit].sum() >= (0.97 if height < 1 else 0.8) * hit.sum()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("blur", "speed"), [(5, 25), (9, 12), ((4, 14), 25)])
def test_a_fast_pan_gets_no_holes(blur, speed, seed):
    world = gaussian_filter(np.random.default_rng(seed).normal(size=(52, 60 * speed + 52)), blur)
    world = np.rint(255 / (1 + np.exp(-3 * world / world.std()))).astype(np.uint8)
    movie = np.array([world[:, speed * t :][:, :52] for t in range(60)])
    assert not restore(movie).replaced.any()


def test_saturated_regions_and_true_zeros_survive(scene):
    image = np.clip(scene((30, 60, 60), 0.01) * 900 - 300, 0, 255).astype(np.uint8)
    assert min((image == 0).mean(), (image == 255).mean()) > 0.05
    assert restore(image).replaced.mean() < 1e-4


def test_saturation_and_zeros_survive_among_salt_and_pepper(scene):
    truth = np.clip(scene((30, 60, 60), 0.005) * 900 - 300, 0, 255).astype(np.uint8)
    image = simulate.damage(truth, salt_and_pepper=0.3).image
    error = np.abs(restore(image).restored.astype(int) - truth)
    untouched = ((truth == 0) | (truth == 255)) & (image == truth)
    assert (error[untouched] == 0).mean() > 0.85
    assert error[untouched].mean() < 1
    assert error.mean() < 1.5


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1), 3.7, np.uint16(40)])
@pytest.mark.parametrize("rate", [0.003, 0.05, 0.3, 1])
def test_sparse_photon_counts_survive(scene, rate, scale):
    counts = np.random.default_rng(1).poisson(2 * rate * scene((40, 48, 48)).clip(0))
    image = counts.astype(np.asarray(scale).dtype) * scale
    assert np.array_equal(restore(image).restored, image)


@pytest.mark.parametrize("seed", range(4))
def test_pure_noise_is_left_alone(seed):
    rng = np.random.default_rng(seed)
    image = [rng.normal, rng.uniform, rng.laplace, rng.exponential][seed](size=(30, 40, 40))
    assert restore(image).replaced.mean() < 0.002


def test_calcium_transients_keep_their_height():
    rng = np.random.default_rng(2)
    cell, truth = spot(20, 25, 2.5) > 0.5, np.full((160, 48, 48), 50.0)
    starts = [15, 53, 57 + 30, 130]
    for start in starts:
        truth[start:, cell] += 60 * np.exp(-np.arange(160 - start) / 6)[:, None]
    counts = rng.poisson(truth).astype(np.uint16)

    def height(movie):
        return movie[starts][:, cell].mean() - 50

    assert height(restore(counts).restored) >= 0.99 * height(counts)
    assert height(restore(counts, denoise=True).restored) >= 0.9 * height(truth)


@pytest.mark.parametrize("denoise", [False, True])
def test_keep_protects_values(scene, denoise):
    image = scene((20, 30, 30), 0.01)
    image[5, 10, 10] = image[9, 20, 4] = 9
    keep = np.zeros(image.shape, bool)
    keep[5, 10, 10] = True
    result = restore(image, keep=keep, denoise=denoise)
    assert result.restored[5, 10, 10] == 9
    assert np.argwhere(result.replaced).tolist() == [[9, 20, 4]]


def scattered(shape, seed):
    """Two one-frame spots in every plane, as `shape(row, column)` draws them, no two in a place."""
    rng = np.random.default_rng(seed)
    grid = 4 + 5 * np.argwhere(np.ones((9, 9))) + rng.uniform(-0.5, 0.5, (81, 2))
    places = rng.permutation(grid)[:80].reshape(40, 2, 2)
    return np.array([sum(shape(*place) for place in plane) for plane in places])


@pytest.mark.parametrize("shape", [partial(spot, sigma=1), partial(spot, sigma=1.6)])
@pytest.mark.parametrize(
    ("damage", "least"),
    [({"impulses": 0.1}, 0.97), ({"impulses": 0.3}, 0.9), ({"salt_and_pepper": 0.3}, 0.93)],
    ids=str,
)
def test_brief_spots_survive_among_dense_impulses(scene, shape, damage, least):
    background, signal = scene((40, 48, 48), 0.005), 0.3 * scattered(shape, 0)
    restored = restore(simulate.damage(background + signal, **damage).image).restored
    assert least < ((restored - background) * signal).sum() / (signal**2).sum() < 1.02


@pytest.mark.parametrize("damage", [{"impulses": 0.3}, {"salt_and_pepper": 0.3}], ids=str)
def test_a_point_target_keeps_its_undamaged_values_among_dense_impulses(scene, damage):
    truth = 0.3 * scene((40, 48, 48), 0.002)
    truth[:, 30, 11] += 0.5 + 0.1 * np.sin(np.arange(40) / 6)
    image = simulate.damage(truth, **damage).image
    undamaged = np.flatnonzero((image == truth)[:, 30, 11]), 30, 11
    kept = restore(image).restored[undamaged]
    assert kept.mean() == pytest.approx(truth[undamaged].mean(), rel=0.05)


@pytest.mark.parametrize("sigma", [1, 2])
def test_denoising_keeps_the_height_of_brief_spots(scene, sigma):
    background, signal = 60 * scene((40, 48, 48)), 40 * scattered(partial(spot, sigma=sigma), 1)
    counts = np.random.default_rng(0).poisson(background + signal)
    kept = (restore(counts, denoise=True).restored - background) * signal
    assert 0.95 < kept.sum() / (signal**2).sum() < 1.03


@pytest.mark.parametrize("radians", [175, 200, 250])
def test_dense_fringes_are_not_taken_for_impulses(radians):
    surface = gaussian_filter(np.random.default_rng(3).normal(size=(40, 52, 52)), (0, 5, 5))
    assert not restore(radians * surface % (2 * np.pi)).replaced.any()


def test_crowded_blinks_keep_their_peaks():
    rng = np.random.default_rng(0)
    frames = [sum(spot(*place, 1) for place in 47 * rng.random((20, 2))) for _ in range(120)]
    counts = rng.poisson(5 + 700 * np.array(frames))
    assert not restore(counts).replaced.any()


def places(count):
    return (6 + 11 * np.argwhere(np.ones((4, 4))))[:: 16 // count]


def narrow_lines(signal, size):
    for number, (row, column) in enumerate(places(16)):
        corner = (2 + 7 * number % 33, row, column)
        signal[*(slice(at, at + n) for at, n in zip(corner, size, strict=True))] = 1


def broad_spectra(signal):
    for number, (row, column) in enumerate(places(8)):
        signal[:, row, column] = np.exp(-((np.arange(40) - 12 - 2 * number) ** 2) / 50)


def beads(signal):
    signal += sum(spot(*place, 1) for place in places(8) + 0.3)


def voltage_spikes(signal):
    signal += scattered(partial(spot, sigma=1), 1)


KEPT = {
    "one plane, as blurred as the optics": voltage_spikes,
    "a moving particle": particle,
    "two planes of 2×2 pixels": partial(narrow_lines, size=(2, 2, 2)),
    "three planes of three pixels": partial(narrow_lines, size=(3, 1, 3)),
    "two planes of 3×3 pixels": partial(narrow_lines, size=(2, 3, 3)),
    "one pixel with a broad spectrum": broad_spectra,
    "a still bead": beads,
}


def height_kept(scene, draw, rate):
    background, signal = scene((40, 48, 48), 0.005), np.zeros((40, 48, 48))
    draw(signal)
    restored = restore(simulate.damage(background + 0.3 * signal, impulses=rate).image).restored
    return np.vdot(restored - background, signal) / np.vdot(signal, 0.3 * signal)


@pytest.mark.parametrize("rate", [0, 0.003, 0.01, 0.02, 0.06, 0.1])
@pytest.mark.parametrize("shape", KEPT)
def test_every_kept_shape_keeps_its_height_among_impulses(scene, shape, rate):
    assert height_kept(scene, KEPT[shape], rate) > 0.95


@pytest.mark.parametrize("rate", [0, 0.003, 0.01, 0.02])
def test_the_smallest_line_keeps_its_height_among_a_few_impulses(scene, rate):
    """Four values. Among more impulses some are hit, and the rest match only as chance does."""
    assert height_kept(scene, partial(narrow_lines, size=(2, 1, 2)), rate) > 0.95
