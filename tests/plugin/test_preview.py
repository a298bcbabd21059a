import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from napari.layers import Image

from napari_mnn import TASKS, samples
from napari_mnn.blocks.axes import resolve_axes
from napari_mnn.blocks.regions import extent
from napari_mnn.plugin import restore_layer
from napari_mnn.plugin.outputs import RUNS
from napari_mnn.plugin.region import MOST_VALUES, Trial, region
from napari_mnn.plugin.request import Request


@pytest.fixture
def updated(qtbot):
    """Wait for a preview that is newer than the one shown now, and return its layer."""

    def wait(widget):
        def runs():
            return [RUNS[layer] for layer in widget.preview.layers]

        before = runs()
        qtbot.waitUntil(
            lambda: bool(runs()) and not any(r is runs()[0] for r in before), timeout=30_000
        )
        return widget.preview.layers[0]

    return wait


def test_one_layer_follows_the_settings_and_the_view(viewer, dock, updated, press, spiky):
    image = viewer.add_image(spiky, name="cell", scale=(1, 2, 2), translate=(0, 10, 10))
    widget = dock()
    widget.preview.mode.value = "visible"
    preview = updated(widget)
    assert preview.data.shape == spiky.shape
    assert preview.data.max() < 4000
    assert viewer.layers.selection.active is image
    assert preview not in widget.form.image.choices
    widget.form.settings.fields["outliers"].value = False
    assert updated(widget) is preview
    np.testing.assert_array_equal(preview.data, spiky)
    viewer.scene.camera.zoom *= 3
    assert updated(widget) is preview
    _, top, left = np.rint(image.world_to_data(preview.data_to_world((0, 0, 0)))).astype(int)
    _, height, width = preview.data.shape
    assert min(top, left) > 0
    np.testing.assert_array_equal(preview.data, spiky[:, top : top + height, left : left + width])
    assert len(viewer.layers) == 2
    press(widget)
    assert [layer.name for layer in viewer.layers] == ["cell", "cell sparse", "cell restored"]


def test_a_drawn_rectangle_and_a_painted_mask(viewer, dock, updated, qtbot, spiky):
    viewer.add_image(spiky, scale=(1, 0.5, 0.5), units=("s", "um", "um"))
    widget = dock()
    widget.form.masks["keep"].new.native.menu().actions()[0].trigger()
    widget.preview.mode.value = "rectangle"
    qtbot.waitUntil(lambda: "Drag a rectangle" in widget.preview.status.text())
    widget.preview.rectangle.add_rectangles([[(2, 3), (11, 14)]])
    preview = updated(widget)
    assert (preview.data.shape, list(preview.translate)) == ((16, 10, 12), [0, 1, 1.5])
    assert preview.data[3, 3, 3] < 4000
    widget.form.masks["keep"].layer.value.paint((5, 6), 1)
    assert updated(widget).data[3, 3, 3] == 9000
    viewer.layers.remove(preview)
    qtbot.waitUntil(lambda: widget.preview.mode.value is None)
    assert len(viewer.layers) == 2


def test_an_undo_and_new_data_reach_the_preview(viewer, dock, updated, spiky):
    image = viewer.add_image(spiky)
    widget = dock()
    widget.form.masks["keep"].new.native.menu().actions()[0].trigger()
    mask = widget.form.masks["keep"].layer.value
    mask.paint((5, 6), 1)
    widget.preview.mode.value = "visible"
    assert updated(widget).data[3, 5, 6] == 9000
    mask.undo()
    assert updated(widget).data[3, 5, 6] < 4000
    image.data = spiky + 5000
    assert updated(widget).data.min() > 5000


def test_denoising_shows_a_draft_and_then_the_full_runs_values(viewer, dock, updated, settle):
    movie = samples.calcium_movie().damaged[:64]
    viewer.add_image(movie)
    widget = dock()
    settle(widget)
    widget.preview.mode.value = "visible"
    np.testing.assert_array_equal(updated(widget).data, TASKS["restore"](movie).restored)
    widget.form.settings.fields["denoise"].value = True
    assert len(updated(widget).data) < len(movie)
    assert "draft" in widget.preview.status.text()
    expected = TASKS["restore"](movie, denoise=True).restored
    np.testing.assert_array_equal(updated(widget).data, expected)


@pytest.mark.parametrize("rgb", [False, True])
def test_a_single_image_has_a_preview(viewer, dock, updated, spiky, rgb):
    plane = np.stack([spiky[3] // 40] * 3, -1).astype("u1") if rgb else spiky[3]
    image = viewer.add_image(plane, rgb=rgb)
    widget = dock()
    widget.preview.mode.value = "visible"
    np.testing.assert_array_equal(updated(widget).data, restore_layer(image)["restored"].data)
    widget.form.settings.fields["denoise"].value = True
    assert updated(widget).data.shape == plane.shape


@pytest.mark.parametrize("options", [{}, {"denoise": True}, {"stripes": "rows"}])
def test_a_small_stack_previews_exactly(options):
    image = samples.calcium_movie().damaged[:40]
    box = np.s_[0:40, 37:70, 25:61]
    preview = Trial().restore(Request.from_layers(Image(image), **options), box).result.restored
    np.testing.assert_array_equal(preview, TASKS["restore"](image, **options).restored[box])


def test_a_bad_setting_takes_the_preview_down_until_it_is_mended(
    viewer, dock, updated, qtbot, spiky
):
    viewer.add_image(spiky)
    widget = dock()
    widget.preview.mode.value = "visible"
    updated(widget)
    widget.form.settings.fields["tile"].value = "-4"
    qtbot.waitUntil(lambda: "-4" in widget.preview.status.text())
    assert len(viewer.layers) == 1
    widget.form.settings.fields["tile"].value = ""
    updated(widget)
    viewer.window.remove_dock_widget(widget)
    widget.deleteLater()
    assert len(viewer.layers) == 1


def test_channels_get_a_preview_each_and_the_canvas_draws_on(viewer, dock, updated, qtbot, spiky):
    first, _ = viewer.add_image(np.stack([spiky, spiky // 2]), channel_axis=0)
    viewer.show()
    widget = dock()
    widget.form.channels.value = [first]
    for _ in range(2):
        widget.preview.mode.value = "visible"
        updated(widget)
        assert [layer.blending == "additive" for layer in widget.preview.layers] == [False, True]
        previewed = viewer.screenshot(flash=False)
        widget.preview.mode.value = None
        qtbot.wait(20)
        assert viewer.screenshot(flash=False).shape == previewed.shape
        assert len(viewer.layers) == 2


@pytest.mark.parametrize("task", ["restore", "rpca"])
def test_a_part_of_a_larger_stack_previews_exactly(task, monkeypatch):
    monkeypatch.setattr("napari_mnn.plugin.region.WHOLE_VALUES", 0)
    damaged = samples.indian_pines().damaged[20:60].reshape(2, 20, 96, 96)
    box = np.s_[1:2, 0:20, 37:70, 25:61]
    preview = Trial().restore(Request.from_layers(Image(damaged), task=task, axis=1), box).result
    np.testing.assert_array_equal(preview.restored, TASKS[task](damaged, axis=1).restored[box])


def test_a_preview_of_a_huge_stack_is_within_a_decibel_of_the_full_run(monkeypatch):
    for limit in ("WHOLE_VALUES", "DIAGNOSED"):
        monkeypatch.setattr(f"napari_mnn.plugin.region.{limit}", 0)
    sample = samples.indian_pines()
    clean, damaged = sample.clean[20:60], sample.damaged[20:60]
    box = np.s_[0:40, 37:70, 25:61]
    preview = Trial().restore(Request.from_layers(Image(damaged)), box).result.restored
    full = TASKS["restore"](damaged).restored[box]
    errors = [np.mean((image.astype(float) - clean[box]) ** 2) for image in (preview, full)]
    assert abs(10 * np.log10(errors[0] / errors[1])) < 1


def test_the_papers_models_preview_exactly_what_they_solve_in_one_piece():
    image = samples.indian_pines().damaged[20:28]
    box = np.s_[0:8, 40:50, 45:60]
    preview = Trial().restore(Request.from_layers(Image(image), task="rpca"), box).result.restored
    np.testing.assert_array_equal(preview, TASKS["rpca"](image).restored[box])


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.tuples(*[st.integers(5, 3000)] * 4), st.integers(0, 1), st.floats(0, 0.99))
def test_a_region_is_bounded_and_holds_the_current_plane(shape, axis, place):
    layer = Image(np.broadcast_to(np.uint8(0), shape), visible=False)
    t, z = (int(place * length) for length in shape[:2])
    corners = np.array([(t, z, -50, -50), (t, z, 5000, 5000)])
    box = region(layer, resolve_axes(shape, axis, None, None), corners)
    assert 0 < math.prod(extent(box)) <= MOST_VALUES
    assert all(0 <= side.start < side.stop <= n for side, n in zip(box, shape, strict=True))
    assert box[0].start <= t < box[0].stop
    assert box[1].start <= z < box[1].stop
