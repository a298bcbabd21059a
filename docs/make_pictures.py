"""Make the pictures of the README, the tutorial and the widgets page, in a real napari window.

Run ``python docs/make_pictures.py``; without a screen, under
``xvfb-run -s "-screen 0 1600x1000x24"``.
"""

import time
from collections.abc import Callable
from pathlib import Path

import napari
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from qtpy.QtWidgets import QApplication

from napari_mnn import samples
from napari_mnn.plugin import restore_layer
from napari_mnn.plugin.demo import open_demo
from napari_mnn.plugin.widgets.worker import Worker

IMAGES = Path(__file__).parent / "images"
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
    """Show the demo's band of the input, the result and the original, with one contrast."""
    band, pictures = viewer.dims.current_step[0], []
    low, high = np.quantile(viewer.layers["Indian Pines clean"].data[band], (0.002, 0.998))
    for title, suffix in {"Damaged": "", "Restored": " restored", "Original": " clean"}.items():
        plane = viewer.layers[f"Indian Pines{suffix}"].data[band]
        grey = Image.fromarray(np.uint8(255 * np.clip((plane - low) / (high - low), 0, 1)))
        picture = Image.new("RGB", (3 * grey.width, 3 * grey.height + 28), "white")
        picture.paste(grey.resize((picture.width, 3 * grey.height), Image.Resampling.NEAREST))
        place, font = (picture.width / 2, picture.height - 14), ImageFont.load_default(16)
        ImageDraw.Draw(picture).text(place, title, "black", font, anchor="mm")
        pictures.append(picture)
    save(side_by_side(pictures), "before-after")


def cube(viewer: napari.Viewer) -> None:
    open_demo(viewer)
    restore = dock(viewer, "Restore")
    viewer.reset_view()
    restore.preview.mode.value = "rectangle"
    restore.preview.rectangle.add_rectangles([[(20, 30), (70, 80)]])
    wait(lambda: restore.preview.layers)
    save(window(viewer), "cube-preview")
    press(restore)
    save(window(viewer), "screenshot")
    before_and_after(viewer)
    inspect = dock(viewer, "Inspect")
    inspect.show_pixel((0, 40, 55))
    settle(inspect)
    save(window(viewer), "cube-inspect")


def time_lapse(viewer: napari.Viewer) -> None:
    movie = samples.calcium_movie().damaged
    rows, columns = np.random.default_rng(0).integers(2, min(movie.shape[1:]) - 2, (2, 12))
    movie[:, rows, columns] += int(np.quantile(movie, 0.99))
    limits = np.quantile(movie, (0.001, 0.997)).tolist()
    viewer.add_image(movie, name="movie", axis_labels=("time", "y", "x"), contrast_limits=limits)
    restore = dock(viewer, "Restore")
    press(dock(viewer, "Find fixed defects"))
    viewer.reset_view()
    save(window(viewer), "movie-defects")
    restore.parent().raise_()
    restore.form.settings.fields["denoise"].value = True
    press(restore)
    save(window(viewer), "movie-restored")


def scripted(viewer: napari.Viewer) -> None:
    viewer.open_sample("napari-mnn", "calcium_movie")
    layers = restore_layer(
        viewer.layers["Calcium movie"], denoise=True, reference=viewer.layers["Calcium movie clean"]
    )
    viewer.add_layer(layers["sparse"])
    viewer.add_layer(layers["restored"])
    inspect = dock(viewer, "Inspect")
    activity = viewer.layers["Calcium movie clean"].data.std(axis=0)
    inspect.show_pixel((0, *np.unravel_index(activity.argmax(), activity.shape)))
    settle(inspect)
    viewer.reset_view()
    save(window(viewer), "script")


def forms(viewer: napari.Viewer) -> None:
    """Show the light theme: Restore with its folds open, and Simulate damage."""
    viewer.theme = "light"
    viewer.open_sample("napari-mnn", "indian_pines")
    restore = dock(viewer, "Restore")
    pictures = [panel(viewer, restore)]
    for fold in restore.form.folds.values():
        fold.heading.setChecked(True)
    wait()
    restore.scroll_area.ensureWidgetVisible(restore.form.folds["solver"])
    pictures += [panel(viewer, restore), panel(viewer, dock(viewer, "Simulate damage"))]
    save(side_by_side(pictures), "forms")


def main() -> None:
    IMAGES.mkdir(exist_ok=True)
    for scene in (cube, time_lapse, scripted, forms):
        viewer = napari.Viewer()
        viewer.theme = "dark"
        viewer.window.resize(*LAPTOP)
        scene(viewer)
        viewer.close()


if __name__ == "__main__":
    main()
