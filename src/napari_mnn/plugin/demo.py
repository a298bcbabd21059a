"""The window that ``napari-mnn demo`` opens."""

import napari

_BAND = 25  # red light, where the fields differ most clearly


def open_demo(viewer: napari.Viewer) -> None:
    """Give `viewer` two damaged samples side by side, and Restore ready for the movie."""
    cube = viewer.open_sample("napari-mnn", "indian_pines")
    for layer in cube:
        layer.translate = 0, 0, 1.08 * layer.data.shape[-1]
    viewer.open_sample("napari-mnn", "calcium_movie")
    viewer.window.add_plugin_dock_widget("napari-mnn", "Restore")
    viewer.dims.set_current_step(0, _BAND)
    viewer.reset_view(margin=0.15)


def show() -> None:
    """Open the demo in a new window, and return when it is closed."""
    open_demo(napari.Viewer(title="napari-mnn demo"))
    napari.run()
