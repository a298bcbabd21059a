import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from napari_mnn import TASKS, complete, io, restore
from napari_mnn.api import defaults
from napari_mnn.cli import main
from napari_mnn.io.settings import save_settings


def test_defaults_give_the_functions_numbers_a_report_and_the_inputs_axes(movie, run):
    run("movie.tif -o out.tif --save sparse --save replaced")
    expected, out = restore(movie), io.read("out.tif")
    assert out.data[3, 10, 10] < 1500
    np.testing.assert_array_equal(out.data[:], expected.restored, strict=True)
    np.testing.assert_array_equal(tifffile.imread("out_sparse.tif"), expected.sparse)
    np.testing.assert_array_equal(tifffile.imread("out_replaced.tif"), expected.replaced)
    assert (out.axis_labels, out.scale) == (("t", "y", "x"), (0.5, 0.25, 0.25))
    report = json.loads(Path("out.tif.json").read_text())
    assert report["settings"] == expected.report["settings"]
    assert report["replaced_share"] == expected.report["replaced_share"]


def test_an_envi_scene_gives_the_widgets_numbers(movie, run):
    from napari.layers import Layer

    from napari_mnn.plugin import restore_layer
    from napari_mnn.plugin.files import read_layers

    movie[:, :2] = 0
    movie[5, 9, 9] = 20000
    metadata = {"bad_bands": [5], "nodata": 0, "wavelengths": list(range(8))}
    io.write("scene.bil", io.Stack(movie, metadata=metadata))
    run("scene.bil -o out --denoise --save noise")
    layer = Layer.create(*read_layers("scene.hdr")[0])
    out = io.read("out/scene_restored.hdr")
    np.testing.assert_array_equal(out.data, restore_layer(layer, denoise=True)["restored"].data)
    assert out.data[5, 9, 9] == 20000
    assert not out.data[:, :2].any()
    assert {key: out.metadata[key] for key in metadata} == metadata
    assert "nodata" not in io.read("out/scene_noise.bil").metadata


def test_flags_win_over_the_settings_file_and_masks_come_from_files(movie, run):
    gaps = np.random.default_rng(0).random(movie.shape[1:]) < 0.1
    scipy.io.savemat("masks.mat", {"observed": ~gaps})
    save_settings("s.json", "complete", {"operator": "diff", "max_num_iter": 4, "tile": 8})
    text = run(
        "movie.tif -o out.npy --settings s.json --operator [[1,-2,1]] --tile none "
        "--missing masks.mat::observed --invert missing --reference movie.tif"
    )
    expected = complete(movie, gaps, operator=[[1, -2, 1]], max_num_iter=4)
    np.testing.assert_array_equal(np.load("out.npy"), expected.restored)
    assert "NOT converged" in text
    report = json.loads(Path("out.npy.json").read_text(), parse_constant=pytest.fail)
    assert report["metrics"]["after"]["psnr"] > 20


def test_keep_protects_a_value(movie, run):
    io.write("keep.hdr", io.Stack(movie[3] > 20000))
    run("movie.tif -o out.npy --keep keep.hdr")
    assert np.load("out.npy")[3, 10, 10] == 30000


def test_bands_last_become_envi_bands(movie, run):
    np.save("cube.npy", movie.transpose(1, 2, 0))
    run("cube.npy -o out.hdr --axis -1")
    np.testing.assert_array_equal(io.read("out.hdr").data, restore(movie).restored)


def test_help_lists_every_option(capsys):
    with pytest.raises(SystemExit):
        main(["restore", "--help"])
    flags = set(re.findall(r"--[\w-]+", capsys.readouterr().out))
    assert {f"--{name.replace('_', '-')}" for task in TASKS for name in defaults(task)} <= flags


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("-o out.tif --operator diff", 2, "--operator is for --task rpca or complete"),
        ("-o out.tif --save noise", 2, "add --denoise"),
        ("-o out.tif --invert keep", 2, "Add --keep"),
        ("-o out.tif --gain 2", 2, "--gain is used only to remove noise. Add --denoise"),
        ("-o out.tif --strength 2", 2, "--strength is used only to remove noise"),
        ("-o out.png", 2, "neither a folder nor"),
        ("-o out.mat", 2, "cannot be written"),
        ("other.tif -o out.tif", 2, "must be a folder"),
        ("movie.mat -o out", 2, "would both be saved"),
        ("-o out.tif --missing absent.tif", 2, "absent.tif does not exist"),
        ("-o out.tif --settings movie.tif", 2, "not valid JSON"),
        ("-o new/out.tif --axis 7", 1, "--axis=7 does not exist"),
        ("-o new/out.tif --device cuda:99", 1, "cuda:99"),
        ("-o out.tif --variable cube", 1, "movie.tif holds"),
        ("-o movie.tif --overwrite", 1, "never overwritten"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(movie, run, line, status, message):
    assert message in run(f"movie.tif {line}", status)
    assert [path.name for path in Path().iterdir()] == ["movie.tif"]


def test_neither_command_needs_a_screen_napari_or_qt(movie):
    Path("napari-mnn-demo.png").write_text("mine")
    script = """
import sys
from napari_mnn.cli import main
assert main(["restore", "movie.tif", "-o", "out.tif"]) == 0
assert not {"zarr", "h5py", "rasterio", "distributed", "torch"} & sys.modules.keys()
assert main(["demo", *["--no-window"] * (sys.platform != "linux")]) == 0
assert not {"napari", "qtpy", "PyQt6", "PySide6"} & sys.modules.keys()
"""
    blind = {key: value for key, value in os.environ.items() if "DISPLAY" not in key}
    done = subprocess.run([sys.executable, "-c", script], env=blind, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "movie.tif:   0%|" in done.stderr
    found = re.findall(r"^(?:damaged|restored) +([\d.]+)", done.stdout, re.MULTILINE)
    before, after = np.array(found, float).reshape(2, 2).T
    assert (after > before + 10).all()
    assert Path("napari-mnn-demo.png").read_text() == "mine"
    with Image.open("napari-mnn-demo-2.png") as picture:
        assert picture.width > picture.height > 700


def test_with_a_screen_the_demo_opens_napari(monkeypatch):
    shown = []
    monkeypatch.setenv("DISPLAY", os.environ.get("DISPLAY", "unused"))
    monkeypatch.setattr("napari_mnn.plugin.demo.show", lambda: shown.append(True))
    assert (main(["demo"]), shown) == (0, [True])


@pytest.mark.parametrize("nodata", ["-3.4e38", "-.5", "-inf"])
def test_values_may_start_with_a_minus(movie, run, nodata):
    data = movie.astype("f4")
    data[:, :2] = float(nodata)
    np.save("a.npy", data)
    run(f"a.npy -o out.npy --nodata {nodata} --spatial-axes -2,-1")
    np.testing.assert_array_equal(np.load("out.npy")[:, :2], data[:, :2])
    settings = json.loads(Path("out.npy.json").read_text())["settings"]
    assert float(settings["nodata"]) == pytest.approx(float(nodata))
    assert settings["spatial_axes"] == [1, 2]


def test_events_are_saved_as_csv(movie, run):
    run("movie.tif -o out.tif --save events")
    header, row = np.loadtxt("out_events.csv", str, delimiter=",").tolist()
    assert header == ["kind", "position-0", "position-1", "position-2", "size", "height"]
    assert row[:5] == ["ray", "3", "10", "10", "1"]
    assert "--task restore" in run("movie.tif -o other.tif --task rpca --save events", 2)
