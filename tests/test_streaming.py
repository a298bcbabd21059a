"""Lazy input, stores, resuming and clusters all give the answer of a plain call."""

import threading

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from napari_mnn import Cancelled, TooLargeError, diagnose, open_result, restore
from napari_mnn.blocks import spool, survey, tiling

TILE = (16, 24, 24)


@pytest.fixture(scope="module")
def image(scene):
    rng, truth = np.random.default_rng(0), scene((70, 60, 75), 0.005)
    return (1000 * truth + 100 + 2000 * (rng.random(truth.shape) < 0.002)).astype(np.float32)


@pytest.fixture(scope="module", autouse=True)
def _small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tiling, "BLOCK_VALUES", 60_000)
        yield


@pytest.fixture(scope="module")
def expected(image, _small_blocks):
    return restore(image, tile=TILE)


def assert_same(result, expected):
    for name in ("restored", "sparse", "replaced"):
        np.testing.assert_allclose(getattr(result, name), getattr(expected, name), atol=2e-3)
    assert result.report["outlier_share"] == expected.report["outlier_share"] > 0


def stop_at(limit):
    def progress(share):
        if share > limit:
            raise Cancelled

    return progress


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.integers(1, 70), st.integers(0, 16))
def test_tile_weights_add_up_and_blocks_share_out_the_axis(length, size, overlap):
    plan = tiling.Tiling.plan((length, 1), (size, 1), (overlap, 0), tiling.BLOCK_VALUES // 99)
    total, owners = np.zeros((2, length, 1))
    for tile, windows in tiling.tiles(plan.extent, plan.size, plan.overlap):
        total[tile] += tiling.weight(windows)
    for block in np.ndindex(plan.counts):
        assert plan.own(block)[0].start % plan.chunk[0] == 0
        owners[plan.own(block)] += 1
    np.testing.assert_allclose(total, 1, atol=1e-6)
    assert (owners == 1).all()


def test_cores_do_not_change_the_answer(image, expected):
    with dask.config.set(num_workers=1):
        assert_same(restore(image, tile=TILE), expected)


def test_one_block_finds_the_same_faults(image, expected, monkeypatch):
    monkeypatch.setattr(tiling, "BLOCK_VALUES", image.size)
    result = restore(image, tile=TILE)
    assert np.sum(result.replaced != expected.replaced) < 0.01 * expected.replaced.sum()
    both = result.replaced & expected.replaced
    assert np.std((result.restored - expected.restored)[both]) < 5  # the noise


def test_planes_of_a_lazy_input_are_read_once(image, expected, monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY_BYTES", 0)
    reads = []

    def load(index):
        reads.append(index)
        return image[index]

    planes = [da.from_delayed(dask.delayed(load)(i), image.shape[1:], "f4") for i in range(70)]
    assert_same(restore(da.stack(planes), tile=TILE), expected)
    assert sorted(reads) == list(range(70))


def test_zarr_to_zarr(image, expected, tmp_path):
    source = zarr.create_array(tmp_path / "in.zarr", data=image, chunks=(9, 31, 17))
    result = restore(source, tile=TILE, store=tmp_path / "out.zarr")
    assert isinstance(result.restored, da.Array)
    assert_same(result, expected)
    assert open_result(tmp_path / "out.zarr").report == result.report
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.zarr", "out.zarr"]


@pytest.mark.parametrize("denoise", [False, True])
def test_a_stopped_run_resumes(image, tmp_path, denoise):
    store, options = tmp_path / "out.zarr", {"tile": TILE, "denoise": denoise}
    for limit in (0.7, 0.1):
        with pytest.raises(Cancelled):
            restore(image, store=store, progress=stop_at(limit), **options)
    assert not store.exists()
    with pytest.raises(ValueError, match="not a finished"):
        open_result(f"{store}.partial")
    markers = (tmp_path / "out.zarr.partial/finished-blocks").iterdir()
    chunk = f"restored/c/{min(markers).name.replace('-', '/')}"
    written = (tmp_path / "out.zarr.partial" / chunk).stat().st_mtime_ns
    assert_same(restore(image, store=store, **options), restore(image, **options))
    assert (store / chunk).stat().st_mtime_ns == written


@pytest.mark.parametrize("change", ["input", "settings"])
def test_another_job_does_not_resume(image, expected, tmp_path, change):
    other = {"input": (image + 5, 1), "settings": (image, 0.01)}[change]
    store = tmp_path / "out.zarr"
    with pytest.raises(Cancelled):
        restore(other[0], sensitivity=other[1], tile=TILE, store=store, progress=stop_at(0.8))
    assert_same(restore(image, tile=TILE, store=store), expected)


def test_a_full_disk_leaves_no_result(image, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(zarr.Array, "__setitem__", full)
    with pytest.raises(OSError, match="No space"):
        restore(image[:9], store=tmp_path / "out.zarr")
    assert not (tmp_path / "out.zarr").exists()


def test_nothing_is_overwritten_unless_asked_and_never_the_input(image, tmp_path):
    store, folder = tmp_path / "out.zarr", tmp_path / "thesis"
    first = restore(image[:9], store=store)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        restore(image[:9], store=store)
    for itself in (first.restored, first.restored[1:] + 1, zarr.open(store / "restored")):
        with pytest.raises(ValueError, match="overwrite the input"):
            restore(itself, store=store, overwrite=True)
    for name in ("thesis", "other.partial"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "draft.txt").write_text("precious")
    for target in (folder, tmp_path / "other"):
        with pytest.raises(FileExistsError):
            restore(image[:9], store=target, overwrite=True)
    assert len(list(tmp_path.glob("*/draft.txt"))) == 2
    assert restore(image[:5], store=store, overwrite=True).restored.shape[0] == 5


def test_a_store_of_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    group = zarr.create_group(
        tmp_path, attributes={"napari_mnn": {"format": 1, "report": {"a": 1}}}
    )
    for name in ("restored", "sparse", "replaced"):
        group.create_array(name, data=np.ones((2, 5, 5)))
    result = open_result(tmp_path)
    assert (result.report, result.sparse.sum().compute(), result.noise) == ({"a": 1}, 50, None)
    group.attrs["napari_mnn"] = {"format": 2}
    with pytest.raises(ValueError, match="Upgrade"):
        open_result(tmp_path)


def test_a_result_too_large_for_memory_is_refused_at_once():
    with pytest.raises(TooLargeError, match=r"7000\.0 GB.*store="):
        restore(da.zeros((10_000,) * 3, dtype="u2", chunks=(100, -1, -1)))


def test_a_long_stack_is_surveyed_in_stretches_as_in_one(scene, monkeypatch):
    image = scene((520, 20, 20), 0.01)
    image[:, 4, 5] += 0.5
    image[173], image[400] = image[172], 0
    whole = diagnose(image)
    monkeypatch.setattr(survey, "STRETCH_VALUES", 1)
    parts = diagnose(image)
    assert parts.report == whole.report
    assert (parts.report["repeated_planes"], parts.defects.sum()) == ([173], 1)


def test_planning_does_not_go_through_the_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "BLOCK_VALUES", 2**24)
    plan = tiling.Tiling.plan((3 * 10**12, 512, 512), (64, 52, 52), (12, 6, 6), 1)
    assert tiling.BLOCK_VALUES / 2 < np.prod(plan.block) < 1.1 * tiling.BLOCK_VALUES


def test_a_run_leaves_no_threads(image):
    before = set(threading.enumerate())
    with pytest.raises(Cancelled):
        restore(image, tile=TILE, progress=stop_at(0.2))
    assert set(threading.enumerate()) <= before
