"""What each way of running costs beyond the solve: widget, command line, start-up, one iteration.

python benchmarks/paths.py    (needs a screen, or xvfb-run)
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.fft
from folder import header, row
from speed import seconds

from napari_mnn import complete, io, metrics, restore, rpca, samples, simulate
from napari_mnn.defects import find_defects


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def start_up():
    header("start-up", "seconds")
    bare = seconds(lambda: python("-c", "import numpy"), 5)
    row("import", f"{seconds(lambda: python('-c', 'import napari_mnn'), 5) - bare:.2f}")
    twice = (
        "import napari_mnn as m, numpy as n; x = n.random.default_rng(0).normal(size=(30, 90, 90));"
        "print(m.restore(x).report['seconds'] - m.restore(x).report['seconds'])"
    )
    row("first run, over the second", f"{float(python('-c', twice)):.2f}")


def iteration(image):
    """One iteration of `rpca` over its transforms and matrix products, both on one core."""
    import dask
    from threadpoolctl import threadpool_limits

    def run(count):
        return seconds(lambda: rpca(image, tol=0, max_num_iter=count))

    def bare():
        spectrum = scipy.fft.rfft2(image)
        matrix = spectrum.view(np.float32).reshape(len(image), -1)
        components = basis @ matrix
        return components @ components.T, basis @ components, scipy.fft.irfft2(spectrum)

    basis = np.eye(len(image), dtype=np.float32)
    with dask.config.set(num_workers=1), threadpool_limits(1):
        return (run(25) - run(5)) / 20 / seconds(bare, 5)


def widgets(image):
    """Seconds to open the Restore widget, and to run it."""
    import napari
    from qtpy.QtWidgets import QApplication

    viewer = napari.Viewer()
    viewer.add_image(image)
    QApplication.processEvents()
    start = time.perf_counter()
    widget = viewer.window.add_plugin_dock_widget("napari-mnn", "Restore")[1]
    opened = time.perf_counter() - start
    from napari_mnn.plugin.widgets.runner import Runner

    def press():
        widget.run_button.click()
        while any(runner.busy for runner in widget.findChildren(Runner)):
            QApplication.processEvents()
            time.sleep(0.005)

    run = seconds(press)
    assert len(viewer.layers) > 1, widget.status.text()
    viewer.close()
    return opened, run


def main():
    start_up()
    header(
        "stack", "shape", "dtype", "restore, s", "widget", "command line", "opening the widget, s"
    )
    small = samples.indian_pines().clean
    large = np.ascontiguousarray(np.tile(small, (1, 3, 3))[:67, :251, :211])
    for name, clean in (("sample", small), ("sample, tiled", large)):
        image = simulate.damage(clean, spikes=0.002).image
        alone, (opened, widget) = seconds(lambda x=image: restore(x)), widgets(image)
        with tempfile.TemporaryDirectory() as folder:
            np.save(f"{folder}/in.npy", image)
            words = f"-m napari_mnn.cli restore {folder}/in.npy -o {folder}/out.npy --overwrite"
            command = seconds(lambda words=words: python(*words.split()))
        ratios = (f"{taken / alone:.2f}×" for taken in (widget, command))
        row(name, image.shape, image.dtype, f"{alone:.2f}", *ratios, f"{opened:.2f}")
    gaps = simulate.damage(large, gaps=0.5)
    header("on the larger stack", "time over that of restore")
    with tempfile.TemporaryDirectory() as folder:
        stack = io.Stack(image, "image")
        calls = {
            "restore, bands last": lambda: restore(np.moveaxis(image, 0, -1).copy(), axis=-1),
            "restore, denoising": lambda: restore(image, denoise=True),
            "restore, 50% missing": lambda: restore(*gaps),
            "rpca": lambda: rpca(image),
            "complete, 50% missing": lambda: complete(*gaps),
            "metrics": lambda: metrics.compare(large, image),
            "defect search": lambda: find_defects(image),
        }
        for suffix in ("tif", "hdr", "ome.zarr"):
            path = Path(folder) / f"out.{suffix}"
            calls[f"write .{suffix}"] = lambda p=path: io.write(p, stack, overwrite=True)
            calls[f"read .{suffix}"] = lambda p=path: np.asarray(io.read(p).data)
        for name, call in calls.items():
            row(name, f"{seconds(call) / alone:.3f}")
    print(
        f"\nOne iteration: {iteration(large[:64, :96, :96].astype(np.float32)):.2f}× its bare work"
    )


if __name__ == "__main__":
    main()
