import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile

from napari_mnn import io, restore, rpca
from napari_mnn.batch import file_run


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def test_a_bad_file_does_not_end_a_batch_and_a_rerun_goes_on(movie, run):
    Path("in").mkdir()
    Path("in/a.tif").write_bytes(Path("movie.tif").read_bytes()[:3000])
    io.write("in/b.hdr", io.Stack(movie))
    io.write("in/c.ome.zarr", io.Stack(movie))
    Path("in/notes.txt").write_text("not an image")
    text = run("in -o out", status=1)
    assert "a.tif is truncated" in text.partition("2 of 3 restored, 1 failed")[2]
    assert names("out") == [
        *("b_restored.hdr", "b_restored.hdr.json", "b_restored.img"),
        *("c_restored.ome.zarr", "c_restored.ome.zarr.json"),
    ]
    shutil.copy("movie.tif", "in/a.tif")
    assert run("in -o out").count("already done") == 2
    assert Path("out/a_restored.tif").exists()


@pytest.mark.parametrize("change", ["settings", "input", "output"])
def test_only_the_very_same_job_counts_as_done(movie, run, change):
    line = "movie.tif -o out.tif"
    run(line)
    if change == "settings":
        line += " --sensitivity 2"
    else:
        tifffile.imwrite({"input": "movie.tif", "output": "out.tif"}[change], movie + 1)
    before = Path("out.tif").read_bytes()
    assert "pass --overwrite" in run(line, status=1)
    assert Path("out.tif").read_bytes() == before
    assert "values replaced" in run(f"{line} --overwrite")


def test_an_upgrade_does_not_undo_a_finished_job(movie, run, monkeypatch):
    run("movie.tif -o out.tif")
    monkeypatch.setattr(file_run, "__version__", "99.0")
    assert "already done" in run("movie.tif -o out.tif")


def test_broken_images_and_empty_folders_are_failures_and_not_skipped(movie, run):
    Path("empty").mkdir()
    Path("half.zarr").mkdir()
    Path("orphan.bil").write_bytes(bytes(64))
    assert "1 of 5 restored, 4 failed" in run("empty absent.tif . -o out", status=1)


def test_results_beside_their_inputs_are_not_restored_again(movie, run):
    run(". -o . --save sparse")
    assert "already done" in run(". -o . --save sparse")
    assert names() == [
        "movie.tif",
        "movie_restored.tif",
        "movie_restored.tif.json",
        "movie_sparse.tif",
    ]


def test_a_wildcard_takes_an_envi_pair_once(movie, run):
    io.write("a.hdr", io.Stack(movie))
    assert run("a.hdr a.img -o out").count("->") == 1


def test_no_input_of_the_batch_is_overwritten(movie, run):
    io.write("movie_restored.dat", io.Stack(movie))
    io.write("mask.npy", io.Stack(movie > 20000))
    before = {name: Path(name).read_bytes() for name in names()}
    line = "movie.tif movie_restored.dat -o . --format hdr --overwrite"
    assert "never overwritten" in run(line, status=1)
    assert "never overwritten" in run("movie.tif -o mask.npy --missing mask.npy --overwrite", 1)
    assert {name: Path(name).read_bytes() for name in before} == before


def test_a_folder_of_frames_is_one_stack_when_asked(movie, run):
    Path("frames").mkdir()
    for number, frame in enumerate(movie):
        tifffile.imwrite(f"frames/{number}.tif", frame)
    run("frames --sequence -o out")
    np.testing.assert_array_equal(io.read("out/frames_restored.tif").data, restore(movie).restored)


LARGE = "movie.npy -o out.zarr --task rpca --axis 1 --max-num-iter 5"
KILLED = """
import os, sys
from napari_mnn.blocks.sink import StoreSink
from napari_mnn.batch import file_run
from napari_mnn.cli import main

file_run.IN_MEMORY_VALUES = 0
recall = StoreSink.recall

def die_after_two_blocks(sink, *block):
    if len(list(sink.partial.glob("finished-blocks/*"))) >= 2:
        os._exit(9)
    return recall(sink, *block)

StoreSink.recall = die_after_two_blocks
os.environ["DASK_NUM_WORKERS"] = "1"
main(["restore", *sys.argv[1:]])
"""


@pytest.fixture
def slices(movie):
    """Four movies in one file, which are solved and recorded one after the other."""
    data = np.stack([movie + n for n in range(4)])
    np.save("movie.npy", data)
    return data


def test_a_killed_job_leaves_no_result_and_resumes(slices, run, monkeypatch):
    assert subprocess.run([sys.executable, "-c", KILLED, *LARGE.split(), "-q"]).returncode == 9
    assert not {"out.zarr", "out.zarr.json"} & set(names())
    (partial,) = Path().glob("*.partial")
    done = min(marker.name[0] for marker in partial.glob("finished-blocks/*"))
    first, written = partial / f"restored/c/{done}/0/0/0", []
    finished_at, write = first.stat().st_mtime_ns, file_run.FileRun._write

    def note_and_write(*arguments):
        written.append(next(Path().glob(f"*.work/restored/c/{done}/0/0/0")).stat().st_mtime_ns)
        write(*arguments)

    monkeypatch.setattr(file_run, "IN_MEMORY_VALUES", 0)
    monkeypatch.setattr(file_run.FileRun, "_write", note_and_write)
    run(LARGE)
    assert written == [finished_at]
    assert names() == ["movie.npy", "movie.tif", "out.zarr", "out.zarr.json"]
    expected = rpca(slices, axis=1, max_num_iter=5).restored
    np.testing.assert_allclose(io.read("out.zarr").data, expected, rtol=1e-6)


def test_a_full_disk_after_the_solve_does_not_cost_the_solve(movie, run, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(file_run, "fits_in_memory", lambda shape, dtype: False)
    with monkeypatch.context() as patch:
        patch.setattr(file_run.formats, "write_into", full)
        assert "No space left" in run("movie.tif -o out.tif", status=1)
    assert not Path("out.tif").exists()
    monkeypatch.setattr(file_run.FileRun, "_solve_with", pytest.fail)
    run("movie.tif -o out.tif")
    np.testing.assert_array_equal(io.read("out.tif").data, restore(movie).restored)
    assert names() == ["movie.tif", "out.tif", "out.tif.json"]


def test_a_scheduler_gives_the_same_numbers(slices, run):
    from distributed import LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **local) as cluster:
        run(f"{LARGE} --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    expected = rpca(slices, axis=1, max_num_iter=5)
    np.testing.assert_allclose(io.read("out.zarr").data, expected.restored, rtol=1e-6)
    assert json.loads(Path("out.zarr.json").read_text())["tiles"] == expected.report["tiles"]


@pytest.mark.parametrize("flag", ["", "--sequence"])
def test_a_batch_names_all_that_it_passed_over(movie, run, flag):
    Path("in/day2").mkdir(parents=True)
    io.write("in/a.hdr", io.Stack(movie))
    for name in ("b.oib", "headless.img", "notes.txt"):
        Path("in", name).touch()
    listed = re.findall(r"^  (in.*)$", run(f"in -o out {flag}").partition("Passed over:")[2], re.M)
    assert [Path(name).name for name in listed] == ["b.oib", "day2", "headless.img", "notes.txt"]


def test_files_with_the_same_axes_share_their_stack_axis(movie, run):
    Path("in").mkdir()
    for name, axes, shape in (("a", "tz", (12, 8)), ("b", "tz", (6, 8)), ("c", "zt", (8, 9))):
        data = np.resize(movie, (*shape, 20, 24))[..., :8, :8]
        io.write(f"in/{name}.zarr", io.Stack(data, axis_labels=(*axes, "y", "x")))

    def axes_of(flags):
        run(f"in -o out --overwrite --task rpca --max-num-iter 1 {flags}")
        reports = sorted(Path("out").glob("*.json"))
        return [json.loads(report.read_text())["settings"]["axis"] for report in reports]

    assert axes_of("") == [0, 0, 1]
    assert axes_of("--axis 1") == [1, 1, 1]


@pytest.mark.parametrize("inputs", ["in", "in/a.ome.tif in/b.ome.tif"])
def test_an_ome_set_is_restored_once(movie, run, inputs):
    Path("in").mkdir()
    places = "".join(
        f'<TiffData FirstT="{first}" PlaneCount="4">'
        f'<UUID FileName="{n}.ome.tif">{n}</UUID></TiffData>'
        for n, first in (("a", 0), ("b", 4))
    )
    sizes = 'DimensionOrder="XYCZT" SizeX="24" SizeY="20" SizeZ="1" SizeC="1" SizeT="8"'
    for name, half in zip("ab", np.split(movie, 2), strict=True):
        xml = f'<OME UUID="{name}"><Image><Pixels {sizes}>{places}</Pixels></Image></OME>'
        tags = {"description": xml, "metadata": None, "photometric": "minisblack"}
        tifffile.imwrite(f"in/{name}.ome.tif", half, **tags)
    assert "Passed over" not in run(f"{inputs} -o out")
    assert names("out") == ["a_restored.ome.tif", "a_restored.ome.tif.json"]
    np.testing.assert_array_equal(io.read("out/a_restored.ome.tif").data, restore(movie).restored)


def test_what_a_reader_left_out_is_said_once_even_when_quiet(movie, run):
    data = io.write("a.hdr", io.Stack(movie))[0]
    data.write_bytes(data.read_bytes() + b"end")
    (line,) = run("a.hdr -o out -q").splitlines()
    assert line.startswith("napari-mnn: warning: a.img has 3 bytes more")


def test_subfolders_are_searched_on_request_and_mirrored(movie, run):
    for name in ("in/a.tif", "in/day 1/a.tif", "in/day 1/deep/b.tif", "in/.hidden/c.tif"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(Path("movie.tif").read_bytes())
    Path("in/day 1/notes.txt").touch()
    assert "day 1" in run("in -o flat").partition("Passed over")[2]
    for _ in range(2):  # its own results are not inputs the second time
        said, _, passed_over = run("in -o in/out -r").partition("Passed over")
    assert said.count("already done") == 3
    assert "notes.txt" in passed_over and ".hidden" in passed_over and "deep" not in passed_over
    made = sorted(path.relative_to("in/out").as_posix() for path in Path("in/out").rglob("*.tif"))
    assert made == ["a_restored.tif", "day 1/a_restored.tif", "day 1/deep/b_restored.tif"]
