"""The window that ``napari-mnn demo`` opens."""

import napari


def open_demo(viewer: napari.Viewer) -> None:
    """Give `viewer` the damaged sample, its reference and the Restore widget, ready to run."""
    viewer.open_sample("napari-mnn", "indian_pines")
    viewer.window.add_plugin_dock_widget("napari-mnn", "Restore")
    viewer.reset_view()


def show() -> None:
    """Open the demo in a new window, and return when it is closed."""
    open_demo(napari.Viewer(title="napari-mnn demo"))
    napari.run()
