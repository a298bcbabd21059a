import numpy as np
import pytest

from napari_mnn import Cancelled


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def movie():
    return np.random.default_rng(0).poisson(100, (12, 20, 20)).astype("i2")


@pytest.fixture
def on_disk(tmp_path):
    """Returns every path in the test's folder, with its bytes if it is a file."""
    return lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


@pytest.fixture
def stopped():
    """Runs a task until more than a share of it is done."""

    def run(task, *arguments, beyond=0.0, **options):
        def progress(share):
            if share > beyond:
                raise Cancelled

        with pytest.raises(Cancelled):
            task(*arguments, progress=progress, **options)

    return run


@pytest.fixture
def midway():
    """Makes a progress callback that does something once, when more than half is done."""
    pending = []

    def make(action):
        pending.append(action)
        return lambda share: share > 0.5 and pending and pending.pop()()

    yield make
    assert not pending
