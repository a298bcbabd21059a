import numpy as np
import pytest
import rasterio

from napari_mnn import io

CUBE = np.random.default_rng(0).integers(1, 4000, (3, 40, 48), dtype="i2")
TRANSFORM = [10, 0, 500, 0, -10, 900]


def created(path, cube=CUBE, **changes):
    profile = dict(zip(("count", "height", "width"), cube.shape, strict=True))
    profile |= {"crs": "EPSG:32611", "transform": rasterio.Affine(*TRANSFORM), "nodata": -1}
    dataset = rasterio.open(path, "w", driver="GTiff", dtype=cube.dtype, **profile | changes)
    dataset.write(cube)
    return dataset


def check(stack):
    np.testing.assert_array_equal(stack.data, CUBE)
    assert stack.axis_labels == ("band", "y", "x")
    assert (stack.metadata["transform"], stack.metadata["nodata"]) == (TRANSFORM, -1)
    assert rasterio.CRS.from_wkt(stack.metadata["crs"]).to_epsg() == 32611


@pytest.mark.parametrize(("mask", "factors"), [(True, []), (False, [2, 8]), (True, [4])])
def test_a_mask_or_overviews_do_not_cost_the_map(tmp_path, mask, factors):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), created(tmp_path / "a.tif") as dataset:
        if mask:
            dataset.write_mask(CUBE[0] > 500)
        dataset.build_overviews(factors)
    stack = io.read(tmp_path / "a.tif")
    check(stack)
    assert [level[:].shape for level in stack.levels] == [(3, 40 // n, 48 // n) for n in factors]
    with rasterio.open(tmp_path / "a.tif") as dataset:
        for level in stack.levels:
            np.testing.assert_array_equal(level, dataset.read(out_shape=level.shape))


@pytest.fixture
def scene(tmp_path):
    for band, name in enumerate(["B1", "B2", "B10"]):
        with created(tmp_path / f"{name}.TIF", CUBE[band : band + 1]) as dataset:
            dataset.update_tags(1, wavelength=400 + band, bbl=int(band != 1))
            dataset.scales = [band + 1]
    return tmp_path


def test_one_file_a_band_is_one_cube(scene):
    io.write(scene / "cube.tif", io.read(scene))
    stack = io.read(scene / "cube.tif")
    check(stack)
    expected = {"wavelengths": [400, 401, 402], "bad_bands": [1], "band_scales": [1, 2, 3]}
    expected["band_names"] = ["B1", "B2", "B10"]
    assert {key: stack.metadata[key] for key in expected} == expected


def test_no_file_gets_the_map_or_no_data_value_of_another(scene):
    created(scene / "B2.TIF", CUBE[:1], transform=rasterio.Affine.scale(3, -3)).close()
    with pytest.warns(io.FileWarning, match="B1 and B2 lie differently"):
        assert "transform" not in io.read(scene).metadata
    created(scene / "B2.TIF", CUBE[:1], nodata=7).close()
    with pytest.raises(ValueError, match="B1 is -1 and that of B2 is 7"):
        io.read(scene)


@pytest.mark.parametrize("place", ["imagery", "envi list", "envi bands"])
def test_wavelengths_in_gdals_domains(tmp_path, place):
    with created(tmp_path / "a.tif") as dataset:
        for band, (nm, good) in enumerate([(410, 1), (520, 0), (630, 1)], 1):
            dataset.update_tags(band, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=nm / 1000, FWHM_UM=0.007)
            if place == "envi bands":
                tags = {"wavelength": nm, "wavelength_units": "nm", "fwhm": 7, "bbl": good}
                dataset.update_tags(band, ns="ENVI", **tags)
        if place == "envi list":
            tags = {"wavelength": "{410, 520,630}", "wavelength units": "nm", "fwhm": "7,7,7"}
            dataset.update_tags(ns="ENVI", bbl="1,0,1", **tags)
    io.write(tmp_path / "b.tif", io.read(tmp_path / "a.tif"))
    for name in ("a.tif", "b.tif"):
        metadata = io.read(tmp_path / name).metadata
        assert (metadata["wavelengths"], metadata["wavelength_units"]) == ([410, 520, 630], "nm")
        assert metadata["fwhm"] == [7, 7, 7]
        assert metadata.get("bad_bands") == (None if place == "imagery" else [1])


def test_envi_tags_of_other_bands_are_not_used(tmp_path):
    with created(tmp_path / "a.tif") as dataset:
        dataset.update_tags(ns="ENVI", wavelength="1,2,3,4")
    with pytest.warns(io.FileWarning, match="4 values of 'wavelength'"):
        assert "wavelengths" not in io.read(tmp_path / "a.tif").metadata
