"""Memory and time as stacks grow. Each run is a process of its own (Linux or macOS).

python benchmarks/scale.py growth      ten times the pixels, planes, files and independent stacks
python benchmarks/scale.py memory      the working memory of each task, beyond input and results
python benchmarks/scale.py large [GB]  Zarr to Zarr, from chunks of one plane (default 4 GB)
python benchmarks/scale.py denoised [GB]   the same with denoise=True
"""

import multiprocessing
import resource
import sys
import tempfile
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import zarr

from napari_mnn import TASKS, restore


def planes(shape):
    """A uint16 movie of drifting waves with noise and rare spikes, a plane at a time."""
    rng = np.random.default_rng(0)
    rows, columns = np.ogrid[: shape[1], : shape[2]]
    waves = np.float32([np.sin(rows / 9 + k) * np.cos(columns / 13 + k) for k in (0, 1.5)])
    for t in range(shape[0]):
        plane = 2000 + 500 * (np.sin(t / 20) * waves[0] + np.cos(t / 20) * waves[1])
        plane += 20 * rng.standard_normal(shape[1:], np.float32)
        plane.flat[rng.integers(plane.size, size=rng.poisson(plane.size / 100_000))] += 3000
        yield plane.astype(np.uint16)


def peak():
    scale = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * scale


def write_movie(path, shape):
    source = zarr.create_array(path, shape=shape, chunks=(1, *shape[1:]), dtype="u2")
    for t, plane in enumerate(planes(shape)):
        source[t] = plane
    return source


def write_files(folder, shape):
    """A file for each plane, read as dask's documentation shows."""
    folder.mkdir()
    for t, plane in enumerate(planes(shape)):
        np.save(folder / f"{t}.npy", plane)
    loads = (dask.delayed(np.load)(folder / f"{t}.npy") for t in range(shape[0]))
    return da.stack([da.from_delayed(load, shape[1:], "u2") for load in loads])


def write_stacks(path, shape):
    movie = np.array(list(planes(shape[1:])))
    return zarr.create_array(path, data=np.stack([movie] * shape[0]), chunks=(1, *shape[1:]))


def on_disk(shape, write=write_movie, denoise=False):
    with tempfile.TemporaryDirectory() as folder:
        source = write(Path(folder) / "in", shape)
        restore(np.array(list(planes((9, 99, 99)))), store=Path(folder) / "warm")
        result = restore(source, axis=-3, denoise=denoise, store=Path(folder) / "out")
    return result.report["seconds"], peak()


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
        for name, write, *shapes in [
            ("pixels", write_movie, (128, 512, 512), (128, 1620, 1620)),
            ("planes", write_movie, (256, 512, 512), (2560, 512, 512)),
            ("files", write_files, (1000, 256, 256), (10_000, 256, 256)),
            ("stacks", write_stacks, (24, 40, 64, 64), (240, 40, 64, 64)),
        ]:
            (small, _), (large, most) = (apart(on_disk, shape, write) for shape in shapes)
            print(
                f"{name}, from {shapes[0]}: {large / small:.1f} times the time, {most / 1e9:.2f} GB"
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
        seconds, most = apart(on_disk, shape, write_movie, what == "denoised")
        print(f"{shape}: {seconds:.0f} s, {most / 1e9:.2f} GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
