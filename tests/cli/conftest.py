import shlex

import numpy as np
import pytest
import tifffile

from napari_mnn.cli import main


@pytest.fixture
def movie(tmp_path, monkeypatch):
    """A small movie with one spike, saved as movie.tif in the working folder."""
    monkeypatch.chdir(tmp_path)
    t, y, x = np.ogrid[:8, :20, :24]
    noise = np.random.default_rng(0).normal(0, 3, (8, 20, 24))
    data = (1000 + 200 * np.sin(y / 5 + t / 9) * np.cos(x / 6) + noise).astype("u2")
    data[3, 10, 10] = 30000
    metadata = {"axes": "TYX", "unit": "um", "finterval": 0.5}
    tifffile.imwrite("movie.tif", data, imagej=True, resolution=(4, 4), metadata=metadata)
    return data


@pytest.fixture
def run(capsys):
    """Run `napari-mnn restore`, check its exit status, and return what it printed."""

    def run(line, status=0):
        found = main(["restore", *shlex.split(line)])
        text = "".join(capsys.readouterr())
        assert found == status, text
        return text

    return run
