import inspect
import json
import math

import numpy as np
import pytest

from napari_mnn import TASKS
from napari_mnn.api import defaults
from napari_mnn.io.settings import load_settings, save_settings

DOCUMENT = {"format": "napari-mnn settings", "version": 1, "task": "restore", "options": {}}


@pytest.mark.parametrize("task", TASKS)
def test_every_option_can_be_saved(tmp_path, task):
    others = {"image", "missing", "ignore", "keep", "diagnosis"}
    others |= {"region", "store", "overwrite", "client", "progress"}
    assert defaults(task).keys() == inspect.signature(TASKS[task]).parameters.keys() - others
    save_settings(tmp_path / "s.json", task, defaults(task))
    assert load_settings(tmp_path / "s.json") == (task, defaults(task))


def test_numpy_values_and_nan_become_strict_json(tmp_path):
    options = {"operator": np.eye(2), "axis": np.int64(2), "spatial_axes": (0, 1), "nodata": np.nan}
    save_settings(tmp_path / "s.json", "rpca", options)
    json.loads((tmp_path / "s.json").read_text(), parse_constant=pytest.fail)
    loaded = load_settings(tmp_path / "s.json")[1]
    assert math.isnan(loaded.pop("nodata"))
    assert loaded == {"operator": [[1, 0], [0, 1]], "axis": 2, "spatial_axes": (0, 1)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_windows_encodings(tmp_path, encoding):
    (tmp_path / "s.json").write_text(json.dumps(DOCUMENT), encoding)
    assert load_settings(tmp_path / "s.json") == ("restore", {})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not a settings file"),
        ({"version": 2}, '"version": 2.*Update'),
        ({"task": "sharpen"}, "'sharpen'; use one of restore"),
        ({"denoise": True}, "keys must be"),
        ({"options": {"denoize": True}}, "no setting 'denoize'"),
        ({"options": {"store": "x.zarr"}}, "no setting 'store'"),
        ({"options": {"denoise": "false"}}, 'denoise must be true or false, not "false"'),
        ({"options": {"sensitivity": None}}, "sensitivity must be a number"),
        ({"options": {"axis": True}}, "axis must be a whole number"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, change, message):
    (tmp_path / "s.json").write_text(json.dumps(DOCUMENT | change))
    with pytest.raises(ValueError, match=rf"s\.json.*{message}"):
        load_settings(tmp_path / "s.json")


@pytest.mark.parametrize(("text", "message"), [("{,}", "line 1"), ('{"a": 1, "a": 2}', "twice")])
def test_bad_json(tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_settings(tmp_path / "s.json")


def test_a_file_is_replaced_only_when_asked(tmp_path):
    save_settings(tmp_path / "s.json", "restore", {})
    with pytest.raises(FileExistsError):
        save_settings(tmp_path / "s.json", "rpca", {})
    save_settings(tmp_path / "s.json", "complete", {}, overwrite=True)
    assert load_settings(tmp_path / "s.json") == ("complete", {})
