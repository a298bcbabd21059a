import os
import sys
from pathlib import Path

import numpy as np
import pytest

from napari_mnn import Cancelled, io

CUBE = np.random.default_rng(0).random((5, 40, 50), dtype="f4")
NAMES = ["a.tif", "a.ome.tif", "a.zarr", "a.ome.zarr", "a.npy", "a.hdr"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize("name", NAMES)
def test_an_existing_result_goes_only_when_asked_and_when_the_new_one_is_whole(tmp_path, name):
    def cancel(fraction):
        raise Cancelled

    io.write(tmp_path / name, io.Stack(CUBE))
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="exists"):
        io.write(tmp_path / name, io.Stack(CUBE + 1))
    with pytest.raises(Cancelled):
        io.write(tmp_path / name, io.Stack(CUBE + 1), overwrite=True, progress=cancel)
    assert contents(tmp_path) == before
    io.write(tmp_path / name, io.Stack(CUBE + 1), overwrite=True)
    np.testing.assert_array_equal(io.read(tmp_path / name).data, CUBE + 1)
    assert contents(tmp_path).keys() == before.keys()


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *zip(NAMES, NAMES, strict=True),
        ("a.hdr", "a.img"),
        ("a.HDR", "a.hdr"),
        ("a.HDR", "a.bil"),
        ("a.dat", "a.bil"),
        ("a.img", "a.img.hdr"),
        ("a.zarr", "a.zarr/inside.npy"),
        ("a.npy", "soft.npy"),
        ("a.npy", "hard.npy"),
        ("a.npy", "folder/a.npy"),
    ],
)
def test_the_input_is_never_overwritten(tmp_path, source, target):
    first = io.write(tmp_path / source, io.Stack(CUBE))[0]
    (tmp_path / "soft.npy").symlink_to(first)
    (tmp_path / "folder").symlink_to(tmp_path)
    if first.is_file():
        os.link(first, tmp_path / "hard.npy")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="input"):
        io.write(tmp_path / target, io.read(tmp_path / source), overwrite=True)
    assert contents(tmp_path) == before


def test_a_store_that_holds_the_input_or_a_plain_folder_is_not_replaced(tmp_path):
    io.write(tmp_path / "a.ome.zarr", io.Stack(CUBE))
    with pytest.raises(FileExistsError, match="input"):
        io.write(tmp_path / "a.ome.zarr", io.read(tmp_path / "a.ome.zarr/0"), overwrite=True)
    (tmp_path / "thesis.zarr").mkdir()
    with pytest.raises(FileExistsError, match="folder"):
        io.write(tmp_path / "thesis.zarr", io.Stack(CUBE), overwrite=True)


def test_a_memory_map_protects_its_file(tmp_path):
    np.save(tmp_path / "a.npy", CUBE)
    with pytest.raises(FileExistsError, match="input"):
        io.write(tmp_path / "a.npy", io.Stack(np.load(tmp_path / "a.npy", "r")), overwrite=True)


def test_a_failed_move_puts_the_old_pair_back(tmp_path, monkeypatch):
    io.write(tmp_path / "a.hdr", io.Stack(CUBE))
    before, move = contents(tmp_path), Path.replace

    def locked(source, destination):
        if source.parent.name == "new" and source.suffix == ".hdr":
            raise PermissionError("in use")
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", locked)
    with pytest.raises(PermissionError):
        io.write(tmp_path / "a.hdr", io.Stack(CUBE[:2]), overwrite=True)
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("limit", [3000, CUBE.nbytes - 9000])
@pytest.mark.parametrize("name", [*NAMES, "map.tif"])
def test_a_full_disk_leaves_nothing(tmp_path, name, limit, capfd):
    import resource

    metadata = {"transform": [2, 0, 0, 0, -2, 0]} if name == "map.tif" else {}
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, usual[1]))
    try:
        with pytest.raises(OSError, match=r"too large|written|failed"):
            io.write(tmp_path / name, io.Stack(CUBE, metadata=metadata))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not contents(tmp_path)
