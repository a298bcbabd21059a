"""What a release stored still opens. Each folder in `stored/` was written by that release."""

from pathlib import Path

import numpy as np
import pytest

from napari_mnn import TASKS, open_result
from napari_mnn.io.settings import load_settings

RELEASES = sorted((Path(__file__).parent / "stored").iterdir())
every_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)


@every_release
def test_a_result_store_opens_whole(folder):
    result = open_result(folder / "result.zarr")
    total = result.restored + result.sparse + result.noise
    np.testing.assert_allclose(total, np.load(folder / "input.npy"), rtol=1e-6)
    assert np.argwhere(np.asarray(result.replaced)).tolist() == [[3, 5, 6]]
    assert result.report["settings"]["denoise"]


@every_release
def test_a_settings_file_runs(folder):
    task, options = load_settings(folder / "settings.json")
    settings = TASKS[task](np.load(folder / "input.npy"), **options).report["settings"]
    assert (settings["sensitivity"], settings["stripes"]) == (1.5, "columns")
