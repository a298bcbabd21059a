"""The preview's rectangle, drawn with the mouse on a canvas that is really painted."""

import pytest
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest


@pytest.fixture
def draw(viewer, qtbot):
    """Turn on a widget's rectangle, drag it over the canvas, and wait for the preview."""
    viewer.show()
    canvas = viewer.window._qt_viewer.canvas.native

    def drag(widget, size=60):
        widget.preview.mode.value = "rectangle"
        qtbot.waitUntil(lambda: "Drag a rectangle" in widget.preview.status.text())
        start = canvas.rect().center()
        QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=start)
        for step in range(10, size + 1, 10):
            QTest.mouseMove(canvas, start + QPoint(step, step))
            qtbot.wait(30)
        QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=start + QPoint(size, size))
        qtbot.waitUntil(lambda: "these" in widget.preview.status.text(), timeout=30_000)
        assert len(widget.preview.rectangle.data) == 1

    return drag


def click_restore(viewer, widget):
    QTest.mouseClick(widget.run_button, Qt.MouseButton.LeftButton)


def turn_off(viewer, widget):
    widget.preview.mode.value = None


def delete_the_rectangle(viewer, widget):
    viewer.layers.remove_selected()


def close_the_widget(viewer, widget):
    viewer.window.remove_dock_widget(widget)


@pytest.mark.parametrize("end", [click_restore, turn_off, delete_the_rectangle, close_the_widget])
def test_the_canvas_outlives_a_drawn_rectangle(viewer, dock, draw, settle, qtbot, spiky, end):
    viewer.add_image(spiky, name="cell")
    widget = dock()
    draw(widget)
    qtbot.wait(100)
    end(viewer, widget)
    qtbot.waitUntil(lambda: widget.preview.mode.value is None)
    settle(widget)
    results = ["cell sparse", "cell restored"] * (end is click_restore)
    assert [layer.name for layer in viewer.layers] == ["cell", *results]
    viewer.add_image(spiky[::-1])
    qtbot.wait(100)
    assert viewer.screenshot(flash=False)[..., :3].any()
    widget.deleteLater()
