"""The diagnosis that Restore shows before a run."""

import numpy as np

from napari_mnn import samples
from napari_mnn.simulate import calcium_movie


def said(widget):
    return {found.topic: found.text for found in widget.findings.found}


def click(widget, topic):
    number = list(said(widget)).index(topic)
    assert f'href="{number}"' in widget.findings.lines[topic].text()
    widget.findings.lines[topic].linkActivated.emit(str(number))


def test_lines_show_examples_and_switch_their_remedies(viewer, dock, settle, press):
    movie = calcium_movie((40, 48, 64), cells=6, spikes=0)[1]
    movie += np.random.default_rng(0).integers(0, 30, (48, 1), np.uint16)
    movie[31, 20, 30] = 3000
    movie[:, 7, 9] += 400
    image = viewer.add_image(movie, scale=(2, 1, 1))
    widget = dock()
    settle(widget)
    found = said(widget)
    assert (found["outliers"], found["defects"]) == ("1 ray", "1 hot or dead pixel")
    assert found["denoise"].startswith("Shot noise")
    assert found["stripes"].startswith("Row stripes")
    options = widget.form.settings.options()
    assert (options["outliers"], options["defects"], options["denoise"]) == (True, True, False)
    click(widget, "defects")
    assert viewer.layers[-1].data[0, 1:].tolist() == [7, 9]
    click(widget, "outliers")
    assert (viewer.layers[-1].data.tolist(), viewer.dims.point[0]) == ([[31, 20, 30]], 62)
    assert (len(viewer.layers), viewer.layers.selection.active) == (2, image)
    widget.findings.stripes.click()
    assert widget.form.settings.options()["stripes"] == "rows"
    assert "removed stripes" in press(widget)
    click(widget, "outliers")
    assert [layer.visible for layer in viewer.layers] == [True, False, False, True]
    image.data = np.minimum(movie, 900)[:20]
    settle(widget)
    assert said(widget)["outliers"] == "No rays"


def test_bands_last_are_recognised_and_the_viewer_shows_the_map(viewer, dock, press):
    cube = np.moveaxis(samples.indian_pines().clean[:, :15, :15], 0, -1).copy()
    viewer.add_image(cube, name="map")
    widget = dock()
    assert (widget.form.settings.axis.value, viewer.dims.displayed) == (2, (0, 1))
    press(widget)
    assert viewer.layers["map restored"].metadata["napari_mnn"]["settings"]["axis"] == 2


def test_a_stack_without_values_says_so_and_text_stays_text(viewer, dock, settle, spiky):
    viewer.add_image(np.full((5, 9, 9), np.nan), contrast_limits=(0, 1))
    widget = dock()
    settle(widget)
    assert "Nothing is observed" in widget.findings.lines["notes"].text()
    widget.form.settings.fields["nodata"].value = "<b>"
    settle(widget)
    assert "&lt;b&gt;" in widget.findings.lines["notes"].text()
