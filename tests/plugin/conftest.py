import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QThreadPool, QTimer
from qtpy.QtWidgets import QApplication

from napari_mnn import TASKS
from napari_mnn.plugin import request
from napari_mnn.plugin.widgets.worker import Worker


@pytest.fixture
def clean():
    """Three smooth patterns that change smoothly along the stack, and a little noise."""
    t, y, x = np.ogrid[0:1:16j, 0:1:24j, 0:1:28j]
    stack = sum(np.cos(k * 2 * t + k) * np.sin(k * 2 * y + 3 * x / k) for k in (1, 2, 3))
    noise = np.random.default_rng(0).normal(0, 3, stack.shape)
    return (2000 + 300 * stack + noise).astype(np.uint16)


@pytest.fixture
def spiky(clean):
    stack = clean.copy()
    stack[3, 5, 6] = stack[8, 15, 20] = stack[12, 10, 11] = 9000
    return stack


@pytest.fixture
def viewer(make_napari_viewer, qtbot):
    """A real window. The test fails if it leaves a widget or a worker behind."""
    yield make_napari_viewer(strict_qt="raise")
    qtbot.waitUntil(lambda: QThreadPool.globalInstance().activeThreadCount() == 0)
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


@pytest.fixture
def dock(viewer):
    """Open one of the plugin's widgets through the manifest."""
    return lambda name="Restore": viewer.window.add_plugin_dock_widget("napari-mnn", name)[1]


@pytest.fixture
def settle(qtbot):
    """Wait until a widget has no work left."""

    def wait(widget):
        workers, timers = widget.findChildren(Worker), widget.findChildren(QTimer)

        def idle():
            waiting = (t for t in timers if t.isSingleShot() and t.parent() in owners)
            return not any([*(w.busy for w in workers), *(t.isActive() for t in waiting)])

        owners = [worker.parent() for worker in workers]
        qtbot.waitUntil(idle, timeout=60_000)

    return wait


@pytest.fixture
def press(settle):
    """Click a widget's main button, wait, and return what its status line says."""

    def click(widget):
        widget.run_button.click()
        settle(widget)
        return widget.status.text()

    return click


@pytest.fixture
def held(monkeypatch):
    """Keep the real tasks reporting progress at one point, until `release` is set."""
    hold = SimpleNamespace(reached=threading.Event(), release=threading.Event(), calls=0)

    def holding(task):
        def run(*args, progress, **options):
            def report(fraction):
                while fraction > 0.2 and not hold.release.is_set():
                    progress(fraction)
                    hold.reached.set()
                    time.sleep(0.005)
                progress(fraction)

            hold.calls += 1
            return task(*args, progress=report, **options)

        return run

    monkeypatch.setattr(request, "TASKS", {name: holding(task) for name, task in TASKS.items()})
    yield hold
    hold.release.set()


@pytest.fixture
def choose_file(monkeypatch):
    """Answer the next file dialogs with a path."""

    def answer(path):
        for dialog in (
            "restore.getsavefilename",
            "restore.getopenfilename",
            "panel.getsavefilename",
            "compare.getsavefilename",
        ):
            monkeypatch.setattr(f"napari_mnn.plugin.widgets.{dialog}", lambda *_: (str(path), ""))

    return answer
