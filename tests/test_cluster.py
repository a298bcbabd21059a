"""The same graph on a cluster: with and without shared files, and when a worker dies."""

import json
import os
import threading

import dask.array as da
import numpy as np
import psutil
import pytest
import zarr
from distributed import Client, LocalCluster

from napari_mnn import Cancelled, restore
from napari_mnn.blocks import graph, tiling
from napari_mnn.blocks.sink import StoreSink
from napari_mnn.blocks.source import Source

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
OPTIONS = {"tile": (16, 24, 24), "stripes": "columns"}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch, caplog):
    monkeypatch.setattr(tiling, "BLOCK_VALUES", 30_000)
    caplog.set_level(50, "distributed.scheduler")  # it cannot format its message on a lost worker


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def image(scene):
    rng, truth = np.random.default_rng(0), scene((50, 60, 75), 0.005)
    image = (1000 * truth + 100 + 2000 * (rng.random(truth.shape) < 0.0005)).astype(np.float32)
    image[:, 5:35, 5:35] = np.nan
    return image


@pytest.fixture
def stored(image, tmp_path):
    return zarr.create_array(tmp_path / "in.zarr", data=image, chunks=(9, 31, 17))


def assert_as_here(result, image):
    expected = restore(image, **OPTIONS)
    for name in ("restored", "sparse", "replaced", "noise"):
        np.testing.assert_array_equal(getattr(result, name), getattr(expected, name))
    np.testing.assert_equal(result.events, expected.events)
    assert json.dumps(result.report | {"seconds": 0}) == json.dumps(
        expected.report | {"seconds": 0}
    )


def test_workers_read_and_write_the_stores_themselves(client, image, stored, tmp_path, monkeypatch):
    seen = []
    with monkeypatch.context() as patch:
        patch.delattr(Source, "block")  # in this process only
        patch.delattr(StoreSink, "writing")
        result = restore(
            stored, store=tmp_path / "r", client=client, progress=seen.append, **OPTIONS
        )
    assert_as_here(result, image)
    assert (seen[0], seen[-1], seen) == (0, 1, sorted(seen))


@pytest.mark.parametrize("kind", ["only here", "unpicklable", "persisted"])
def test_what_workers_cannot_reach_passes_through_the_caller(client, image, tmp_path, kind):
    here, lock = os.getpid(), threading.Lock()
    source = da.from_array(image, chunks=20)
    source = {
        "only here": source.map_blocks(lambda part: part * (os.getpid() == here) + 0, meta=image),
        "unpicklable": source.map_blocks(lambda part: lock and part, meta=image, name="locked"),
        "persisted": client.persist(source),
    }[kind]
    assert_as_here(restore(source, store=tmp_path / "r", client=client, **OPTIONS), image)


def test_workers_return_no_tensors_to_a_caller_that_may_have_no_gpu(client, image, monkeypatch):
    import torch

    monkeypatch.delattr(torch, "asarray")  # in this process only
    options = {"tile": 24, "outliers": False}
    result = restore(image[:9], device="torch:cpu", client=client, **options)
    np.testing.assert_allclose(result.restored, restore(image[:9], **options).restored, atol=0.5)


def test_a_stopped_run_lets_no_task_write_any_more(client, image, stored, tmp_path, monkeypatch):
    def stop(share):
        if share > 0.1:
            raise Cancelled

    jobs, build = [], graph.build
    monkeypatch.setattr(graph, "build", lambda job, *rest: jobs.append(job) or build(job, *rest))
    with pytest.raises(Cancelled):
        restore(stored, store=tmp_path / "r", client=client, progress=stop, **OPTIONS)
    with pytest.raises(FileNotFoundError), jobs[0].sink.writing(np.s_[:1, :1, :1], "0-0-0", 0):
        pass
    assert_as_here(restore(stored, store=tmp_path / "r", client=client, **OPTIONS), image)


@pytest.mark.parametrize("shared", [False, True])
def test_a_worker_may_die(client, image, stored, tmp_path, shared):
    client.wait_for_workers(2)
    victims = [min(client.run(os.getpid).values())]

    def kill(share):
        if share > 0.1 and victims:
            psutil.Process(victims.pop()).kill()

    store = tmp_path / "r" if shared else None
    result = restore(stored, store=store, client=client, progress=kill, **OPTIONS)
    assert not victims
    assert_as_here(result, image)
