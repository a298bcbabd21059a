import json

import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

from napari_mnn import complete, restore, rpca
from napari_mnn.io.settings import save_settings
from napari_mnn.plugin.demo import open_demo


def names(viewer):
    return [layer.name for layer in viewer.layers]


def figures(widget):
    return {row.name: row for row in widget.table.rows}


def test_a_click_gives_layers_and_metrics(viewer, dock, press, clean, spiky):
    reference = viewer.add_image(clean, name="clean")
    image = viewer.add_image(spiky, name="cell")
    viewer.dims.set_current_step(0, 3)
    widget = dock()
    assert widget.form.image.value is image
    assert widget.form.settings.axis.current_choice == "axis 0 (16)"
    widget.form.reference.value = reference
    assert press(widget) == "Replaced 3 rays."
    assert names(viewer) == ["clean", "cell", "cell sparse", "cell restored"]
    restored = viewer.layers["cell restored"]
    np.testing.assert_array_equal(restored.data, restore(spiky).restored)
    assert {"SSIM", "ERGAS", "Spectral angle (°)", "Converged"} < set(figures(widget))
    psnr = figures(widget)["PSNR (dB)"]
    assert psnr.after > psnr.before + 10
    assert restored.metadata["napari_mnn"]["metrics"]["after"]["psnr"] == psnr.after
    assert (widget.form.image.value, viewer.dims.current_step[0]) == (image, 3)
    for view, shown in {
        "input": "cell",
        "removed": "cell sparse",
        "restored": restored.name,
    }.items():
        widget.compare.buttons[view].click()
        assert [layer.name for layer in viewer.layers[1:] if layer.visible] == [shown]


def test_without_a_reference_there_is_no_psnr(viewer, dock, press, clean):
    gappy = np.where(np.random.default_rng(0).random(clean.shape) < 0.1, np.nan, clean)
    viewer.add_image(gappy)
    widget = dock()
    assert "missing" in press(widget)
    assert not any("PSNR" in name for name in figures(widget))
    assert figures(widget)["Replaced (%)"].after == pytest.approx(10, abs=1)
    assert 0 < figures(widget)["Error in gaps"].after < clean.std() / 5
    assert figures(widget)["Noise level"].after > 0


def test_denoising_reports_what_it_did_without_a_reference(viewer, dock, press, clean):
    counts = np.random.default_rng(0).poisson(20 * clean / clean.mean()).astype(np.uint16)
    viewer.add_image(counts, name="counts")
    widget, options = dock(), {"denoise": True, "strength": 0.8, "keep_dtype": True}
    widget.form.settings.load("restore", options)
    press(widget)
    restored = viewer.layers["counts restored"].data
    np.testing.assert_array_equal(restored, restore(counts, **options).restored, strict=True)
    snr = figures(widget)["Estimated SNR (dB)"]
    assert snr.after > snr.before + 5
    assert figures(widget)["Structure removed"].after == pytest.approx(1, abs=0.15)


def test_every_option_reaches_its_task(viewer, dock, press, spiky):
    viewer.add_image(spiky, name="a")
    holes = viewer.add_labels(np.eye(24, 28, dtype=np.uint8))
    widget = dock()
    settings = widget.form.settings
    widget.form.masks["missing"].layer.value = holes
    for extra in widget.form.extras.values():
        extra.value = True
    for task, options in [
        (restore, {"sensitivity": 0.7, "denoise": True, "gain": 2.0, "stripes": "rows"}),
        (rpca, {"operator": "diff", "weight": 0.1, "max_num_iter": 3}),
        (complete, {"operator": "laplacian4", "sigma": 3.0, "tile": 16, "tol": 0.01}),
    ]:
        settings.task.value = task.__name__
        for name, value in options.items():
            field = settings.fields[name]
            field.value = (
                str(value) if isinstance(field.value, str) and name != "operator" else value
            )
        said = press(widget)
        expected = task(spiky, holes.data, **settings.options())
        assert options.items() <= settings.options().items()
        assert ("iteration limit" in said) == (not expected.report["converged"])
        for kind in ("restored", "sparse", "replaced", "noise"):
            if getattr(expected, kind) is not None:
                np.testing.assert_array_equal(
                    viewer.layers[f"a {kind}"].data, getattr(expected, kind)
                )
        del viewer.layers[2:]


def test_bad_input_is_explained_and_the_widget_stays_usable(viewer, dock, press, spiky):
    widget = dock()
    form = widget.form
    assert "no image layer" in press(widget)
    viewer.add_image(spiky, name="<b>cell</b>")
    fill = form.masks["missing"].layer
    fill.value = viewer.add_labels(np.ones((5, 7), int))
    assert "(5, 7)" in press(widget)
    fill.value = viewer.add_labels(np.ones(spiky.shape, int))
    assert "observed" in press(widget)
    fill.value = None
    form.reference.value = viewer.add_image(spiky[1:], name="<i>short</i>")
    assert "'<i>short</i>' has shape (15, 24, 28)" in press(widget)
    assert widget.status.textFormat() == Qt.TextFormat.PlainText
    form.reference.value = None
    form.settings.fields["tile"].value = "big"
    assert "Tile size is 'big'" in press(widget)
    form.settings.fields["tile"].value = ""
    assert len(viewer.layers) == 4
    press(widget)
    assert "<b>cell</b> restored" in viewer.layers


@pytest.mark.parametrize(
    ("shape", "keywords", "axis"),
    [
        ((24, 28), {}, None),
        ((24, 28, 3), {"rgb": True}, None),
        ((5, 24, 28, 4), {"rgb": True}, 0),
        ((24, 28, 9), {"axis_labels": ("y", "x", "band")}, 2),
        ((2, 6, 1, 24, 28), {"axis_labels": tuple("ctzyx")}, 1),
    ],
)
def test_constant_layers_of_every_layout(viewer, dock, press, settle, shape, keywords, axis):
    image = viewer.add_image(np.full(shape, 7, np.uint8), name="flat", **keywords)
    widget = dock()
    widget.form.extras["replaced"].value = True
    assert widget.form.settings.axis.value == axis
    assert press(widget) == "Found nothing to replace."
    for view in widget.compare.buttons.values():
        view.click()
        settle(widget)
    viewer.layers.remove("flat removal map")
    np.testing.assert_array_equal(viewer.layers["flat restored"].data, image.data)
    assert {layer.ndim for layer in viewer.layers} == {image.ndim}


def test_a_painted_keep_mask_puts_an_event_back(viewer, dock, press, spiky):
    viewer.add_image(spiky, name="cell", scale=(1, 2, 2))
    widget = dock()
    keep = widget.form.masks["keep"]
    keep.new.native.menu().actions()[1].trigger()
    mask = keep.layer.value
    assert (mask.mode, viewer.layers.selection.active) == ("paint", mask)
    mask.paint((3, 5, 6), 1)
    press(widget)
    restored = viewer.layers["cell restored"].data
    assert restored[3, 5, 6] == 9000
    assert restored[8, 15, 20] < 4000
    widget.form.masks["missing"].new.native.menu().actions()[0].trigger()
    assert (viewer.layers[-1].data.shape, list(viewer.layers[-1].scale)) == ((24, 28), [2, 2])


def test_choices_follow_layers_not_names(viewer, dock, clean):
    _, second, third = (viewer.add_image(clean, name=name) for name in "abc")
    form = dock().form
    form.image.value, form.reference.value, form.channels.value = second, third, [third]
    form.settings.axis.value = 1
    second.name, third.name = "x", "b"
    viewer.layers.move(2, 0)
    assert (form.images(), form.reference.value) == ([second, third], third)
    assert (form.image.current_choice, form.settings.axis.value) == ("x", 1)
    viewer.layers.remove(third)
    assert (form.images(), form.reference.value) == ([second], None)


@pytest.mark.parametrize("channels", [1, 2])
def test_copied_python_repeats_the_layers(viewer, dock, press, spiky, channels):
    images = [viewer.add_image(spiky + k, name=f'it\'s "c{k}"\\') for k in range(channels)]
    good = viewer.add_labels(1 - np.eye(24, 28, dtype=np.uint8))
    widget = dock()
    form = widget.form
    form.channels.value = images[1:]
    form.masks["missing"].layer.value = good
    form.masks["missing"].invert.value = True
    form.settings.fields["sensitivity"].value = 1.3
    form.extras["replaced"].value = True
    press(widget)
    made = list(viewer.layers[channels + 1 :])
    assert len(made) == 3 * channels
    del viewer.layers[channels + 1 :]
    widget.copy_button.click()
    exec(QApplication.clipboard().text(), {})
    for first, again in zip(made, viewer.layers[channels + 1 :], strict=True):
        assert first.name == again.name
        np.testing.assert_array_equal(first.data, again.data)


def test_settings_save_and_load(viewer, dock, spiky, choose_file, tmp_path):
    viewer.add_image(spiky)
    widget = dock()
    settings, path = widget.form.settings, tmp_path / "settings.json"
    options = {"axis": 2, "operator": [[1, -2, 1]], "tol": 1.25e-5, "spatial_axes": (0, 1)}
    unchanged = {"device": "cpu", "fill_nodata": False}
    choose_file(path)
    save_settings(path, "rpca", options)
    widget.load_button.click()
    assert (settings.task.value, settings.options()) == ("rpca", options | unchanged)
    widget.save_button.click()
    settings.load()
    assert "tol" not in settings.options()
    widget.load_button.click()
    assert settings.options() == options | unchanged
    for change, words in [
        ({"version": 99}, "Update napari-mnn"),
        ({"options": {"axis": 5}}, "3 axes"),
    ]:
        document = path.read_text()
        path.write_text(json.dumps(json.loads(document) | change))
        widget.load_button.click()
        path.write_text(document)
        assert words in widget.status.text()
        assert settings.options() == options | unchanged


@pytest.mark.parametrize("options", [{"tile": (12, 32, 32)}, {"sensitivity": 250.0}])
def test_any_valid_settings_load_and_run(
    viewer, dock, press, spiky, choose_file, tmp_path, options
):
    viewer.add_image(spiky, name="a")
    widget = dock()
    save_settings(tmp_path / "settings.json", "restore", options)
    choose_file(tmp_path / "settings.json")
    widget.load_button.click()
    assert options.items() <= widget.form.settings.options().items()
    press(widget)
    expected = restore(spiky, **options).restored
    np.testing.assert_array_equal(viewer.layers["a restored"].data, expected)


def test_the_form_is_short_has_tooltips_and_fits_a_laptop(viewer, dock, qtbot, spiky):
    viewer.add_image(spiky, name="a very long name " * 10)
    widget = dock()
    viewer.window.resize(1366, 700)
    viewer.show()
    qtbot.waitUntil(widget.isVisible)
    fields = widget.form.settings.fields
    assert all(field.tooltip for field in fields.values())
    shown = {name for name, field in fields.items() if field.visible}
    assert shown == {"axis", "outliers", "sensitivity", "defects", "denoise"}
    assert widget.findings.stripes.isVisible()
    assert widget.width() <= 350
    assert widget.scroll_area.verticalScrollBar().maximum() == 0


def test_the_demo_is_ready_to_run(viewer):
    open_demo(viewer)
    request = viewer.window.dock_widgets["Restore (napari-mnn)"].form.request()
    assert request.record["images"] == ["Calcium movie"]
    assert request.record["reference"] == ["Calcium movie clean"]
    assert viewer.layers["Indian Pines"].visible
    assert request.task == "restore"


def test_samples_choose_their_own_reference(viewer, dock, clean):
    form = dock().form
    for key in ("paper_simulation", "calcium_movie"):
        reference, damaged = viewer.open_sample("napari-mnn", key)
        assert (form.image.value, form.reference.value) == (damaged, reference)
        assert (reference.data != damaged.data).any()
    form.image.value = viewer.add_image(clean)
    assert form.reference.value is None
