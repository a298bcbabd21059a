"""Memory and time as stacks grow. Each run is a process of its own (Linux or macOS).

python benchmarks/scale.py growth      ten times larger, in space and along the stack
python benchmarks/scale.py memory      the working memory of each task, beyond input and results
python benchmarks/scale.py large [GB]  Zarr to Zarr, from chunks of one plane (default 4 GB)
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from napari_mnn import TASKS, restore


def planes(shape):
    """A uint16 movie of drifting waves with noise and spikes, a plane at a time."""
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[: shape[1], : shape[2]]
    waves = np.float32([np.sin(rows / 9 + k) * np.cos(columns / 13 + k) for k in (0, 1.5)])
    for t in range(shape[0]):
        plane = 2000 + 500 * (np.sin(t / 20) * waves[0] + np.cos(t / 20) * waves[1])
        plane += 20 * rng.standard_normal(shape[1:], np.float32)
        plane.flat[rng.integers(plane.size, size=plane.size // 2000)] += 3000
        yield plane.astype(np.uint16)


def peak():
    scale = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale


def on_disk(shape):
    with tempfile.TemporaryDirectory() as folder:
        source = zarr.create_array(
            Path(folder) / "in", shape=shape, chunks=(1, *shape[1:]), dtype="u2"
        )
        for t, plane in enumerate(planes(shape)):
            source[t] = plane
        restore(source[:9, :64, :64], store=Path(folder) / "warm")
        report = restore(source, store=Path(folder) / "out").report
    return report["seconds"], peak()


def in_memory(shape, dtype, task, options):
    image = np.fromiter(planes(shape), (dtype, shape[1:]), shape[0])
    missing = np.arange(shape[1] * shape[2]).reshape(shape[1:]) % 7 == 0
    result = TASKS[task](image, missing if task == "complete" else None, **options)
    arrays = (image, result.restored, result.sparse, result.replaced, result.noise)
    return peak() - sum(array.nbytes for array in arrays if array is not None)


def apart(function, *arguments):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def main(what="growth", gigabytes="4"):
    if what == "growth":
        small, _ = apart(on_disk, (232, 256, 256))
        for shape in ((2320, 256, 256), (232, 810, 810)):
            print(
                f"{shape}: {apart(on_disk, shape)[0] / small:.1f} times the time of a tenth of it"
            )
    elif what == "memory":
        for job in [
            ((200, 512, 512), "uint16", "restore", {}),
            ((200, 400, 400), "uint16", "restore", {"denoise": True}),
            ((200, 400, 400), "float64", "restore", {"denoise": True}),
            ((200, 400, 400), "uint16", "rpca", {}),
            ((128, 256, 256), "uint16", "rpca", {}),
            ((128, 256, 256), "uint16", "complete", {}),
        ]:
            print(*job, f"{apart(in_memory, *job) / 1e6:.0f} MB, with Python and its libraries")
    else:
        shape = (round(float(gigabytes) * 1e9 / (2 * 1024**2)), 1024, 1024)
        start = time.perf_counter()
        seconds, most = apart(on_disk, shape)
        print(f"{shape}: {seconds:.0f} s of {time.perf_counter() - start:.0f}, {most / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
