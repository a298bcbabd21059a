import csv

import numpy as np
import pytest
from napari.utils._test_utils import read_only_mouse_event
from napari.utils.interactions import (
    mouse_move_callbacks,
    mouse_press_callbacks,
    mouse_release_callbacks,
)
from qtpy.QtWidgets import QApplication

from napari_mnn.metrics import compare
from napari_mnn.plugin import restore_layer


def click(viewer, position, drag=0):
    def event(kind, at):
        return read_only_mouse_event(type=kind, position=position, pos=np.array([at, 0]))

    mouse_press_callbacks(viewer, event("mouse_press", 0))
    mouse_move_callbacks(viewer, event("mouse_move", drag))
    mouse_release_callbacks(viewer, event("mouse_release", drag))


def test_a_click_plots_the_pixel_on_its_wavelengths(viewer, dock, press, settle, spiky):
    wavelengths = np.linspace(400, 700, 16)
    metadata = {"wavelengths": wavelengths, "wavelength_units": "nm"}
    viewer.add_image(spiky, name="cube", scale=(1, 2, 2), metadata=metadata)
    inspect = dock("Inspect")
    assert "Restore a layer first" in press(inspect)
    press(dock())
    click(viewer, (0, 10, 12))
    click(viewer, (0, 0, 0), drag=30)
    settle(inspect)
    curves = inspect.plots["pixel"].curves()
    assert set(curves) == {"input", "restored", "sparse"}
    np.testing.assert_array_equal(curves["input"], (wavelengths, spiky[:, 5, 6]))
    for kind in ("restored", "sparse"):
        np.testing.assert_array_equal(curves[kind][1], viewer.layers[f"cube {kind}"].data[:, 5, 6])
    report = inspect.run.result.report
    assert inspect.plots["rank"].curves()["singular value"][1][0] == report["singular_values"][0]
    assert len(inspect.plots["solver"].curves()["residual"][1]) == len(report["residuals"])
    assert not inspect.plots["planes"].curves()
    assert not any("PSNR" in row.name for row in inspect.table.rows)
    click(viewer, (0, -9, 12))
    assert not inspect.plots["pixel"].curves()
    viewer.theme = "light"
    viewer.layers.clear()
    assert not inspect.table.rows


def test_traces_of_channels_and_colours(viewer, dock, settle, spiky):
    channels = [viewer.add_image(spiky + 50 * k, scale=(0.5, 1, 1)) for k in range(2)]
    inspect = dock("Inspect")
    viewer.layers.extend(restore_layer(channels)["restored"])
    inspect.show_pixel((0, 5, 6))
    settle(inspect)
    expected = np.arange(16) / 2, spiky[:, 5, 6] + 50
    np.testing.assert_array_equal(inspect.plots["pixel"].curves()["input"], expected)
    video = viewer.add_image(
        np.stack([spiky // 40 + k for k in range(3)], -1).astype("u1"), rgb=True
    )
    viewer.add_layer(restore_layer(video)["restored"])
    inspect.colour.value = 2
    settle(inspect)
    np.testing.assert_array_equal(
        inspect.plots["pixel"].curves()["input"][1], video.data[:, 5, 6, 2]
    )


def test_metrics_are_plotted_copied_and_saved(
    viewer, dock, press, clean, spiky, choose_file, tmp_path
):
    reference = viewer.add_image(clean)
    restored = viewer.add_layer(restore_layer(viewer.add_image(spiky), task="rpca")["restored"])
    inspect = dock("Inspect")
    inspect.reference.value = reference
    press(inspect)
    expected = compare(clean, restored.data)
    np.testing.assert_allclose(inspect.plots["planes"].curves()["restored"][1], expected.plane_psnr)
    inspect.copy_button.click()
    copied = [line.split("\t") for line in QApplication.clipboard().text().splitlines()]
    assert (copied[1][0], float(copied[1][2])) == ("PSNR (dB)", expected.psnr)

    def saved(button):
        choose_file(tmp_path / "table.csv")
        button.click()
        return list(csv.reader((tmp_path / "table.csv").read_text("utf-8-sig").splitlines()))

    assert saved(inspect.save_button) == copied
    assert [float(row[4]) for row in saved(inspect.planes_button)[1:]] == pytest.approx(
        expected.plane_ssim
    )
    choose_file(tmp_path / "absent" / "table.csv")
    inspect.save_button.click()
    assert "absent" in inspect.status.text()
    viewer.window.remove_dock_widget(inspect)
    inspect.deleteLater()
    assert not any("Inspect" in repr(callback) for callback in viewer.mouse_drag_callbacks)
