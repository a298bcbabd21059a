"""Checking a result: its views, its events, edits by hand, and saving and reopening it."""

from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

from napari_mnn import io, open_result, restore


def shown(viewer):
    (layer,) = (x for x in viewer.layers if x.visible and x.name != "shown here")
    return layer


def choose(inspect, settle, line):
    table = inspect.events.list
    place = table.visualRect(table.model().index(line, 0)).center()
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=place)
    settle(inspect)


@pytest.fixture
def checking(viewer, dock, press, settle):
    """Restore what the viewer holds, click Check, and return Inspect."""

    def check(widget=None):
        press(widget := widget or dock())
        widget.check_button.click()
        settle(inspect := viewer.window.dock_widgets["Inspect (napari-mnn)"])
        return inspect

    return check


def test_the_views_show_all_that_was_removed(viewer, dock, press, settle, spiky):
    viewer.add_image(spiky, name="cell", scale=(1, 2, 2))
    widget = dock()
    widget.form.settings.load("restore", {"denoise": True})
    press(widget)
    restored, views = viewer.layers["cell restored"].data, widget.compare.buttons
    views["removed"].click()
    np.testing.assert_allclose(shown(viewer).data, spiky - restored, atol=1e-3)
    assert 2 < shown(viewer).contrast_limits[1] < 20
    views["map"].click()
    settle(widget)
    expected = np.sqrt(np.mean((spiky - restored) ** 2, axis=0))
    np.testing.assert_allclose(shown(viewer).data, expected, rtol=1e-3)
    assert list(shown(viewer).scale) == [2, 2]
    views["split"].click()
    widget.compare.swipe.setValue(250)
    np.testing.assert_array_equal(
        shown(viewer).data, np.dstack([spiky[..., :7], restored[..., 7:]])
    )
    assert shown(viewer) not in widget.form.image.choices
    viewer.layers.remove("cell")
    views["input"].click()
    np.testing.assert_array_equal(shown(viewer).data, spiky)


def test_an_event_is_found_put_back_and_saved(
    viewer, checking, settle, spiky, choose_file, tmp_path
):
    viewer.add_image(spiky, name="cell", scale=(2, 1, 1), translate=(0, 5, 5))
    inspect = checking()
    page, restored = inspect.events, viewer.layers["cell restored"]
    page.list.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert page.list.columns()["plane"] == [12, 8, 3]
    choose(inspect, settle, 1)
    assert viewer.dims.point[0] == 16
    np.testing.assert_array_equal(page.plot.curves()["input"][1], spiky[:, 15, 20])
    page.back_button.click()
    settle(inspect)
    assert page.list.columns()["Kind"] == ["ray", "ray, put back", "ray"]
    assert restored.data[8, 15, 20] == page.plot.curves()["restored"][1][8] == 9000
    assert not page.back_button.isEnabled()
    QTest.keyClick(page.list, Qt.Key.Key_Down)
    assert viewer.dims.point[0] == 6
    for name in ("all", "image.tif"):
        choose_file(tmp_path / name)
        inspect.compare.save_button.click()
        settle(inspect)
    saved, image = open_result(tmp_path / "all.zarr"), io.read(tmp_path / "image.tif")
    assert len(saved.events["kind"]) == 2
    for data, report in (saved.restored, saved.report), (image.data, image.metadata["napari_mnn"]):
        np.testing.assert_array_equal(data, restored.data)
        assert report["edits"][0]["position"] == [8, 15, 20]
    assert restored.metadata["napari_mnn"]["report"]["edits"] == saved.report["edits"]
    choose_file(tmp_path / "all.zarr")
    inspect.compare.save_button.click()
    settle(inspect)
    assert "exists" in inspect.status.text()
    page.undo_button.click()
    settle(inspect)
    np.testing.assert_array_equal(restored.data, restore(spiky).restored)


def test_a_missed_ray_is_marked_by_a_click(viewer, dock, checking, settle, clean, spiky):
    viewer.add_image(spiky, name="cell")
    widget = dock()
    widget.form.settings.fields["outliers"].value = False
    inspect = checking(widget)
    inspect.compare.buttons["split"].click()
    inspect.events.marks["ray"].click()
    inspect.show_pixel((4, 5, 7))
    settle(inspect)
    assert inspect.events.list.columns()["Kind"] == ["ray, marked"]
    assert not inspect.events.marks["ray"].isChecked()
    assert abs(int(viewer.layers["cell restored"].data[3, 5, 6]) - int(clean[3, 5, 6])) < 30
    assert shown(viewer).name == "cell split"
    assert widget.compare.buttons["split"].isChecked()


@pytest.mark.parametrize("channels", [1, 2])
def test_a_reopened_result_is_checked_and_edited(
    viewer, dock, press, settle, spiky, tmp_path, channels
):
    store = tmp_path / "out.zarr"
    images = [viewer.add_image(np.roll(spiky, k, 0), name=f"c{k}") for k in range(channels)]
    widget = dock()
    widget.form.channels.value = images[:-1]
    widget.form.to_disk.value, widget.form.store.value = True, store
    press(widget)
    viewer.layers.clear()
    inspect = dock("Inspect")
    viewer.open(store, plugin="napari-mnn")
    settle(inspect)
    assert len(inspect.events.list.columns()["Kind"]) == 3 * channels
    inspect.events.list.sortByColumn(1, Qt.SortOrder.AscendingOrder)
    choose(inspect, settle, 0)
    np.testing.assert_array_equal(inspect.events.plot.curves()["input"][1], spiky[:, 5, 6])
    assert inspect.image.value.data[3, 5, 6] < 4000
    inspect.events.back_button.click()
    settle(inspect)
    assert np.asarray(inspect.image.value.data[3])[5, 6] == 9000
    assert open_result(store).restored[3, 5, 6].max() == 9000
    for view in inspect.compare.buttons.values():
        view.click()
        settle(inspect)
        assert sum(layer.visible for layer in viewer.layers) == channels + 1, inspect.status.text()


def test_a_result_of_an_earlier_release_is_inspected(viewer, dock, settle):
    (store,) = (Path(__file__).parents[1] / "stored/0.1.0").glob("*.zarr")
    viewer.open(store, plugin="napari-mnn")
    inspect = dock("Inspect")
    assert (inspect.run.result.events, inspect.tabs.tabText(0)) == (None, "Pixel")
    for view in inspect.compare.buttons.values():
        view.click()
        settle(inspect)
        assert sum(layer.visible for layer in viewer.layers) == 1
    inspect.tabs.setCurrentWidget(inspect.spectra)
    settle(inspect)
    assert {"input highest", "restored highest"} < set(inspect.spectra.plot.curves())


@pytest.mark.parametrize("part", ["store", "labels"])
def test_reopened_labels_can_be_painted_and_the_file_stays(viewer, spiky, tmp_path, part):
    path = tmp_path / "out.zarr"
    if part == "store":
        restore(da.from_array(spiky), store=path)
    else:
        io.write(path, io.Stack((spiky == 9000).astype("u1"), metadata={"labels": True}))
    layer = viewer.open(path, plugin="napari-mnn")[-1]
    layer.visible, layer.brush_size = True, 1
    layer.paint((3, 9, 9), 1)
    layer.data_setitem(tuple(np.array([[3, 4], [5, 1], [6, 1]])), 2)
    assert np.argwhere(layer.data[3:5]).tolist() == [[0, 5, 6], [0, 9, 9], [1, 1, 1]]
    layer.undo()
    layer.undo()
    np.testing.assert_array_equal(layer.data, spiky == 9000)
    layer.fill((0, 0, 0), 3)
    assert np.sum(viewer.open(path, plugin="napari-mnn")[-1].data) == 3
