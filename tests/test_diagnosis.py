"""`diagnose`, and the table of events."""

import dataclasses
import json

import dask.array as da
import numpy as np
import pytest
from scipy.signal import lfilter

from napari_mnn import diagnose, open_result, restore, rpca, simulate

SHAPE = (32, 48, 48)


@pytest.fixture(scope="module")
def hit(scene):
    image = scene(SHAPE, 0.005)
    image[:, 7, 40] += 0.3
    image[4, 20:22, 11] += [2, 1]
    image[25, :, 30] = -1
    return image


@pytest.mark.parametrize("gain", [1, 4.5])
def test_the_gain_is_measured(scene, gain):
    image = 100 + gain * np.random.default_rng(0).poisson(5 + 200 * scene(SHAPE) ** 2)
    assert diagnose(image).report["noise"]["gain"] == pytest.approx(gain, rel=0.2)


def test_the_level_and_the_correlation_of_noise_are_measured(scene):
    white = np.random.default_rng(0).normal(0, 0.05, SHAPE)
    noise = diagnose(scene(SHAPE) + white).report["noise"]
    assert noise["level"] == pytest.approx(0.05, rel=0.1)
    assert noise["correlation"] == pytest.approx([0, 0, 0], abs=0.1)
    noise = diagnose(scene(SHAPE) + lfilter([1], [1, -0.5], white)).report["noise"]
    assert noise["correlation"] == pytest.approx([0, 0, 0.5], abs=0.1)


@pytest.mark.parametrize("rate", [0, 0.03, 0.4])
@pytest.mark.parametrize("kind", ["impulses", "salt_and_pepper"])
def test_the_rate_of_impulses_is_measured(scene, kind, rate):
    image = simulate.damage(scene(SHAPE, 0.005), **{kind: rate}).image
    assert sum(diagnose(image).report["impulses"].values()) == pytest.approx(rate, rel=0.2)


def test_moving_texture_does_not_hide_impulses(scene):
    image = scene(SHAPE, 0.005)
    image[:, :, :8] = np.random.default_rng(1).choice([0.02, 0.98], (32, 48, 8))
    found = diagnose(simulate.damage(image + scene(SHAPE) / 50, impulses=0.05).image)
    assert found.report["impulses"]["random"] == pytest.approx(0.05, rel=0.3)


def test_gaps_look_like_neither_impulses_nor_defects(scene):
    found = diagnose(*simulate.damage(scene((64, 48, 48), 0.05), gaps=0.95))
    assert not any(found.report["impulses"].values())
    assert not found.defects.any()


def test_shifted_and_repeated_planes_are_reported(scene):
    image = scene(SHAPE, 0.005)
    image[2], image[20] = np.roll(image[2], 5, axis=1), image[19]
    report = diagnose(image).report
    assert (round(report["motion"]), report["repeated_planes"]) == (5, [20])


@pytest.mark.parametrize("axis", range(3))
def test_defects_broadcast_against_the_image(hit, axis):
    found = diagnose(np.moveaxis(hit, 0, axis), axis=axis)
    assert np.argwhere(np.moveaxis(found.defects, axis, 0)).tolist() == [[0, 7, 40]]
    assert "defects=False" in json.loads(json.dumps(found.report))["findings"][0]
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.report = {}


def test_a_diagnosis_is_reused_for_its_own_image_only(hit):
    found = diagnose(hit)
    np.testing.assert_array_equal(restore(hit, diagnosis=found).restored, restore(hit).restored)
    with pytest.raises(ValueError, match="of another image"):
        restore(hit[:9], diagnosis=found)
    with pytest.raises(TypeError, match="what diagnose"):
        restore(hit, diagnosis=found.report)


def test_a_long_stack_is_read_once_beyond_its_sample(scene):
    image, reads = np.tile(scene((50, 24, 24), 0.01), (40, 1, 1)), []

    def count(planes):
        reads.append(len(planes))
        return planes

    diagnose(da.from_array(image, (1, 24, 24)).map_blocks(count, meta=image[:0]))
    assert len(image) <= sum(reads) <= len(image) + 64


def test_events_say_what_was_replaced_where_and_how_large(hit):
    events = restore(hit).events
    assert events["kind"].tolist() == ["ray", "line", "defect"]
    assert events["size"].tolist() == [2, 48, 32]
    assert events["position-0"][:2].tolist() == [4, 25]
    assert events["position-2"].tolist() == [11, 30, 40]
    assert events["height"][[0, 2]] == pytest.approx([2, 0.3], abs=0.03)
    assert rpca(hit).events is None


def test_among_dense_impulses_the_largest_are_listed(scene):
    result = restore(simulate.damage(scene(SHAPE, 0.005), impulses=0.3).image)
    at = tuple(result.events[f"position-{axis}"] for axis in range(3))
    np.testing.assert_array_equal(result.events["height"], result.sparse[at])
    largest = np.sort(np.abs(result.sparse), axis=None)[::-1][:10_000]
    np.testing.assert_array_equal(np.abs(result.events["height"]), largest)


@pytest.mark.parametrize("damaged", [False, True])
def test_events_are_stored(scene, hit, tmp_path, damaged):
    image = hit if damaged else scene(SHAPE, 0.005)
    for overwrite in False, True:
        restore(image, store=tmp_path / "r.zarr", overwrite=overwrite)
    np.testing.assert_equal(open_result(tmp_path / "r.zarr").events, restore(image).events)
