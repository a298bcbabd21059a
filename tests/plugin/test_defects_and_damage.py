import numpy as np
import pytest
from napari.layers import Labels

from napari_mnn.simulate import damage


@pytest.mark.parametrize("labels", [("t", "y", "x"), ("y", "x", "band")])
def test_found_defects_can_be_edited_and_are_then_filled(viewer, dock, press, clean, labels):
    hot = clean.copy()
    hot[:, 7, 9] += 3000
    order = (0, 1, 2) if labels[0] == "t" else (1, 2, 0)
    viewer.add_image(hot.transpose(order), name="camera", axis_labels=labels)
    restore = dock()
    assert "Marked 1 of 672 pixels" in press(dock("Find fixed defects"))
    mask = viewer.layers["camera defects"]
    assert isinstance(mask, Labels)
    assert mask.editable
    assert np.argwhere(mask.data.squeeze()).tolist() == [[7, 9]]
    assert restore.form.masks["missing"].layer.value is mask
    mask.data.squeeze()[2, 2] = 1
    press(restore)
    restored = viewer.layers["camera restored"]
    assert np.abs(restored.data.astype(float) - clean.transpose(order)).max() < 100
    assert restored.metadata["napari_mnn"]["report"]["filled_share"] == pytest.approx(2 / 672)


@pytest.mark.parametrize("rgb", [False, True])
def test_damage_is_seeded_and_sets_restore_up(viewer, dock, press, clean, rgb):
    data = np.stack([clean // (12 + k) for k in range(3)], -1).astype("u1") if rgb else clean
    original = viewer.add_image(data, name="good", scale=(1, 3, 3), rgb=rgb)
    widget = dock("Simulate damage")
    widget.fields["impulses"].value = 0
    assert "0%" in press(widget)
    for name, value in {"impulses": 2, "gaps": 10, "dead_lines": 5, "seed": 4}.items():
        widget.fields[name].value = value
    press(widget)
    amounts = {"impulses": 0.02, "gaps": 0.1, "dead_lines": 0.05, "seed": 4}
    expected = damage(data, channel_axis=-1 if rgb else None, **amounts)
    damaged = viewer.layers["good damaged"]
    np.testing.assert_array_equal(damaged.data, expected.image)
    assert list(damaged.scale) == [1, 3, 3]
    restore = dock()
    assert (restore.form.image.value, restore.form.reference.value) == (damaged, original)
    np.testing.assert_array_equal(restore.form.request().options["missing"], expected.missing)
    press(restore)
    assert restore.table.rows[0].after > restore.table.rows[0].before + 6
