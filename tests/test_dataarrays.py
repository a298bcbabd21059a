import numpy as np
import pytest
import xarray as xr

from napari_mnn import diagnose, restore


@pytest.fixture
def cube(scene):
    values = scene((12, 20, 24), noise=0.01)
    values[5, 9, 9], values[:, :2] = 9, -1
    return xr.DataArray(values, dims=("wavelength", "y", "x"), attrs={"_FillValue": -1.0})


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (1, 0, 2)])
def test_dimensions_and_fill_value_steer_and_masks_line_up(cube, order):
    dead = xr.DataArray(np.zeros((24, 20), bool), dims=("x", "y"))
    dead[3, 15] = True
    expected = restore(cube.values, dead.values.T, nodata=-1)
    result = restore(cube.transpose(*np.take(cube.dims, order)), dead)
    assert result.report["settings"]["axis"] == order.index(0)
    np.testing.assert_array_equal(result.restored, expected.restored.transpose(order))


def test_options_win_and_may_name_a_dimension(cube):
    cube = cube.rename(wavelength="angle", y="a", x="b").transpose("a", "b", "angle")
    assert restore(cube).report["settings"]["axis"] == 0
    assert diagnose(image=cube, axis="angle").defects.shape == (20, 24, 1)
    with pytest.raises(ValueError, match="'time' is not one of the image's dimensions"):
        restore(cube, axis="time")


def test_a_file_is_not_loaded(cube, tmp_path):
    cube.to_netcdf(tmp_path / "a.nc", engine="h5netcdf")
    with xr.open_dataarray(tmp_path / "a.nc", engine="h5netcdf", mask_and_scale=False) as lazy:
        np.testing.assert_array_equal(restore(lazy).restored, restore(cube).restored)
        assert not lazy.variable._in_memory
