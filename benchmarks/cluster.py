"""Does the graph scale? Needs the `cluster` extra.

python benchmarks/cluster.py share    the caller's share of CPU time, Zarr to Zarr
python benchmarks/cluster.py graph    256 workers on 1 TB, with each task replaced by a wait
"""

import math
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import zarr
from dask.task_spec import Task
from distributed import Client, LocalCluster
from scale import write_movie

from napari_mnn import Cancelled, job, restore
from napari_mnn.blocks import graph
from napari_mnn.blocks.progress import Progress
from napari_mnn.blocks.workers import Cluster, Site

LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
TERABYTE, WORKERS = (120_000, 2048, 2048), 256

SECONDS = {"solve_block": 0.7, "follow": 3.0, "sample": 0.1, "search": 0.5}
"""About what one core takes for these tasks, in a repair of rare spikes."""


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


def share():
    """The scheduler runs in the caller's process, and counts towards its share."""
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        everyone = [psutil.Process(), *psutil.Process().children(recursive=True)]
        for planes, denoise in (20, False), (2000, False), (256, True):
            source = write_movie(Path(folder) / f"in{planes}", (planes, 512, 512))
            before = np.array([cpu_seconds(process) for process in everyone])
            restore(source, denoise=denoise, client=client, store=Path(folder) / f"out{planes}")
            used = np.array([cpu_seconds(process) for process in everyone]) - before
            if planes > 20:  # the first run imports
                print(f"{source.shape}, {denoise=}: {used[0] / used.sum():.1%}")


def wait(seconds, *results):
    time.sleep(seconds)


def the_real_graph():
    """Stops a call of `restore` where it would start to work."""

    def build(planned, *arguments):
        blocks = {(): np.ndindex(planned.tiling.counts)}
        raise Cancelled(*graph.build(planned, Site(), blocks, wide=False))

    job.execute = build
    with tempfile.TemporaryDirectory() as folder:
        source = zarr.create_array(f"{folder}/in", shape=TERABYTE, chunks=(256,) * 3, dtype="u2")
        try:
            restore(source, store=f"{folder}/out")
        except Cancelled as stop:
            return stop.args


def busy():
    start = time.perf_counter()
    tasks, keys, counted = the_real_graph()
    print(f"{len(tasks):,} tasks for {2 * math.prod(TERABYTE) / 1e12:.2f} TB", end=", ")
    print(f"built in {time.perf_counter() - start:.1f} s")
    with (
        LocalCluster(n_workers=2, threads_per_worker=WORKERS // 2, **LOCAL) as cluster,
        Client(cluster) as client,
    ):
        client.run(wait, 0)
        for slower in 0, 1:
            waits, total = {}, 0
            for key, task in tasks.items():
                seconds = slower * SECONDS.get(key[0].rpartition("-")[0], 0)
                needs = [tasks[other].ref() for other in task.dependencies]
                waits[key], total = Task(key, wait, seconds, *needs), total + seconds
            start = time.perf_counter()
            Cluster(client, Progress(None, len(counted))).run(waits, keys, counted)
            taken = time.perf_counter() - start
            print(f"{'With' if slower else 'Without'} waits: {taken:.0f} s", end=", ")
            print(f"{len(tasks) / taken:.0f} tasks a second, {total / taken / WORKERS:.0%} busy")
            while client.who_has():
                time.sleep(0.5)


if __name__ == "__main__":
    {"share": share, "graph": busy}[sys.argv[1]]()
