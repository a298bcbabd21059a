"""`napari-mnn diagnose`, and the HTML page of a batch."""

import base64
import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from napari_mnn import samples
from napari_mnn.cli import main


def test_diagnose_prints_findings_with_their_flags_and_goes_on_after_a_failure(movie, capsys):
    np.save("map.npy", np.moveaxis(samples.indian_pines().clean[:, :15, :15], 0, -1))
    assert main(["diagnose", "absent.tif", "movie.tif", "map.npy"]) == 1
    out, err = capsys.readouterr()
    assert "absent.tif: failed" in err
    assert "movie.tif: 8 x 20 x 24 uint16, along axis 0\n  1 ray. " in out
    assert all(words in out for words in ("--no-outliers", "--denoise removes", "with --axis 2"))
    assert main(["diagnose", "map.npy", "--axis", "1"]) == 0
    assert "along axis 1" in capsys.readouterr().out
    assert sorted(path.name for path in Path().iterdir()) == ["map.npy", "movie.tif"]


@pytest.mark.parametrize("suffix", ["tif", "hdr", "ome.zarr"])
def test_the_page_shows_what_was_removed(movie, run, suffix):
    np.save("a&b.npy", movie.transpose(1, 2, 0))
    line = f"'a&b.npy' absent.tif -o out --axis 2 --format {suffix} --html out/report.html"
    for _ in range(2):  # the second time, of a file that is already done
        run(line, status=1)
        page = Path("out/report.html").read_text("utf-8")
        for words in ("a&amp;b.npy", "(1 ray)", "plane 3", "Failed: absent.tif", "Peng et al."):
            assert words in page
        pictures = re.findall(r"base64,([^\"]+)", page)
        *_, loss = (np.array(Image.open(BytesIO(base64.b64decode(each)))) for each in pictures)
        assert (len(pictures), loss.shape, np.argwhere(loss).tolist()) == (4, (20, 24), [[10, 10]])


@pytest.mark.parametrize(
    ("flags", "words", "references"),
    [
        ("--denoise --stripes rows", "stripes along rows were removed; noise", 4),
        ("--no-outliers", "all other values are as measured", 1),
        ("--task rpca --max-num-iter 2", "robust PCA [1] (operator sobel)", 1),
    ],
)
def test_the_methods_sentence_follows_the_settings(movie, run, flags, words, references):
    run(f"movie.tif -o out.tif --html page.html {flags}")
    methods = Path("page.html").read_text("utf-8").split("<h2>")[1]
    assert words in methods
    assert methods.count("<li>") == len(re.findall(r"\[\d\]", methods)) == references


def test_the_page_replaces_nothing_of_the_users(movie, run):
    Path("page.html").write_text("mine")
    assert "exists" in run("movie.tif -o out.tif --html page.html", status=2)
    assert ".html" in run("movie.tif -o out.tif --html movie.tif --overwrite", status=2)
    assert (Path("page.html").read_text(), Path("out.tif").exists()) == ("mine", False)
