import json

import numpy as np
import pytest
import tifffile

from napari_mnn import restore
from napari_mnn.cli import main


@pytest.fixture
def folder(tmp_path, spiky):
    for number in range(2):
        tifffile.imwrite(tmp_path / f"{number}.tif", spiky + number)
    (tmp_path / "bad.tif").write_text("no image")
    (tmp_path / "notes.txt").write_text("mine")
    return tmp_path


def test_a_folder_is_restored_with_the_settings_in_restore(dock, press, folder, spiky, capsys):
    widget = dock("Restore files")
    assert press(widget) == "Choose a folder first."
    dock().form.settings.fields["denoise"].value = True
    widget.folder.value = folder
    assert press(widget) == "2 of 3 restored, 1 failed."
    assert "remove noise" in widget.settings_note.text()
    rows = dict(zip(*widget.list.columns().values(), strict=True))
    assert "3 rays" in rows["1.tif"]
    assert (rows["bad.tif"][:7], rows["notes.txt"]) == ("failed:", "passed over")
    out = folder / "restored"
    expected = restore(spiky + 1, denoise=True).restored
    np.testing.assert_array_equal(tifffile.imread(out / "1_restored.tif"), expected)
    assert (out / "report.html").read_text("utf-8").count("<img") == 8
    main(["restore", str(folder), "-o", str(out), "--denoise"])
    assert capsys.readouterr().out.count("already done") == 2
    press(widget)
    assert widget.list.columns()["Result"][:2] == ["already done"] * 2
    assert (out / "report_2.html").exists()


def test_a_chosen_stack_axis_goes_along(viewer, dock, press, folder, spiky):
    viewer.add_image(spiky)
    dock().form.settings.axis.value = 2
    widget = dock("Restore files")
    widget.folder.value = folder
    press(widget)
    report = json.loads((folder / "restored/0_restored.tif.json").read_text())
    assert report["settings"]["axis"] == 2


def test_a_stopped_batch_leaves_no_half_result(dock, press, settle, folder):
    widget = dock("Restore files")
    widget.folder.value = folder
    widget.run_button.click()
    widget.cancel_button.click()
    settle(widget)
    assert widget.status.text().startswith("Stopped")
    assert not list((folder / "restored").glob("[1r]*"))
    assert press(widget) == "2 of 3 restored, 1 failed."
