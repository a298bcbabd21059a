from xml.etree import ElementTree

import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from napari.components import ViewerModel
from napari.plugins.io import save_layers
from npe2 import PluginManifest

from napari_mnn import io
from napari_mnn.cli import main
from napari_mnn.plugin import restore_layer
from napari_mnn.plugin.files import write_channels

MOVIE = np.random.default_rng(0).poisson(100, (6, 2, 16, 18)).astype("u2")
LOOK = {
    "channel_names": ["DAPI <µ>", "GFP"],
    "channel_colours": ["#0000ff", "#ff8000"],
    "channel_ranges": [[70, 130], [80, 140]],
}


@pytest.fixture(autouse=True)
def composite(npe2pm, tmp_path, monkeypatch):
    npe2pm.register(PluginManifest.from_distribution("napari-mnn"))
    monkeypatch.chdir(tmp_path)
    luts = [np.linspace(0, end, 256).T.astype("u1") for end in ([0, 0, 255], [255, 128, 0])]
    metadata = {"axes": "TCYX", "LUTs": luts, "Ranges": [70, 130, 80, 140], "finterval": 2}
    metadata["Labels"] = LOOK["channel_names"] * 6
    tifffile.imwrite("a.tif", MOVIE, imagej=True, metadata=metadata)


def opened(path):
    return ViewerModel().open(path, plugin="napari-mnn")


def look(path):
    return {key: io.read(path).metadata.get(key) for key in LOOK}


def test_each_format_gets_the_look_in_its_own_fields():
    for name in ("b.tif", "b.ome.tif", "b.ome.zarr"):
        assert main(["restore", "a.tif", "-o", name, "-q"]) == 0
        assert look(name) == LOOK
    with tifffile.TiffFile("b.tif") as file:
        imagej = file.imagej_metadata
    assert (imagej["mode"], list(imagej["Ranges"])) == ("composite", [70, 130, 80, 140])
    assert (imagej["Labels"][2:4], *imagej["LUTs"][1][:, -1]) == (
        LOOK["channel_names"],
        255,
        128,
        0,
    )
    found = ElementTree.fromstring(tifffile.tiffcomment("b.ome.tif")).findall(".//{*}Channel")
    assert [(c.get("Name"), c.get("Color")) for c in found] == [
        ("DAPI <µ>", "65535"),
        ("GFP", "-8388353"),
    ]
    del zarr.open_array("b.ome.zarr/0", mode="r+").attrs["napari_mnn_stack"]
    assert look("b.ome.zarr") == LOOK


def test_ome_colours_are_signed_rgba():
    channels = {"Name": LOOK["channel_names"], "Color": [65535, -8388353]}
    tifffile.imwrite("b.ome.tif", MOVIE, metadata={"axes": "TCYX", "Channel": channels})
    assert look("b.ome.tif") == LOOK | {"channel_ranges": None}


@pytest.mark.parametrize("name", ["b.tif", "b.ome.tif", "b.ome.zarr"])
def test_a_composite_opens_as_layers_and_its_restored_channels_save_as_one(name):
    blue, orange = layers = opened("a.tif")
    assert (blue.name, blue.colormap.name, orange.blending) == ("a DAPI <µ>", "blue", "additive")
    assert (orange.contrast_limits, tuple(orange.scale)) == ([80, 140], (2, 1, 1))
    restored = restore_layer(layers)["restored"]
    restored[1].colormap = "magenta"
    save_layers(name, restored[::-1], plugin="napari-mnn")
    back = io.read(name)
    assert back.axis_labels == ("t", "c", "y", "x")
    np.testing.assert_array_equal(back.data, np.stack([layer.data for layer in restored], 1))
    assert look(name) == LOOK | {"channel_colours": ["#0000ff", "#ff00ff"]}


def test_a_store_of_several_channels_opens_as_they_were():
    restored = restore_layer(opened("a.tif"), store="r.zarr")["restored"]
    layers = opened("r.zarr")
    assert [type(layer).__name__ for layer in layers] == ["Image"] * 4 + ["Labels"] * 2
    assert (layers[0].name, layers[0].colormap.name) == ("r restored DAPI <µ>", "blue")
    np.testing.assert_array_equal(layers[1].data, restored[1].data)


def test_unlike_layers_are_not_saved_as_channels():
    viewer = ViewerModel()
    layers = [viewer.add_image(MOVIE[:, 0]), viewer.add_image(MOVIE[:, 1], scale=(1, 2, 2))]
    with pytest.raises(ValueError, match="one shape, type and place"):
        write_channels("b.tif", [layer.as_layer_data_tuple() for layer in layers])


@pytest.mark.parametrize("dtype", ["u1", "i4", "i8"])
@pytest.mark.parametrize("name", ["b.tif", "b.zarr", "b.ome.zarr"])
def test_labels_come_back_where_they_lay(name, dtype):
    place = {"scale": (2, 0.5, 0.5), "translate": (0, 3, 4), "units": ("s", "um", "um")}
    layer = ViewerModel().add_labels(MOVIE[:, 0].astype(dtype), rotate=30, **place)
    layer.save(name, plugin="napari-mnn")
    (back,) = opened(name)
    assert (type(back), back.units) == (type(layer), layer.units)
    np.testing.assert_array_equal(back.data, layer.data)
    np.testing.assert_allclose(back.data_to_world((1, 2, 3)), layer.data_to_world((1, 2, 3)))


@pytest.mark.parametrize(
    ("labels", "units"),
    [
        (("t", "c", "y", "x"), ("s", "", "µm", "µm")),
        (("", "", "", ""), ("ms", "", "nm", "nm")),
        (("z", "Raman shift", "y", "x"), ("s", "nm", "1/nm", "Å")),
        (("y", "x", "t", "plane"), ("", "", "µm", "")),
    ],
)
def test_ome_zarr_validates(labels, units):
    io.write("b.ome.zarr", io.Stack(MOVIE, axis_labels=labels, units=units, metadata=LOOK))
    yaozarrs.validate_zarr_store("b.ome.zarr")
    axes = zarr.open_group("b.ome.zarr").attrs["ome"]["multiscales"][0]["axes"]
    assert all(("second" in a["unit"]) == (a["type"] == "time") for a in axes if "unit" in a)
