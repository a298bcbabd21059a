"""`io.write`, the command line and napari's writer replace only what they were told to."""

import os
from pathlib import Path

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from napari.components import ViewerModel
from napari.layers import Image
from npe2 import PluginManifest

from napari_mnn import io, open_result, restore
from napari_mnn.cli import main
from napari_mnn.io.atomic import staged
from napari_mnn.plugin import files, restore_layer
from napari_mnn.storage.inputs import files_behind
from napari_mnn.storage.results import claim_store

FOLDERS = {
    "an array": lambda movie: zarr.create_array("a.zarr", data=movie),
    "a Zarr 2 array": lambda movie: zarr.create_array("a.zarr", data=movie, zarr_format=2),
    "a group": lambda movie: zarr.create_group("a.zarr").create_array("0", data=movie),
    "a result": lambda movie: restore(movie, store="a.zarr"),
}


@pytest.fixture
def refused(movie, on_disk):
    """Checks that writing with `overwrite=True` is refused, and changes nothing."""

    def check(name, reason, data=movie):
        before = on_disk()
        with pytest.raises(FileExistsError, match=reason):
            io.write(name, io.Stack(data), overwrite=True)
        assert on_disk() == before

    return check


@pytest.mark.parametrize("kind", FOLDERS)
def test_a_store_that_is_not_our_image_stays(movie, refused, kind):
    FOLDERS[kind](movie)
    refused("a.zarr", "not an image that napari-mnn wrote|arrays of a result")


@pytest.mark.parametrize("name", ["a.zarr", "a.ome.zarr"])
def test_our_image_stays_once_it_is_added_to(movie, refused, midway, name):
    io.write(name, io.Stack(movie))
    annotate = midway(lambda: zarr.create_array(f"{name}/labels", data=movie))
    with pytest.raises(FileExistsError, match="'labels'"):
        io.write(name, io.Stack(movie), overwrite=True, progress=annotate)
    refused(name, "'labels'")


def test_a_file_behind_a_view_or_a_graph_stays(movie, refused):
    np.save("a.npy", movie)
    io.write("a.zarr", io.Stack(movie))
    refused("a.npy", "input", np.asarray(np.load("a.npy", "r"))[2:])
    refused("a.npy", "input", da.from_delayed(dask.delayed(np.load)("a.npy"), movie.shape, "i2"))
    refused("a.zarr", "input", zarr.open("a.zarr"))
    refused("a.zarr", "input", da.from_zarr("a.zarr")[2:])


def test_an_hdf5_file_is_found_behind_dask(movie):
    with h5py.File("a.h5", "w") as file:
        assert files_behind(da.from_array(file.create_dataset("a", data=movie))) == [Path("a.h5")]


@pytest.mark.parametrize(
    ("first", "second"), [("e.hdr", "e.bil"), ("e.dat", "e.img"), ("e.hdr", "e.img.hdr")]
)
def test_half_of_another_envi_pair_stays(movie, refused, first, second):
    io.write(first, io.Stack(movie))
    refused(second, "does not belong with it")


@pytest.mark.parametrize(("other", "name"), [("e.img", "e.hdr"), ("e.hdr", "e.img")])
def test_a_file_that_only_has_the_name_of_an_envi_half_stays(refused, other, name):
    Path(other).write_text("precious")
    refused(name, "does not belong with it")


@pytest.mark.parametrize("name", ["e.hdr", "e.img"])
def test_a_header_that_describes_two_data_files_stays(movie, refused, name):
    io.write("e.hdr", io.Stack(movie))
    movie.tofile("e.dat")
    refused(name, r"misdescribe e\.dat", movie[:3])


@pytest.mark.parametrize("name", ["e.hdr", "e.bil"])
def test_an_envi_pair_is_replaced_by_either_name(movie, name):
    io.write("e.bil", io.Stack(movie))
    assert io.write(name, io.Stack(movie[:3]), overwrite=True) == [Path("e.bil"), Path("e.hdr")]
    np.testing.assert_array_equal(io.read("e.hdr").data, movie[:3])


def test_a_second_writer_is_refused_and_spoils_nothing(movie, midway):
    def second():
        with pytest.raises(FileExistsError, match="Another job"):
            io.write("e.bil", io.Stack(movie[:3]))

    io.write("e.hdr", io.Stack(movie), progress=midway(second))
    np.testing.assert_array_equal(io.read("e.hdr").data, movie)
    assert sorted(map(str, Path().iterdir())) == ["e.hdr", "e.img"]


def test_overwrite_is_true_or_false(movie):
    io.write("a.npy", io.Stack(movie))
    with pytest.raises(TypeError, match="overwrite must be True or False, not 'no'"):
        io.write("a.npy", io.Stack(movie[:3]), overwrite="no")


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_files_are_staged_with_the_permissions_of_any_new_folder():
    Path("plain").mkdir()
    with staged([Path("a.txt")], overwrite=False) as folder:
        (folder / "a.txt").touch()
        modes = {place.stat().st_mode for place in (folder, *folder.parents[:-1])}
    assert modes == {Path("plain").stat().st_mode}


@pytest.mark.parametrize("output", ["e.bil", "mine.zarr", "memory://bucket/a.zarr"])
def test_the_command_line_has_the_same_guards(movie, on_disk, output):
    np.save("movie.npy", movie)
    io.write("e.hdr", io.Stack(movie))
    zarr.create_array("mine.zarr", data=movie)
    before = on_disk()
    assert main(["restore", "movie.npy", "-o", output, "--overwrite", "-q"]) == 1
    assert on_disk() == before


def test_the_command_line_clears_old_work_but_not_a_running_jobs(movie, stopped):
    np.save("movie.npy", movie)
    old, running = (f"a.npy.{digit * 12}.work" for digit in "01")
    for store in (old, running):
        stopped(restore, movie, store=store)
    with claim_store(running, False, []):
        assert main(["restore", "movie.npy", "-o", "a.npy", "-q"]) == 0
    assert list(Path().glob("*.work*")) == [Path(f"{running}.partial")]


def test_a_layer_is_not_saved_over_its_own_store(movie, on_disk, npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-mnn"))
    layer = restore_layer(Image(movie), store="r.zarr")["restored"]
    before = on_disk()
    with pytest.raises(FileExistsError, match="input"):
        layer.save("r.zarr", plugin="napari-mnn")
    assert on_disk() == before


def test_a_layer_is_not_saved_over_what_another_layer_shows(movie, monkeypatch):
    io.write("a.zarr", io.Stack(movie))
    viewer = ViewerModel()
    viewer.add_image(da.from_zarr("a.zarr"))
    monkeypatch.setattr("napari.current_viewer", lambda: viewer)
    with pytest.raises(FileExistsError, match="input"):
        files.write_image("a.zarr", movie[:3], {})


def test_a_store_that_holds_the_reference_stays(movie):
    reference = restore_layer(Image(movie), store="r.zarr")["restored"]
    with pytest.raises(ValueError, match="overwrite the input"):
        restore_layer(Image(movie + 1), reference=reference, store="r.zarr", overwrite=True)


def test_a_layers_store_may_be_in_the_home_folder(movie, tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    for overwrite in (False, True):
        restore_layer(Image(movie, scale=(1, 2, 2)), store="~/x.zarr", overwrite=overwrite)
    assert open_result("~/x.zarr").restored.shape == movie.shape
    assert io.read("home/x.zarr").scale == (1, 2, 2)
    assert list(Path().iterdir()) == [Path("home")]
