import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from napari_mnn import io
from napari_mnn.io import lazy

CUBE = np.arange(5 * 6 * 7, dtype=">i2").reshape(5, 6, 7)


@pytest.fixture(scope="module")
def on_disk(tmp_path_factory):
    path = tmp_path_factory.mktemp("lazy") / "cube.npy"
    np.save(path, np.asfortranarray(CUBE))
    return io.read(path).data


@settings(max_examples=200, derandomize=True, deadline=None)
@given(hnp.basic_indices(CUBE.shape, allow_newaxis=True))
def test_slices_as_numpy_does(on_disk, index):
    np.testing.assert_array_equal(on_disk[index], CUBE[index].astype("i2"), strict=True)


@pytest.mark.parametrize("index", [[3, 1], np.s_[:, [4, 2], [1, 5]], np.s_[1, :, [-1, 2]], []])
def test_takes_lists_of_indices(on_disk, index):
    np.testing.assert_array_equal(on_disk[index], CUBE[index])


@pytest.mark.parametrize("index", [5, (0, 0, 0, 0), (0, -7)])
def test_refuses_an_index_out_of_range(on_disk, index):
    with pytest.raises(IndexError):
        on_disk[index]


def test_reads_through_small_windows(on_disk, monkeypatch):
    monkeypatch.setattr(lazy, "_WINDOW_BYTES", 130)
    np.testing.assert_array_equal(on_disk[1:, :, ::2], CUBE[1:, :, ::2])
    np.testing.assert_array_equal(on_disk, CUBE)


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".hdr", ".zarr"])
def test_travels_without_its_values(tmp_path, suffix):
    cube = np.random.default_rng(0).random((8, 64, 64))
    io.write(tmp_path / f"cube{suffix}", io.Stack(cube))
    packed = pickle.dumps(io.read(tmp_path / f"cube{suffix}").data)
    assert len(packed) < cube.nbytes / 20
    np.testing.assert_array_equal(pickle.loads(packed)[2:4], cube[2:4])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.tuples(*(st.integers(1, n) for n in CUBE.shape)), st.integers(2, 500))
def test_raw_blocks_land_in_their_places(tmp_path_factory, chunks, budget):
    path = tmp_path_factory.mktemp("raw") / "cube.npy"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("napari_mnn.blocks.chunks.PIECE_BYTES", budget)
        io.write(path, io.Stack(da.from_array(CUBE, chunks)))
    np.testing.assert_array_equal(np.load(path), CUBE)


class Counted:
    """Chunked like a result's store, and counts what is asked of it."""

    shape, dtype, chunks = (8, 64, 64), np.dtype("u2"), (4, 16, 16)

    def __init__(self):
        self.reads, self.largest = np.zeros(self.shape, int), 0

    def __getitem__(self, box):
        self.reads[box] += 1
        self.largest = max(self.largest, 2 * self.reads[box].size)
        return np.ones(self.reads[box].shape, self.dtype)


@pytest.mark.parametrize("suffix", [".npy", ".tif", ".ome.tif", ".bip", ".zarr", ".ome.zarr"])
@pytest.mark.parametrize("metadata", [{}, {"transform": [2, 0, 0, 0, -2, 0]}])
def test_writers_read_each_value_once_in_small_blocks(tmp_path, monkeypatch, suffix, metadata):
    monkeypatch.setattr("napari_mnn.blocks.chunks.PIECE_BYTES", 8192)
    monkeypatch.setattr("napari_mnn.io.zarrs._CHUNK_BYTES", 4096)
    source = Counted()
    io.write(tmp_path / f"cube{suffix}", io.Stack(source, metadata=metadata))
    assert (source.reads == 1).all()
    assert source.largest <= 8192
    assert np.all(io.read(tmp_path / f"cube{suffix}").data[:] == 1)


def test_importing_loads_no_formats_library():
    script = "import sys, napari_mnn.io, napari_mnn.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"tifffile", "zarr", "h5py", "rasterio", "scipy.io"} & set(loaded)
