"""Make the pictures of the README, the tutorial and the widgets page, in a real napari window.

Run ``python docs/make_pictures.py``; without a screen, under
``xvfb-run -s "-screen 0 1600x1000x24"``.
"""

import contextlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from qtpy.QtWidgets import QApplication
from skimage.feature import peak_local_max

from napari_mnn import io, simulate
from napari_mnn.plugin.widgets.worker import Worker

IMAGES = Path(__file__).resolve().parent / "images"
LAPTOP = 1366, 730


def wait(done: Callable[[], object] = lambda: True) -> None:
    """Run the event loop until `done`, and a moment more for the window to be drawn."""
    deadline = time.monotonic() + 300
    while not done():
        if time.monotonic() > deadline:
            raise TimeoutError("The widget did not finish.")
        QApplication.processEvents()
        time.sleep(0.02)
    for _ in range(25):
        QApplication.processEvents()
        time.sleep(0.02)


def settle(widget) -> None:
    wait()
    wait(lambda: not any(worker.busy for worker in widget.findChildren(Worker)))


def press(widget) -> None:
    widget.run_button.click()
    settle(widget)


def dock(viewer: napari.Viewer, name: str):
    frame, widget = viewer.window.add_plugin_dock_widget("napari-mnn", name)
    wait()
    frame.raise_()
    return widget


def window(viewer: napari.Viewer) -> Image.Image:
    wait()
    return Image.fromarray(viewer.screenshot(canvas_only=False, flash=False)).convert("RGB")


def panel(viewer: napari.Viewer, widget) -> Image.Image:
    picture, frame = window(viewer), widget.parent().geometry()
    return picture.crop((frame.left(), frame.top(), frame.right(), frame.bottom()))


def side_by_side(pictures: list[Image.Image]) -> Image.Image:
    width = max(picture.width for picture in pictures) + 8
    height = max(picture.height for picture in pictures)
    sheet = Image.new("RGB", (width * len(pictures) - 8, height), "white")
    for place, picture in enumerate(pictures):
        sheet.paste(picture, (place * width, 0))
    return sheet


def save(picture: Image.Image, name: str) -> None:
    picture.save(IMAGES / f"{name}.png", optimize=True)


def before_and_after(viewer: napari.Viewer) -> None:
    """Show a frame of the input, the result and the truth, with one contrast."""
    frame, pictures = viewer.dims.current_step[0], []
    low, high = np.quantile(viewer.layers["Calcium movie"].data[frame], (0.001, 0.996))
    for title, suffix in {"Measured": "", "Restored": " restored", "Truth": " clean"}.items():
        plane = viewer.layers[f"Calcium movie{suffix}"].data[frame]
        grey = Image.fromarray(np.uint8(255 * np.clip((plane - low) / (high - low), 0, 1)))
        picture = Image.new("RGB", (3 * grey.width, 3 * grey.height + 28), "white")
        picture.paste(grey.resize((picture.width, 3 * grey.height), Image.Resampling.NEAREST))
        place, font = (picture.width / 2, picture.height - 14), ImageFont.load_default(16)
        ImageDraw.Draw(picture).text(place, title, "black", font, anchor="mm")
        pictures.append(picture)
    save(side_by_side(pictures), "before-after")


def check(viewer: napari.Viewer, restore):
    restore.check_button.click()
    settle(inspect := dock(viewer, "Inspect"))
    return inspect


def movie(viewer: napari.Viewer) -> None:
    clean, _ = viewer.open_sample("napari-mnn", "calcium_movie")
    settle(restore := dock(viewer, "Restore"))
    viewer.reset_view()
    restore.findings.show_example("0")
    save(window(viewer), "movie-diagnosis")
    restore.form.settings.fields["denoise"].value = True
    press(restore)
    restore.scroll_area.verticalScrollBar().setValue(0)
    restore.compare.buttons["split"].click()
    viewer.reset_view()
    save(window(viewer), "screenshot")
    before_and_after(viewer)
    inspect = check(viewer, restore)
    inspect.compare.buttons["input"].click()
    inspect.events.list.select(2)
    inspect.events.show_event(2)
    settle(inspect)
    save(window(viewer), "movie-events")
    inspect.compare.buttons["restored"].click()
    viewer.layers.remove("shown here")
    inspect.tabs.setCurrentWidget(inspect.regions)
    inspect.regions.draw_button.click()
    cells = peak_local_max(clean.data.std(axis=0), 12, num_peaks=3)
    inspect.regions.regions.value.add_ellipses([[cell, (3.5, 3.5)] for cell in cells])
    inspect.regions.relative.value = True
    viewer.reset_view()
    settle(inspect)
    save(window(viewer), "movie-traces")


def cube(viewer: napari.Viewer) -> None:
    viewer.open_sample("napari-mnn", "indian_pines")
    settle(restore := dock(viewer, "Restore"))
    viewer.dims.set_current_step(0, 25)
    viewer.reset_view()
    restore.preview.mode.value = "rectangle"
    restore.preview.rectangle.add_rectangles([[(20, 30), (70, 80)]])
    wait(lambda: restore.preview.layers)
    save(window(viewer), "cube-preview")
    press(restore)
    inspect = check(viewer, restore)
    inspect.tabs.setCurrentWidget(inspect.spectra)
    settle(inspect)
    save(window(viewer), "cube-inspect")


def files(viewer: napari.Viewer) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("movies").mkdir()
        for seed in range(3):
            faults = {"spikes": 0, "rays": 20 + 7 * seed, "hot_pixels": 4, "seed": seed}
            stack = io.Stack(simulate.calcium_movie(**faults)[1], axis_labels=tuple("tyx"))
            io.write(f"movies/mouse {seed + 1}.tif", stack)
        widget = dock(viewer, "Restore files")
        widget.folder.line_edit.value = "movies"
        press(widget)
        save(panel(viewer, widget), "files")


def forms(viewer: napari.Viewer) -> None:
    """Show the light theme: Restore with its folds open, and Inspect before any run."""
    viewer.theme = "light"
    viewer.open_sample("napari-mnn", "calcium_movie")
    settle(restore := dock(viewer, "Restore"))
    pictures = [panel(viewer, restore)]
    for fold in restore.form.folds.values():
        fold.heading.setChecked(True)
    wait()
    restore.scroll_area.ensureWidgetVisible(restore.form.folds["solver"])
    pictures.append(panel(viewer, restore))
    inspect = dock(viewer, "Inspect")
    inspect.tabs.setCurrentWidget(inspect.components)
    settle(inspect)
    save(side_by_side([*pictures, panel(viewer, inspect)]), "forms")


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    for scene in (movie, cube, files, forms):
        viewer = napari.Viewer()
        viewer.theme = "dark"
        viewer.window.resize(*LAPTOP)
        scene(viewer)
        viewer.close()


if __name__ == "__main__":
    main()
