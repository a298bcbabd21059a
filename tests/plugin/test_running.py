import gc
import subprocess
import sys
import threading
import weakref

import dask.array as da
import numpy as np
import pytest
from qtpy.QtCore import QThreadPool
from qtpy.QtWidgets import QWidget

from napari_mnn import restore
from napari_mnn.plugin import request
from napari_mnn.plugin.readout import time_left
from napari_mnn.plugin.widgets.worker import Worker


@pytest.fixture
def running(viewer, dock, held, qtbot, spiky):
    """Start Restore, and return the widget when it is part of the way through."""

    def start(widget=None):
        if widget is None:
            viewer.add_image(spiky, name="cell")
            widget = dock()
        widget.run_button.click()
        qtbot.waitUntil(held.reached.is_set, timeout=30_000)
        return widget

    return start


def idle():
    return QThreadPool.globalInstance().activeThreadCount() == 0


def test_progress_time_left_and_no_double_start(viewer, running, held, settle, qtbot):
    widget = running()
    qtbot.waitUntil(lambda: "left" in widget.progress_bar.text())
    assert widget.progress_bar.value() >= 20
    assert not widget.run_button.isEnabled()
    widget.run_button.clicked.emit()
    held.release.set()
    settle(widget)
    assert (held.calls, len(viewer.layers)) == (1, 3)


@pytest.mark.parametrize(
    ("fraction", "elapsed", "words"),
    [
        (0.5, 0.5, ""),
        (0, 9, ""),
        (0.25, 2, "6 s left"),
        (0.1, 60, "9 min left"),
        (0.5, 7200, "2.0 h left"),
    ],
)
def test_time_left(fraction, elapsed, words):
    assert time_left(fraction, elapsed) == words


def test_cancel_leaves_no_layer_file_or_thread(
    viewer, dock, running, held, press, settle, spiky, tmp_path
):
    viewer.add_image(spiky, name="cell")
    widget = dock()
    widget.form.to_disk.value, widget.form.store.value = True, tmp_path / "out.zarr"
    before = set(threading.enumerate())
    running(widget)
    assert list(tmp_path.glob("out*"))
    widget.cancel_button.click()
    settle(widget)
    assert (widget.status.text(), len(viewer.layers)) == ("Cancelled.", 1)
    assert not list(tmp_path.glob("out*"))
    assert not [
        t.name
        for t in set(threading.enumerate()) - before
        if not t.daemon and "zarr" not in t.name and "asyncio" not in t.name
    ]
    held.release.set()
    press(widget)
    assert "cell restored" in viewer.layers


@pytest.mark.parametrize("change", ["delete", "rename"])
def test_changing_the_input_mid_run_is_harmless(viewer, running, held, settle, spiky, change):
    widget = running()
    if change == "delete":
        viewer.layers.clear()
    else:
        viewer.layers["cell"].name = "other"
    held.release.set()
    settle(widget)
    np.testing.assert_array_equal(viewer.layers["cell restored"].data, restore(spiky).restored)


def test_closing_the_widget_stops_the_run_and_frees_it(viewer, running, qtbot):
    widget = running()
    viewer.window.remove_dock_widget(widget)
    qtbot.waitUntil(idle)
    qtbot.wait(20)
    assert len(viewer.layers) == 1
    widget = weakref.ref(widget)
    gc.collect()
    assert widget() is None


def test_closing_the_viewer_stops_the_run(viewer, running, qtbot):
    running()
    viewer.close()
    qtbot.waitUntil(idle)
    qtbot.wait(20)
    assert len(viewer.layers) == 0


def test_a_script_may_end_during_the_diagnosis():
    script = """
import napari
from qtpy.QtWidgets import QApplication
viewer = napari.Viewer(show=False)
viewer.open_sample("napari-mnn", "calcium_movie")
widget = viewer.window.add_plugin_dock_widget("napari-mnn", "Restore")[1]
while not widget.findings.found:
    QApplication.processEvents()
assert widget.findings.worker.busy
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr


@pytest.mark.parametrize("generation", [0, 1, 2])
def test_the_garbage_collector_may_destroy_a_widget(qapp, generation):
    inner = QWidget()
    inner.cycle, worker = inner, weakref.ref(Worker(inner))
    gc.collect(generation)  # older objects are cleared first
    outer = QWidget()
    outer.cycle = outer
    inner.setParent(outer)
    del inner, outer
    gc.collect()
    assert worker() is None


def test_a_deleted_result_frees_its_memory(viewer, dock, press, spiky, qtbot):
    viewer.add_image(spiky)
    press(dock())
    array = weakref.ref(viewer.layers[-1].data)
    del viewer.layers[1:]
    qtbot.wait(20)
    gc.collect()
    assert array() is None


def test_a_runtime_error_in_the_worker_is_shown(viewer, dock, press, spiky, monkeypatch):
    def fail(*args, **options):
        raise RuntimeError("out of GPU memory")

    viewer.add_image(spiky)
    widget = dock()
    monkeypatch.setattr(request, "TASKS", {"restore": fail})
    assert press(widget) == "RuntimeError: out of GPU memory"
    assert widget.run_button.isEnabled()


def test_a_dask_layer_scrolls_during_its_run(viewer, dock, qtbot, spiky):
    viewer.add_image(da.from_array(spiky, chunks=(1, 8, 8)) + 1, name="lazy")
    widget = dock()
    widget.run_button.click()
    while widget.worker.busy:
        viewer.dims.set_current_step(0, (viewer.dims.current_step[0] + 1) % len(spiky))
        qtbot.wait(1)
    np.testing.assert_array_equal(viewer.layers["lazy restored"].data, restore(spiky + 1).restored)


def test_a_result_too_large_for_memory_is_offered_a_store(
    viewer, dock, press, spiky, tmp_path, monkeypatch
):
    monkeypatch.setattr("pathlib.Path.home", lambda: tmp_path)
    small = viewer.add_image(spiky, name="a/b", scale=(1, 2, 2))
    viewer.add_image(
        da.zeros((10**7, 256, 256), dtype="u2", chunks=(1000, 256, 256)),
        visible=False,
        contrast_limits=(0, 1),
    )
    widget = dock()
    form = widget.form
    assert form.to_disk.value
    assert "not fit in memory" in form.note.text()
    form.image.value = small
    viewer.layers.pop()
    assert not form.to_disk.value
    form.to_disk.value = True
    press(widget)
    restored = viewer.layers["a/b restored"].data
    assert isinstance(restored, da.Array)
    np.testing.assert_array_equal(restored, restore(spiky).restored)
    assert form.store.value == tmp_path / "a_b_restored_2.zarr"
    form.store.value = tmp_path / "a_b_restored.zarr"
    assert "exists" in press(widget)
    reopened = viewer.open(form.store.value, plugin="napari-mnn")
    assert {tuple(layer.scale) for layer in reopened} == {(1, 2, 2)}
