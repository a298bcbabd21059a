"""The window that ``napari-mnn demo`` opens."""

import napari

_BAND = 25  # red light, where the fields differ most clearly


def open_demo(viewer: napari.Viewer) -> None:
    """Give `viewer` the damaged sample, its reference and the Restore widget, ready to run."""
    viewer.open_sample("napari-mnn", "indian_pines")
    viewer.window.add_plugin_dock_widget("napari-mnn", "Restore")
    viewer.dims.set_current_step(0, _BAND)
    viewer.reset_view()


def show() -> None:
    """Open the demo in a new window, and return when it is closed."""
    open_demo(napari.Viewer(title="napari-mnn demo"))
    napari.run()
