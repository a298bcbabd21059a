"""Opening and reading a whole file, as a ratio to the time that the format's own library takes.

python benchmarks/reading.py [FILE ...]

It writes files of 128×512×512 values, and also takes any ND2, CZI, LIF or instrument's files given.
"""

import argparse
import importlib
import tempfile
import timeit
import warnings
from pathlib import Path

import czifile
import h5py
import liffile
import mrcfile
import nd2
import numpy as np
import rasterio
import tifffile
import zarr
from folder import header, row

from napari_mnn import io
from napari_mnn.io import rosetta


def with_h5py(path):
    with h5py.File(path) as file:
        return file["data"][...]


def with_rasterio(path):
    with rasterio.open(path) as file:
        return file.read()


def with_rosettasciio(path):
    return importlib.import_module(rosetta.readers(path)[0]).file_reader(str(path))[0]["data"]


LIBRARIES = {
    ".tif": tifffile.imread,
    ".tiff": with_rasterio,
    ".img": with_rasterio,
    ".npy": np.load,
    ".zarr": zarr.load,
    ".h5": with_h5py,
    ".mrc": mrcfile.read,
    ".nd2": nd2.imread,
    ".czi": czifile.imread,
    ".lif": liffile.imread,
}


def made(folder):
    data = np.random.default_rng(0).poisson(100, (128, 512, 512)).astype("u2")
    for name in ("imagej.tif", "ome.ome.tif", "envi.img", "numpy.npy", "zarr.zarr"):
        io.write(folder / name, io.Stack(data))
    mapped = io.Stack(data, metadata={"transform": [2, 0, 0, 0, -2, 0]})
    io.write(folder / "geotiff.tiff", mapped)
    tifffile.imwrite(folder / "deflated.tif", data, compression="zlib")
    mrcfile.write(folder / "mrc.mrc", data)
    for name, options in {"hdf5.h5": {}, "deflated.h5": {"compression": "gzip"}}.items():
        with h5py.File(folder / name, "w") as file:
            file.create_dataset("data", data=data, **options)
    return sorted(path for path in folder.iterdir() if path.suffix != ".hdr")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    given = parser.parse_args().files
    warnings.simplefilter("ignore")
    header("file", "MB", "ours over the library's time")
    with tempfile.TemporaryDirectory() as folder:
        for path in (*made(Path(folder)), *given):
            theirs = LIBRARIES.get(path.suffix, with_rosettasciio)
            readers = (lambda p=path: io.read(p).data[...]), (lambda p=path, f=theirs: f(p))
            times = [[timeit.timeit(each, number=1) for each in readers] for _ in range(7)]
            ours, library = np.min(times, axis=0)
            row(path.name, f"{readers[0]().nbytes / 1e6:.3g}", f"{ours / library:.2f}")


if __name__ == "__main__":
    main()
