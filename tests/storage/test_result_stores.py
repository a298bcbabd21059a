"""`store=` replaces only an earlier result of this package, and only one job writes it."""

import shutil
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

from napari_mnn import TASKS, io, open_result, restore
from napari_mnn.storage.results import discard

RELEASES = sorted((Path(__file__).parents[1] / "stored").iterdir())
ADDITIONS = {
    "my_mask": lambda: zarr.create_array("r.zarr/my_mask", data=np.ones((3, 3))),
    "labels": lambda: zarr.create_group("r.zarr/labels"),
    "notes.txt": lambda: Path("r.zarr/notes.txt").write_text("precious"),
    "sparse/notes.txt": lambda: Path("r.zarr/sparse/notes.txt").write_text("precious"),
    "mouse": lambda: zarr.open("r.zarr").attrs.update(mouse=7),
    "restored/mouse": lambda: zarr.open("r.zarr/restored").attrs.update(mouse=7),
}


@pytest.mark.parametrize("names", [["raw", "sparse"], ["restored", "sparse", "replaced"]])
def test_a_group_of_the_users_stays_whatever_its_arrays_are_called(movie, on_disk, names):
    for name in names:
        zarr.open_group("mine.zarr").create_array(name, data=movie)
    before = on_disk()
    with pytest.raises(FileExistsError, match="is not a result"):
        restore(movie, store="mine.zarr", overwrite=True)
    assert on_disk() == before


def test_a_result_of_a_later_format_stays(movie):
    restore(movie, store="r.zarr")
    zarr.open("r.zarr").attrs["napari_mnn"] = {"format": 99}
    with pytest.raises(FileExistsError, match="this version"):
        restore(movie, store="r.zarr", overwrite=True)


@pytest.mark.parametrize("name", ADDITIONS)
def test_a_result_that_was_added_to_opens_and_stays(movie, on_disk, name):
    expected = np.asarray(restore(movie, store="r.zarr").restored)
    ADDITIONS[name]()
    before = on_disk()
    np.testing.assert_array_equal(open_result("r.zarr").restored, expected)
    with pytest.raises(FileExistsError, match=f"'{name}', which napari-mnn did not write"):
        restore(movie, store="r.zarr", overwrite=True)
    assert on_disk() == before


def test_unfinished_work_that_was_added_to_stays(movie, stopped, on_disk):
    stopped(restore, movie, store="r.zarr")
    Path("r.zarr.partial/notes.txt").write_text("precious")
    before = on_disk()
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        restore(movie, store="r.zarr", sensitivity=2)
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        discard(Path("r.zarr"), finished=False)
    assert on_disk() == before


def test_all_that_a_run_writes_is_replaced_and_a_file_browsers_litter_too(movie):
    restore(movie, denoise=True, store="r.zarr")
    Path("r.zarr/.DS_Store").touch()
    result = restore(movie[:5], store="r.zarr", overwrite=True)
    assert (len(result.restored), result.noise) == (5, None)
    assert list(Path().iterdir()) == [Path("r.zarr")]


@pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)
def test_a_result_of_an_earlier_release_is_replaced(movie, release):
    shutil.copytree(release / "result.zarr", "r.zarr")
    assert restore(movie, store="r.zarr", overwrite=True).restored.shape == movie.shape


def captured(array):
    return da.map_blocks(lambda: array[...], chunks=[(n,) for n in array.shape], dtype=array.dtype)


VIEWS = {
    "from_zarr": lambda path: da.from_zarr(path)[:, ::-1],
    "inlined": lambda path: da.from_zarr(path, inline_array=True) + 1,
    "optimised": lambda path: dask.optimize(da.from_zarr(path) + 1)[0],
    "closure": lambda path: captured(zarr.open(path)),
    "by name": lambda path: da.from_delayed(dask.delayed(zarr.load)(path), (12, 20, 20), "i2"),
    "read": lambda path: io.read(path).transposed((0, 2, 1)).data,
}


@pytest.mark.parametrize("role", ["image", "keep"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_store_that_the_input_or_a_mask_reads_stays(movie, on_disk, view, role):
    restore(movie, store="r.zarr")
    before, arrays = on_disk(), {"image": movie, role: VIEWS[view]("r.zarr/restored")}
    with pytest.raises(ValueError, match="overwrite the input"):
        restore(**arrays, store="r.zarr", overwrite=True)
    assert on_disk() == before


def test_unfinished_work_that_is_the_input_stays(movie, stopped):
    stopped(restore, movie, store="r.zarr")
    with pytest.raises(ValueError, match="overwrite the input"):
        restore(zarr.open("r.zarr.partial/restored"), store="r.zarr", sensitivity=2)


@pytest.mark.parametrize("view", VIEWS)
def test_a_result_may_lie_beside_its_input_in_one_group(movie, view):
    zarr.open_group("day.zarr").create_array("raw", data=movie)
    for overwrite in (False, True):
        restore(VIEWS[view]("day.zarr/raw"), store="day.zarr/clean", overwrite=overwrite)
    assert sorted(zarr.open_group("day.zarr")) == ["clean", "raw"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_that_appears_during_the_run_stays_and_so_does_the_work(movie, midway, overwrite):
    def appear():
        Path("r.zarr").mkdir()
        ADDITIONS["notes.txt"]()

    with pytest.raises(FileExistsError, match="work is kept"):
        restore(movie, store="r.zarr", overwrite=overwrite, progress=midway(appear))
    assert Path("r.zarr/notes.txt").read_text() == "precious"
    written = Path("r.zarr.partial/restored/c/0/0/0").stat().st_mtime_ns
    Path("r.zarr").rename("mine")
    np.testing.assert_array_equal(restore(movie, store="r.zarr").restored, restore(movie).restored)
    assert Path("r.zarr/restored/c/0/0/0").stat().st_mtime_ns == written


def test_a_result_that_appears_during_the_run_needs_overwrite_too(movie, midway):
    restore(movie[:5], store="other.zarr")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        restore(movie, store="r.zarr", progress=midway(lambda: Path("other.zarr").rename("r.zarr")))
    assert len(open_result("r.zarr").restored) == 5


def test_what_is_added_during_the_run_stays(movie, midway):
    restore(movie, store="r.zarr")
    with pytest.raises(FileExistsError, match="my_mask"):
        restore(movie, store="r.zarr", overwrite=True, progress=midway(ADDITIONS["my_mask"]))
    assert zarr.load("r.zarr/my_mask").all()


def test_a_failed_move_puts_the_earlier_result_back(movie, monkeypatch):
    restore(movie[:5], store="r.zarr")
    move = Path.replace

    def in_use(source, destination):
        if source.name == "r.zarr.partial":
            raise PermissionError("in use")
        return move(source, destination)

    monkeypatch.setattr(Path, "replace", in_use)
    with pytest.raises(PermissionError):
        restore(movie, store="r.zarr", overwrite=True)
    np.testing.assert_array_equal(open_result("r.zarr").restored, restore(movie[:5]).restored)


def test_an_interrupted_clearing_leaves_no_journal_without_its_chunks(movie, stopped, monkeypatch):
    def interrupted(folder, remove=shutil.rmtree):
        remove(next(Path(folder).rglob("restored/c")))
        raise KeyboardInterrupt

    stacks = np.stack([movie + n for n in range(8)])
    stopped(restore, stacks, axis=1, store="r.zarr", beyond=0.8)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", interrupted)
        with pytest.raises(KeyboardInterrupt):
            restore(stacks, axis=1, store="r.zarr", sensitivity=2)
    resumed = restore(stacks, axis=1, store="r.zarr")
    np.testing.assert_array_equal(resumed.restored, restore(stacks, axis=1).restored)
    assert list(Path().iterdir()) == [Path("r.zarr")]


def test_a_second_job_is_refused_and_spoils_nothing(movie, midway):
    def others():
        for job in (
            lambda: restore(stacks, axis=1, store="r.zarr"),
            lambda: restore(movie, store=Path("r.zarr").absolute(), overwrite=True),
            lambda: io.write("r.zarr", io.Stack(movie)),
            lambda: discard(Path("r.zarr"), finished=False),
        ):
            with pytest.raises(FileExistsError, match="Another job"):
                job()

    stacks = np.stack([movie + n for n in range(8)])
    result = restore(stacks, axis=1, store="r.zarr", progress=midway(others))
    np.testing.assert_array_equal(result.restored, restore(stacks, axis=1).restored)


WAITING = """
import numpy as np
from napari_mnn import restore

restore(np.load("movie.npy"), store="r.zarr", progress=lambda share: input("begun\\n"))
"""


def test_another_process_holds_the_store_until_it_is_killed(movie):
    np.save("movie.npy", movie)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WAITING], **pipes) as other:
        try:
            assert other.stdout.readline() == "begun\n"
            with pytest.raises(FileExistsError, match="Another job"):
                restore(movie, store="r.zarr")
        finally:
            other.kill()
            other.wait()
    np.testing.assert_array_equal(restore(movie, store="r.zarr").restored, restore(movie).restored)
    assert sorted(map(str, Path().iterdir())) == ["movie.npy", "r.zarr"]


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("url", ["memory://bucket/r.zarr", "simplecache::memory://r.zarr"])
def test_a_url_is_refused(movie, on_disk, url, kind):
    for call in (
        lambda: restore(movie, store=kind(url)),
        lambda: open_result(kind(url)),
        lambda: io.write(kind(url), io.Stack(movie)),
    ):
        with pytest.raises(ValueError, match=r"r\.zarr is a URL"):
            call()
    assert not on_disk()


def test_a_store_object_is_refused(movie):
    with pytest.raises(TypeError, match="store must be a path"):
        restore(movie, store=zarr.storage.MemoryStore())


@pytest.mark.parametrize("value", ["no", 1, None])
@pytest.mark.parametrize("task", TASKS)
def test_overwrite_is_true_or_false(movie, on_disk, task, value):
    restore(movie, store="r.zarr")
    before = on_disk()
    with pytest.raises(TypeError, match=f"overwrite must be True or False, not {value!r}"):
        TASKS[task](movie, store="r.zarr", overwrite=value)
    assert on_disk() == before
