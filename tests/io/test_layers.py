import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from npe2 import PluginManifest

from napari_mnn import io, restore
from napari_mnn.io.zarrs import describe_result
from napari_mnn.plugin import restore_layer
from napari_mnn.plugin.files import get_reader, stack_of

CUBE = np.random.default_rng(0).integers(100, 200, (4, 20, 24), dtype="i2")


@pytest.fixture(autouse=True)
def _manifest(npe2pm):
    npe2pm.register(PluginManifest.from_distribution("napari-mnn"))


def opened(path):
    return ViewerModel().open(path, plugin="napari-mnn")


@pytest.mark.parametrize("name", ["a.hdr", "a.tif", "a.zarr"])
def test_metadata_reaches_the_layer_steers_and_is_written_back(tmp_path, name):
    cube = CUBE.copy()
    cube[:, :3], cube[1, 9, 9] = -9999, 30000
    metadata = {"wavelengths": [1, 2, 3, 4], "bad_bands": [1], "nodata": -9999}
    metadata["transform"] = [2, 0, 10, 0, -2, 20]
    io.write(tmp_path / name, io.Stack(cube, axis_labels=("band", "y", "x"), metadata=metadata))
    (layer,) = opened(tmp_path / name)
    assert (layer.name, layer.rgb, layer.axis_labels) == ("a", False, ("band", "y", "x"))
    assert layer.contrast_limits[0] >= 100
    restored = restore_layer(layer, task="rpca", max_num_iter=3)["restored"]
    restored.save(str(tmp_path / f"b{name}"), plugin="napari-mnn")
    back = io.read(tmp_path / f"b{name}")
    assert (back.data[1, 9, 9], back.data[0, 0, 0]) == (30000, -9999)
    assert {key: back.metadata[key] for key in metadata} == metadata
    with pytest.raises(Exception, match="never overwritten"):
        restored.save(str(tmp_path / name), plugin="napari-mnn")


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif", "a.zarr"])
def test_a_colour_movie_keeps_its_scale(tmp_path, name):
    data = np.random.default_rng(0).integers(0, 255, (5, 40, 40, 3), dtype="u1")
    place = {"scale": (2, 0.5, 0.5), "units": ("s", "um", "um"), "axis_labels": ("t", "y", "x")}
    layer = ViewerModel().add_image(data, rgb=True, **place)
    layer.save(str(tmp_path / name), plugin="napari-mnn")
    (back,) = opened(tmp_path / name)
    assert (back.rgb, back.units, back.axis_labels) == (True, layer.units, layer.axis_labels)
    np.testing.assert_array_equal(back.scale, layer.scale)
    np.testing.assert_array_equal(back.data, data)


def test_a_unit_that_napari_lacks_becomes_pixels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", CUBE, imagej=True, metadata={"unit": "cells"})
    assert {str(unit) for unit in opened(tmp_path / "a.tif")[0].units} == {"pixel"}


@pytest.mark.parametrize("colour", [False, True])
def test_a_result_store_opens_lazily(tmp_path, colour):
    data = np.stack([CUBE] * 3, axis=-1).astype("u1") if colour else CUBE
    result = restore(data, channel_axis=-1 if colour else None, store=tmp_path / "a.zarr")
    layers = opened(tmp_path / "a.zarr")
    assert [layer.name for layer in layers] == ["a restored", "a sparse", "a replaced"]
    assert [type(layer).__name__ for layer in layers] == ["Image", "Image", "Labels"]
    assert not any(isinstance(layer.data, np.ndarray) for layer in layers)
    np.testing.assert_array_equal(layers[0].data, result.restored)


def test_a_described_store_opens_where_its_input_lay(tmp_path):
    layer = ViewerModel().add_image(CUBE, scale=(1, 2, 2), metadata={"wavelengths": [1, 2, 3, 4]})
    restore(CUBE, nodata=100, store=tmp_path / "a.zarr")
    describe_result(tmp_path / "a.zarr", stack_of(*layer.as_layer_data_tuple()))
    restored, sparse, _ = opened(tmp_path / "a.zarr")
    assert tuple(sparse.scale) == (1, 2, 2)
    assert (restored.metadata["wavelengths"], restored.metadata["nodata"]) == ([1, 2, 3, 4], 100)
    assert "nodata" not in sparse.metadata


def test_other_files_are_left_to_other_readers(tmp_path):
    (tmp_path / "sky.hdr").write_bytes(b"#?RADIANCE\n\xff")
    (tmp_path / "photo.raw").write_bytes(bytes(9))
    for path in (tmp_path / "sky.hdr", tmp_path / "photo.raw", tmp_path):
        assert get_reader(str(path)) is None
