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


@pytest.fixture
def turn(settle):
    """Show a tab of Inspect, and return it when it is filled."""

    def to(inspect, page):
        inspect.tabs.setCurrentWidget(page)
        settle(inspect)
        return page

    return to


@pytest.fixture
def exported(choose_file, tmp_path):
    """Export the tab that is shown, and return the columns by name."""

    def export(inspect):
        choose_file(path := tmp_path / "table.csv")
        inspect.run_button.click()
        rows = csv.reader(path.read_text("utf-8-sig").splitlines())
        return {name: list(values) for name, *values in zip(*rows, strict=True)}

    return export


def test_a_click_plots_the_pixel_on_its_wavelengths(viewer, dock, press, settle, exported, spiky):
    wavelengths = np.linspace(400, 700, 16)
    metadata = {"wavelengths": wavelengths, "wavelength_units": "nm"}
    viewer.add_image(spiky, name="cube", scale=(1, 2, 2), metadata=metadata)
    inspect = dock("Inspect")
    plot = inspect.events.plot
    assert "nothing to export" in press(inspect)
    click(viewer, (0, 10, 12))
    settle(inspect)
    assert set(plot.curves()) == {"input"}
    press(dock())
    click(viewer, (0, 0, 0), drag=30)
    settle(inspect)
    np.testing.assert_array_equal(plot.curves()["input"], (wavelengths, spiky[:, 5, 6]))
    columns = exported(inspect)
    assert list(columns) == ["wavelength (nm)", "input", "restored", "removed"]
    for name, kind in {"restored": "restored", "removed": "sparse"}.items():
        expected = viewer.layers[f"cube {kind}"].data[:, 5, 6]
        np.testing.assert_array_equal(np.array(columns[name], float), expected)
    plot.clicked.emit(641)
    assert viewer.dims.current_step[0] == 12
    click(viewer, (0, -9, 12))
    assert not plot.curves()
    viewer.theme = "light"
    viewer.layers.clear()
    assert inspect.subject is None


def test_traces_of_channels_and_colours(viewer, dock, settle, spiky):
    channels = [viewer.add_image(spiky + 50 * k, scale=(0.5, 1, 1)) for k in range(2)]
    inspect = dock("Inspect")
    viewer.layers.extend(restore_layer(channels)["restored"])
    inspect.show_pixel((0, 5, 6))
    settle(inspect)
    expected = np.arange(16) / 2, spiky[:, 5, 6] + 50
    np.testing.assert_array_equal(inspect.events.plot.curves()["input"], expected)
    video = np.stack([spiky // 40 + k for k in range(3)], -1).astype("u1")
    viewer.add_layer(restore_layer(viewer.add_image(video, rgb=True))["restored"])
    inspect.channel.value = 2
    settle(inspect)
    np.testing.assert_array_equal(inspect.events.plot.curves()["input"][1], video[:, 5, 6, 2])


def test_metrics_are_plotted_copied_and_saved(
    viewer, dock, settle, turn, exported, clean, spiky, choose_file, tmp_path
):
    reference = viewer.add_image(clean)
    restored = viewer.add_layer(restore_layer(viewer.add_image(spiky), task="rpca")["restored"])
    inspect = dock("Inspect")
    page = turn(inspect, inspect.metrics)
    assert not any("PSNR" in row.name for row in page.table.rows)
    assert len(page.plot.curves()["residual"][1]) == inspect.run.result.report["iterations"]
    page.reference.value = reference
    page.measure_button.click()
    settle(inspect)
    expected = compare(clean, restored.data)
    page.copy_button.click()
    copied = [line.split("\t") for line in QApplication.clipboard().text().splitlines()]
    assert (copied[1][0], float(copied[1][2])) == ("PSNR (dB)", expected.psnr)
    assert exported(inspect)["restored"] == [row[2] for row in copied[1:]]
    turn(inspect, inspect.planes).measure.value = "plane_ssim"
    assert np.array(exported(inspect)["restored"], float) == pytest.approx(expected.plane_ssim)
    choose_file(tmp_path / "absent" / "table.csv")
    inspect.run_button.click()
    assert "absent" in inspect.status.text()
    viewer.window.remove_dock_widget(inspect)
    inspect.deleteLater()
    assert not any("Inspect" in repr(callback) for callback in viewer.mouse_drag_callbacks)


def test_labels_and_shapes_give_mean_traces(viewer, dock, settle, turn, exported, spiky):
    place = {"scale": (1, 2, 2), "translate": (0, 10, 0), "axis_labels": ("=t()", "y", "x")}
    image = viewer.add_image(spiky, **place)
    restored = viewer.add_layer(restore_layer(image)["restored"]).data
    inspect = dock("Inspect")
    labels = viewer.add_labels(np.zeros(spiky.shape, int), **place)
    page = turn(inspect, inspect.regions)
    assert "no region" in page.note.text()
    labels.data_setitem(tuple(np.array([[9, 9, 2], [5, 5, 20], [6, 7, 1]])), 4)
    settle(inspect)
    columns = exported(inspect)
    assert list(columns) == ["'=t()", "label 4 input", "label 4 restored"]
    for name, data in {"label 4 input": spiky, "label 4 restored": restored}.items():
        expected = data[:, [5, 5, 20], [6, 7, 1]].mean(axis=1)
        assert np.array(columns[name], float) == pytest.approx(expected)
    page.draw_button.click()
    page.regions.value.add_rectangles([[(3.5, 4.5), (7.5, 9.5)]])
    page.regions.value.add_ellipses([[(15, 20), (1.2, 1.2)]])
    page.regions.value.add_lines([[(1, -3), (1, 2)]])
    page.relative.value = True
    settle(inspect)
    columns = exported(inspect)
    pixels = (
        np.s_[:, 4:8, 5:10],
        np.s_[:, [14, 15, 15, 15, 16], [20, 19, 20, 21, 20]],
        np.s_[:, 1, :3],
    )
    for number, index in enumerate(pixels, 1):
        before, after = (data[index].reshape(16, -1).mean(axis=1) for data in (spiky, restored))
        expected = before / np.percentile(after, 10) - 1
        assert np.array(columns[f"shape {number} input"], float) == pytest.approx(expected)
    page.regions.value = viewer.add_labels(np.ones((5, 5), int))
    settle(inspect)
    assert "shape (5, 5)" in page.note.text()


def test_a_bad_band_is_found_marked_and_then_left(viewer, dock, turn, press, clean):
    cube = np.moveaxis(clean, 0, -1).copy()
    cube[..., 5] = np.random.default_rng(0).integers(0, 4000, cube.shape[:2])
    image = viewer.add_image(cube, name="cube", metadata={"wavelengths": None})
    inspect = dock("Inspect")
    inspect.axis.value = 2
    page = turn(inspect, inspect.planes)
    page.below_button.click()
    assert image.metadata["bad_bands"] == [5]
    viewer.dims.set_current_step(2, 9)
    page.one_button.click()
    assert image.metadata["bad_bands"] == [5, 9]
    press(dock())
    np.testing.assert_array_equal(viewer.layers["cube restored"].data[..., 5], cube[..., 5])


@pytest.mark.parametrize(
    ("shape", "keywords"),
    [
        ((24, 28), {}),
        ((24, 28, 3), {"rgb": True}),
        ((5, 24, 28, 3), {"rgb": True}),
        ((9, 24, 28), {"metadata": {"wavelengths": None, "bad_bands": None}}),
        ((2, 6, 24, 28), {"axis_labels": tuple("ztyx")}),
    ],
)
@pytest.mark.parametrize("values", ["random", "constant"])
def test_every_tab_works_on_any_layer(viewer, dock, turn, exported, shape, keywords, values):
    data = np.random.default_rng(0).integers(200 * (values == "constant"), 201, shape, np.uint8)
    image = viewer.add_image(data, **keywords)
    inspect = dock("Inspect")
    inspect.regions.draw_button.click()
    inspect.show_pixel((0, 0, 3, 4)[-image.ndim :])
    for restored in (False, True):
        if restored:
            viewer.add_layer(restore_layer(image, denoise=True)["restored"])
        labels = np.eye(24, 28, dtype=int)
        viewer.add_labels(np.broadcast_to(labels, shape[: image.ndim]) if restored else labels)
        inspect.regions.regions.value = viewer.layers[-1]
        for page in inspect.pages[:-1]:
            turn(inspect, page)
            assert page.plot.curves(), page.note.text()
            assert (
                len(next(iter(exported(inspect).values())))
                == inspect.subject.request.axes.extent[0]
            )
