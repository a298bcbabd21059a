import json
import subprocess
import sys

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from napari.layers import Image, Labels, Points

import napari_mnn
from napari_mnn import restore
from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.plugin import Inverted, restore_layer
from napari_mnn.plugin.placement import Placement

PLACE = {
    "scale": (2, 0.5, 0.25),
    "translate": (1, -3, 7),
    "rotate": 20,
    "shear": (0, 0, 0.3),
    "affine": np.diag([1, 2, 3, 1.0]),
    "units": ("s", "um", "um"),
    "axis_labels": ("t", "y", "x"),
}


def test_layers_overlay_the_input_and_record_the_run(spiky):
    image = Image(spiky, name="cell", colormap="green", metadata={"lens": 40}, **PLACE)
    layers = restore_layer(image, sensitivity=np.float32(1.5), denoise=True)
    assert set(layers) == {"restored", "sparse", "replaced", "noise"}
    for kind, layer in layers.items():
        assert layer.name == f"cell {kind}"
        np.testing.assert_allclose(layer.data_to_world((3, 4, 5)), image.data_to_world((3, 4, 5)))
        assert (layer.units, layer.axis_labels) == (image.units, image.axis_labels)
        assert layer.affine is not image.affine
        record = json.loads(json.dumps(layer.metadata))["napari_mnn"]
        assert record["version"] == napari_mnn.__version__
        assert record["settings"] == {"sensitivity": 1.5, "denoise": True}
        assert record["report"]["task"] == "restore"
    assert image.metadata == {"lens": 40}
    assert layers["restored"].colormap.name == "green"
    total = sum(layers[kind].data for kind in ("restored", "sparse", "noise"))
    np.testing.assert_allclose(total, spiky, rtol=1e-5)


def test_contrast_is_not_stretched_by_spikes_and_sparse_is_centred(spiky, clean):
    layers = restore_layer(Image(spiky, contrast_limits=(0, 9000)))
    assert layers["restored"].contrast_limits[1] <= 1.01 * clean.max()
    low, high = layers["sparse"].contrast_limits
    assert -low == high > 1000
    below, zero, above = layers["sparse"].colormap.map([0, 0.5, 1])[:, :3]
    assert not zero.any()
    assert below.argmax() != above.argmax()


@pytest.mark.parametrize("kind", ["dask", "zarr", "memmap", "multiscale"])
def test_every_kind_of_array_gives_the_same_values(kind, spiky, tmp_path):
    np.save(tmp_path / "stack.npy", spiky)
    data = {
        "dask": lambda: da.from_array(spiky, chunks=(1, -1, -1)),
        "zarr": lambda: zarr.create_array({}, data=spiky),
        "memmap": lambda: np.load(tmp_path / "stack.npy", mmap_mode="r"),
        "multiscale": lambda: [spiky, spiky[:, ::2, ::2]],
    }[kind]()
    expected = restore(spiky).restored
    np.testing.assert_array_equal(restore_layer(Image(data))["restored"].data, expected)
    pair = restore_layer([Image(data), Image(spiky)])["restored"]
    together = restore(np.stack([spiky, spiky], -1), channel_axis=-1).restored
    np.testing.assert_array_equal(pair[0].data, together[..., 0])


@pytest.mark.parametrize("colours", [3, 4])
@pytest.mark.parametrize("frames", [slice(None), 3])
def test_colour_joins_the_stack_and_alpha_is_untouched(colours, frames, clean):
    video = np.stack([clean // (12 + k) for k in range(colours)], -1).astype(np.uint8)
    video[3, 5, 6] = 0
    video = video[frames]
    missing = np.zeros(video.shape[:-1], np.uint8)
    missing[..., 5, 6] = 1
    layers = restore_layer(Image(video, rgb=True), Labels(missing))
    restored = layers["restored"]
    assert restored.rgb
    assert layers["sparse"].rgb
    assert restored.data[..., 5, 6, :3].min() > 50
    np.testing.assert_array_equal(restored.data[..., 3:], video[..., 3:])
    assert layers["replaced"].data.shape == missing.shape


def test_four_bands_last_are_not_mistaken_for_colour(spiky):
    cube = np.moveaxis(np.tile(spiky[:4], (1, 2, 2)), 0, -1)
    layers = restore_layer(Image(cube, rgb=False), axis=-1)
    assert [layer.ndim for layer in layers.values()] == [3, 3, 3]
    np.testing.assert_array_equal(layers["restored"].data, restore(cube, axis=-1).restored)


def test_four_channel_layers_are_all_restored(spiky):
    channels = [Image(spiky + 100 * k, name=f"c{k}") for k in range(4)]
    hole = np.zeros(spiky.shape, np.uint8)
    hole[3, 5, 6] = 1
    restored = restore_layer(channels, Labels(hole), axis=-3)["restored"]
    assert [layer.name for layer in restored] == [f"c{k} restored" for k in range(4)]
    assert all(layer.data[3, 5, 6] < 4000 for layer in restored)


@pytest.mark.parametrize(("lead", "axis"), [((2,), 1), ((2, 1), 2)])
def test_four_and_five_axes(lead, axis, spiky):
    hole = np.zeros(spiky.shape, np.uint8)
    hole[0, 2, 2] = 1
    layers = restore_layer(Image(np.tile(spiky, (*lead, 1, 1, 1))), Labels(hole), axis=axis)
    np.testing.assert_array_equal(
        layers["restored"].data[-1].squeeze(), restore(spiky, hole).restored
    )


def test_masks_fill_ignore_and_keep_in_either_polarity(spiky):
    marked = np.zeros(spiky.shape[1:], np.uint8)
    marked[5, 6] = 7
    image = Image(spiky)
    for mask in (Labels(marked), Inverted(Image((marked == 0) * 255.0))):
        assert restore_layer(image, mask)["replaced"].data[:, 5, 6].all()
        for meaning in ("keep", "ignore"):
            restored = restore_layer(image, **{meaning: mask})["restored"].data
            assert restored[3, 5, 6] == 9000
            assert restored[8, 15, 20] < 4000


def test_file_metadata_steers_the_run(spiky):
    spiky[:, :2] = 65535
    metadata = {"nodata": 65535, "bad_bands": [3], "wavelengths": list(range(16))}
    image = Image(np.moveaxis(spiky, 0, -1), axis_labels=("y", "x", "band"), metadata=metadata)
    layers = restore_layer(image)
    restored = np.moveaxis(layers["restored"].data, -1, 0)
    assert restored[3, 5, 6] == 9000
    assert restored[8, 15, 20] < 4000
    assert (restored[:, :2] == 65535).all()
    assert layers["restored"].metadata["nodata"] == 65535
    assert "nodata" not in layers["sparse"].metadata


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda image: restore_layer(image.data), "Image layer, not ndarray"),
        (lambda image: restore_layer(image, Points()), "Labels or an Image"),
        (lambda image: restore_layer(image, Labels(np.ones((5, 7), int))), r"\(5, 7\)"),
        (lambda image: restore_layer(image, task="tidy"), "tidy"),
        (lambda image: restore_layer([image, Image(image.data[1:])]), "one shape"),
        (lambda image: restore_layer(image, reference=Image(image.data[1:])), "reference"),
    ],
)
def test_bad_input_is_named(call, words, spiky):
    with pytest.raises((TypeError, ValueError), match=words):
        call(Image(spiky))


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(0, 9)] * 3), st.floats(-180, 180), st.integers(0, 2))
def test_crops_and_plane_masks_stay_in_place(origin, angle, axis):
    place = PLACE | {"rotate": angle, "shear": None}
    image = Image(np.zeros((10, 11, 12)), **place)
    crop = Image(image.data, **Placement.of(image).starting_at(origin).keywords())
    np.testing.assert_allclose(
        crop.data_to_world((0, 0, 0)), image.data_to_world(origin), atol=1e-9
    )
    axes = resolve_axes(image.data.shape, axis, None, None)
    shape, placement = Placement.of(image).for_every_plane(axes)
    mask = Labels(np.zeros(shape, int), **placement.keywords())
    expected = [0 if a == axis else i for a, i in enumerate(origin)][-mask.ndim :]
    assert np.rint(mask.world_to_data(image.data_to_world(origin))).tolist() == expected


def test_scripts_load_no_widget_and_the_form_no_plotting():
    code = (
        "import sys, napari_mnn.plugin;"
        "assert 'napari_mnn.plugin.widgets' not in sys.modules;"
        "import napari_mnn.plugin.widgets.restore;"
        "assert not {'pyqtgraph', 'torch', 'rasterio', 'h5py', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
