import numpy as np
import pytest
from rsciio import hspy

from napari_mnn import io
from napari_mnn.io import rosetta

MAP = np.random.default_rng(0).poisson(100, (6, 4, 30)).astype("f4")
SHIFTS = 700 + np.arange(30) ** 1.1
SPECTRUM = {"name": "Raman Shift", "units": "1/cm", "axis": SHIFTS, "navigate": False}


def scanned(name, size, navigate=True):
    steps = {"scale": 2.0, "offset": 10.0, "size": size}
    return {"name": name, "units": "µm", "navigate": navigate} | steps


def saved(path, data, axes):
    signal = {"data": data, "axes": axes, "metadata": {"General": {"title": "map"}, "Signal": {}}}
    empty = ("original_metadata", "tmp_parameters", "learning_results", "models")
    signal |= {key: {} for key in empty} | {"attributes": {"_lazy": False}}
    hspy.file_writer(path, signal | {"package_info": {"name": "", "version": ""}})
    return path


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", ["a.hspy", "a.hdf5"])
def test_the_spectrum_becomes_the_stack_axis_under_its_own_name(tmp_path, monkeypatch, name, lazy):
    monkeypatch.setattr(rosetta, "WHOLE_BYTES", 0 if lazy else rosetta.WHOLE_BYTES)
    stack = io.read(saved(tmp_path / name, MAP, [scanned("Y", 6), scanned("X", 4), SPECTRUM]))
    assert isinstance(stack.data, np.ndarray) != lazy
    np.testing.assert_array_equal(stack.data, MAP.transpose(2, 0, 1))
    io.write(tmp_path / "b.tif", stack)
    for each in (stack, io.read(tmp_path / "b.tif")):
        assert (each.axis_labels, each.scale) == (("Raman shift", "y", "x"), (1, 2, 2))
        assert each.metadata["wavelengths"] == SHIFTS.tolist()
        assert each.metadata["wavelength_units"] == "1/cm"
        assert io.steering({}, each.axis_labels, each.data.shape)["axis"] == 0


def test_a_line_scan_is_a_map_of_one_row(tmp_path):
    stack = io.read(saved(tmp_path / "a.hspy", MAP[0], [scanned("X", 4), SPECTRUM]))
    np.testing.assert_array_equal(stack.data, MAP[:1].transpose(2, 0, 1))


def test_a_stack_of_images_stays_one(tmp_path):
    axes = [scanned("x", 6), scanned("height", 4, False), scanned("width", 30, False)]
    stack = io.read(saved(tmp_path / "a.hspy", MAP, axes))
    np.testing.assert_array_equal(stack.data, MAP)
    assert stack.axis_labels == ("scan x", "y", "x")


def test_a_lone_spectrum_is_refused(tmp_path):
    with pytest.raises(ValueError, match="only lone spectra"):
        io.read(saved(tmp_path / "a.hspy", MAP[0, 0], [SPECTRUM]))
