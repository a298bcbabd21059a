"""What each way of running costs beyond the solve: widget, command line, start-up, one iteration.

python benchmarks/paths.py    (needs a screen, or xvfb-run)
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import napari
import numpy as np
import scipy.fft
from folder import header, row
from qtpy.QtCore import QEventLoop
from qtpy.QtWidgets import QApplication
from speed import on_cores, seconds
from threadpoolctl import threadpool_limits

from napari_mnn import TASKS, io, metrics, restore, rpca, samples, simulate
from napari_mnn.defects import find_defects
from napari_mnn.io.settings import save_settings

LARGE = 67, 251, 211
SHAPES = (31, 61, 59), LARGE, (3, 1009, 1013), (4001, 29, 31)

JOBS = {
    "repair": ("restore", {}, {"spikes": 0.002}),
    "repair, bands last": ("restore", {"axis": 2}, {"spikes": 0.002}),
    "denoise": ("restore", {"denoise": True}, {"noise": 0.05}),
    "fill": ("restore", {}, {"gaps": 0.5}),
    "rpca": ("rpca", {}, {"impulses": 0.1}),
    "complete": ("complete", {}, {"gaps": 0.5}),
}
"""The task, its options and the damage."""


def sample(shape):
    """The uint16 sample of Indian Pines, mirrored out or cropped to a shape."""
    clean = samples.indian_pines().clean
    padded = np.pad(clean, [(0, n) for n in np.subtract(shape, clean.shape).clip(0)], "symmetric")
    return padded[*map(slice, shape)].copy()


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def start_up(viewer):
    header("start-up", "seconds")
    bare = seconds(lambda: python("-c", "import numpy"), 5)
    row("import", f"{seconds(lambda: python('-c', 'import napari_mnn'), 5) - bare:.2f}")
    twice = (
        "import napari_mnn as m, numpy as n; x = n.random.default_rng(0).normal(size=(30, 90, 90));"
        "print(m.restore(x).report['seconds'] - m.restore(x).report['seconds'])"
    )
    row("first run, over the second", f"{float(python('-c', twice)):.2f}")
    viewer.add_image(sample(LARGE))
    QApplication.processEvents()
    start = time.perf_counter()
    widget = viewer.window.add_plugin_dock_widget("napari-mnn", "Restore")[1]
    row("opening the widget", f"{time.perf_counter() - start:.2f}")
    return widget


def wait(busy):
    while busy():
        QApplication.processEvents(QEventLoop.ProcessEventsFlag.WaitForMoreEvents)


def load(widget, image, task, options):
    """Returns the seconds until the diagnosis shows, and until its rays are counted too."""
    widget.viewer.layers.clear()
    widget.viewer.add_image(image, rgb=False)
    widget.form.settings.load(task, options)
    start = time.perf_counter()
    wait(lambda: not widget.findings.found)
    first = time.perf_counter() - start
    wait(lambda: widget.findings.worker.busy)
    return first, time.perf_counter() - start


def widget_seconds(widget, *job):
    """From the click until the layers and the table of metrics show."""

    def press():
        widget.run_button.click()
        wait(lambda: widget.worker.busy)
        assert widget.table.rows, widget.status.text()

    load(widget, *job)
    return seconds(press, 1)


def preview_seconds(widget, *job):
    """From switching it on, with about 128 rows in view, to its draft and to its final form."""
    load(widget, *job)
    widget.viewer.reset_view()
    widget.viewer.scene.camera.zoom *= max(job[0].shape[1:]) / 128
    start = time.perf_counter()
    widget.preview.mode.value = "visible"
    wait(lambda: not widget.preview.layers)
    first = time.perf_counter() - start
    wait(lambda: "these" not in widget.preview.status.text())
    final = time.perf_counter() - start
    shape = widget.preview.layers[0].data.shape
    widget.preview.mode.value = None
    return shape, first, final


def command_seconds(image, task, options):
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/in.npy", image)
        save_settings(f"{folder}/s.json", task, options)
        words = f"restore {folder}/in.npy -o {folder}/out.npy --settings {folder}/s.json"
        return seconds(lambda: python("-m", "napari_mnn.cli", *words.split(), "--overwrite"))


def every_way(widget):
    header("job", "shape", "function, s", "per million values", "widget", "command line")
    for name, shape in [("repair", shape) for shape in SHAPES] + [(n, LARGE) for n in JOBS][1:]:
        task, options, damage = JOBS[name]
        image, missing = simulate.damage(sample(shape), **damage)
        image = np.where(missing, np.float32(np.nan), image) if missing.any() else image
        image = np.moveaxis(image, 0, options.get("axis", 0)).copy()
        alone, job = seconds(partial(TASKS[task], image, **options)), (image, task, options)
        clicked = min(widget_seconds(widget, *job) for _ in range(2))
        ratios = (f"{taken / alone:.2f}×" for taken in (clicked, command_seconds(*job)))
        row(name, image.shape, f"{alone:.2f}", f"{alone / image.size * 1e6:.2f}", *ratios)


def other_work(widget):
    clean = sample(LARGE)
    image = simulate.damage(clean, spikes=0.002).image
    alone = seconds(lambda: restore(image))
    header(f"on {LARGE}", "time over that of repair")
    shape, _, preview = preview_seconds(widget, image, "restore", {})
    row(f"preview of {shape}", f"{preview / alone:.2f}")
    row("metrics", f"{seconds(lambda: metrics.compare(clean, image)) / alone:.2f}")
    row("defect search", f"{seconds(lambda: find_defects(image)) / alone:.2f}")
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("tif", "hdr", "ome.zarr"):
            path = Path(folder) / f"out.{suffix}"
            written = seconds(partial(io.write, path, io.Stack(image, "image"), overwrite=True))
            read = seconds(lambda path=path: np.array(io.read(path).data))
            row(f"write, read .{suffix}", f"{written / alone:.3f}, {read / alone:.3f}")


def waiting_times(widget):
    previews = "preview", "at sensitivity 2", "denoising: draft", "final"
    header("calcium movie", "diagnosis, s", "with rays", *previews)
    for shape in ((100, 128, 128), (1015, 15, 15), (400, 256, 256), (40, 1024, 1024)):
        image = simulate.calcium_movie(shape, spikes=0, rays=30, hot_pixels=shape[1] // 8)[1]
        times = [*load(widget, image, "restore", {})]
        for options in ({}, {"sensitivity": 2}):
            times.append(preview_seconds(widget, image, "restore", options)[2])
        times += preview_seconds(widget, image, "restore", {"denoise": True})[1:]
        row(shape, *(f"{taken:.2f}" for taken in times))


def iteration(image):
    """One iteration of `rpca` over its transforms and matrix products, both on one core."""

    def run(count):
        return on_cores(1, lambda: rpca(image, tol=0, max_num_iter=count), 5)

    def bare():
        spectrum = scipy.fft.rfft2(image)
        matrix = spectrum.view(np.float32).reshape(len(image), -1)
        components = basis @ matrix
        return components @ components.T, basis @ components, scipy.fft.irfft2(spectrum)

    basis = np.eye(len(image), dtype=np.float32)
    with threadpool_limits(1):
        return (run(25) - run(5)) / 20 / seconds(bare, 20)


def main():
    viewer = napari.Viewer()
    widget = start_up(viewer)
    every_way(widget)
    other_work(widget)
    waiting_times(widget)
    viewer.close()
    header("one iteration of rpca on", "time over that of its bare work")
    for shape in ((31, 256, 256), (64, 96, 96), (200, 145, 145)):
        row(shape, f"{iteration(sample(shape).astype(np.float32)):.2f}")


if __name__ == "__main__":
    main()
