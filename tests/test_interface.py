"""Axes, dtypes, masks and errors: what the three public functions promise of any array."""

import json

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import TASKS, Cancelled, complete, restore, rpca
from napari_mnn.blocks import solve, tile

every_task = pytest.mark.parametrize("task", TASKS.values())


@pytest.fixture
def damaged(scene):
    """A stack with spikes, and a mask of gaps."""
    rng = np.random.default_rng(0)
    image = scene((12, 20, 18), 0.005)
    return image + (rng.random(image.shape) < 0.005), rng.random(image.shape) < 0.1


@pytest.mark.parametrize(
    "dtype", ["u1", "i1", "<u2", ">u2", "i4", ">i8", "u8", "f2", ">f4", "f8", "longdouble"]
)
@pytest.mark.parametrize("task", [restore, complete])
def test_dtype_is_kept_and_other_values_are_untouched(damaged, task, dtype):
    image, missing = (damaged[0] * 60 + 2).astype(dtype), damaged[1]
    image.flags.writeable = False
    result = task(image, missing)
    assert result.restored.dtype == image.dtype
    assert result.replaced[missing].all()
    assert np.array_equal(result.restored[~result.replaced], image[~result.replaced])
    assert not result.sparse[missing | ~result.replaced].any()
    np.testing.assert_allclose((result.restored + result.sparse)[~missing], image[~missing], 1e-3)
    assert np.median(np.abs(result.restored[missing] - image[missing].astype(float))) <= 1


def test_fills_are_clipped_not_wrapped():
    image = np.tile(np.minimum(255, 300 - 3 * (np.arange(20) - 10) ** 2), (6, 20, 1)).astype("u1")
    missing = np.broadcast_to(image[0] == 255, image.shape)
    assert complete(image, missing, operator="laplacian4").restored[missing].min() > 240


def test_large_integers_and_offsets_keep_their_digits(damaged):
    image = (damaged[0] * 1000).astype(np.int64) + 2**60 + 1
    result = restore(image)
    assert np.array_equal(result.restored[~result.replaced], image[~result.replaced])


@every_task
@pytest.mark.parametrize(("scale", "offset"), [(1e-20, 0), (1e20, 0), (3, 1e9), (0.5, -7)])
def test_scale_and_offset_do_not_matter(damaged, task, scale, offset):
    image, missing = damaged[0].astype(float), damaged[1]
    moved = task(image * scale + offset, missing).restored
    np.testing.assert_allclose((moved - offset) / scale, task(image, missing).restored, atol=2e-3)


@every_task
@pytest.mark.parametrize("axis", [1, -1])
def test_any_axis_is_the_stack(damaged, task, axis):
    moved = task(*(np.moveaxis(array, 0, axis) for array in damaged), axis=axis)
    np.testing.assert_allclose(np.moveaxis(moved.restored, axis, 0), task(*damaged).restored)


def test_other_axes_are_separate_problems(scene):
    stacks = np.stack([scene((8, 16, 16), 0.01, seed) for seed in range(6)]).reshape(
        2, 3, 8, 16, 16
    )
    stacks[:, :, 4, 5, 6] = np.nan
    result = restore(stacks, axis=2)
    assert np.array_equal(result.restored[1, 2], restore(stacks[1, 2]).restored)


@pytest.mark.parametrize("denoise", [False, True])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((40, 44), {}),
        ((30, 34, 3), {"channel_axis": -1}),
        ((10, 24, 24, 3), {"channel_axis": -1}),
        ((20, 300), {"spatial_axes": (1,)}),
        ((8, 12, 30, 14), {"spatial_axes": (1, 2, 3)}),
    ],
)
def test_layouts_repair_a_spike_and_a_gap(shape, options, denoise):
    truth = sum(np.sin(grid / 7) for grid in np.indices(shape))
    image = truth + np.random.default_rng(0).normal(0, 0.01, shape)
    image.flat[image.size // 2 + 7], image.flat[image.size // 3 + 5] = 50, np.inf
    result = restore(image, denoise=denoise, **options)
    assert result.replaced.sum() == 2
    assert np.abs(result.restored - truth).max() < 0.1


@every_task
def test_every_way_to_mark_missing_values_agrees(damaged, task):
    image, plane = damaged[0], damaged[1][0]
    full = np.broadcast_to(plane, image.shape)
    expected = task(image, full).restored
    for arguments in [
        (image, plane),
        (image, plane[None] * np.uint8(7)),
        (image, da.from_array(plane, 7)),
        (np.where(full, np.nan, image),),
        (np.where(full, -np.inf, image),),
        (np.ma.array(image, mask=full),),
    ]:
        assert np.array_equal(task(*arguments).restored, expected)


@every_task
def test_what_is_outside_the_scene_is_neither_fitted_nor_filled(damaged, task):
    image, missing = damaged
    outside = np.zeros(image.shape[1:], bool)
    outside[:6] = True
    first = task(np.where(outside, np.float32(-9999.9), image), missing, nodata=-9999.9)
    second = task(np.where(outside, np.nan, image), missing, ignore=outside)
    assert np.all(first.restored[:, outside] == np.float32(-9999.9))
    assert np.isnan(second.restored[:, outside]).all()
    assert not first.replaced[:, outside].any()
    assert np.array_equal(first.restored[:, ~outside], second.restored[:, ~outside])


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([1, 2, 5, 9]), min_size=2, max_size=4),
    st.sampled_from(["constant", "planes", "random", "wild"]),
    st.sampled_from([*TASKS, "denoise"]),
    st.sampled_from([0, 0.3]),
)
def test_small_and_constant_stacks_just_work(shape, content, name, gaps):
    rng = np.random.default_rng(0)
    image = {
        "constant": np.full(shape, 7.0),
        "planes": np.indices(shape)[0] * 1.0,
        "random": rng.normal(size=shape),
        "wild": (rng.standard_cauchy(shape) ** 9).clip(-1e37, 1e37),
    }[content].astype(np.float32)
    missing = rng.random(shape) < gaps
    missing[..., 0, 0] = False
    result = (
        restore(image, missing, denoise=True) if name == "denoise" else TASKS[name](image, missing)
    )
    assert np.isfinite(result.restored).all()
    json.dumps(result.report, allow_nan=False)
    if content == "constant":
        np.testing.assert_allclose(result.restored, 7, rtol=1e-5)
        assert np.array_equal(result.replaced, missing)


@every_task
@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (np.ones((5, 8, 8)), {"missing": np.ones((5, 8))}, r"shape \(5, 8\).*\(8, 8\)"),
        (np.ones((5, 8, 8)), {"axis": 3}, "axis=3 does not exist"),
        (np.ones((5, 8, 8)), {"axis": 1.5}, "whole number"),
        (np.ones((5, 8, 8)), {"spatial_axes": (0, 1)}, "same axis"),
        (np.ones((5, 8, 3)), {}, "channel_axis=-1.*axis=-1"),
        (np.ones((5, 8, 8)), {"missing": np.ones((8, 8))}, "Nothing is observed"),
        (np.full((5, 8, 8), np.nan), {}, "Nothing is observed"),
        (np.ones((5, 8, 8)), {"nodata": 1}, "Nothing is observed"),
        (np.ones((5, 0, 8)), {}, "empty"),
        (np.ones(8), {}, "at least two axes"),
        (np.ones((5, 8, 8), complex), {}, "complex"),
        (np.full((5, 8, 8), "a"), {}, "text"),
        (np.ones((5, 8, 8)), {"tile": 0}, "tile=0"),
        (np.ones((5, 8, 8)), {"device": "cuda:99"}, "cuda:99.*not available"),
        (np.ones((5, 8, 8)), {"device": "tpu"}, "tpu.*unknown"),
    ],
)
def test_bad_input_names_its_cause(task, image, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        task(image, **options)


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        (rpca, {"operator": "prewitt"}, "unknown. Use identity"),
        (rpca, {"operator": [[0, 0]]}, "not all zero"),
        (rpca, {"spatial_axes": (2,)}, "needs 2 spatial axes"),
        (rpca, {"weight": -1}, "weight=-1"),
        (complete, {"sigma": np.nan}, "sigma=nan"),
        (restore, {"sensitivity": 0}, "sensitivity=0"),
        (restore, {"channel_axis": 0, "tile": (1, 2, 2)}, "at least 4"),
        (restore, {"offset": 100}, "gain"),
        (restore, {"stripes": "diagonal"}, "rows"),
        (restore, {"denoise": "no"}, "True or False"),
    ],
)
def test_bad_options_name_their_cause(task, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        task(np.ones((5, 8, 8)), **options)


@every_task
def test_progress_rises_to_one_and_can_cancel(scene, task):
    image, seen = scene((20, 60, 60), 0.01), []
    task(image, tile=24, progress=seen.append)
    assert (seen[0], seen[-1], seen) == (0, 1, sorted(seen))

    def cancel(share):
        seen.append(share)
        if share > 0:
            raise Cancelled

    with pytest.raises(Cancelled):
        task(image, tile=24, progress=cancel)
    assert seen[-1] < 1


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """NumPy cannot read a tensor, and a tensor made without a device is on the wrong one."""
    import torch

    def refuse(*arguments, **options):
        raise TypeError("A tensor on a GPU cannot be read by NumPy.")

    def solve_tiles(*arguments):
        with torch.device("meta"):
            return tile.solve_tiles(*arguments)

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    monkeypatch.setattr(solve, "solve_tiles", solve_tiles)


@pytest.mark.parametrize(
    ("task", "options"),
    [(restore, {}), (restore, {"denoise": True}), (rpca, {}), (complete, {"operator": "identity"})],
)
def test_pytorch_runs_the_same_solver(scene, task, options, as_on_a_gpu):
    rng = np.random.default_rng(0)
    image = scene((16, 50, 75), 0.005)
    hit = rng.random(image.shape) < np.where(np.arange(16) == 5, 0.6, 0.15)[:, None, None]
    image[:, :25, :50] = np.where(hit, 1, image)[:, :25, :50]
    image[..., 50:] = np.where(hit, rng.random(image.shape), image)[..., 50:]
    image[:, 35:] = np.where(rng.random((16, 15, 75)) < 0.1, np.nan, image[:, 35:])
    ours, theirs = (task(image, tile=20, device=d, **options) for d in ("cpu", "torch:cpu"))
    assert np.mean(np.abs(ours.restored - theirs.restored) < 1e-3) > 0.999


def test_a_tile_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="limit of 512"):
        restore(np.ones((2, 600, 600)), tile=600)


@pytest.mark.parametrize("dtype", ["u2", "f8", "longdouble"])
def test_pytorch_blends_windows_defects_and_lost_planes(scene, dtype, as_on_a_gpu):
    image, missing = 1000 * scene((30, 150, 150), 0.004) + 50, np.zeros((30, 150, 150), bool)
    image[9, 20, 130] += 900
    image[:, 130, 20] += 900
    missing[4, :70, :70] = True
    ours, theirs = (restore(image.astype(dtype), missing, device=d) for d in ("cpu", "torch:cpu"))
    assert theirs.replaced[9, 20, 130] and theirs.replaced[:, 130, 20].all()
    np.testing.assert_allclose(theirs.restored, ours.restored, atol=1)
