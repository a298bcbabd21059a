import sys

import h5netcdf
import h5py
import hdf5plugin
import numpy as np
import pytest
import rasterio
import xarray as xr

from napari_mnn import io

CUBE = np.random.default_rng(0).integers(100, 200, (5, 8, 9)).astype("f4")  # band, y, x
LAST = CUBE.transpose(1, 2, 0)
CENTRES = [400.0, 410.0, 425.0, 440.0, 450.0]


def check(stack, labels=("band", "y", "x")):
    assert not isinstance(stack.data, np.ndarray)
    np.testing.assert_array_equal(stack.data, CUBE)
    assert stack.axis_labels == labels
    assert io.steering(stack.metadata, labels, CUBE.shape)["axis"] == 0
    return stack.metadata


def test_emit_keeps_its_bands_in_another_group(tmp_path):
    with h5netcdf.File(tmp_path / "a.nc", "w") as file:
        file.dimensions = {"downtrack": 8, "crosstrack": 9, "bands": 5}
        file.create_variable("reflectance", tuple(file.dimensions), data=LAST, fillvalue=-9999)
        file.create_variable("/location/elev", ("downtrack", "crosstrack"), data=CUBE[0])
        lists = {"wavelengths": CENTRES, "fwhm": [8.0] * 5, "good_wavelengths": [1, 1, 0, 1, 1]}
        for name, values in lists.items():
            file.create_variable(f"/sensor/{name}", ("bands",), data=np.array(values))
        file["sensor/wavelengths"].attrs["units"] = "nm"
    metadata = check(io.read(tmp_path / "a.nc"))
    assert (metadata["wavelengths"], metadata["wavelength_units"]) == (CENTRES, "nm")
    assert (metadata["nodata"], metadata["bad_bands"], metadata["fwhm"][0]) == (-9999, [2], 8)
    assert io.read(tmp_path / "a.nc", "/location/elev").axis_labels == ("y", "x")


def test_prisma_has_its_bands_in_the_middle_and_lists_them_in_attributes(tmp_path):
    with h5py.File(tmp_path / "a.he5", "w") as file:
        file["Data Fields/VNIR_Cube"] = CUBE.transpose(1, 0, 2)
        file["Data Fields/SWIR_Cube"] = np.zeros((8, 3, 9))
        file.attrs.update(List_Cw_Vnir=CENTRES, List_Cw_Swir=[1, 2, 3], Name="PRS")
        file.attrs["List_Cw_Vnir_Flags"] = [0, 1, 1, 1, 1]
    with pytest.raises(ValueError, match=r"SWIR_Cube \(3, 8, 9\).*Choose one"):
        io.read(tmp_path / "a.he5")
    metadata = check(io.read(tmp_path / "a.he5", "Data Fields/VNIR_Cube"))
    assert (metadata["wavelengths"], metadata["bad_bands"]) == (CENTRES, [0])


def test_wavelengths_that_fit_two_axes_name_neither(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"], file["wavelength"] = CUBE[:, :5], CENTRES
    stack = io.read(tmp_path / "a.h5")
    assert (stack.axis_labels, "wavelengths" in stack.metadata) == (("",) * 3, False)


def test_nexus_names_its_axes_on_the_group_and_links_to_the_detectors_file(tmp_path):
    with h5py.File(tmp_path / "frames.h5", "w") as file:
        file.create_dataset("data", data=LAST, **hdf5plugin.Bitshuffle())
    with h5py.File(tmp_path / "a.nxs", "w") as file:
        file["entry/a_detector/data"] = file["entry/map/data"] = h5py.ExternalLink(
            "frames.h5", "data"
        )
        group = file["entry/map"]
        group.attrs.update(signal="data", axes=["sample_y", "sample_x", "energy"])
        group["energy"], group["sample_x"] = CENTRES, 0.5 * np.arange(9)
        group["energy"].attrs["units"], group["sample_x"].attrs["units"] = b"eV", "um"
    stack = io.read(tmp_path / "a.nxs")
    metadata = check(stack, ("energy", "y", "x"))
    assert (metadata["wavelength_units"], stack.scale[2], stack.units[2]) == ("eV", 0.5, "µm")
    assert str(tmp_path / "frames.h5") in metadata["source_files"]


def test_a_compression_that_h5py_lacks_says_what_to_install(tmp_path, monkeypatch):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("data", data=CUBE, **hdf5plugin.LZ4())
    monkeypatch.setitem(sys.modules, "hdf5plugin", None)
    with pytest.raises(ImportError, match=r"napari-mnn\[hdf5\]"):
        io.read(tmp_path / "a.h5")


def test_a_virtual_dataset_without_its_source_is_not_read_as_zeros(tmp_path):
    with h5py.File(tmp_path / "part.h5", "w") as file:
        file["data"] = CUBE
    layout = h5py.VirtualLayout(CUBE.shape, CUBE.dtype)
    layout[...] = h5py.VirtualSource("part.h5", "data", CUBE.shape)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_virtual_dataset("data", layout).attrs["axes"] = "theta:y:x"
    check(io.read(tmp_path / "a.h5"), ("theta", "y", "x"))
    (tmp_path / "part.h5").unlink()
    with pytest.raises(ValueError, match=r"values in part\.h5, which is not beside it"):
        io.read(tmp_path / "a.h5")


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
def test_a_cf_cube_keeps_its_map_and_calibration_in_a_geotiff(tmp_path, engine):
    crs = rasterio.CRS.from_epsg(32633)
    coordinates = {
        "wavelength": CENTRES,
        "y": 985 - 30.0 * np.arange(8),
        "x": 15 + 30.0 * np.arange(9),
    }
    cube = xr.DataArray(CUBE / 4, coordinates, attrs={"grid_mapping": "crs"})
    data = xr.Dataset({"cube": cube, "crs": ((), 0, {"crs_wkt": crs.to_wkt()})})
    packing = {"dtype": "i2", "scale_factor": 0.25, "_FillValue": -1}
    data.to_netcdf(tmp_path / "a.nc", engine=engine, encoding={"cube": packing})
    stack = io.read(tmp_path / "a.nc")
    assert check(stack, ("wavelength", "y", "x"))["wavelengths"] == CENTRES
    io.write(tmp_path / "a.tif", stack)
    with rasterio.open(tmp_path / "a.tif") as file:
        assert (file.crs, file.nodata, file.scales[0]) == (crs, -1, 0.25)
        assert file.transform == rasterio.Affine(30, 0, 0, 0, -30, 1000)


def test_a_file_without_an_image_lists_what_it_has(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["trace"], file["note"], file["loop"] = np.zeros(7), "text", file
    with pytest.raises(ValueError, match=r"no image. Its variables are: trace \(7,\)"):
        io.read(tmp_path / "a.h5")
